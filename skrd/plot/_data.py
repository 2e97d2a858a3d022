"""A user's fields and movies, read as a fitted regressor reads them, and its residuals on them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._validation import check_integer
from ..fcnn import FCNNRegressor
from ..fcnn._forecast import Forecaster
from ..fcnn.data import Reader, Snapshots, spans_of
from ..pde import as_fields

Hop = tuple[Any, Any, np.ndarray]  # frames, the next frames, and the times (n, 2) of both


class Residuals(NamedTuple):
    """One species of one movie, less its forecast from each frame before."""

    times: np.ndarray  # at the end of each interval
    mean: np.ndarray  # over the cells, for each interval
    rms: np.ndarray
    field: np.ndarray  # each cell's mean over the intervals
    lines: np.ndarray  # (n_intervals, n_cells): all of them in 1-D, and else none


def field_reader(estimator: FCNNRegressor, X: Any = None) -> Reader:
    """Return a reader of fields with gaps, or of rows if both `X` and the fitted data are rows."""
    reader = replace(estimator._reader(is_fitted=True), nan_policy="omit")
    layout = reader.layout
    assert layout is not None
    if layout.kind != "rows" or np.shape(X)[1:] != (layout.n_species * np.prod(layout.grid),):
        reader.layout = layout._replace(kind="fields", grid=())
    return reader


def read_fields(estimator: FCNNRegressor, X: Any, name: str) -> np.ndarray:
    """Return fields as ``(n, n_species, *grid)``, with the law's order of axes."""
    array = field_reader(estimator).arrange(X, name, batch_first=True)[0]
    n_species, ndim = estimator.diffusion_.shape
    return as_fields(np.asarray(array), n_species, ndim, name)[0]


def check_species(estimator: FCNNRegressor, species: int) -> str:
    """Return the name of the species that has this number."""
    check_is_fitted(estimator)
    names = estimator.equation_.species
    return names[check_integer(species, "species", 0, len(names) - 1)]


def as_shown(estimator: FCNNRegressor, fields: np.ndarray) -> np.ndarray:
    """Take grid axes from the law's order to that of the fitted movie."""
    return field_reader(estimator).labels.restore(fields)


def shown_axes(estimator: FCNNRegressor) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the steps and names of the fitted movie's axes; a falling one has a negative step."""
    labels, dx = field_reader(estimator).labels, estimator.dx_.copy()
    dx[list(labels.falling)] *= -1
    order = np.argsort(labels.order or range(len(dx)))
    return dx[order], tuple((labels.names or "xyz")[axis] for axis in order)


def read_snapshots(estimator: FCNNRegressor, X: Any, y: Any, times: Any) -> Snapshots:
    """Read data as `fit` does, but with gaps allowed, and insist on times if the fit had them."""
    if y is not None and np.ndim(y) < np.ndim(X):
        raise ValueError("Expected X and y of one shape. Pass whole fields, not patches.")
    snapshots = field_reader(estimator, X).read(X, y, times)
    if not (snapshots.has_times or estimator._is_even):
        raise ValueError("Pass times, as to fit: the fitted intervals were not all dt_.")
    return snapshots


def residuals_of(estimator: FCNNRegressor, hop: Hop) -> list[Residuals]:
    """Return those of each species, a few frames at a time. A cell counts if both frames saw it."""
    before, after, bounds = hop
    forecaster, space = estimator._forecaster(), tuple(range(2, len(before.shape)))
    total, count = np.zeros((2, *before.shape[1:]))
    moments, lines = [], []
    for part in spans_of(before.shape):
        start = np.asarray(before[part], float)
        forecast = _hindcast(forecaster, forecaster.without_gaps(start), bounds[part])
        residual = np.asarray(after[part], float) - np.where(np.isnan(start), np.nan, forecast)
        is_seen = ~np.isnan(residual)
        total += np.nansum(residual, axis=0)
        count += is_seen.sum(axis=0)
        sums = [np.nansum(residual**power, axis=space) for power in (1, 2)]
        moments.append(_ratio(np.array(sums), is_seen.sum(axis=space)))
        lines.append(residual if len(space) == 1 else np.empty((0, *residual.shape[1:])))
    (mean, square), every = np.concatenate(moments, axis=1), np.concatenate(lines)
    field, every = as_shown(estimator, _ratio(total, count)), as_shown(estimator, every)
    return [
        Residuals(bounds[:, 1], mean[:, s], np.sqrt(square[:, s]), field[s], every[:, s])
        for s in range(len(field))
    ]


def _hindcast(forecaster: Forecaster, fields: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return NaN for each field from which the law blows up, so that a bad fit can be drawn."""
    try:
        return forecaster.hindcast(fields, times)
    except FloatingPointError:
        if len(fields) == 1:
            return np.nan * fields
    singles = zip(fields[:, None], times[:, None], strict=True)
    return np.concatenate([_hindcast(forecaster, *single) for single in singles])


def _ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return total / np.where(count > 0, count, np.nan)
