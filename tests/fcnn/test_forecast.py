"""Forecasts, their bands and their scores, given a law."""

from dataclasses import asdict

import numpy as np
import pytest
import sklearn
import xarray as xr
from estimates import answering, estimate, fitted
from reference import movie, rough, smooth
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score

from skrd import FCNNRegressor, simulate
from skrd.exceptions import BoundaryWarning
from skrd.fcnn.stats._noise import Noise
from skrd.metrics import relative_l2_error, rollout_scorer

CUBIC = estimate("u_t = D Δu + r (u - u³)", substeps=1)
U = movie(smooth(16, 20), 13)
DISC = np.hypot(*np.ogrid[-8:8, -10:10]) < 7
T = np.array([0, 1, 2, 4, 5, 8, 9, 10, 12])
BOUNDS = np.c_[T[:-1], T[1:]]


def decay(errors=0.0, **fields):
    return estimate("u_t = D Δu - r u", errors, boundary="periodic", **fields)


def heat(u, t, diffusion=0.1, rate=0.05):
    """The exact solution of the three-point system on a ring."""
    symbol = diffusion * (2 * np.cos(2 * np.pi * np.fft.fftfreq(u.shape[-1])) - 2) - rate
    return np.fft.ifft(np.fft.fft(u) * np.exp(symbol * t)).real


@pytest.mark.parametrize(
    ("scheme", "mask"),
    [
        ({"substeps": 3, "boundary": ("periodic", "neumann")}, None),
        ({"space_order": "spectral"}, None),
        ({"boundary": {"x-": "u_n = -r u"}}, None),
        ({}, DISC),
    ],
)
def test_simulate_reproduces_predict(scheme, mask):
    model = fitted(estimate(CUBIC.text, **scheme), U, dx=0.5, dt=2, mask=mask)
    options = {name: getattr(model, name + "_") for name in ("boundary", "substeps", "space_order")}
    expected = simulate(model.equation_, U[0], 3, dx=0.5, dt=2, mask=mask, **options)
    start = U[0] if mask is None else np.where(mask, U[0], np.inf)
    np.testing.assert_array_equal(model.predict(start, 3), expected)
    assert np.isnan(expected).sum() == (0 if mask is None else np.sum(~mask))


def test_rollout_at_times():
    stepped = fitted(CUBIC, U)
    np.testing.assert_allclose(stepped.rollout(U[0], times=T), U[T], atol=1e-14)
    np.testing.assert_allclose(
        stepped.rollout(U[[2, 3]], times=[4, 7], t0=2)[1], U[[5, 8]], atol=1e-14
    )
    line, times = U[:, 0], np.array([0, 300, 40000], "m8[ms]")
    frames = fitted(decay(), line, ndim=1).rollout(line[0], times=times)
    np.testing.assert_allclose(frames, [heat(line[0], t) for t in (0, 0.3, 40)], atol=1e-5)
    for options in ({"times": [2, 1]}, {"times": [1], "t0": 2}, {"times": [1], "n_steps": 2}):
        with pytest.raises(ValueError, match="times"):
            stepped.rollout(U[0], **options)


def test_dt_is_the_step_of_a_forecast_whatever_the_times():
    assert fitted(CUBIC, U[::2], times=np.arange(0, 13, 2)).dt_ == 2
    model = fitted(CUBIC, U, times=np.arange(13), dt=4)
    assert (model.dt_, model.substeps_) == (4, 4)
    np.testing.assert_allclose(model.predict(U[0]), U[4], atol=1e-14)


def test_a_law_that_holds_the_time():
    times = np.arange(1.0, 6)
    frames = np.exp(-0.025 * times**2)[:, None] * heat(U[0, 0], times[:, None], rate=0)
    model = fitted(estimate("u_t = D Δu - r t u", boundary="periodic"), frames, times=times, ndim=1)
    np.testing.assert_allclose(model.predict(frames[2], 2, t0=3), frames[4], atol=1e-5)
    assert model.score(frames[2:], times=times[2:]) > 1 - 1e-8
    with pytest.raises(ValueError, match="needs times"):
        model.score(frames[2:-1], frames[3:])


