"""The final values and their covariance, from sums over blocks, so that any amount of data streams.

The values solve ``g = Xᵀr - Nᵀn = 0`` (see `stats._regression`). Their covariance is the sandwich
``H⁻¹ Cov(g) H⁻¹``. Cov(g) does not rest on the weights being right: each equation is pulled back to
the frames by autograd, where the noise is known. That is slow, so it is done on the pilot alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from ..data._blocks import Piece
from ..families import Model
from ..stats._regression import Measured, curvature
from ..stats._whitening import Weights, Whitening
from ._newton import linearize
from ._problem import Recipe
from ._residual import Residual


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


def block_moments(residual: Residual, model: Model, is_rough: bool) -> tuple[Moments, Rows]:
    weights = residual.weights(None if is_rough else model)
    (X, N), (r, n) = block_rows(residual, model, weights)
    noise, gradient = products(N, N), products(X, r) - products(N, n)
    return Moments(products(X, X), noise, gradient), Rows(r, X, weights)


def piece_moments(recipe: Recipe, piece: Piece, model: Model) -> Moments:
    """Read a piece and return its sums. This is what a worker does."""
    return block_moments(recipe.residual(piece.read(recipe.mask)), model, recipe.is_rough)[0]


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
        count = min(len(residual.in_time) + 1, n_frames)
    numbers = ((np.arange(count) + 0.5) * n_frames / count).astype(int)
    frames, rough = block.frames[:, numbers].requires_grad_(), model.for_derivatives()
    rows = residual.change(frames, numbers) - residual.explained(rough, frames, numbers)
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
