"""Fourier modes of a grid that is periodic or mirrored, and what derivatives do to them."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
import torch

from .._grid import Grid

MAX_DENSE = 384  # cells; up to here a product with a matrix beats the FFT of a doubled axis


class Modes:
    """Transforms over the last axes: Fourier series where periodic, and else cosine series."""

    def __init__(self, grid: Grid, device: torch.device) -> None:
        self._grid, self._device = grid, device
        self._matrices: dict[int, list[torch.Tensor]] = {}
        self._mirrors: dict[int, torch.Tensor] = {}
        self._periods: dict[int, int] = {}  # of the axes that take an FFT
        self._angles = []  # by which each mode turns from cell to cell
        for dim, n, (side, _) in zip(range(-grid.ndim, 0), grid.shape, grid.sides, strict=True):
            places = np.arange(n)
            if side != "periodic":
                places = np.r_[places, places[-2:0:-1] if side == "reflect" else places[::-1]]
            if side != "periodic" and n <= MAX_DENSE:
                self._matrices[dim] = [torch.from_numpy(m).to(device) for m in _cosines(n, side)]
                self._angles.append(2 * np.pi * np.arange(n) / len(places))
                continue
            if side != "periodic":
                self._mirrors[dim] = torch.from_numpy(places).to(device)
            self._periods[dim] = len(places)
            self._angles.append(2 * np.pi * np.fft.fftfreq(len(places)))
        if self._periods:  # a real transform keeps half of its last axis
            dim = max(self._periods)
            self._angles[dim] = 2 * np.pi * np.fft.rfftfreq(self._periods[dim])
        self._dims, self._sizes = list(self._periods), list(self._periods.values())

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        for dim, (analysis, _) in self._matrices.items():
            values = _along(dim, analysis, values)
        for dim, places in self._mirrors.items():
            values = values.index_select(dim, places)
        return torch.fft.rfftn(values, dim=self._dims) if self._dims else values

    def inverse(self, modes: torch.Tensor) -> torch.Tensor:
        values = torch.fft.irfftn(modes, self._sizes, self._dims) if self._dims else modes
        for dim in self._mirrors:
            values = values.narrow(dim, 0, self._grid.shape[dim])
        for dim, (_, synthesis) in self._matrices.items():
            values = _along(dim, synthesis, values)
        return values

    def symbol(self, orders: Sequence[int]) -> torch.Tensor:
        """Return the factor by which a derivative multiplies each mode."""
        factors = []
        for angles, order, dx in zip(self._angles, orders, self._grid.dx, strict=True):
            if self._grid.is_spectral:
                odd, even = np.where(np.abs(angles) < np.pi, angles, 0), angles
            else:
                odd, even = np.sin(angles), 2 * np.sin(angles / 2)
            factor = (-(even**2)) ** (order // 2) / dx**order
            factors.append(1j * odd * factor if order % 2 else factor)
        symbol = reduce(np.multiply.outer, factors)
        return torch.from_numpy(symbol if sum(orders) % 2 else symbol.real.copy()).to(self._device)


@lru_cache(maxsize=8)
def _cosines(n: int, side: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices to and from the cosines that are even about the walls."""
    places = np.arange(n) / (n - 1) if side == "reflect" else (np.arange(n) + 0.5) / n
    synthesis = np.cos(np.pi * np.outer(places, np.arange(n)))
    weighted = synthesis.T * np.where(places % 1 == 0, 0.5, 1)  # a cell on a wall is half inside
    return np.ascontiguousarray(weighted / (weighted * synthesis.T).sum(1)[:, None]), synthesis


def _along(dim: int, matrix: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    if dim == -1:
        return values @ matrix.T
    return (matrix @ values.flatten(dim + 1)).view(values.shape)