def test_xarray_forecasts_come_back_as_their_input_lay():
    drift = estimate("u_t = D Δu - r u_x")
    coords = {"time": 2.0 * np.arange(13), "x": 0.5 * np.arange(16), "y": np.arange(20)}
    labelled = xr.DataArray(U, coords)
    expected = fitted(drift, U, dx=(0.5, 1), dt=2).rollout(U[0], 2)
    turned = labelled.transpose("y", "x", "time")[:, ::-1]
    model = fitted(drift, turned)
    np.testing.assert_allclose(model.rollout(labelled[0], 2), expected)
    for start in (turned[..., 0], turned.values[..., 0]):
        np.testing.assert_allclose(model.predict(start, 2), expected[2, ::-1].T, atol=1e-5)
    np.testing.assert_allclose(
        model.predict(turned[..., :2], 2)[..., 0], expected[2, ::-1].T, atol=1e-5
    )
    np.testing.assert_allclose(
        model.rollout(turned[..., :2], 2)[0, 2], expected[2, ::-1].T, atol=1e-5
    )
    assert model.score(labelled) == pytest.approx(model.score(turned[..., :-1], turned[..., 1:]))
    with pytest.raises(ValueError, match="spacing"):
        model.predict(labelled[0, ::2])


def test_open_sides_warn_at_a_forecast():
    model = fitted(estimate(CUBIC.text, open_sides=["x-"]), U)
    with pytest.warns(BoundaryWarning, match="x-") as caught:
        model.predict(U[0])
    assert caught[0].filename == __file__


def test_the_band_of_a_clean_start_is_the_delta_method():
    line = smooth(200, width=6)
    frames = heat(line, np.arange(5)[:, None]) + 0.01 * rough(5, 200)
    covariance = 1e-5 * np.array([[4, -1.5], [-1.5, 1]])
    model = fitted(decay(covariance=covariance, noise_std=np.array([0.006])), frames, ndim=1)
    mean, std = model.predict(line, 10, return_std=True)
    slopes = np.array([heat(line, 10, 0.1 + 1e-7), heat(line, 10, rate=0.05 + 1e-7)])
    slopes = (slopes - heat(line, 10)) / 1e-7
    np.testing.assert_allclose(std**2, np.sum(covariance @ slopes * slopes, axis=0), rtol=0.01)
    np.testing.assert_array_equal(mean, model.predict(line, 10))


@pytest.mark.parametrize("kind", ["white", "correlated", "by value"])
def test_bands_cover_the_true_field_as_they_claim(kind):
    rng, line, errors, covered = np.random.default_rng(0), smooth(200), [0.005, 0.002], []
    clean = heat(line, np.arange(12)[:, None])
    for _ in range(40):
        noise = rng.normal(0, 0.01, clean.shape) * (1.2 + clean if kind == "by value" else 1)
        frames = clean + (heat(noise, 5, rate=0) if kind == "correlated" else noise)
        found = Noise.of(frames[None], np.arange(12.0), 0.0)
        law = decay(
            errors,
            values=dict(zip("Dr", rng.normal([0.1, 0.05], errors), strict=True)),
            noise_std=np.array([found.std]),
            noise_model=[] if kind == "white" else [asdict(found)],
        )
        mean, std = fitted(law, frames, ndim=1).predict(frames[0], 5, return_std=True)
        covered.append(np.abs(mean - clean[5]) < 1.96 * std)
    assert 0.92 < np.mean(covered) < 0.98, np.mean(covered)


def test_a_band_needs_a_covariance():
    with pytest.raises(ValueError, match="covariance_"):
        fitted(decay(np.nan), U).predict(U[0], return_std=True)


