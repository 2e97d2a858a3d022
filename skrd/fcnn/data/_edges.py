"""A few pairs of frames on which to try conditions for the edges."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
from scipy.ndimage import generate_binary_structure, maximum_filter

from .._numbers import NEGLIGIBLE
from ._gaps import fill_fields
from ._series import Series

MARGIN = 64  # cells that are kept on each side of a large frame, whose middle is cut out


@dataclass(frozen=True)
class EdgeSample:
    """Pairs ``(n, n_species, *grid)``, with `after` NaN in the cells that cannot be judged."""

    N_VALUES: ClassVar = 2**13  # enough to tell the conditions apart, and quick to forecast

    before: np.ndarray
    after: np.ndarray
    first_times: np.ndarray
    intervals: np.ndarray
    dx: np.ndarray
    mask: np.ndarray | None
    has_seam: bool
    std: np.ndarray  # of the noise in `after`, in a shape that broadcasts to it
    draw: np.ndarray | None = None  # of the noise in `before`, if it has any
    area: float = 1.0  # cells that share their noise

    @classmethod
    def of(
        cls, movies: list[Series], lag: int, dx: np.ndarray, mask: np.ndarray | None, may_cut: bool
    ) -> Self:
        """Take evenly spread pairs `lag` frames apart, with a noise of 1 until it is known."""
        grid = movies[0].grid
        pairs = [
            (series, first, min(lag, len(series) - 1))
            for series in movies[:: max(len(movies) * 4 // cls.N_VALUES, 1)]
            if series.grid == grid
            for first in range(max(len(series) - lag, 1))
        ]
        is_large = may_cut and mask is None and np.prod(grid) > (2 * MARGIN) ** 2
        kept = [
            np.r_[:MARGIN, n - MARGIN : n] if is_large and n > 2 * MARGIN else np.arange(n)
            for n in grid
        ]
        size = movies[0].n_species * np.prod([len(cells) for cells in kept])
        count = np.clip(cls.N_VALUES // size, min(len(pairs), 3), len(pairs))
        pairs = [pairs[i] for i in np.linspace(0, len(pairs) - 1, count).astype(int)]
        frames = np.array(
            [
                [
                    series.read(slice(i, i + 1))[0][(slice(None), *np.ix_(*kept))]
                    for i in (first, first + n)
                ]
                for series, first, n in pairs
            ]
        )
        times = np.array([series.times[[first, first + n]] for series, first, n in pairs])
        before, after = frames[:, 0], frames[:, 1]
        if (gaps := np.isnan(before).any(axis=1)).any():
            cross = generate_binary_structure(len(grid), 1)
            for field, gap in zip(after, gaps if mask is None else gaps & mask, strict=True):
                # A filled value misleads its neighbours.
                field[:, maximum_filter(gap, footprint=cross, mode="wrap")] = np.nan
            before = fill_fields(before)
        intervals = times[:, 1] - times[:, 0]
        return cls(
            before, after, times[:, 0], intervals, dx, mask, before.shape[2:] != grid, np.ones(1)
        )

    @property
    def grid(self) -> tuple[int, ...]:
        return self.before.shape[2:]

    @property
    def n_species(self) -> int:
        return self.before.shape[1]

    @cached_property
    def starts(self) -> torch.Tensor:
        """The earlier frames, and then the same with the draw of noise added."""
        copies = [self.before] if self.draw is None else [self.before, self.before + self.draw]
        return torch.from_numpy(np.concatenate(copies))

    @property
    def times(self) -> np.ndarray:
        return np.resize(self.first_times, len(self.starts))

    @property
    def durations(self) -> np.ndarray:
        return np.resize(self.intervals, len(self.starts))

    @cached_property
    def unit(self) -> np.ndarray:
        """Each species' typical noise."""
        return np.sqrt(self._mean(np.broadcast_to(self.std, self.after.shape) ** 2))

    @cached_property
    def variance(self) -> np.ndarray:
        """Of the noise in each later cell, in that unit."""
        return np.isfinite(self.after) * (self.std / self.unit) ** 2

    @cached_property
    def change(self) -> float:
        """The mean squared change, in that unit."""
        return float(np.mean(np.nan_to_num((self.after - self.before) / self.unit) ** 2))

    @property
    def is_clean(self) -> bool:
        return self.change * NEGLIGIBLE**2 > 1

    @property
    def spread(self) -> np.ndarray:
        return np.sqrt(
            self._mean((self.before - self._mean(self.before)) ** 2) + self.unit**2
        ).ravel()

    def edge_mean(self, side: str) -> np.ndarray:
        return self._mean(self.before.take([-(side[1] == "+")], 2 + "xyz".index(side[0]))).ravel()

    def residual_and_noise(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return them in the noise's unit, given the forecasts from `starts`."""
        plain, moved = ends[: len(self.before)], ends[-len(self.before) :]
        seen = np.isfinite(self.after)
        residual, noise = np.where(seen, [self.after - plain, moved - plain], 0) / self.unit
        return residual, noise

    @staticmethod
    def _mean(values: np.ndarray) -> np.ndarray:
        return values.mean(axis=(0, *range(2, values.ndim)), keepdims=True)
