from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backend_bases import MouseEvent
from PIL import Image
from reference import movie, rough

from skrd import Equation, FCNNRegressor, equations, simulate
from skrd.datasets import make_snapshots
from skrd.plot import (
    ReactionDisplay,
    ResidualDisplay,
    RolloutDisplay,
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
    assert display.axes_[2, 0].get_xlabel() == ("x (µm)" if len(grid) == 1 else "y (µm)")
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


@pytest.fixture(scope="module")
def fitted():
    frames = movie(rough(20, 30), 5, ndim=2)
    return FCNNRegressor(dt=1, nan_policy="omit").fit(frames[0], frames[1]), frames


def bar_labels(display):
    return [row[-1].images[0].colorbar.ax.yaxis.label for row in display.axes_]


def test_rows_run_down_and_columns_across():
    field = np.arange(12.0).reshape(3, 4)
    display = ResidualDisplay(field, np.array([2.0, 1.0])).plot()
    display.figure_.canvas.draw()
    ax = display.ax_
    top_right = MouseEvent("", display.figure_.canvas, *ax.transAxes.transform((0.95, 0.95)))
    assert ax.images[0].get_cursor_data(top_right) == field[0, -1]
    assert (ax.get_ylabel(), ax.get_ylim(), ax.get_xlim()) == ("x", (6, 0), (0, 4))
    assert ax.bbox.height / ax.bbox.width == pytest.approx(6 / 4)


def test_only_a_law_is_called_true(fitted):
    model, frames = fitted
    for truth, word in ((LAW, "true"), (frames, "observed")):
        display = RolloutDisplay.from_estimator(model, frames[0], 4, truth=truth)
        labels = [label.get_text() for label in bar_labels(display)]
        assert labels == ["forecast u", f"{word} u", f"forecast - {word}"]


@pytest.mark.parametrize("grid", [(10, 80), (80, 10)])
def test_colour_bar_labels_stay_apart(grid):
    frames, units = np.stack([rough(*grid)] * 2), ("µm", "h", "cells/mm²")
    display = RolloutDisplay(frames, -frames, np.arange(2), np.ones(2), units=units).plot()
    display.figure_.canvas.draw()
    boxes = [label.get_window_extent() for label in bar_labels(display)]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_cells_that_were_never_seen_stay_blank(fitted):
    model, frames = fitted[0], np.array(fitted[1])
    frames[:, :3] = frames[0, 10, 10] = np.nan
    outside = np.isnan(frames[-1])
    for truth, blank in (
        (frames, outside),
        (LAW, np.isnan(frames[0])),
        (None, np.isnan(frames[0])),
    ):
        display = RolloutDisplay.from_estimator(model, frames[0], 4, truth=truth)
        for ax in display.axes_[:, -1]:
            np.testing.assert_array_equal(ax.images[0].get_array().mask, blank)


def test_the_true_law_runs_on_the_estimators_device(fitted, monkeypatch):
    model, frames, devices = *fitted, []

    def spy(*arguments, device=None, **settings):
        devices.append(device)
        return simulate(*arguments, device=device, **settings)

    monkeypatch.setattr(model, "device", "cpu")
    monkeypatch.setattr("skrd.plot._rollout.simulate", spy)
    RolloutDisplay.from_estimator(model, frames[0], 1, truth=LAW)
    assert devices == ["cpu"]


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


def test_forecast_and_truth_keep_to_the_mask():
    inside = np.hypot(*np.ogrid[-10:10, -15:15]) < 9
    masked = simulate(LAW, rough(20, 30), 4, mask=inside, substeps=1, save_every=1)
    recorded = np.nan_to_num(masked, nan=7)
    model = FCNNRegressor(mask=inside).fit(recorded)
    for truth in (LAW, recorded):
        display = RolloutDisplay.from_estimator(model, recorded[0], 4, truth=truth)
        np.testing.assert_allclose([display.forecast, display.truth], [masked, masked], atol=1e-9)


def test_the_true_law_is_spectral_when_the_forecast_is():
    law, x = Equation("u_t = 0.5 Δu"), 2 * np.pi * np.arange(64) / 64
    frames = sum(np.exp(-0.5 * k**2 * 0.005 * np.c_[:21]) * np.sin(k * x) for k in (2, 5, 9))
    model = FCNNRegressor(ndim=1, dx=x[1], dt=0.005).fit(frames)
    display = RolloutDisplay.from_estimator(model, frames[0], 20, truth=law)
    np.testing.assert_allclose(display.truth, frames, atol=1e-5)