def test_scores_of_movies_and_pairs_with_times():
    model, frames = fitted(CUBIC, U[T], times=T), U[T]
    assert model.score(frames, times=T) == pytest.approx(1, abs=1e-14)
    assert model.score([frames, frames[:3]], times=[T, T[:3]]) == pytest.approx(1, abs=1e-14)
    assert model.score(frames[:-1], frames[1:], times=BOUNDS) == pytest.approx(1, abs=1e-14)
    assert rollout_scorer(3)(model, frames, times=T) == pytest.approx(0, abs=1e-12)
    spoilt = np.r_[frames[1:-1], -frames[-1:]]
    assert model.score(frames[:-1], spoilt, times=BOUNDS) < 0.9
    assert model.score(frames[:-1], spoilt, np.arange(8) < 7, times=BOUNDS) > 1 - 1e-14
    with pytest.raises(ValueError, match="sample_weight with 8"):
        model.score(frames, sample_weight=T, times=T)


def test_scores_summed_in_chunks_are_those_of_all_cells():
    law = estimate("u_t = D Δu - r v; v_t = D Δv", span=[[0, 0], [2e6, 2e6]], substeps=1)
    X = 1e6 + rough(9, 2, 300, 300) * np.arange(1, 10)[:, None, None, None]  # two chunks
    model = fitted(law, X[:2, :, :9, :9], n_species=2, nan_policy="omit")
    forecast, weights = model.predict(X), np.arange(9.0)
    y = forecast + rough(*X.shape, seed=1) + np.outer(weights, [0.1, 0.3])[..., None, None]
    y[3:, 0, :100] = y[1, 1] = np.nan
    each = np.broadcast_to(weights[:, None, None], y[:, 0].shape)
    scores = [
        r2_score(y[:, s][seen], forecast[:, s][seen], sample_weight=each[seen])
        for s, seen in enumerate(~np.isnan(y.swapaxes(0, 1)))
    ]
    assert model.score(X, y, weights) == pytest.approx(np.mean(scores), rel=1e-9)
    error = np.sqrt(np.nanmean((forecast - y) ** 2) / np.nanvar(y))
    assert -rollout_scorer()(model, X, y) == pytest.approx(error, rel=1e-9)
    assert relative_l2_error(y, forecast) == pytest.approx(error, rel=1e-9)
    with pytest.raises(ValueError, match="no value to compare"):
        model.score(X[:2], y[:2], [0, 1])


def test_a_score_leaves_out_what_is_outside_the_mask():
    model = fitted(CUBIC, U, mask=DISC)
    frames = model.rollout(U[0], 3)
    assert model.score(frames) == model.score(np.nan_to_num(frames, nan=7)) == pytest.approx(1)


@pytest.mark.parametrize("scoring", [None, rollout_scorer()])
@pytest.mark.parametrize(
    ("data", "times"),
    [
        ((U[T][:-1], U[T][1:]), BOUNDS),
        ((U[T],), T),
        (([U[T], U[:4], U[T[:5]]],), [T, range(4), T[:5]]),
    ],
    ids=["pairs", "movie", "movies"],
)
def test_searches_score_at_the_right_times_or_say_why_not(data, times, scoring):
    options = {"cv": 3, "scoring": scoring, "error_score": "raise"}
    search, best = GridSearchCV(FCNNRegressor(), {"degree": [3]}, **options), float(scoring is None)
    with answering(CUBIC):
        with sklearn.config_context(enable_metadata_routing=True):
            scores = cross_val_score(FCNNRegressor(), *data, params={"times": times}, **options)
            assert search.fit(*data, times=times).best_score_ == pytest.approx(best, abs=1e-12)
        np.testing.assert_allclose(scores, best, atol=1e-12)
        with pytest.raises(ValueError, match="enable_metadata_routing"):
            search.fit(*data, times=times)


def test_an_xarray_movie_brings_its_times_to_a_search():
    labelled = xr.DataArray(U[T], {"time": T}, ("time", "x", "y"))
    with answering(CUBIC):
        scores = cross_val_score(FCNNRegressor(), labelled, cv=3, error_score="raise")
    np.testing.assert_allclose(scores, 1, atol=1e-12)
