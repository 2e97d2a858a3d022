"""Times in any of the types that users hold them in, as seconds or as plain numbers."""

from typing import Any

import numpy as np

from ..._validation import as_seconds

SAME_INTERVAL = 1e-4  # relative; above the rounding of float32 times, below any effect on a law


def as_times(times: Any, name: str = "times") -> np.ndarray:
    """Return floats. Durations become seconds, and dates the seconds since the earliest."""
    try:
        array = as_seconds(times, name)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, dates or durations. {error}") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite; got {np.array2string(array, threshold=6)}.")
    return array


def movie_times(times: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return the rising times of a movie whose first axis, in `shape`, should be time."""
    array = as_times(times)
    if array.shape != shape[:1]:
        cure = ""
        if array.shape == shape[-1:]:
            cure = " Time seems to be on the last axis: put it first with np.moveaxis(X, -1, 0)."
        raise ValueError(
            f"Expected times of shape ({shape[0]},), one for each frame of a movie of shape "
            f"{shape}; got shape {array.shape}.{cure}"
        )
    return check_rising(array)


def pair_times(times: Any, n_pairs: int) -> np.ndarray:
    """Return the start and the end of each pair, ``(n_pairs, 2)``."""
    array = as_times(times)
    if np.atleast_2d(array).shape != (n_pairs, 2):
        raise ValueError(
            f"With y, expected times of shape ({n_pairs}, 2), the time of each X and of its y; got "
            f"shape {array.shape}. For a movie, pass np.c_[t[:-1], t[1:]], or leave y out."
        )
    return check_rising(np.atleast_2d(array))


def times_after(times: Any, start: float) -> np.ndarray:
    """Return the times of a forecast's frames, counted from its start."""
    array = as_times(times)
    if array.ndim != 1 or not array.size or array[0] < start:
        raise ValueError(
            f"times must list the time of each frame, from the start at t0={start:g} or later; got "
            f"{np.array2string(array, threshold=6)}."
        )
    return check_rising(array) - start


def check_rising(times: np.ndarray) -> np.ndarray:
    """Return `times` if they rise along the last axis."""
    if len(faults := np.argwhere(np.diff(times) <= 0)):
        *row, i = faults[0].tolist()
        earlier, later = (f"times{[*row, j]} = {times[*row, j]:g}" for j in (i, i + 1))
        raise ValueError(
            f"times must rise, but {later} follows {earlier}. Sort the frames by time, and leave "
            "out any that is there twice."
        )
    return times


def is_interval(intervals: np.ndarray | float, dt: float) -> np.ndarray:
    """Mark the intervals that are `dt`, up to the rounding of the times."""
    return np.abs(intervals - dt) <= SAME_INTERVAL * dt
