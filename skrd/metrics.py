"""Errors of a forecast."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from ._torch import as_array
from ._validation import check_integer

__all__ = ["relative_l2_error", "rollout_scorer"]


def relative_l2_error(y_true: ArrayLike, y_pred: ArrayLike, *, center: bool = True) -> float:
    """Return ``‖y_pred - y_true‖ / ‖y_true - mean(y_true)‖``, the FCNN paper's error.

    Parameters
    ----------
    y_true, y_pred : array-like
        Fields of the same shape. Cells at which `y_true` is NaN are left out.
    center : bool, default=True
        If False, divide by ``‖y_true‖``.

    Examples
    --------
    >>> from skrd.metrics import relative_l2_error
    >>> relative_l2_error([3.0, 4.0], [3.0, 4.5], center=False)
    0.1
    """
    true, predicted = as_array(y_true, "y_true"), as_array(y_pred, "y_pred")
    if true.shape != predicted.shape:
        raise ValueError(f"Expected equal shapes; got {true.shape} and {predicted.shape}.")
    seen = ~np.isnan(true)
    if not seen.any():
        raise ValueError("y_true holds no value to compare with.")
    true = true[seen].astype(float)
    error = float(np.linalg.norm(predicted[seen] - true))
    size = float(np.linalg.norm(true - true.mean() if center else true))
    if size == 0:
        return np.inf if error else 0.0
    return error / size


def rollout_scorer(n_steps: int = 1) -> Callable[[Any, ArrayLike, ArrayLike], float]:
    """Return a scorer for `GridSearchCV`: minus the `relative_l2_error` of a forecast.

    It takes fields of any shape, which scikit-learn's named scorers do not. A forecast that
    blows up scores minus infinity.

    Parameters
    ----------
    n_steps : int, default=1
        How many intervals to forecast. For more than one, the pairs that are scored must be in
        the order of a movie, so split them without shuffling.
    """
    return partial(_score_rollout, n_steps=check_integer(n_steps, "n_steps"))


def _score_rollout(estimator: Any, X: ArrayLike, y: ArrayLike, n_steps: int) -> float:
    before, after = as_array(X, "X"), as_array(y, "y")
    if n_steps > 1:
        if isinstance(estimator, Pipeline) and len(estimator) > 1:
            X = estimator[:-1].transform(X)
            before, estimator = as_array(X, "X"), estimator[-1]
        links = [
            np.array_equal(a, b, equal_nan=True) for a, b in zip(after, before[1:], strict=False)
        ]
        starts = np.array(
            [i for i in range(len(before) - n_steps + 1) if all(links[i : i + n_steps - 1])]
        )
        if not len(starts):
            raise ValueError(
                f"Scoring {n_steps} steps needs that many consecutive pairs of a movie "
                "(y[i] equal to X[i + 1]). Do not shuffle, or lower n_steps."
            )
        X, after = before[starts], after[starts + n_steps - 1]
    try:
        return -relative_l2_error(
            after, estimator.predict(X, **({"n_steps": n_steps} if n_steps > 1 else {}))
        )
    except FloatingPointError:
        return -np.inf
