"""All the data of one fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ._chains import find_chains, is_shifted_view
from ._frames import Frames, rounding_error, survey
from ._pairs import Pairs
from ._series import Series
from ._times import is_interval


@dataclass(frozen=True, eq=False)
class Recording:
    """Runs of frames on one grid, laid end to end: a movie, or the chains in a stack of pairs."""

    frames: Frames
    times: np.ndarray
    follows: np.ndarray  # whether each frame carries on from the one before it

    @property
    def recording(self) -> Self:
        return self

    @property
    def runs(self) -> list[slice]:
        """The stretches of at least two frames that follow one another."""
        bounds = [*np.flatnonzero(~self.follows).tolist(), len(self.follows)]
        return [slice(start, stop) for start, stop in pairwise(bounds) if stop - start > 1]

    def survey(self) -> tuple[np.ndarray, bool]:
        return survey(self.frames.compact())

    def pairs(self, dt: float) -> Pairs:
        """Return the consecutive frames that are `dt` apart."""
        first = np.flatnonzero(self.follows[1:] & is_interval(np.diff(self.times), dt))
        return Pairs(self.frames.take(first).compact(), self.frames.take(first + 1).compact())


@dataclass(frozen=True, eq=False)
class Stack:
    """Pairs as the user gave them, which are chained only when a fit needs series."""

    before: Any
    after: Any
    times: np.ndarray  # (n_pairs, 2), or (1, 2) for all pairs alike
    mask: np.ndarray | None

    @cached_property
    def recording(self) -> Recording:
        frames, n = Frames.of(self.before, self.after, mask=self.mask), len(self.before)
        numbers, times, follows = [], [], []
        bounds = np.broadcast_to(self.times, (n, 2))
        for chain in find_chains(frames):
            start, end = bounds[chain].T
            is_joined = (start[1:] == end[:-1]).all()
            times += [start[0], *(end if is_joined else start[0] + np.cumsum(end - start))]
            numbers += [*chain, n + chain[-1]]
            follows += [False, *[True] * len(chain)]
        return Recording(frames.take(numbers), np.array(times), np.array(follows))

    def survey(self) -> tuple[np.ndarray, bool]:
        pairs = self._pairs
        if is_shifted_view(pairs.before, pairs.after):
            return survey(pairs.before, pairs.after[-1:])
        return pairs.survey

    def pairs(self, dt: float) -> Pairs:
        return self._pairs

    @cached_property
    def _pairs(self) -> Pairs:
        if self.mask is None:
            return Pairs(self.before, self.after)
        return Pairs(*(Frames.of(a, mask=self.mask).compact() for a in (self.before, self.after)))


@dataclass(frozen=True, eq=False)
class Snapshots:
    """The user's data as `series` of frames, and as `pairs` for the one-step fit."""

    parts: tuple[Recording | Stack, ...]
    dx: np.ndarray
    dt: float  # the interval, or the median one
    mask: np.ndarray | None  # True inside the domain
    n_species: int
    dtypes: list[np.dtype]  # that the values came in
    is_even: bool  # whether all the intervals that were given are `dt`
    has_times: bool  # whether the times were given, and not just assumed
    is_patches: bool = False

    @property
    def ndim(self) -> int:
        return len(self.dx)

    @cached_property
    def series(self) -> list[Series]:
        """Every run of frames; patches have none."""
        recordings = [] if self.is_patches else [part.recording for part in self.parts]
        return [Series(r.frames.take(run), r.times[run]) for r in recordings for run in r.runs]

    @cached_property
    def pairs(self) -> list[Pairs]:
        """The pairs of each movie or stack; none if the intervals are uneven."""
        if not self.is_even:
            return []
        stacks = [part.pairs(self.dt) for part in self.parts]
        for pairs, result in zip(stacks, self._surveys, strict=True):
            pairs.survey = result
        return [pairs for pairs in stacks if len(pairs.before)]

    def hops(self, n_steps: int = 1) -> Iterator[tuple[Any, Any, np.ndarray]]:
        """Yield frames, those `n_steps` later, and the times ``(n, 2)`` of both.

        Single steps come in the order in which they were given.
        """
        for part in self.parts:
            if isinstance(part, Stack) and n_steps == 1:
                pairs = part.pairs(self.dt)
                yield pairs.before, pairs.after, np.broadcast_to(part.times, (len(part.before), 2))
            elif not self.is_patches:
                frames, times, runs = (
                    part.recording.frames,
                    part.recording.times,
                    part.recording.runs,
                )
                first = np.concatenate([np.arange(run.start, run.stop - n_steps) for run in runs])
                if len(last := first + n_steps):
                    yield frames.take(first), frames.take(last), np.c_[times[first], times[last]]

    @cached_property
    def span(self) -> np.ndarray:
        """Each species' lowest and highest value, ``(2, n_species)``."""
        lows, highs = np.swapaxes([span for span, _ in self._surveys], 0, 1)
        return np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)])

    @property
    def has_gaps(self) -> bool:
        """Whether any value reads as NaN, as those outside a mask do."""
        return any(has_nan for _, has_nan in self._surveys)

    @property
    def rounding(self) -> np.ndarray:
        """Each species' rounding error, from the float type that the snapshots came in."""
        return rounding_error(self.dtypes, self.span)

    @property
    def quantum(self) -> np.ndarray:
        """Each species' step between levels: 1 for an integer type, and else 0."""
        return np.full(self.n_species, float(any(dtype.kind != "f" for dtype in self.dtypes)))

    @cached_property
    def _surveys(self) -> list[tuple[np.ndarray, bool]]:
        return [part.survey() for part in self.parts]
