"""Boundary conditions, as copies between the cells of one flat padded buffer.

All fields of a batch lie end to end, each with one layer of ghost cells. A cell's neighbours
are then at fixed offsets, so a step is one loop without edge cases, followed by one indexed copy.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .._validation import check_option, per_axis

BOUNDARIES = ("neumann", "reflect", "periodic", "dirichlet")
MIN_WIDTH = 3
BLOCK = 16  # the loop's start and length are multiples of this, to suit any vector width

# The cells that the lower and the upper ghost copy.
GHOST_SOURCES = {"neumann": (0, -1), "reflect": (1, -2), "periodic": (-1, 0)}


def check_boundary(boundary: Any, ndim: int, *extra: str) -> tuple[str, ...]:
    """Return the boundary condition of each axis."""
    names = per_axis(boundary, "boundary", ndim)
    return tuple(check_option(name, "boundary", (*extra, *BOUNDARIES)) for name in names)


@dataclass(frozen=True)
class FlatGrid:
    """Where the cells of a batch of fields lie in the buffer."""

    size: int
    start: int  # the first real cell
    length: int  # of the stretch that a step updates
    strides: tuple[int, ...]  # of the batch axis, then of each grid axis
    targets: np.ndarray  # after each step, buffer[targets] = buffer[sources]
    sources: np.ndarray
    frozen: np.ndarray  # cells that keep their value; the end of the buffer stores it


@lru_cache(maxsize=16)
def flat_grid(shape: tuple[int, ...], boundary: tuple[str, ...]) -> FlatGrid:
    """Lay out a batch of shape ``(n_fields, *grid)``."""
    padded = [length + 2 for length in shape[1:]]
    if padded[-1] > 4 * BLOCK:  # so that the rows above and below are aligned for vector loads too
        padded[-1] += -padded[-1] % (BLOCK // 2)
    strides = tuple(math.prod(padded[axis:]) for axis in range(len(shape)))
    start = _round_up(strides[1] + 2)
    length = _round_up(max(int(np.dot(np.subtract(shape, 1), strides)) + 1, 2 * BLOCK))

    def face(axis: int, position: int) -> np.ndarray:
        offsets = [np.arange(n) * stride for n, stride in zip(shape, strides, strict=True)]
        offsets[axis] = np.array([start + position * strides[axis]])
        return np.ravel(sum(np.ix_(*offsets)))

    targets, sources, edges = [], [], [np.empty(0, int)]
    for axis, kind in enumerate(boundary, 1):
        n = shape[axis]
        if kind == "dirichlet":
            edges += [face(axis, 0), face(axis, n - 1)]
        else:
            targets += [face(axis, -1), face(axis, n)]
            sources += [face(axis, source % n) for source in GHOST_SOURCES[kind]]
    frozen = np.unique(np.concatenate(edges))
    end = start + length + strides[1]
    all_targets = np.concatenate([*targets, frozen])
    all_sources = np.concatenate([*sources, end + np.arange(len(frozen))])
    order = np.argsort(all_targets, kind="stable")  # so that each thread copies its own cells
    size = _round_up(end + len(frozen))
    return FlatGrid(size, start, length, strides, all_targets[order], all_sources[order], frozen)


def _round_up(n: int) -> int:
    return -(-n // BLOCK) * BLOCK
