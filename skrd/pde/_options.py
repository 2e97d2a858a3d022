"""The solver's options on time, checked."""

import numpy as np
from numpy.typing import ArrayLike

from .._validation import as_seconds, check_integer, check_real, is_keyword

RTOL = 1e-5
MIN_RTOL, MAX_RTOL = 1e-12, 1e-2  # beyond these, rounding or instability would pass for error
MAX_SUBSTEPS = 10**7


def check_rtol(rtol: float) -> float:
    return min(max(check_real(rtol, "rtol", below=1), MIN_RTOL), MAX_RTOL)


def check_substeps(substeps: int | str) -> int | str:
    if is_keyword(substeps):
        return substeps
    return check_integer(substeps, "substeps, unless it is 'auto',", maximum=MAX_SUBSTEPS)


def check_times(times: ArrayLike) -> np.ndarray:
    """Return the times of a forecast's frames, counted from its start."""
    seconds = as_seconds(times, "times")
    if seconds.ndim != 1 or not seconds.size:
        raise ValueError(f"times must list one time for each frame; got shape {seconds.shape}.")
    if not (np.isfinite(seconds).all() and seconds[0] >= 0 and (np.diff(seconds) > 0).all()):
        raise ValueError(
            f"times must be finite and rise from the start at 0, or from later; got {seconds}."
        )
    return seconds
