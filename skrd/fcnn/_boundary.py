"""The boundary condition of each axis, from how well each kind predicts the edge cells."""

import math

import numpy as np
import torch

from ..pde import BOUNDARIES
from ._basis import Basis
from ._movie import Movie
from ._windows import Windows

SIGNIFICANCE = 12.0  # in variances of an edge residual
MISFIT_RATIO = 4.0


def choose_boundary(
    movie: Movie,
    basis: Basis,
    weights: np.ndarray,
    substeps: int,
    asked: tuple[str, ...],
    width: float = 0.0,
    default: tuple[str, ...] | None = None,
) -> tuple[tuple[str, ...], list[int]]:
    """Return each axis's boundary, and the cells to leave out where even that one does not fit.

    The edges of a crop obey no condition. A kind replaces `default` only if it is clearly better.
    """
    reach = movie.reach(basis, weights, substeps)
    scale = torch.tensor(basis.scale).reshape(-1, *[1] * basis.ndim)
    trials = {tuple(kind if given == "auto" else given for given in asked) for kind in BOUNDARIES}
    residuals = {
        trial: (movie.after - movie.advance(basis, weights, trial, substeps)).div_(scale)
        for trial in sorted(trials)
    }
    if movie.mask is not None:
        residuals = {trial: residual * movie.mask for trial, residual in residuals.items()}
    rounding = (1e-14 * (1 + np.abs(basis.origin / basis.scale).max())) ** 2

    chosen, margins = [], []
    for axis, n in enumerate(movie.grid):
        errors = {}
        for trial, residual in residuals.items():
            edges = [
                _strip(movie, residual, axis, first, reach, width) for first in (0, n - reach[axis])
            ]
            errors[trial[axis]] = float(sum(edge.square().mean() for edge in edges)) / 2 + rounding
        usual = (default[axis] if default else "neumann") if asked[axis] == "auto" else asked[axis]
        best = min(errors, key=errors.__getitem__)
        n_samples = 2 * edges[0].numel() / (1 + 2 * (width > 0)) ** basis.ndim
        kind = best if errors[usual] > errors[best] * (1 + SIGNIFICANCE / n_samples) else usual
        # Where nothing has reached the edge yet, frozen edges fit best but mean nothing.
        if kind == "dirichlet" and not _is_held(movie, axis):
            kind = usual
        inside = np.linspace(reach[axis], n - 2 * reach[axis], 5).astype(int)
        residual = next(field for trial, field in residuals.items() if trial[axis] == kind)
        typical = max(
            float(_strip(movie, residual, axis, first, reach, width).square().mean())
            for first in inside
        )
        chosen.append(kind)
        margins.append(0 if errors[kind] <= MISFIT_RATIO * (typical + rounding) else reach[axis])
    return tuple(chosen), margins


def _is_held(movie: Movie, axis: int) -> bool:
    """Whether the edge cells differ from their neighbours, in more than a few places."""
    n = movie.grid[axis]
    edge, inner = (movie.after.index_select(axis + 2, torch.tensor([i, n - 1 - i])) for i in (0, 1))
    return bool((edge != inner).double().mean() > 0.1)


def _strip(
    movie: Movie, residual: torch.Tensor, axis: int, first: int, reach: list[int], width: float
) -> torch.Tensor:
    """Return the residual in a strip across `axis`, without the corners and averaged along it."""
    for other, n in enumerate(movie.grid):
        start, length = (
            (first, reach[axis]) if other == axis else (reach[other], n - 2 * reach[other])
        )
        residual = residual.narrow(other + 2, start, length)
    if not width:
        return residual
    grid = residual.shape[2:]
    averaged = Windows(movie.chain_lengths, grid, width, [0] * len(grid), taper=False)(residual)
    return averaged.sum(dim=axis + 2) / math.sqrt(averaged.shape[axis + 2])
