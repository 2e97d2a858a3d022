"""Regressors whose fit is written out by hand, to test all that lies around the mathematics."""

from unittest.mock import patch

import numpy as np

from skrd import FCNNRegressor
from skrd.fcnn import _regressor
from skrd.fcnn._contract import Estimate
from skrd.fcnn.data import Reader


def read_snapshots(X, y=None, *, times=None, **description):
    return Reader(**description).read(X, y, times)


def estimate(text, errors=0.0, span=((-1.0,), (1.0,)), values=None, **fields):
    """`values` holds the parameters by name; by default those of `reference.cubic`."""
    values = values or {"D": 0.1, "r": 0.05}
    covariance = np.diag(np.broadcast_to(errors, len(values)) ** 2)
    names, numbers = list(values), np.array([*values.values()], float)
    given = {"covariance": covariance, "symbols": names, "names": names, **fields}
    return Estimate(text=text, values=numbers, span=np.array(span), **given)


def answering(result):
    """Make every fit by least squares return `result`."""
    return patch.object(_regressor, "fit_law", return_value=result)


def fitted(result, *data, times=None, **parameters):
    with answering(result):
        return FCNNRegressor(**parameters).fit(*data, times=times)
