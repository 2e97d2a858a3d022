"""Frames that follow one another in time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._frames import Frames


@dataclass(frozen=True, eq=False)
class Series:
    """The frames of one run of an experiment, and their rising `times`.

    Nothing is read until `read` asks for it. A pickle holds only the frames in use, and a memory
    map travels as the name of its file, so a worker should be sent ``series.part(frames)``.
    """

    frames: Frames
    times: np.ndarray

    def __post_init__(self) -> None:
        self.times.flags.writeable = False

    @classmethod
    def of(cls, movie: Any, times: ArrayLike, mask: np.ndarray | None = None) -> Self:
        """Wrap an array ``(n_frames, n_species, *grid)``."""
        return cls(Frames.of(movie, mask=mask), np.array(times, float))

    def __len__(self) -> int:
        return len(self.times)

    @property
    def grid(self) -> tuple[int, ...]:
        return self.frames.shape[2:]

    @property
    def n_species(self) -> int:
        return self.frames.shape[1]

    def read(self, frames: slice = slice(None), cells: tuple[slice, ...] = ()) -> np.ndarray:
        """Return new float64 ``(n, n_species, *cells)``, with NaN for each value not seen."""
        return self.frames.read(frames, cells, np.float64)

    def bounds(self, cells: tuple[slice, ...]) -> np.ndarray:
        """Return the least and the most that each clipped value can be, along a first axis."""
        if self.frames.limits is None:
            return np.reshape([-np.inf, np.inf], (2, *[1] * self.frames.ndim))
        values = replace(self.frames, limits=None).read(slice(None), cells, np.float64)
        low, high = self.frames.limits.reshape(2, -1, *[1] * len(self.grid))
        return np.stack(
            [np.where(values >= high, high, -np.inf), np.where(values <= low, low, np.inf)]
        )

    def part(self, frames: slice) -> Self:
        """Return some of the frames as a series of their own, without reading them."""
        return type(self)(self.frames.take(frames), self.times[frames])
