"""Least squares with noise in the terms as well as in the change, by corrected moments.

Noise N in the columns X pulls their values towards zero. The estimating equations
``Xᵀ(y - Xθ) - Nᵀ(n - Nθ) = 0`` hold on average for the true θ, where N and n come from a second
draw of the noise (Fuller, Measurement Error Models, 1987).
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._numbers import PRECISION, PRICE, VARIANCE_TOLERANCE
from ._qr import stacked_factor
from ._search import RANK_TOLERANCE, System
from ._whitening import Whitening


class Measured(NamedTuple):
    """Averages without the bias of noise, and what one more draw of the noise would add to them."""

    value: np.ndarray
    noise: np.ndarray

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Measured":
        return Measured(function(self.value), function(self.noise))


def combine(function: Callable[..., np.ndarray], parts: Iterable[Measured]) -> Measured:
    """Apply `function` to the list of all values, and to that of all noises."""
    return Measured(*(function(list(arrays)) for arrays in zip(*parts, strict=True)))


def reduce(columns: Measured, target: Measured, whitening: Whitening) -> System:
    """Return the equations as a small system, with every column as an instrument.

    The arguments are whitened, with the shapes ``(n_columns, n_species, n_rows)`` and the last two.
    In a basis that diagonalises XᵀX and NᵀN, direction i has the share μ of noise. Its equation
    is given the variance ``1 + 2μ / (1 - μ)²``, which leaves out those that are only noise.
    """
    X, N = (part.reshape(len(part), target.value.size).T for part in columns)
    y, n = (part.ravel() for part in target)
    norms = np.linalg.norm(X, axis=0)
    X, units = X / np.where(norms > 0, norms, 1), np.where(norms > 0, norms, np.inf)
    table, factor, least = np.c_[X, y], np.zeros((len(norms) + 1,) * 2), []
    for rows in whitening.tiers:
        factor = stacked_factor(factor, table[rows])
        least.append(factor[-1, -1] ** 2)
    turn, sizes, right = np.linalg.svd(factor[: len(norms), :-1], full_matrices=False)
    kept = sizes > RANK_TOLERANCE
    to_basis = right[kept].T / sizes[kept] / units[:, None]
    noise = N @ to_basis
    _, roots, turned = np.linalg.svd(stacked_factor(noise))
    shares, rotation = roots**2, turned.T
    projection = turn[:, kept].T @ factor[: len(norms), -1]
    # A share above 1 is only the scatter of the draw.
    pull = rotation.T @ (noise.T @ n) / np.maximum(shares, 1)
    shares = shares.clip(0, 1)
    signal = 1 - shares
    precision = signal / np.sqrt(signal**2 + 2 * shares)
    matrix = rotation.T @ (sizes[kept, None] * right[kept] * norms)
    # Under weights made for another law, the best one may carry more noise than they allow for.
    values = (
        to_basis
        @ rotation
        @ ((rotation.T @ projection - pull) * (signal > 1 / 2) / np.maximum(signal, 1 / 2))
    )
    left, carried = (
        _tier_sums((b - a @ values) ** 2, whitening) for a, b in [(X * norms, y), (N, n)]
    )
    expected = _tier_sums(whitening.expected, whitening)
    outside = min(_excess(np.array(least), expected), _excess(left, np.maximum(carried, expected)))
    # Rows count as much as the equations lean on them.
    leverage = np.sum((X @ (to_basis * norms[:, None]) @ rotation * precision**2) ** 2, axis=1)
    leverage /= leverage @ whitening.expected.ravel() + 1e-300
    return System(
        matrix * (signal * precision)[:, None],
        (rotation.T @ projection - pull) * precision,
        -np.sum(precision**2),
        misfit=outside,
        noise=stacked_factor(np.c_[N, n] * np.sqrt(leverage)[:, None]) if len(shares) else None,
    )


def curvature(gram: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For ``H = XᵀX - NᵀN``, return F with ``FᵀF = H``, H⁻¹, and the parameters that are tangled.

    Directions that the data cannot show are left out of the first two.
    """
    norms = np.sqrt(np.diag(gram)) + 1e-150
    sizes, directions = np.linalg.eigh(gram / np.outer(norms, norms))
    shown = sizes > PRECISION**2
    basis = directions[:, shown] / np.sqrt(sizes[shown]) / norms[:, None]
    shares, rotation = np.linalg.eigh(basis.T @ noise @ basis)
    signal = np.maximum(1 - shares, VARIANCE_TOLERANCE)  # any less is not known to be there
    factor = np.zeros_like(gram)
    factor[: len(signal)] = (gram @ basis @ rotation * np.sqrt(signal)).T
    root = basis @ rotation / np.sqrt(signal)
    return factor, root @ root.T, np.linalg.norm(directions[:, ~shown], axis=1) > PRECISION**0.5


def misfit(residual: np.ndarray, whitening: Whitening) -> float:
    """Return by how much a whitened residual's sum of squares exceeds what noise could leave.

    This is the test of fit. A misfit is slow and smooth, so it would drown among the many fast
    averages: the m most precise ones are tested, for m = 16, 32, and so on. χ² with m degrees
    passes ``m + 2 √(m x) + 2 x`` with a chance under exp(-x) (Laurent and Massart, 2000).
    """
    return _excess(*(_tier_sums(x, whitening) for x in (residual**2, whitening.expected)))


def _tier_sums(squares: np.ndarray, whitening: Whitening) -> np.ndarray:
    return np.cumsum([squares.ravel()[rows].sum() for rows in whitening.tiers])


def _excess(sums: np.ndarray, means: np.ndarray) -> float:
    bound = (1 + VARIANCE_TOLERANCE) * (means + 2 * np.sqrt(means * PRICE) + 2 * PRICE)
    # The last tier is all noise, and so shows if that was measured somewhat too low.
    scale = np.clip(np.diff(sums, prepend=0)[-1] / max(np.diff(means, prepend=0)[-1], 1), 1, 2)
    return float(np.max(sums - scale * bound, initial=0))
