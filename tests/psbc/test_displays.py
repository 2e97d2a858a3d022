import numpy as np
import pytest

from skrd import PSBCClassifier
from skrd.plot import PhaseSeparationDisplay, WeightsDisplay

pytestmark = pytest.mark.usefixtures("draw_and_close")


@pytest.mark.parametrize(
    ("model", "n_rows"),
    [
        (PSBCClassifier(max_iter=1), 3),
        (PSBCClassifier(max_iter=1, image_shape=None), 2),
        (PSBCClassifier(max_iter=1, image_shape=(64,)), 2),
        (PSBCClassifier.from_paper(max_iter=1, n_partitions=16), 2),
        (PSBCClassifier(max_iter=1, phase="none"), 1),
    ],
)
def test_displays(digits, model, n_rows):
    X, _, y, _ = (part[:100] for part in digits)
    model.fit(X, np.where(y > 4, r"$\high$", r"$\low$"))
    axes = WeightsDisplay.from_estimator(model).axes_
    assert len(axes) == n_rows
    if model.alpha_.shape[2] == 1:
        drawn = [[bar.get_y() + bar.get_height()] for bar in axes[0, 1].patches]
    else:
        drawn = axes[0, 1].images[0].get_array()
    np.testing.assert_allclose(drawn, model.alpha_[1], atol=1e-6)

    phases = PhaseSeparationDisplay.from_estimator(model, X[0])
    np.testing.assert_array_equal(
        phases.axes_[0, -1].images[0].get_array().ravel()[:64], model.evolve(X[:1])[0, -1, 0]
    )
    assert model.predict(X[:1])[0].strip("$") in phases.figure_.get_suptitle()
