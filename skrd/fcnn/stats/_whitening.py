"""Weights that give each average of the residual a variance of 1 under noise.

For one mode in space, let the noise have the power S, and let the law turn it into ``λ ε`` plus a
part of variance ``s² S`` that comes from other modes. An average with the weights P on the frames
and R on the law's drive then has the variance ``S (|P - λ R|² + s² |R|²)``. S, λ and s are measured
by passing draws of the noise through the law, so they hold for any term, mask and solver. They
change as the field does, so the sum runs over a few periods of the movie.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from .._numbers import WHITE_SHARE


class Weights(NamedTuple):
    """Those of one block, each shaped ``(n_species, n_runs, n_times, n_modes)``."""

    weight: np.ndarray
    source: np.ndarray  # unit vectors along the times: how a fixed field shows in each mode


def variances(
    noise: np.ndarray, response: np.ndarray, on_frames: np.ndarray, on_drive: np.ndarray
) -> np.ndarray:
    """Return what some frames add to the variances, ``(n_species, n_times, n_modes)``.

    Draws of their `noise` and the law's `response` are ``(n_draws, n_species, *modes)``.
    `on_frames` is P and `on_drive` is R, with a row for each mode in time and a column per frame.
    """
    power = np.mean(noise**2, axis=0) + 1e-300
    rate = np.mean(noise * response, axis=0) / power
    spread = np.mean((response - rate * noise) ** 2, axis=0)
    power = uniform_filter(power, (1, *[3] * (power.ndim - 1)))
    power += WHITE_SHARE * power.max(axis=tuple(range(1, power.ndim)), keepdims=True)
    power, rate, spread = (x.reshape(len(x), 1, -1) for x in (power, rate, spread))
    pp, pr, rr = (
        np.sum(a * b, axis=1)[:, None]
        for a, b in [(on_frames, on_frames), (on_frames, on_drive), (on_drive, on_drive)]
    )
    return power * (pp - 2 * rate * pr + rate**2 * rr) + spread * rr


def block_weights(variances: np.ndarray, on_source: np.ndarray, n_runs: int) -> Weights:
    """`on_source` is each mode in time of a constant rate."""
    weight = variances[:, None] ** -0.5
    source = weight * on_source[:, None]
    source /= np.linalg.norm(source, axis=2, keepdims=True)
    return Weights(weight.repeat(n_runs, axis=1), source.repeat(n_runs, axis=1))


@dataclass(frozen=True)
class Whitening:
    """Acts on rows ``(..., n_species, n_rows)``, which are those of all blocks end to end."""

    blocks: list[Weights]
    has_source: bool = False  # if so, whatever a fixed field could explain is projected out
    species: slice | None = None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.project(rows * self.weights)

    def project(self, rows: np.ndarray) -> np.ndarray:
        if not self.has_source:
            return rows
        parts = []
        for part, block in zip(self.split(rows), self.blocks, strict=True):
            source = block.source[self._own]
            part = part - source * (source * part).sum(axis=-2, keepdims=True)
            parts.append(part.reshape(*rows.shape[:-1], source[0].size))
        return np.concatenate(parts, axis=-1)

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return each block's rows as ``(..., n_species, n_runs, n_times, n_modes)``."""
        shapes = [block.weight.shape[1:] for block in self.blocks]
        parts = np.split(rows, np.cumsum(np.prod(shapes, axis=1))[:-1], axis=-1)
        return [p.reshape(*p.shape[:-1], *shape) for p, shape in zip(parts, shapes, strict=True)]

    @cached_property
    def weights(self) -> np.ndarray:
        return self._flat([block.weight for block in self.blocks])

    @cached_property
    def expected(self) -> np.ndarray:
        """The mean square of each whitened row."""
        return self._flat([1 - self.has_source * block.source**2 for block in self.blocks])

    @cached_property
    def tiers(self) -> list[np.ndarray]:
        """The places of the rows, the most precise first, in groups that double in size."""
        order = np.argsort(-self.weights / self.weights.min(axis=1, keepdims=True), axis=None)
        return np.split(order, len(order) >> np.arange(int(np.log2(len(order))) - 4, 0, -1))

    @property
    def _own(self) -> slice:
        return self.species or slice(None)

    def _flat(self, arrays: list[np.ndarray]) -> np.ndarray:
        return np.hstack([array.reshape(len(array), -1) for array in arrays])[self._own]
