"""Times in any of the types that users hold them in, as seconds or as plain numbers."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np

from ..._torch import unwrap
from ..._validation import check_real

SAME_INTERVAL = 1e-4  # relative; above the rounding of float32 times, below any effect on a law


def as_times(times: Any, name: str = "times") -> np.ndarray:
    """Return floats. Durations become seconds, and dates the seconds since the earliest."""
    array = np.asarray(unwrap(times))
    first = array.flat[0] if array.size else None
    if isinstance(first, datetime | timedelta):
        zero = array.min() if isinstance(first, datetime) else timedelta()
        array = np.reshape(
            [(time - zero) / timedelta(seconds=1) for time in array.flat], array.shape
        )
    if array.dtype.kind == "M" and array.size:
        array = array.astype("M8[s]") if _is_calendar(array) else array
        array = array - array.min()
    if array.dtype.kind == "m" and not _is_calendar(array):
        array = array / np.timedelta64(1, "s")
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(
            f"{name} must hold finite numbers, dates, or durations of a fixed length; got "
            f"{np.array2string(array, threshold=6)} of type {array.dtype}."
        )
    return array.astype(float)


def as_interval(dt: Any) -> float:
    """Return `dt`, a number or a duration, as a positive float."""
    is_duration = isinstance(dt, timedelta) or getattr(getattr(dt, "dtype", 0), "kind", 0) == "m"
    return check_real(as_times(dt, "dt") if is_duration else dt, "dt")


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


def is_interval(intervals: np.ndarray, dt: float) -> np.ndarray:
    """Mark the intervals that are `dt`, up to the rounding of the times."""
    return np.abs(intervals - dt) <= SAME_INTERVAL * dt


def _is_calendar(array: np.ndarray) -> bool:
    """Whether the unit is one with no fixed number of seconds."""
    return np.datetime_data(array.dtype)[0] in ("Y", "M", "generic")
