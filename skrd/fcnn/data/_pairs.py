"""Snapshot pairs for the one-step fit, read a piece at a time so that memory maps stream."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ._frames import rounding_error, spans_of, survey


@dataclass
class Pairs:
    """Snapshots `before` and `after`, both ``(n_pairs, n_species, *grid)`` and of any type.

    For patches `after` is ``(n_pairs, n_species)``: the next value of each centre cell. Both may
    be lazy, so read them through `chunks` and `sample`.
    """

    before: Any
    after: Any

    @property
    def grid(self) -> tuple[int, ...]:
        return self.before.shape[2:]

    @property
    def is_patches(self) -> bool:
        return self.after.ndim == 2

    @cached_property
    def survey(self) -> tuple[np.ndarray, bool]:
        """Each species' lowest and highest value, and whether any value is NaN."""
        return survey(self.before, self.after)

    @property
    def span(self) -> np.ndarray:
        return self.survey[0]

    @property
    def rounding(self) -> np.ndarray:
        return rounding_error([self.before.dtype, self.after.dtype], self.span)

    def chunks(self, n_values: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield pieces of about `n_values` values, whose interiors cover each field's once."""
        n_rows = max(n_values * self.grid[0] // math.prod(self.before.shape[1:]), 4)
        # A lazy array is slow to start reading, so it is read in blocks of many pieces.
        for block in spans_of(self.before.shape):
            before, after = np.asarray(self.before[block]), np.asarray(self.after[block])
            for part in spans_of(before.shape, n_values):
                if self.is_patches:
                    yield before[part], after[part]
                    continue
                for top in range(0, self.grid[0] - 2, n_rows):
                    rows = slice(top, top + n_rows + 2)
                    yield before[part, :, rows], after[part, :, rows]

    def sample(self, n_values: float) -> Self:
        """Return evenly spread pairs in memory, with about `n_values` values; `self` if it can."""
        n_pairs = max(int(n_values // math.prod(self.before.shape[1:])), 1)
        if n_pairs < len(self.before):
            chosen: Any = np.linspace(0, len(self.before) - 1, n_pairs).round().astype(int)
        elif isinstance(self.before, np.ndarray) and isinstance(self.after, np.ndarray):
            return self
        else:
            chosen = slice(None)
        sample = type(self)(np.asarray(self.before[chosen]), np.asarray(self.after[chosen]))
        sample.survey = self.survey
        return sample
