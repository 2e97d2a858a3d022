"""Snapshot pairs as the user holds them, read a piece at a time so that memory maps stream."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

CHUNK_VALUES = 2**20


def survey(*arrays: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return each species' lowest and highest value, and whether any value is NaN."""
    span = np.full((2, arrays[0].shape[1]), np.nan)
    has_nan = False
    for array in arrays:
        axes = (0, *range(2, array.ndim))
        step = max(CHUNK_VALUES // math.prod(array.shape[1:]), 1)
        for first in range(0, len(array), step):
            chunk = array[first : first + step]
            low, high = chunk.min(axes), chunk.max(axes)
            if np.isnan(low).any():
                has_nan = True
                low, high = np.fmin.reduce(chunk, axes), np.fmax.reduce(chunk, axes)
            span = np.array([np.fmin(span[0], low), np.fmax(span[1], high)], float)
    return span, has_nan


def check_values(span: np.ndarray, has_nan: bool, name: str, nan_policy: str) -> None:
    """Refuse the result of a `survey` if it shows values that cannot be used."""
    if has_nan and nan_policy != "omit":
        raise ValueError(
            f"{name} holds NaN. If those cells were not observed, set nan_policy='omit'. If NaN "
            "means that nothing is there, fill them with 0: np.nan_to_num(u)."
        )
    if not np.isfinite(span).all():
        raise ValueError(f"{name} holds infinity, is empty, or has a species that is all NaN.")


def busiest_crop(change: np.ndarray, n_cells: int) -> tuple[slice, ...]:
    """Return about `n_cells` of the grid, around the cell that changes most."""
    activity = np.nansum(np.abs(change), axis=(0, 1))
    sides = np.minimum(activity.shape, round(n_cells ** (1 / activity.ndim)))
    busiest = np.unravel_index(activity.argmax(), activity.shape)
    corner = np.clip(busiest - sides // 2, 0, activity.shape - sides)
    return tuple(map(slice, corner, corner + sides))


@dataclass
class Pairs:
    """Snapshots `before` and `after`, both ``(n_pairs, n_species, *grid)`` and of any type.

    For patches `after` is ``(n_pairs, n_species)``: the next value of each centre cell.
    """

    before: np.ndarray
    after: np.ndarray

    @property
    def grid(self) -> tuple[int, ...]:
        return self.before.shape[2:]

    @property
    def is_patches(self) -> bool:
        return self.after.ndim == 2

    @cached_property
    def survey(self) -> tuple[np.ndarray, bool]:
        return survey(self.before, self.after)

    @property
    def span(self) -> np.ndarray:
        return self.survey[0]

    @property
    def rounding(self) -> np.ndarray:
        """Each species' rounding error, from the float type that the snapshots came in."""
        types = [array.dtype for array in (self.before, self.after) if array.dtype.kind == "f"]
        epsilon = max([np.finfo(float).eps, *(np.finfo(dtype).eps / 4 for dtype in types)])
        return float(epsilon) * np.maximum(np.abs(self.span).max(axis=0), 1e-100)

    def chunks(self, n_values: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield pieces of about `n_values` values, whose interiors cover each field's once."""
        field_values = self.before[0].size
        step = max(n_values // field_values, 1)
        n_rows = max(n_values * self.grid[0] // field_values, 4)
        for first in range(0, len(self.before), step):
            before, after = self.before[first : first + step], self.after[first : first + step]
            if self.is_patches:
                yield before, after
                continue
            for top in range(0, self.grid[0] - 2, n_rows):
                yield before[:, :, top : top + n_rows + 2], after[:, :, top : top + n_rows + 2]

    def sample(self, n_values: float, run_length: int = 1) -> Self:
        """Return about `n_values` values, as evenly spread runs of consecutive pairs."""
        n_pairs = max(int(n_values // self.before[0].size), 1)
        if n_pairs >= len(self.before):
            return self
        n_runs = max(n_pairs // run_length, min(n_pairs, 3))
        length = n_pairs // n_runs
        starts = np.linspace(0, len(self.before) - length, n_runs).round().astype(int)
        chosen = np.unique(starts[:, None] + np.arange(length))
        sample = type(self)(self.before[chosen], self.after[chosen])
        sample.survey = self.survey
        return sample

    def lagged(self, lag: int) -> Self:
        """Return the pairs of frames that are `lag` intervals apart."""
        lengths = self.chain_lengths
        ends = np.cumsum(lengths)
        first = np.concatenate(
            [np.arange(e - n, e - lag + 1) for e, n in zip(ends, lengths, strict=True)]
        )
        lagged = type(self)(self.before[first], self.after[first + lag - 1])
        lagged.survey = self.survey
        return lagged

    @cached_property
    def chain_lengths(self) -> list[int]:
        """The lengths of the runs in which each pair starts where the last one ended."""
        lengths = [1]
        for end, start in zip(self.after[:-1], self.before[1:], strict=True):
            if np.array_equal(end, start, equal_nan=True):
                lengths[-1] += 1
            else:
                lengths.append(1)
        return lengths
