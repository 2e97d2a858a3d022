"""Fourier modes of a grid that is periodic or mirrored, and what derivatives do to them."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
import torch

from .._grid import Grid
from .._lines import DENSE_TRANSFORM, apply_matrix, prefers_matrix, take, unfolded


class Modes:
    """Transforms over the last axes: Fourier series where periodic, and else cosine series."""

    def __init__(self, grid: Grid, device: torch.device) -> None:
        self._grid, self._device = grid, device
        self._cosines: list[Cosines] = []
        self._dims: list[int] = []  # the periodic axes
        self._angles = []  # by which each mode turns from cell to cell
        for dim, n, (side, _) in zip(range(-grid.ndim, 0), grid.shape, grid.sides, strict=True):
            if side == "periodic":
                self._dims.append(dim)
                self._angles.append(2 * np.pi * np.fft.fftfreq(n))
            else:
                self._cosines.append(_cosines(n, side, dim, device))
                self._angles.append(self._cosines[-1].angles)
        self._sizes = [grid.shape[dim] for dim in self._dims]
        if self._dims:  # a real transform keeps half of its last axis
            self._angles[self._dims[-1]] = 2 * np.pi * np.fft.rfftfreq(self._sizes[-1])

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        for axis in self._cosines:
            values = axis.forward(values)
        return torch.fft.rfftn(values, dim=self._dims) if self._dims else values

    def inverse(self, modes: torch.Tensor) -> torch.Tensor:
        values = torch.fft.irfftn(modes, self._sizes, self._dims) if self._dims else modes
        for axis in self._cosines:
            values = axis.inverse(values)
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


class DenseCosines:
    """The cosines that are even about the walls of one axis, by a matrix each way."""

    def __init__(self, n: int, side: str, dim: int, device: torch.device) -> None:
        places = np.arange(n) / (n - 1) if side == "reflect" else (np.arange(n) + 0.5) / n
        synthesis = np.cos(np.pi * np.outer(places, np.arange(n)))
        weighted = synthesis.T * np.where(places % 1, 1, 0.5)  # a cell on a wall is half inside
        analysis = np.ascontiguousarray(weighted / (weighted * synthesis.T).sum(1)[:, None])
        self._analysis, self._synthesis = (
            torch.from_numpy(matrix).to(device) for matrix in (analysis, synthesis)
        )
        self._dim, self.angles = dim, 2 * np.pi * np.arange(n) / len(unfolded(n, side))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return apply_matrix(self._analysis, values, self._dim)

    def inverse(self, modes: torch.Tensor) -> torch.Tensor:
        return apply_matrix(self._synthesis, modes, self._dim)


class ReflectCosines:
    """The same for a "reflect" axis, as the FFT of its unfolded copy, which is real."""

    def __init__(self, n: int, dim: int, device: torch.device) -> None:
        self._n, self._dim, self.angles = n, dim, np.pi * np.arange(n) / (n - 1)
        self._places = torch.from_numpy(unfolded(n, "reflect")).to(device)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        modes = torch.fft.rfft(take(values, self._dim, self._places), dim=self._dim)
        return modes.real.contiguous()

    def inverse(self, modes: torch.Tensor) -> torch.Tensor:
        return torch.fft.irfft(modes, dim=self._dim).narrow(self._dim, 0, self._n)


class NeumannCosines:
    """The same for a "neumann" axis, by an FFT of the axis' own length (Makhoul, 1980).

    Let V be the FFT of the even cells followed by the odd ones in reverse. The real part of
    ``V[k] exp(-iπk/2n)`` is the coefficient of cosine k, and the imaginary is minus that of n - k.
    """

    def __init__(self, n: int, dim: int, device: torch.device) -> None:
        k, places = np.arange(n // 2 + 1), np.r_[np.arange(0, n, 2), np.arange(1, n, 2)[::-1]]
        turns = np.exp(-0.5j * np.pi * k / n).reshape(-1, *[1] * (-1 - dim))
        self._n, self._dim, self.angles = n, dim, np.pi * np.r_[k, n - k] / n
        self._places, self._back, self._turn, self._turn_back = (
            torch.from_numpy(array).to(device)
            for array in (places, np.argsort(places), turns, turns.conj())
        )

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        modes = torch.fft.rfft(take(values, self._dim, self._places), dim=self._dim) * self._turn
        return torch.cat([modes.real, modes.imag], self._dim)

    def inverse(self, modes: torch.Tensor) -> torch.Tensor:
        turned = torch.complex(*modes.chunk(2, self._dim)) * self._turn_back
        return take(torch.fft.irfft(turned, self._n, self._dim), self._dim, self._back)


Cosines = DenseCosines | ReflectCosines | NeumannCosines


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # autograd may need these tensors later
def _cosines(n: int, side: str, dim: int, device: torch.device) -> Cosines:
    if prefers_matrix(n, side, DENSE_TRANSFORM):
        return DenseCosines(n, side, dim, device)
    return (ReflectCosines if side == "reflect" else NeumannCosines)(n, dim, device)
