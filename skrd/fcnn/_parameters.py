"""The regressor's parameters, checked one by one and against each other."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from .._compile import COMPILE_OPTIONS
from .._torch import resolve_device
from .._validation import (
    check_integer,
    check_option,
    check_real,
    check_seed,
    check_verbose,
    is_keyword,
    per_axis,
)
from ..pde import MAX_SUBSTEPS, Equation, boundary_sides
from ._contract import MAX_DEGREE, MAX_DIFFUSION_DEGREE, Settings
from .data import Reader, Snapshots

LEARNING_RATE = 0.01
# What steers the search for a law, with its default.
SEARCH = {"degree": "auto", "diffusion_degree": "auto", "terms": "auto", "sparse": True}


def check_settings(given: Mapping[str, Any], snapshots: Snapshots, reader: Reader) -> Settings:
    """Return the parameters as a fit needs them, and refuse any that would have no effect."""

    def automatic(name: str, low: int, high: int) -> int | None:
        return None if is_keyword(given[name]) else check_integer(given[name], name, low, high)

    check_option(given["compile"], "compile", COMPILE_OPTIONS)
    check_seed(given["random_state"])
    settings = Settings(
        degree=automatic("degree", 0, MAX_DEGREE),
        diffusion_degree=automatic("diffusion_degree", 0, MAX_DIFFUSION_DEGREE),
        terms=check_option(given["terms"], "terms", ("auto", "reaction-diffusion")),
        sparse=check_option(given["sparse"], "sparse", (True, False)),
        boundary=_boundary(given["boundary"], snapshots.ndim),
        substeps=automatic("substeps", 1, MAX_SUBSTEPS),
        equations=_equations(given["equation"]),
        constants={n: _constant(n, c, reader) for n, c in _named(given, "constants").items()},
        start={n: _start(n, value) for n, value in _named(given, "start").items()},
        bounds={n: _bounds(n, pair) for n, pair in _named(given, "bounds").items()},
        max_iter=check_integer(given["max_iter"], "max_iter"),
        tol=check_real(given["tol"], "tol", allow_zero=True),
        n_jobs=_n_jobs(given["n_jobs"]),
        device=resolve_device(given["device"]),
        verbose=check_verbose(given["verbose"]),
    )
    _refuse_conflicts(given, settings, snapshots)
    return settings


def _refuse_conflicts(given: Mapping[str, Any], settings: Settings, snapshots: Snapshots) -> None:
    is_adam = check_option(given["solver"], "solver", ("auto", "adam")) == "adam"
    if check_real(given["learning_rate"], "learning_rate") != LEARNING_RATE and not is_adam:
        raise ValueError("learning_rate is for solver='adam' only. Set that, or leave it out.")
    if (settings.substeps or 1) > 1 and (snapshots.is_patches or is_adam):
        raise ValueError(
            f"Patches and solver='adam' fit one step; got substeps={settings.substeps}."
        )
    if is_adam and not snapshots.is_even:
        raise ValueError("solver='adam' fits one step, so times must be evenly spaced.")
    if not settings.equations:
        for name in ("constants", "start", "bounds"):
            if getattr(settings, name):
                raise ValueError(f"{name} is for the names in equation, which is not set.")
        return
    for name, default in {**SEARCH, "solver": "auto"}.items():
        if given[name] != default:
            raise ValueError(
                f"{name}={given[name]!r} is for finding a law, but equation gives its form. "
                "Leave one of them out."
            )
    if snapshots.is_patches:
        raise ValueError("An equation is fitted to fields, not to patches. Pass the snapshots.")
    for name, value in settings.start.items():
        low, high = settings.bounds.get(name, (value, value))
        if not low <= value <= high:
            raise ValueError(f"start[{name!r}] = {value:g} is outside its bounds {low, high}.")
    if fixed := sorted(settings.constants.keys() & {*settings.start, *settings.bounds}):
        raise ValueError(f"constants fixes {fixed}, so start and bounds cannot apply to them.")


def _boundary(boundary: Any, ndim: int) -> str | tuple[str, ...] | dict[str, str]:
    def known(value: Any) -> Any:
        return "neumann" if is_keyword(value) else value

    if isinstance(boundary, Mapping):
        boundary_sides({key: known(value) for key, value in boundary.items()}, ndim)
        return {str(key): str(value) for key, value in boundary.items()}
    values = per_axis(boundary, "boundary", ndim)
    boundary_sides([*map(known, values)], ndim)
    return str(boundary) if isinstance(boundary, str) else tuple(map(str, values))


def _equations(equation: Any) -> tuple[str, ...]:
    if equation is None:
        return ()
    texts = tuple(equation) if isinstance(equation, list | tuple) else (equation,)
    if not texts or not all(isinstance(text, str) and "=" in text for text in texts):
        hint = " An Equation has no parameters left to fit." * isinstance(equation, Equation)
        raise ValueError(
            "equation must be a text such as 'u_t = D Δu', with a line for each species, or a "
            f"list of rival texts; got {equation!r}.{hint}"
        )
    return tuple(map(str, texts))


def _named(given: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    values = {} if given[name] is None else given[name]
    if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
        raise ValueError(f"{name} must be a dict by the names in equation; got {values!r}.")
    return values


def _constant(name: str, value: Any, reader: Reader) -> float | np.ndarray:
    try:
        array = np.array(reader.on_grid(value, "it"), float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"constants[{name!r}] must be a number or an array. {error}") from error
    return array if array.ndim else check_number(array, f"constants[{name!r}]")


def _start(name: str, value: Any) -> float:
    return check_number(value, f"start[{name!r}]")


def _bounds(name: str, pair: Any) -> tuple[float, float]:
    ends = np.full(2, np.nan)
    if isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2:
        ends = np.array(
            [-np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]]
        )
    if ends.dtype.kind not in "iuf" or not ends[0] < ends[1]:
        raise ValueError(
            f"bounds[{name!r}] must be (low, high) with low below high, and None for no limit; got "
            f"{pair!r}. To fix a value, put it in constants."
        )
    return float(ends[0]), float(ends[1])


def check_number(value: Any, name: str) -> float:
    """Return a finite number of either sign as a float."""
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "iuf" or not np.isfinite(array):
        raise ValueError(f"{name} must be a finite number; got {value!r}.")
    return float(array)


def _n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (
        isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or not n_jobs
    ):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)
