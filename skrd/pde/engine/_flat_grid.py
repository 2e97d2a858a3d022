"""Boundary conditions, as copies between the cells of one flat padded buffer.

Groups of fields lie end to end, each with one layer of ghost cells. A cell's neighbours are then
at fixed offsets, so a step is one loop without edge cases, followed by the copies. The fields of
a group, its lanes, are interleaved cell by cell; usually there is just one.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch

from .._boundary import GHOST_SOURCES

BLOCK = 16  # the loop's start and length are multiples of this, to suit any vector width
SMALL_FACE = 256  # cells


class Region(NamedTuple):
    """Evenly spaced places in the buffer."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def of(self, buffers: torch.Tensor) -> torch.Tensor:
        """Return a view of these places along the last axis of `buffers`."""
        return buffers.as_strided(
            (*buffers.shape[:-1], *self.shape),
            (*buffers.stride()[:-1], *self.strides),
            int(buffers.storage_offset()) + self.offset,
        )

    def indices(self) -> np.ndarray:
        axes = (np.arange(n) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return np.ravel(sum(np.ix_(*axes), self.offset))

    def layers(self, axis: int, positions: list[int]) -> "Region":
        """Return one or two layers across `axis`, in rising order."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis] = len(positions)
        strides[axis] *= positions[-1] - positions[0]
        return Region(self.offset + positions[0] * self.strides[axis], tuple(shape), tuple(strides))


class Copy(NamedTuple):
    target: Region
    source: Region


@dataclass(frozen=True)
class FlatGrid:
    """Where the cells of a batch of fields lie in the buffer."""

    cells: Region  # shaped (n_groups, *grid, n_lanes)
    length: int  # of the stretch that a step updates, from the first cell
    size: int
    copies: list[Copy]  # that follow each step
    frozen: list[Copy]  # those of them that restore fixed values from the end of the buffer

    @property
    def start(self) -> int:
        return self.cells.offset

    @property
    def strides(self) -> tuple[int, ...]:
        """How far away a cell's neighbours are along each axis."""
        return self.cells.strides[1:-1]

    def ghosts(self, axis: int, end: int) -> Region:
        """Return the ghost cells beyond one end of a grid axis."""
        return self.cells.layers(axis + 1, [self.cells.shape[axis + 1] if end else -1])

    @cached_property
    def copy_indices(self) -> np.ndarray:
        """The targets and the sources of all copies, sorted so that a thread copies its own."""
        indices = np.hstack([[region.indices() for region in copy] for copy in self.copies])
        return indices[:, np.argsort(indices[0], kind="stable")]


@lru_cache(maxsize=16)
def flat_grid(shape: tuple[int, ...], boundary: tuple[str, ...], n_lanes: int = 1) -> FlatGrid:
    """Lay out a batch of shape ``(n_fields, *grid)``."""
    shape = (-(-shape[0] // n_lanes), *shape[1:], n_lanes)
    padded = [*(length + 2 for length in shape[1:-1]), n_lanes]
    if padded[-2] > 4 * BLOCK and n_lanes == 1:  # aligns the rows above and below for vector loads
        padded[-2] += -padded[-2] % (BLOCK // 2)
    strides = tuple(math.prod(padded[axis:]) for axis in range(len(shape)))
    cells = Region(_round_up(strides[1] + 2), shape, strides)
    length = _round_up(max(int(np.dot(np.subtract(shape, 1), strides)) + 1, 2 * BLOCK))

    end = cells.offset + length + strides[1]
    ghosts, frozen = [], []
    for axis, kind in enumerate(boundary, 1):
        n = shape[axis]
        # Both faces in one copy save a call, but shorten its inner loop.
        together = kind != "periodic" and math.prod(shape) <= SMALL_FACE * n
        for sides in [[0, 1]] if together else [[0], [1]]:
            if kind == "dirichlet":
                edges = cells.layers(axis, [side * (n - 1) for side in sides])
                packed = tuple(math.prod(edges.shape[i + 1 :]) for i in range(len(shape)))
                frozen.append(Copy(edges, Region(end, edges.shape, packed)))
                end += math.prod(edges.shape)
            else:
                targets = cells.layers(axis, [(-1, n)[side] for side in sides])
                sources = cells.layers(axis, [GHOST_SOURCES[kind][side] % n for side in sides])
                ghosts.append(Copy(targets, sources))
    return FlatGrid(cells, length, _round_up(end), frozen + ghosts, frozen)


def _round_up(n: int) -> int:
    return -(-n // BLOCK) * BLOCK
