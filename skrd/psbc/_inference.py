"""A trained model run over samples, a chunk at a time."""

from collections.abc import Iterator

import numpy as np
import torch

from .._threads import GRAIN, one_thread_if
from .._torch import default_modes
from .._validation import check_memory
from ._model import Architecture
from ._module import PSBCModule
from ._scaling import as_float_tensor

CHUNK_VALUES = 2**19


@default_modes()
@torch.inference_mode()
def scores(module: PSBCModule, X: np.ndarray) -> np.ndarray:
    """Return the decision function, shaped ``(n_samples, n_outputs)``."""
    model = module.architecture
    result = np.empty((len(X), model.n_outputs))
    with one_thread_if(_chunk_size(model) * model.largest_size <= GRAIN):
        dynamics = module.dynamics()
        readout = dynamics.readout(model.grid)
        for out, scaled in _chunks(module, X, result):
            out[:] = module.scores(dynamics, readout, scaled)[: len(out)].numpy(force=True)
    return result


@default_modes()
@torch.inference_mode()
def trajectory(module: PSBCModule, X: np.ndarray) -> np.ndarray:
    """Return U at every step, shaped ``(n_samples, n_steps + 1, n_channels, n_features)``."""
    model, dynamics = module.architecture, module.dynamics()
    shape = (len(X), len(model.stages) + 1, model.n_channels, X.shape[1])
    check_memory(4 * np.prod(shape, dtype=float), f"States of shape {shape}", "Pass fewer samples.")
    result = np.empty(shape, np.float32)
    for out, scaled in _chunks(module, X, result):
        out[:, 0] = scaled[: len(out), None].clamp(0, 1).numpy(force=True)
        for step, state in enumerate(dynamics.states(module.initial_state(scaled)), 1):
            cells = model.mesh.cell_of_feature(state.shape[2:])
            channels = np.arange(model.n_channels) % state.shape[1]
            values = state[: len(out)].flatten(2).clamp(0, 1)  # transport is exact to rounding only
            out[:, step] = values.numpy(force=True)[:, channels].take(cells, axis=2)
    return result


def _chunk_size(model: Architecture) -> int:
    return 16 * int(np.clip(CHUNK_VALUES // (16 * model.largest_size), 1, 16))


def _chunks(
    module: PSBCModule, X: np.ndarray, result: np.ndarray
) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
    """Yield each chunk's part of `result`, and its scaled features."""
    # Every chunk is padded to one size, so that not even rounding depends on a sample's batch.
    size = _chunk_size(module.architecture)
    for first in range(0, len(X), size):
        scaled = module.scaled(as_float_tensor(X[first : first + size], module.low.device))
        padded = torch.nn.functional.pad(scaled, (0, 0, 0, size - len(scaled)))
        yield result[first : first + size], padded
