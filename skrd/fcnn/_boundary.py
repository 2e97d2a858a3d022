"""The boundary condition of each axis, from how well each kind predicts the edge cells."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ..pde import BOUNDARIES
from ._movie import Movie
from ._trial import Trial
from ._windows import Windows

SIGNIFICANCE = 12.0  # in variances of an edge residual
MISFIT_RATIO = 4.0


def choose_boundary(
    law: Trial,
    asked: tuple[str, ...],
    width: float = 0.0,
    default: tuple[str, ...] | None = None,
) -> tuple[tuple[str, ...], list[int]]:
    """Return each axis's boundary, and the cells to leave out where even that one does not fit.

    The edges of a crop obey no condition. A kind replaces `default` only if it is clearly better.
    """
    movie, basis = law.movie, law.basis
    reach = movie.reach(basis, law.weights, law.substeps)
    scale = torch.tensor(basis.scale).reshape(-1, *[1] * basis.ndim)
    rounding = (1e-14 * (1 + np.abs(basis.origin / basis.scale).max())) ** 2

    def misfit(boundary: tuple[str, ...]) -> torch.Tensor:
        residual = replace(law, boundary=boundary, noise=None).residual.div_(scale)
        return residual if movie.mask is None else residual.mul_(movie.mask)

    def filled(kinds: Sequence[str]) -> tuple[str, ...]:
        return tuple(k if given == "auto" else given for k, given in zip(kinds, asked, strict=True))

    usual = filled(default or ["neumann"] * basis.ndim)
    residuals = {usual: misfit(usual)}
    if residuals[usual].square().max() <= rounding:
        return usual, [0] * basis.ndim
    for trial in (filled([kind] * basis.ndim) for kind in BOUNDARIES):
        residuals[trial] = residuals[trial] if trial in residuals else misfit(trial)

    chosen, margins = [], []
    for axis, n in enumerate(movie.grid):
        errors = {}
        for trial, residual in residuals.items():
            edges = [
                _strip(movie, residual, axis, first, reach, width) for first in (0, n - reach[axis])
            ]
            errors[trial[axis]] = float(sum(edge.square().mean() for edge in edges)) / 2 + rounding
        best = min(errors, key=errors.__getitem__)
        n_samples = 2 * edges[0].numel() / (1 + 2 * (width > 0)) ** basis.ndim
        kind = (
            best
            if errors[usual[axis]] > errors[best] * (1 + SIGNIFICANCE / n_samples)
            else usual[axis]
        )
        # Where nothing has reached the edge yet, frozen edges fit best but mean nothing.
        if kind == "dirichlet" and not _is_held(movie, axis):
            kind = usual[axis]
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
