"""The final values and their covariance, from sums over blocks, so that any amount of data streams.

The values solve ``g = Xᵀr - Nᵀn = 0`` (see `stats._regression`). Their covariance is the sandwich
``H⁻¹ Cov(g) H⁻¹``. Cov(g) does not rest on the weights being right: each equation is pulled back to
the frames by autograd, where the noise is known. That is slow, so it is done on the pilot alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from ..families import Model
from ..stats._regression import Measured, curvature
from ..stats._whitening import Weights, Whitening
from ._newton import linearize
from ._residual import STACKED_VALUES, Residual


class Moments(NamedTuple):
    gram: np.ndarray  # XᵀX
    noise: np.ndarray  # NᵀN
    gradient: np.ndarray  # g


class Rows(NamedTuple):
    """A block's whitened residual ``(n_species, n_rows)``, and its columns for each parameter."""

    residual: np.ndarray
    columns: np.ndarray
    weights: Weights


def products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return inner products over the species and the rows."""
    return np.tensordot(a, b, ([-2, -1], [-2, -1]))


def block_rows(residual: Residual, model: Model, weights: Weights) -> tuple[Measured, Measured]:
    """Return the whitened columns ``(n_parameters, n_species, n_rows)``, and the residual."""
    whitening = Whitening([weights], model.has_source)
    X, N = np.zeros((2, len(model.values), *whitening.weights.shape))
    r, n = np.zeros((2, *whitening.weights.shape))
    for table in (table.whitened(whitening) for table in linearize([residual], model)):
        X[table.places, table.species], N[table.places, table.species] = table.columns
        r[table.species], n[table.species] = table.left(model.values)
    return Measured(X, N), Measured(r, n)


def block_moments(
    residual: Residual, model: Model, is_rough: bool, with_space: bool = False
) -> tuple[Moments, Rows]:
    """If `with_space`, the sums have one more parameter: the amount of the error in space."""
    weights = residual.weights(None if is_rough else model)
    (X, N), (r, n) = block_rows(residual, model, weights)
    rows = Rows(r, X, weights)
    if with_space:
        error = residual.space_error(model).map(Whitening([weights], model.has_source))
        X, N = np.vstack([X, error.value[None]]), np.vstack([N, error.noise[None]])
    return Moments(products(X, X), products(N, N), products(X, r) - products(N, n)), rows


def gradient_variance(
    residuals: Sequence[Residual], rows: Sequence[Rows], model: Model, total: Moments
) -> np.ndarray:
    """Return Cov(g). Beyond the pilot it is c XᵀX, where c is the pilot's mean ratio of the two."""
    variance = np.sum([_variance(*pair, model) for pair in zip(residuals, rows, strict=True)], 0)
    gram = np.sum([products(own.columns, own.columns) for own in rows], axis=0)
    inverse = curvature(gram, 0 * gram)[1]
    ratio = np.sum(inverse * variance) / max(np.sum(inverse * gram), 1)
    return variance + ratio * (total.gram - gram) + 2 * total.noise


@torch.enable_grad()
def _variance(residual: Residual, own: Rows, model: Model) -> np.ndarray:
    block, instruments = residual.block, own.columns * Whitening([own.weights]).weights
    n_frames = count = block.times.shape[1]
    if block.is_even:
        # What is pulled back is a sum of m cosines in time, so m midpoints give its square's mean.
        cheap = STACKED_VALUES // block.frames[:, 0].numel()
        count = min(max(len(residual.in_time) + 1, cheap), n_frames)
    numbers = ((np.arange(count) + 0.5) * n_frames / count).astype(int)
    frames = block.frames[:, numbers].requires_grad_()
    rows = residual.rows(model.for_derivatives(), frames, numbers)
    scales = [
        torch.from_numpy(noise.scale(frames[:, :, s].detach().numpy())) * block.gain[:, numbers, s]
        for s, noise in enumerate(residual.noises)
    ]
    pulled = torch.empty(len(instruments), *frames.shape, dtype=torch.float32)
    units = np.ones(len(instruments))
    for i, instrument in enumerate(instruments):
        (field,) = torch.autograd.grad(
            rows, frames, torch.from_numpy(instrument), retain_graph=True
        )
        for s, (noise, scale) in enumerate(zip(residual.noises, scales, strict=True)):
            field[:, :, s] = noise.correlate(field[:, :, s] * scale, len(block.grid))
        units[i] = float(field.norm()) or 1.0
        pulled[i] = field / units[i]
    flat = pulled.flatten(1)
    return sum(
        (part.double() @ part.double().T).numpy() for part in flat.split(2**16, dim=1)
    ) * np.outer(units, units * n_frames / count)
