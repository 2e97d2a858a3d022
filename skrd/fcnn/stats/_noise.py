"""The noise model: independent between frames, of any size at each value and any spectrum in space.

It is measured without a law, from finite differences of high order, which a resolved signal
leaves at zero (Gasser, Sroka and Jennen-Steinmetz, 1986).
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.fft import dctn, idctn
from scipy.special import chdtr, ndtri

from .._numbers import DIFFERENCE_ORDER, LEAST_NOISE, N_LEVELS, PRICE, VARIANCE_TOLERANCE

# Differences overlap, so it takes this many for chance to stay within the tolerance of a variance.
BIN_SAMPLES = round(PRICE * DIFFERENCE_ORDER / VARIANCE_TOLERANCE**2)
N_SAMPLES = 2**17  # about the most that are used


@dataclass(frozen=True)
class Noise:
    """One species' noise: ``sqrt(variance(u)) × (white noise filtered to a radial spectrum)``."""

    levels: np.ndarray
    variances: np.ndarray  # at those values of u
    wavenumbers: np.ndarray  # in radians a cell
    spectrum: np.ndarray  # at those wavenumbers, with a mean of 1; empty for white noise
    least: float  # variance

    @classmethod
    def of(cls, frames: np.ndarray, times: np.ndarray, least_variance: float) -> Self:
        """Measure it on ``(n_series, n_frames, *grid)``, where NaN marks what was not seen."""
        whole, axis = frames, 2 + int(np.argmax(frames.shape[2:]))
        if frames.ndim > 3:  # every few lines along that axis are plenty
            lines = np.moveaxis(frames, axis, -1).reshape(*frames.shape[:2], -1, frames.shape[axis])
            frames, axis = lines[:, :, :: frames.size // N_SAMPLES + 1], 3
        least = least_variance + LEAST_NOISE**2 * float(np.nanvar(frames))
        cells = np.arange(frames.shape[axis])
        order = int(np.clip((len(times) - 1) // 2, 1, DIFFERENCE_ORDER))
        sample = _difference(_difference(frames, 1, times, order), axis, cells)
        level, spectrum = (
            _mean_under(_mean_under(frames, 1, times, order), axis, cells),
            (np.empty(0),) * 2,
        )
        if not np.isfinite(sample).any():
            return cls(np.zeros(1), np.array([least]), *spectrum, least)
        # Correlated noise shows only in time, where successive differences of order m have the
        # correlation -m / (m + 1). Those of a signal do not alternate.
        if len(times) > 2 and np.ptp(np.diff(times)) < 2 * np.diff(times).min():
            late = (slice(None), slice(-((len(times) + 1) // 2), None))  # past any transient
            steps = _difference(frames, 1, times, order)[late]
            apart, together = (_variance(steps[:, 1:] + sign * steps[:, :-1]) for sign in (-1, 1))
            alternates = together * (2 * order + 1) < apart * (1 + VARIANCE_TOLERANCE) ** 2
            if alternates and _variance(steps) > (1 + VARIANCE_TOLERANCE) * max(
                _variance(_difference(steps, axis, cells)), least
            ):
                sample, level = steps, _mean_under(frames, 1, times, order)[late]
                spectrum = _radial_spectrum(
                    np.nan_to_num(_difference(whole, 1, times, order)[late])
                )
        levels, variances = _variance_by_level(sample, level, least)
        return cls(levels, np.maximum(variances, least), *spectrum, least)

    @property
    def std(self) -> float:
        return math.sqrt(self.variances.mean())

    def describe(self) -> str:
        low, high = np.sqrt([self.variances.min(), self.variances.max()])
        size = f"{self.std:.2g}" if len(self.levels) == 1 else f"{low:.2g} to {high:.2g}, by value"
        return f"{'correlated in space' if len(self.spectrum) else 'white'}, of size {size}"

    def scale(self, frames: np.ndarray) -> np.ndarray:
        """Return the standard deviation at each cell, in a shape that broadcasts to `frames`."""
        std = np.sqrt(self.variances)
        return std if len(std) == 1 else np.interp(frames, self.levels, std)

    def shrunk(self, share: float) -> Self:
        """Return noise with this share of the variance, down to the least that is allowed."""
        return replace(self, variances=np.maximum(share * self.variances, self.least))

    def power(self, wavenumber: np.ndarray) -> np.ndarray:
        """Return the spectrum at these wavenumbers."""
        if not len(self.spectrum):
            return np.ones_like(wavenumber)
        return np.exp(np.interp(wavenumber, self.wavenumbers, np.log(self.spectrum)))

    def correlate(self, white: torch.Tensor, ndim: int) -> torch.Tensor:
        """Apply the spectrum's root along the last `ndim` axes. The filter is its own adjoint."""
        if not len(self.spectrum):
            return white
        axes, gain = range(-ndim, 0), np.sqrt(self.power(wavenumbers(white.shape[-ndim:])))
        return torch.from_numpy(
            idctn(dctn(white.numpy(), axes=axes, norm="ortho") * gain, axes=axes, norm="ortho")
        )


def draw(
    noises: list[Noise], frames: torch.Tensor, gain: torch.Tensor, seed: int = 0
) -> torch.Tensor:
    """Return noise like that in ``(n_runs, n_frames, n_species, *grid)``.

    Its signs are random but its sizes are not, so its square adds no scatter of its own.
    """
    bits = np.frombuffer(np.random.default_rng(seed).bytes(frames.numel() // 8 + 1), np.uint8)
    signs = np.unpackbits(bits, count=frames.numel()).view(np.int8) * 2 - 1
    result = torch.from_numpy(signs.reshape(frames.shape).astype(float))
    for s, noise in enumerate(noises):
        scale = torch.from_numpy(noise.scale(frames[:, :, s].numpy())) * gain[:, :, s]
        torch.mul(noise.correlate(result[:, :, s], frames.ndim - 3), scale, out=result[:, :, s])
    return result


def roughness(fields: np.ndarray) -> float:
    """Return the most variance that white noise in ``(n, *grid)`` could have."""
    axis = 1 + int(np.argmax(fields.shape[1:]))
    return _variance(_difference(fields, axis, np.arange(fields.shape[axis])))


def _stencils(nodes: np.ndarray, order: int) -> np.ndarray:
    """Return the divided difference on each run of nodes, scaled to keep white noise's size."""
    runs = np.lib.stride_tricks.sliding_window_view(nodes, order + 1)
    gaps = (runs[:, :, None] - runs[:, None]) / np.ptp(runs, axis=1)[:, None, None]
    weights = 1 / (gaps + np.eye(order + 1)).prod(axis=2)
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def _apply(weights: np.ndarray, values: np.ndarray, axis: int) -> np.ndarray:
    runs = np.lib.stride_tricks.sliding_window_view(values, weights.shape[1], axis)
    return np.moveaxis(np.einsum("i...j,ij->i...", np.moveaxis(runs, axis, 0), weights), 0, axis)


def _difference(
    values: np.ndarray, axis: int, nodes: np.ndarray, order: int = DIFFERENCE_ORDER
) -> np.ndarray:
    return _apply(_stencils(nodes, min(order, len(nodes) - 1)), values, axis)


def _mean_under(
    values: np.ndarray, axis: int, nodes: np.ndarray, order: int = DIFFERENCE_ORDER
) -> np.ndarray:
    """Return the mean value under each `_difference`, weighted as its noise is."""
    return _apply(_stencils(nodes, min(order, len(nodes) - 1)) ** 2, values, axis)


def _variance(sample: np.ndarray) -> float:
    """Without the far tail, in which a sharp front or a fast transient would lie."""
    squares = sample[np.isfinite(sample)] ** 2
    if not squares.size:
        return 0.0
    kept = squares[squares <= PRICE * np.median(squares) / ndtri(3 / 4) ** 2]
    return float(kept.mean() * chdtr(1, PRICE) / chdtr(3, PRICE))  # as if it were Gaussian


def _variance_by_level(
    sample: np.ndarray, level: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    seen = np.isfinite(sample)
    sample, level = sample[seen], level[seen]
    edges = np.unique(np.r_[np.linspace(level.min(), level.max(), N_LEVELS), np.median(level)])
    order = np.argsort(level)
    size = min(BIN_SAMPLES, max(len(order) // 3, 1))
    cuts = np.unique(np.searchsorted(level[order], edges[1:-1]) // size * size)
    bins = np.split(order, cuts[(cuts > 0) & (cuts <= len(order) - size)])
    variances, sizes = np.array([(_variance(sample[b]), len(b)) for b in bins]).T
    pooled = max(_variance(sample), least)
    allowed = VARIANCE_TOLERANCE * pooled * (1 / 2 + np.sqrt(BIN_SAMPLES / sizes))
    if (np.abs(np.maximum(variances, least) - pooled) <= allowed).all():
        return np.zeros(1), np.array([pooled])
    return np.array([level[b].mean() for b in bins]), variances


def wavenumbers(grid: tuple[int, ...]) -> np.ndarray:
    """Return the size of each cosine mode's wavenumber, in radians a cell."""
    return np.sqrt(sum(k**2 for k in np.ix_(*(np.arange(n) * np.pi / n for n in grid))))


def _radial_spectrum(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return wavenumbers, and the periodogram's mean in a ring around each."""
    power = np.mean(dctn(sample, axes=range(2, sample.ndim), norm="ortho") ** 2, axis=(0, 1))
    wavenumber = wavenumbers(sample.shape[2:]).ravel()
    ring = np.unique((wavenumber * (N_LEVELS**2 / np.pi)).astype(int), return_inverse=True)[1]
    radii, means = (np.bincount(ring, v) / np.bincount(ring) for v in (wavenumber, power.ravel()))
    return radii, means / power.mean() + LEAST_NOISE**2
