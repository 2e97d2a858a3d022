"""The cells on which a law is solved, with their spacing, boundary and mask."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._torch import as_array
from .._validation import check_option, check_spacing
from ._boundary import allows_spectral, boundary_sides
from ._expression import Array

SPACE_ORDERS = (2, "spectral")


class Grid:
    """A box of equal cells, of which the first is at position 0. The arguments are `simulate`'s.

    `sides` holds the boundary at the two ends of each axis, and `mask` is None if it is all True.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dx: Any = 1.0,
        boundary: Any = "neumann",
        mask: ArrayLike | None = None,
        space_order: int | str = 2,
    ) -> None:
        self.shape, self.ndim = tuple(shape), len(shape)
        self.dx: tuple[float, ...] = tuple(check_spacing(dx, self.ndim).tolist())
        self.boundary, self.sides = boundary, boundary_sides(boundary, self.ndim)
        self.mask = None if mask is None else check_mask(mask, self.shape)
        if self.mask is not None and self.mask.all():
            self.mask = None
        self.space_order = check_option(space_order, "space_order", SPACE_ORDERS)
        self.is_spectral = self.space_order == "spectral"
        if self.is_spectral and not allows_spectral(boundary, self.ndim, self.mask):
            raise ValueError(
                "space_order='spectral' needs no mask, and axes that are 'periodic', or 'neumann' "
                f"or 'reflect' at both ends; got boundary={boundary!r}. Use space_order=2."
            )

    @cached_property
    def moving(self) -> np.ndarray | None:
        """Which cells change: those inside the mask and not on a "dirichlet" edge; None for all."""
        if self.mask is None and not any("dirichlet" in pair for pair in self.sides):
            return None
        moving = np.ones(self.shape, bool) if self.mask is None else self.mask.copy()
        for axis, pair in enumerate(self.sides):
            for end, side in zip((0, -1), pair, strict=True):
                if side == "dirichlet":
                    np.moveaxis(moving, axis, 0)[end] = False
        return moving

    def coordinate(self, axis: int) -> np.ndarray:
        """Return the positions along one axis, shaped to broadcast over the grid."""
        positions = np.arange(self.shape[axis]) * self.dx[axis]
        return positions.reshape([-1 if i == axis else 1 for i in range(self.ndim)])

    def values_of(self, array: Array) -> np.ndarray:
        """Return a constant on this grid, with a harmless value outside the mask."""
        values = array.values
        if values.ndim != self.ndim or any(
            n not in (1, full) for n, full in zip(values.shape, self.shape, strict=True)
        ):
            raise ValueError(
                f"The constant {array.name} has shape {values.shape}, but the grid {self.shape}."
            )
        if self.mask is not None:
            values = np.broadcast_to(values, self.shape)
            values = np.where(self.mask, values, values[self.mask].max())
        if np.isnan(values).any():
            raise ValueError(f"The constant {array.name} holds NaN inside the domain.")
        return values


def check_mask(mask: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return which cells are inside the domain."""
    array = as_array(mask, "mask")
    if array.shape != shape:
        raise ValueError(f"mask must have the grid's shape {shape}; got {array.shape}.")
    inside = array != 0
    if not inside.any():
        raise ValueError("mask is empty. It must be True inside the domain.")
    if not (array[inside] == array[inside][0]).all():
        raise ValueError("mask must be True inside the domain and False outside; got more values.")
    return inside


def filled(state: torch.Tensor, grid: Grid) -> torch.Tensor:
    """Return `state` with a harmless value outside the mask, where it may hold anything."""
    if grid.mask is None:
        return state
    inside = torch.from_numpy(grid.mask).to(state.device)
    highest = state.detach()[:, :, inside].amax(2)
    return torch.where(inside, state, highest.reshape(*highest.shape, *[1] * grid.ndim))
