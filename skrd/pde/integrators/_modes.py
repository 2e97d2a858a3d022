"""Fourier modes of a grid that is periodic or mirrored, and what derivatives do to them."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch

from .._grid import Grid


class Modes:
    """Transforms over the last axes. A no-flux axis is joined to its mirror image."""

    def __init__(self, grid: Grid, device: torch.device) -> None:
        self._grid, self._device = grid, device
        self._dims = tuple(range(-grid.ndim, 0))
        self._extensions, self._periods = {}, []
        for dim, n, (side, _) in zip(self._dims, grid.shape, grid.sides, strict=True):
            places = np.arange(n)
            if side != "periodic":
                places = np.r_[places, places[-2:0:-1] if side == "reflect" else places[::-1]]
                self._extensions[dim] = torch.from_numpy(places).to(device)
            self._periods.append(len(places))
        self._kept = (..., *map(slice, grid.shape))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        for dim, places in self._extensions.items():
            values = values.index_select(dim, places)
        return torch.fft.rfftn(values, dim=self._dims)

    def inverse(self, modes: torch.Tensor) -> torch.Tensor:
        return torch.fft.irfftn(modes, self._periods, self._dims)[self._kept]

    def symbol(self, orders: Sequence[int]) -> torch.Tensor:
        """Return the factor by which a derivative multiplies each mode."""
        factors = []
        for axis, (order, n) in enumerate(zip(orders, self._periods, strict=True)):
            turns = np.fft.rfftfreq(n) if axis == len(orders) - 1 else np.fft.fftfreq(n)
            factors.append(axis_symbol(self._grid, axis, 2 * np.pi * turns, order))
        symbol = reduce(np.multiply.outer, factors)
        return torch.from_numpy(symbol if sum(orders) % 2 else symbol.real.copy()).to(self._device)


def axis_symbol(grid: Grid, axis: int, angles: np.ndarray, order: int) -> np.ndarray:
    """Return the symbol of a derivative for waves that turn by `angles` from cell to cell."""
    if grid.is_spectral:
        odd, even = np.where(np.abs(angles) < np.pi, angles, 0), angles
    else:
        odd, even = np.sin(angles), 2 * np.sin(angles / 2)
    symbol = (-(even**2)) ** (order // 2) / grid.dx[axis] ** order
    return 1j * odd * symbol if order % 2 else symbol
