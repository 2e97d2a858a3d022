import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image
from reference import movie, rough

from skrd import FCNNRegressor, PSBCClassifier, equations
from skrd.datasets import make_snapshots
from skrd.plot import (
    PhaseSeparationDisplay,
    ReactionDisplay,
    ResidualDisplay,
    RolloutDisplay,
    WeightsDisplay,
)

LAW = equations.allen_cahn(0.1, 0.05)


@pytest.fixture(autouse=True)
def draw_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.mark.parametrize("grid", [(200,), (20, 30), (8, 9, 10)])
def test_regressor_displays(grid, tmp_path):
    frames = movie(rough(*grid), 5, ndim=len(grid))
    model = FCNNRegressor(ndim=len(grid), dt=1).fit(frames[0], frames[1])
    for truth in (LAW, frames):
        display = RolloutDisplay.from_estimator(
            model, frames[0], 4, truth=truth, units=("µm", "$h", r"$\x")
        )
        np.testing.assert_allclose([display.forecast, display.truth], [frames, frames], atol=1e-12)
    assert display.axes_.shape == (3, 5)
    assert display.axes_[2, 0].get_xlabel() == "x (µm)"
    display.animate().save(tmp_path / "movie.gif", writer="pillow", dpi=30)
    assert Image.open(tmp_path / "movie.gif").n_frames == 5

    reaction = ReactionDisplay.from_estimator(model, truth=LAW)
    np.testing.assert_allclose(
        reaction.ax_.lines[-1].get_ydata(),
        0.05 * (reaction.values - reaction.values**3),
        atol=1e-12,
    )
    residual = ResidualDisplay.from_estimator(model, frames[:-1], frames[1:] + 0.5)
    np.testing.assert_allclose(residual.residual, np.full(grid, 0.5))


def test_the_second_species():
    u0, u1 = make_snapshots(
        equations.gray_scott(), shape=(20, 20), dx=1, dt=1, substeps=1, random_state=0
    )
    model = FCNNRegressor(n_species=2).fit(u0, u1)
    np.testing.assert_allclose(
        RolloutDisplay.from_estimator(model, u0, 1, species=1).forecast, [u0[1], u1[1]], atol=1e-12
    )
    assert ReactionDisplay.from_estimator(model, species=1).ax_.get_xlabel() == "v"
    with pytest.raises(ValueError, match="species"):
        ResidualDisplay.from_estimator(model, u0, u1, species=2)


@pytest.mark.parametrize(
    "model",
    [
        PSBCClassifier(max_iter=1),
        PSBCClassifier.from_paper(max_iter=1, n_partitions=16),
        PSBCClassifier(max_iter=1, phase="none"),
    ],
)
def test_classifier_displays(digits, model):
    X, _, y, _ = digits
    model.fit(X, y > 4)
    weights = WeightsDisplay.from_estimator(model)
    np.testing.assert_array_equal(weights.axes_[0, 1].images[0].get_array(), model.alpha_[1])
    assert len(weights.axes_) == (1 if model.phase == "none" else 2)
    phases = PhaseSeparationDisplay.from_estimator(model, X[0])
    np.testing.assert_array_equal(
        phases.axes_[0, -1].images[0].get_array().ravel(), model.evolve(X[:1])[0, -1, 0]
    )
