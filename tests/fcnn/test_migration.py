"""A regressor that the first release saved opens with all that one fitted today has."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from reference import pair
from sklearn.base import clone

from skrd import FCNNRegressor

SAVED = sorted(Path(__file__).parents[1].glob("saved/format1_fcnn*.pkl"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_saved_regressor_is_whole(path):
    model, X, y, expected = pickle.loads(path.read_bytes())
    assert vars(model).keys() == vars(FCNNRegressor().fit(*pair())).keys()
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-12, rtol=0)
    assert model.score(X, y) > 0.999
    name = next(iter(model.parameters_))
    assert model.parameters_[name] == model.diffusion_[0, 0]
    assert model.parameters_stderr_[name] == pytest.approx(model.diffusion_stderr_[0, 0], abs=0)
    assert str(model.equation_) in model.summary()
    assert clone(model).terms == "auto"
    with pytest.raises(ValueError, match="Fit again"):
        model.predict(X, return_std=True)


def test_partial_fit_goes_on_from_the_saved_data():
    model, X, y, _ = pickle.loads(SAVED[0].read_bytes())
    n_cells, law = model._estimate["state"]["n_cells"], str(model.equation_)
    model.partial_fit(X, y)
    assert model._estimate["state"]["n_cells"] > n_cells
    assert str(model.equation_) == law
