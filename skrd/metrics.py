"""Errors of a forecast."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from ._threads import GRAIN
from ._torch import as_array
from ._validation import check_integer
from .fcnn import FCNNRegressor
from .fcnn._errors import Errors
from .fcnn.data import spans_of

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
    if not true.size:
        raise ValueError("y_true holds no value to compare with.")
    true, predicted = true.reshape(1, 1, -1), predicted.reshape(1, 1, -1)
    parts = spans_of((true.size,), GRAIN)
    return Errors.of((true[..., part], predicted[..., part]) for part in parts).relative_l2(center)


def rollout_scorer(n_steps: int = 1) -> Callable[..., float]:
    """Return a scorer for `GridSearchCV`: minus the `relative_l2_error` of a forecast.

    It takes fields of any shape, movies and `times`, which scikit-learn's named scorers do not. A
    forecast that blows up scores minus infinity.

    Parameters
    ----------
    n_steps : int, default=1
        How many intervals to forecast. For more than one, the pairs that are scored must follow
        one another in a movie, so split them without shuffling.
    """
    return _RolloutScorer(check_integer(n_steps, "n_steps"))


@dataclass(frozen=True)
class _RolloutScorer:
    n_steps: int

    def __call__(
        self, estimator: Any, X: ArrayLike, y: ArrayLike | None = None, times: Any = None
    ) -> float:
        while not isinstance(estimator, FCNNRegressor):
            if isinstance(estimator, Pipeline):
                X = estimator[:-1].transform(X) if len(estimator) > 1 else X
                estimator = estimator[-1]
            elif hasattr(estimator, "best_estimator_"):
                estimator = estimator.best_estimator_
            elif self.n_steps == 1 and y is not None and times is None:
                return -relative_l2_error(y, estimator.predict(X))
            else:
                raise ValueError(
                    f"Movies, times and n_steps need an FCNNRegressor; got {estimator}."
                )
        try:
            return -estimator._errors(X, y, times, self.n_steps).relative_l2()
        except FloatingPointError:
            return -np.inf

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="rollout_scorer")
        request.score.add_request(param="times", alias=True)
        return request
