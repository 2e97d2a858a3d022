import pickle
from pathlib import Path

import numpy as np
import pytest

SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize("path", sorted(SAVED.glob("*psbc*.pkl")), ids=lambda path: path.stem)
def test_training_resumes_from_the_saved_model(path):
    """The weights that are trained, and not only the public ones, must have come through."""
    model, X, y, expected = pickle.loads(path.read_bytes())
    rates = {name: getattr(model, name) for name in ("learning_rate", "phase_learning_rate")}
    model.set_params(**dict.fromkeys(rates, 1e-9)).partial_fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=0.1 * expected.std())
    before = model.beta_
    model.set_params(warm_start=True, max_iter=2, **rates).fit(X, y)
    assert np.abs(model.beta_ - before).max() > 1e-4
