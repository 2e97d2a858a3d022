from itertools import combinations

import numpy as np
import pytest
import xarray as xr
from matplotlib.backend_bases import MouseEvent
from PIL import Image
from reference import movie, rough
from scipy.ndimage import gaussian_filter

from skrd import Equation, FCNNRegressor, equations, simulate
from skrd.datasets import make_snapshots
from skrd.plot import (
    DiagnosticDisplay,
    ReactionDisplay,
    ResidualDisplay,
    RolloutDisplay,
)

LAW = equations.allen_cahn(0.1, 0.05)

pytestmark = pytest.mark.usefixtures("draw_and_close")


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


def test_the_second_species():
    u0, u1 = make_snapshots(
        equations.gray_scott(), shape=(20, 20), dx=1, dt=1, substeps=1, random_state=0
    )
    model = FCNNRegressor(n_species=2).fit(u0, u1)
    np.testing.assert_allclose(
        RolloutDisplay.from_estimator(model, u0, 1, species=1).forecast, [u0[1], u1[1]], atol=1e-12
    )
    assert ReactionDisplay.from_estimator(model, species=1).ax_.get_xlabel()[:9] == "v, at u ="
    assert DiagnosticDisplay.from_estimator(model, u0, u1).axes_.shape == (2, 3)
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


@pytest.fixture(scope="module")
def drifting():
    """A movie that no swap or flip of its axes leaves alone, with its law, mask and times."""
    law, times = Equation("u_t = 0.3 Δu - 0.4 u_x + 0.1 u - 0.1 u²"), np.geomspace(1, 5, 9)
    inside = np.hypot(*np.ogrid[-10:10, -14:14]) < 13
    start = 0.5 + gaussian_filter(rough(20, 28), 2)
    frames = simulate(law, start, times=times, dx=(1, 0.5), mask=inside)
    return law, frames, inside, times


@pytest.mark.parametrize("is_labelled", [False, True])
def test_displays_keep_to_the_mask_the_times_and_the_axes(drifting, is_labelled):
    law, frames, inside, times = drifting
    settings, when = {"dx": (1, 0.5)}, {"times": times}
    if is_labelled:  # rows are y, and x falls
        coordinates = {"time": times, "y": 0.5 * np.arange(28), "x": np.arange(20.0)[::-1]}
        frames = xr.DataArray(frames.swapaxes(1, 2)[..., ::-1], coordinates, list(coordinates))
        inside, settings, when = inside.T[:, ::-1], {}, {}
    text = "u_t = D Δu - c u_x + r u (1 - u)"
    model = FCNNRegressor(equation=text, mask=inside, **settings).fit(frames, **when)

    observed = RolloutDisplay.from_estimator(model, frames[0], truth=frames, **when)
    true = RolloutDisplay.from_estimator(model, frames[0], truth=law, times=times)
    np.testing.assert_allclose(observed.times, times)
    np.testing.assert_array_equal(observed.truth, frames)
    np.testing.assert_allclose([observed.forecast, true.truth], [frames, frames], atol=2e-3)

    residual = ResidualDisplay.from_estimator(model, frames, **when)
    diagnostic = DiagnosticDisplay.from_estimator(model, frames, **when)
    np.testing.assert_allclose(residual.residual, np.where(inside, 0, np.nan), atol=1e-3)
    np.testing.assert_allclose(diagnostic.axes_[0, 1].lines[1].get_xdata(), times[1:])
    assert diagnostic.findings[0].counts.sum() == len(times) * inside.sum()
    for ax in (observed.axes_[-1, 0], residual.ax_, diagnostic.axes_[0, 0]):
        across = ("x", (20, 0), (14, 0)) if is_labelled else ("y", (0, 14), (20, 0))
        assert (ax.get_xlabel(), ax.get_xlim(), ax.get_ylim()) == across
    with pytest.raises(ValueError, match="Pass times"):
        DiagnosticDisplay.from_estimator(model, np.asarray(frames))


