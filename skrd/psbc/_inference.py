"""A trained model run over samples, a chunk at a time."""

from collections.abc import Iterator

import numpy as np
import torch

from .._validation import check_memory
from ._dynamics import Dynamics, readout
from ._inputs import Scaling, spread_channels
from ._model import Architecture

CHUNK_VALUES = 2**19


@torch.inference_mode()
def overlap(model: Architecture, dynamics: Dynamics, scaling: Scaling, X: np.ndarray) -> np.ndarray:
    """Return ``S - 1/2``, shaped ``(n_samples, n_outputs)``."""
    weights = readout(dynamics.phase(), model.mesh.n_cells)
    result = np.empty((len(X), model.n_outputs))
    for out, _, initial in _chunks(model, scaling, X, result):
        *_, final = dynamics.states(initial)
        out[:] = (
            (weights @ (final.reshape(model.state_size, -1) - 0.5)).T[: len(out)].numpy(force=True)
        )
    return result


@torch.inference_mode()
def trajectory(
    model: Architecture, dynamics: Dynamics, scaling: Scaling, X: np.ndarray
) -> np.ndarray:
    """Return U at every step, shaped ``(n_samples, n_steps + 1, n_channels, n_features)``."""
    shape = (len(X), model.n_steps + 1, model.n_channels, X.shape[1])
    check_memory(4 * np.prod(shape, dtype=float), f"States of shape {shape}", "Pass fewer samples.")
    result = np.empty(shape, np.float32)
    cells = torch.from_numpy(model.mesh.cell_of_feature()).to(model.device)
    for out, features, initial in _chunks(model, scaling, X, result):
        out[:, 0] = features[: len(out), None].numpy(force=True)
        for step, state in enumerate(dynamics.states(initial), 1):
            out[:, step] = (
                state.flatten(1, 2).permute(2, 0, 1)[: len(out), :, cells].numpy(force=True)
            )
    return result.clip(0, 1, out=result)  # the implicit solves are exact to rounding only


def _chunks(
    model: Architecture, scaling: Scaling, X: np.ndarray, result: np.ndarray
) -> Iterator[tuple[np.ndarray, torch.Tensor, torch.Tensor]]:
    """Yield each chunk's part of `result`, its scaled features and its initial state."""
    # Every chunk is padded to one size, so that not even rounding depends on a sample's batch.
    size = 16 * int(np.clip(CHUNK_VALUES // (16 * max(model.state_size, X.shape[1])), 1, 16))
    for first in range(0, len(X), size):
        features = scaling(X[first : first + size], model.device)
        features = torch.nn.functional.pad(features, (0, 0, 0, size - len(features)))
        yield (
            result[first : first + size],
            features,
            spread_channels(model.mesh.restrict(features), model.n_channels),
        )
