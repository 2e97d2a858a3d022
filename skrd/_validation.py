"""Checks of parameters and sizes that the whole package shares."""

import math
from collections.abc import Collection
from datetime import date, timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ._memory import free_memory
from ._torch import as_array, unwrap


def check_integer(value: Any, name: str, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return `value` as an int, refusing bools, floats and values out of range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum}; got {value!r}.")
    return int(value)


def check_real(
    value: Any, name: str, *, allow_zero: bool = False, below: float = math.inf
) -> float:
    """Return `value` as a finite positive float, refusing bools and NaN.

    A duration is read in seconds.
    """
    # Scalars from an .npz file, a tensor or xarray's coordinates are arrays without axes.
    if isinstance(value, timedelta) or (_kind(value) in ("m", "M") and value.ndim == 0):
        value = as_seconds(value, name)
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < below or (allow_zero and number == 0)):
        interval = f"{'[' if allow_zero else '('}0, {below})"
        raise ValueError(f"{name} must be a number in {interval}; got {value!r}.")
    return number


def as_seconds(values: Any, name: str) -> np.ndarray:
    """Return times as float64: numbers as they are, and durations and dates in seconds.

    Dates count from the earliest, since seconds from 1970 would lose the fine ones.
    """
    array = np.asarray(unwrap(values))
    if array.dtype == object and array.size and isinstance(array.flat[0], date | timedelta):
        origin = array.min() if isinstance(array.flat[0], date) else timedelta(0)
        seconds = [(item - origin) / timedelta(seconds=1) for item in array.flat]
        return np.reshape(seconds, array.shape)
    if array.dtype.kind == "M":
        if array.ndim == 0:
            raise ValueError(f"{name} is the date {values}; expected a duration.")
        # Months and years differ in length, so they are first turned into days.
        array = array.astype(np.promote_types(array.dtype, "M8[D]"))
        array = array - array.min()
    if array.dtype.kind == "m":
        if (unit := np.datetime_data(array.dtype)[0]) in ("Y", "M", "generic"):
            raise ValueError(f"{name} has the unit {unit!r}, of no fixed length. Give it in days.")
        return np.asarray(array / np.timedelta64(1, "s"))
    return as_array(array, name).astype(np.float64)


def _kind(value: Any) -> str:
    return getattr(getattr(value, "dtype", None), "kind", "")


def check_option(value: Any, name: str, options: Collection[Any]) -> Any:
    """Return `value` if it is one of `options`, where 0 and 1 do not pass for bools."""
    plain = value.item() if isinstance(value, np.generic) else value
    if not any(type(plain) is type(option) and plain == option for option in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return plain


def check_verbose(value: Any) -> bool:
    """Accept a bool or, as scikit-learn does, a level."""
    return bool(value if isinstance(value, bool | np.bool_) else check_integer(value, "verbose", 0))


def check_seed(random_state: Any) -> np.random.RandomState:
    """Return a generator as scikit-learn does, where `None` is NumPy's global one."""
    if not (random_state is None or isinstance(random_state, np.random.RandomState)):
        check_integer(random_state, "random_state", 0)
    return check_random_state(random_state)


def check_sample_weight(sample_weight: Any, n: int, item: str = "sample") -> np.ndarray:
    """Return a weight for each of `n` items."""
    if sample_weight is None:
        return np.ones(n)
    weights = as_array(sample_weight, "sample_weight").astype(float)
    if weights.shape not in ((), (n,)):
        raise ValueError(
            f"Expected sample_weight with {n} weights, one for each {item}; got shape "
            f"{weights.shape}."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("Each sample_weight must be finite and not negative, and not all zero.")
    return np.full(n, weights)


def is_keyword(value: Any, keyword: str = "auto") -> bool:
    """Whether a parameter that may also hold an array is set to `keyword`."""
    return isinstance(value, str) and value == keyword


def per_axis(value: Any, name: str, ndim: int) -> tuple[Any, ...]:
    """Return one value for each axis, given either that or one value for all."""
    values = (value,) * ndim if np.ndim(value) == 0 else tuple(value)
    if len(values) != ndim:
        raise ValueError(f"{name} must be one value, or {ndim} (one per axis); got {value!r}.")
    return values


def check_spacing(dx: Any, ndim: int) -> np.ndarray:
    """Return the cell size along each axis."""
    return np.array([check_real(size, "dx") for size in per_axis(dx, "dx", ndim)])


def check_shape(value: Any, name: str) -> tuple[int, ...]:
    """Return a sequence of axis lengths as a tuple."""
    if np.ndim(value) != 1 or not 1 <= len(value) <= 3:
        raise ValueError(f"{name} must be a tuple of 1 to 3 axis lengths; got {value!r}.")
    return tuple(check_integer(length, f"Each entry of {name}") for length in value)


def check_memory(n_bytes: float, what: str, cure: str) -> None:
    """Refuse a request that is larger than the free memory."""
    if n_bytes > 2**28 and n_bytes > (free := free_memory()):
        raise ValueError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free. {cure}"
        )
