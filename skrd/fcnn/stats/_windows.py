"""The test functions under which a residual is averaged: products of modes in time and in space.

Modes nearly diagonalise the residual's covariance (Whittle's approximation), so each average gets
a weight of its own and no large matrix is factorised. Only the band in which the snapshots stand
above their noise is kept. At a side whose condition is unknown the modes taper to zero, so that
derivatives move onto them with no boundary term.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebvander
from scipy.fft import dct
from scipy.linalg import null_space

from .._numbers import PRECISION, PRICE, TAPER, WHITE_SHARE
from ._noise import Noise, wavenumbers

# Of a grid's modes in space, by Orszag's rule: products of finer ones alias.
BAND_SHARE = 2 / 3
MAX_ROWS = 2**13  # averages of one species in one block; more cost time and add little


class Side(NamedTuple):
    """How the modes end: they leave out `skip` cells, then taper or have no slope."""

    skip: int = 0
    tapers: bool = True


Ends = tuple[Side, Side] | None  # of one axis; None if it is periodic


@lru_cache(maxsize=64)
def axis_modes(
    n: int, band: int, ends: Ends, order: int = 0, space_order: int | str = 2
) -> torch.Tensor:
    """Return orthonormal modes φ as rows, or for `order` p the rows that give ``φ · ∂ᵖg`` from g.

    They are sums of the `band` lowest cosines, ``φ = Re Σ c exp(ikx)``, and summation by parts
    multiplies each by ``(-ik)ᵖ``, or by the symbol of the central stencil.
    """
    skip = (0, 0) if ends is None else (ends[0].skip, ends[1].skip)
    k, waves, coef = _cosines(n - sum(skip), band, ends)
    odd, even = (k, k) if space_order == "spectral" else (np.sin(k), 2 * np.sin(k / 2))
    symbol = (-1j * odd) ** (order % 2) * (-(even**2)) ** (order // 2)
    return torch.from_numpy(np.pad(coef @ (symbol[:, None] * waves).real.copy(), [(0, 0), skip]))


@lru_cache(maxsize=16)
def _cosines(n: int, band: int, ends: Ends) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return wavenumbers, their waves on the cells, and each mode's coefficients."""
    x = np.arange(n) + 0.5
    # A short axis cannot spare so many cells.
    zeros = (
        [0, 0] if ends is None else [side.tapers * min(TAPER, math.isqrt(n // 2)) for side in ends]
    )
    number = np.arange(min(band + sum(zeros), n))
    if ends is None:
        k = (number + 1) // 2 * (2 * np.pi / n)
        waves = np.exp(1j * (k[:, None] * x - (number % 2 * np.pi / 2)[:, None]))
    else:
        k = number * (np.pi / n)
        waves = np.exp(1j * k[:, None] * x)
    norms = np.linalg.norm(waves.real, axis=1, keepdims=True)
    if not any(zeros):
        return k, waves / norms, np.eye(len(k))
    # On the first m cells the cosines span cos(k/2) times the polynomials of degree below m in
    # sin²(k/2). In that form the conditions stay well scaled however fine the grid.
    squares = np.sin(k / 2) ** 2
    near = chebvander(2 * squares / squares.max() - 1, max(zeros)) * np.cos(k / 2)[:, None] / norms
    free = null_space(np.c_[near[:, : zeros[0]], (-1) ** number[:, None] * near[:, : zeros[1]]].T)
    # The smoothest first, by the size of their fourth derivative.
    rotation = np.linalg.svd(k[:, None] ** 4 * free, full_matrices=False)[2][::-1]
    return k, waves / norms, rotation @ free.T


def time_modes(n_intervals: int, band: int) -> np.ndarray:
    """Return the lowest sines, which diagonalise the covariance of ``ε[i + 1] - a ε[i]``."""
    number, place = np.arange(1, min(band, n_intervals) + 1), np.arange(1, n_intervals + 1)
    return np.sin(np.outer(number, place) * (np.pi / (n_intervals + 1)))


def signal_band(frames: np.ndarray, noises: list[Noise]) -> tuple[int, ...]:
    """Return how many modes in time and along each axis hold signal, in ``(n, t, species, *grid)``.

    A mode does if its power passes ``2 log N + PRICE`` times the noise's, which one of N noisy
    modes seldom does. If there are too many, the axis whose last modes hold least gives way.
    """
    shape = (frames.shape[1], *frames.shape[3:])
    limits = [shape[0] - 1, *(math.ceil(BAND_SHARE * n) for n in shape[1:])]
    kept, strength = tuple(map(slice, limits)), np.zeros(limits, np.float32)
    threshold, wavenumber = 2 * math.log(frames[:, :, 0].size) + PRICE, wavenumbers(shape[1:])
    for s, noise in enumerate(noises):
        values, middle = np.empty_like(frames[:, :, s], np.float32), frames[:, 0, s].mean()
        for own, out in zip(frames[:, :, s].swapaxes(0, 1), values.swapaxes(0, 1), strict=True):
            np.multiply(own - middle, 1 / noise.std, out)
        for axis, limit in enumerate(limits, 1):
            values = dct(values, axis=axis, norm="ortho", overwrite_x=True)
            values = values[*[slice(None)] * axis, :limit]
        power = np.square(values, order="C")
        power.reshape(len(power), -1)[:, 0] = 0  # the mean says nothing
        level = threshold * (noise.power(wavenumber[kept[1:]]) + WHITE_SHARE)
        power *= power > (level + PRECISION**2 * power.max()).astype(np.float32)
        strength += power.sum(axis=0)
    axes = range(len(shape))
    profiles = [strength.sum(axis=tuple(set(axes) - {axis})) for axis in axes]
    band = np.minimum([np.flatnonzero(own).max(initial=0) + 3 for own in profiles], limits)
    while len(frames) * band.prod() > MAX_ROWS and band.max() > TAPER:
        less = band * 9 // 10
        lost = [own[low:high].sum() for own, low, high in zip(profiles, less, band, strict=True)]
        axis = int(np.where(band > TAPER, lost, np.inf).argmin())
        band[axis] = less[axis]
    return tuple(band.tolist())


@dataclass(frozen=True)
class Windows:
    """The modes of one block of frames."""

    band: tuple[int, ...]  # in time, then along each axis
    ends: tuple[Ends, ...]
    dx: tuple[float, ...]

    def in_space(
        self,
        field: torch.Tensor,
        orders: tuple[int, ...] = (),
        space_order: int | str = 2,
        scale: float = 1.0,
    ) -> torch.Tensor:
        """Turn the grid axes of ``scale × ∂^orders field`` into modes."""
        ndim = len(self.ends)
        for axis in reversed(range(ndim)):
            order, n = orders[axis] if orders else 0, field.shape[axis - ndim]
            modes = axis_modes(n, self.band[1 + axis], self.ends[axis], order, space_order)
            field = along(modes.to(field), field, axis - ndim)
            scale /= self.dx[axis] ** order
        return field * scale

    def shape(self, grid: tuple[int, ...]) -> tuple[int, ...]:
        """Return the number of modes along each axis."""
        return tuple(
            len(axis_modes(*axis, 0, 2))
            for axis in zip(grid, self.band[1:], self.ends, strict=True)
        )

    def caution(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return how fast, in intervals, a law that is not known yet might damp each mode.

        That of the fourth order does so fastest, and leaves only the coarse modes with signal.
        """
        modes = np.ix_(*(4 * np.arange(n) / n for n in shape))
        return 1 + np.square(sum(m**2 for m in modes))

    def to_cells(
        self, modes: torch.Tensor, grid: tuple[int, ...], strides: Sequence[int] = (1, 1, 1)
    ) -> torch.Tensor:
        """Return the field within the band that has these modes, at every few cells."""
        for axis, n in enumerate(grid):
            matrix = axis_modes(n, self.band[1 + axis], self.ends[axis], 0, 2)
            modes = along(matrix[:, :: strides[axis]].T, modes, axis - len(grid))
        return modes


def along(matrix: torch.Tensor, field: torch.Tensor, axis: int) -> torch.Tensor:
    """Apply `matrix` along one axis, without transposing the field."""
    axis %= field.ndim
    if axis == field.ndim - 1:
        return field @ matrix.T
    return (matrix @ field.flatten(axis + 1)).unflatten(-1, field.shape[axis + 1 :])