def test_a_volume_is_cut_across_z():
    volume = np.arange(60.0).reshape(3, 4, 5)
    ax = ResidualDisplay(volume, np.ones(3), dims=("z", "y", "x")).plot().ax_
    np.testing.assert_array_equal(ax.images[0].get_array(), volume[1])
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("y", "x")


def test_a_hot_pixel_leaves_the_colours_alone():
    field = rough(40, 40)
    field[3, 3] = 65535
    assert ResidualDisplay(field, np.ones(2)).plot().ax_.images[0].norm.vmax < 5


@pytest.mark.parametrize("grid", [(200,), (8, 9, 10)])
def test_the_diagnosis_shows_where_and_when(grid):
    frames = np.array(movie(rough(*grid), 5, ndim=len(grid)))
    model = FCNNRegressor(ndim=len(grid)).fit(frames)
    other = np.array(movie(rough(*grid)[:5], 3, ndim=len(grid)))
    frames[-1, 2] += 0.5
    display = DiagnosticDisplay.from_estimator(
        model, [other, frames], movie=1, units=("$", "$", "$")
    )
    clean, spoilt = display.findings[0].residuals
    expected = np.zeros(grid)
    expected[2] = 0.5 / 4
    np.testing.assert_allclose(clean.rms, [0, 0], atol=1e-12)
    np.testing.assert_allclose(spoilt.field, expected, atol=1e-12)
    np.testing.assert_allclose(spoilt.mean, [0, 0, 0, 0.5 / grid[0]], atol=1e-12)
    np.testing.assert_allclose(spoilt.rms, [0, 0, 0, 0.5 / grid[0] ** 0.5], atol=1e-12)
    with pytest.raises(ValueError, match="movie"):
        display.plot(movie=2)


def test_the_diagnosis_of_rivals():
    start = 0.5 + gaussian_filter(rough(120), 4)
    frames = simulate("u_t = Δu + 0.2 u - 0.2 u²", start, 15, save_every=1)
    frames += np.random.default_rng(0).normal(0, 0.003, frames.shape)
    frames[7, 50] = 1000
    rivals = ["u_t = D Δu + r u (1 - u/K)", "u_t = D Δu + r u"]
    model = FCNNRegressor(equation=rivals, ndim=1).fit(frames)
    display = DiagnosticDisplay.from_estimator(model, frames)
    (findings,) = display.findings
    assert 0.002 < findings.residuals[0].rms.min() < findings.residuals[0].rms.max() < 0.005
    assert display.alternatives_ax_.texts[0].get_text().endswith(rivals[1])

    u, r, K = findings.reaction.values, model.parameters_["r"], model.parameters_["K"]
    slopes = {"D": 0 * u, "r": u * (1 - u / K), "K": r * u**2 / K**2}
    J = np.transpose([slopes[name] for name in model.parameters_])
    expected = np.sqrt(np.diag(J @ model.covariance_ @ J.T))
    np.testing.assert_allclose(findings.reaction.std, expected, rtol=1e-3)


def test_the_diagnosis_marks_where_the_law_blows_up():
    frames = simulate("u_t = 0.2 Δu + 0.1 u²", rough(80), 4, substeps=1, save_every=1)
    model = FCNNRegressor(ndim=1).fit(frames)
    frames[2] = 1e200
    display = DiagnosticDisplay.from_estimator(model, frames[2:])
    assert np.isnan(display.findings[0].residuals[0].rms).tolist() == [True, False]
    assert list(display.axes_[0, 1].lines[-1].get_xdata()) == [1, 1]


def test_the_diagnosis_of_unrelated_rows():
    u0, u1 = make_snapshots(equations.fisher(), n_pairs=3, shape=(20, 30), random_state=0)
    X, y = u0.reshape(3, -1), u1.reshape(3, -1)
    display = DiagnosticDisplay.from_estimator(FCNNRegressor(grid_shape=(20, 30)).fit(X, y), X, y)
    assert display.findings[0].residuals[0].field.shape == (20, 30)
    assert list(display.axes_[0, 1].lines[1].get_xdata()) == [1, 2, 3]
