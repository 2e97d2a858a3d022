"""Awkward input gives the result of clean input, and bad input a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from reference import assert_cubic_law, cubic, movie, pair, rough, smooth, step

from skrd import FCNNRegressor, equations, extract_patches
from skrd.exceptions import ExtrapolationWarning, PoorFitWarning, UndeterminedWarning

U, V = pair()
HEAT = "u_t = D Δu"
LINE_MOVIE = movie(rough(50), 20, ndim=1)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (LINE_MOVIE[:-1], LINE_MOVIE[1:], {}, "ndim=1"),
        (*(a.reshape(8, -1) for a in pair(8, 30, 30)), {}, "grid_shape"),
        (U, V[:-1], {}, "layout"),
        (U[:2], V[:2], {}, "layout.*at least 3"),
        (U[0], V[0], {}, "layout.*ndim"),
        (rough(20, 20, 2), rough(20, 20, 2), {"n_species": 2}, "layout.*moveaxis"),
        (rough(20, 20, 2), rough(20, 20, 2), {}, "layout.*species"),
        (U, V, {"grid_shape": (5, 5)}, "layout"),
        (U, V, {"grid_shape": (5, 8), "ndim": 1}, "contradicts"),
        (np.where(U > 0.9, np.nan, U), V, {}, "nan_policy='omit'.*fill them with 0"),
        (np.ma.masked_greater(U, 0.9), V, {}, "nan_policy"),
        (U * np.nan, V * np.nan, {"nan_policy": "omit"}, "all NaN"),
        (U, np.where(U > 0.9, np.inf, V), {}, "infinity"),
        (U * 1j, V, {}, "Complex"),
        (rough(6, 9, 9), rough(6, 9, 9), {"n_species": 6, "degree": 20}, "terms.*Lower degree"),
        (U, V, {"solver": "adam", "substeps": 3}, "one step"),
        (U, None, {}, "Unless X is a movie"),
        (U, V, {"mask": U[1:] > 0}, "mask must have the grid's shape"),
        (U, V, {"learning_rate": 0.1}, "learning_rate is for solver='adam'"),
        (U, V, {"n_jobs": 0}, "n_jobs"),
        (U, V, {"boundary": {"z": "auto"}}, "keys of boundary"),
        (U, V, {"start": {"D": 1}}, "start is for.*equation"),
        (U, V, {"constants": {"D": 1}}, "constants is for.*equation"),
        (U, V, {"equation": []}, "equation must be"),
        (U, V, {"equation": equations.fisher()}, "no parameters left"),
        (U, V, {"equation": "u_t = 2 Δu"}, "no parameter"),
        (U, V, {"equation": "u_t = D Δu\nv_t = u"}, "n_species"),
        (*extract_patches(U, V), {"equation": HEAT}, "not to patches"),
        *(
            (U, V, {"equation": HEAT, **options}, message)
            for options, message in [
                ({"degree": 3}, "degree=3 is for finding a law"),
                ({"terms": "reaction-diffusion"}, "terms=.* is for finding"),
                ({"sparse": False}, "sparse=False is for finding"),
                ({"solver": "adam"}, "solver='adam' is for finding"),
                ({"start": {"D": 2}, "bounds": {"D": (None, 1)}}, "outside its bounds"),
                ({"start": {"D": np.nan}}, r"start\['D'\]"),
                ({"start": {"E": 1}}, "start names"),
                ({"bounds": {"D": (1, 1)}}, "low below high"),
                ({"bounds": {"D": 1}}, r"bounds\['D'\]"),
                ({"constants": {"D": "big"}}, r"constants\['D'\]"),
                ({"constants": {"D": 1}, "start": {"D": 1}}, "constants fixes"),
            ]
        ),
    ],
)
def test_refusals(X, y, options, message):
    model = FCNNRegressor(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert vars(model).keys() == vars(FCNNRegressor()).keys()


def test_arguments_of_fit_that_would_have_no_effect():
    with pytest.raises(ValueError, match="X_val is for solver='adam'"):
        FCNNRegressor().fit(U, V, U, V)
    with pytest.raises(ValueError, match="y_val goes with"):
        FCNNRegressor(solver="adam").fit(U, V, y_val=V)
    with pytest.raises(ValueError, match="evenly spaced"):
        FCNNRegressor(solver="adam").fit(movie(U, 3), times=[0, 1, 3])
    with pytest.raises(ValueError, match="every interval of times to be 1"):
        FCNNRegressor().fit(U, V).partial_fit(U, V, times=[0, 2])
    with pytest.raises(ValueError, match="of an equation"):
        FCNNRegressor(equation=HEAT).partial_fit(U, V)


def test_missing_values_in_lists_and_data_frames():
    is_missing = rough(40, 40, seed=1) > 0.9
    masked, table = np.ma.masked_where(is_missing, U), pd.DataFrame(U, dtype="Float64")
    for data in (([masked, V],), ([masked], [V]), (table.mask(is_missing), V)):
        assert_cubic_law(FCNNRegressor(nan_policy="omit").fit(*data))


@pytest.mark.parametrize(
    "convert",
    [
        read_only,
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
        xr.DataArray,
        lambda a: a.astype(">f8"),
        lambda a: a[::-1].copy()[::-1],
        lambda a: a[None][::-1],
        lambda a: torch.tensor(a, requires_grad=True),
        lambda a: [torch.tensor(a)],
    ],
)
def test_containers_and_memory_layouts(convert):
    X, y = convert(U.copy()), convert(V.copy())
    model = FCNNRegressor().fit(X, y)
    assert_cubic_law(model)
    forecast = model.predict(X)
    assert type(forecast) is np.ndarray
    np.testing.assert_allclose(forecast.squeeze(), V, atol=1e-13)


def test_an_xarray_movie_with_units_from_its_coordinates():
    frames = xr.DataArray(
        movie(U, 4), {"t": 2.0 * np.arange(4), "x": np.arange(40), "y": np.arange(40)}
    )
    model = FCNNRegressor(dx=frames.x[1] - frames.x[0], dt=frames.t[1] - frames.t[0])
    assert_cubic_law(model.fit(frames[:-1], frames[1:]), 0.05, 0.025)


def test_inputs_are_not_changed():
    frames = movie(smooth(30, 30), 6, substeps=5, diffusion=0.5)
    frames[rough(*frames.shape) > 0.9] = np.nan
    saved = frames.copy()
    FCNNRegressor(nan_policy="omit").fit(frames[:-1], frames[1:]).rollout(frames[0], 2)
    np.testing.assert_array_equal(frames, saved)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.uint8, 0.05), (np.uint16, 1e-3)])
@pytest.mark.parametrize("is_movie", [False, True])
def test_integer_images(dtype, tolerance, is_movie):
    frames = movie(smooth(64, 64), 21) if is_movie else np.array(pair(100, 100))
    half = np.iinfo(dtype).max / 2
    images = np.round(half + 0.99 * half * frames).astype(dtype)
    model = FCNNRegressor().fit(images[:-1], images[1:])
    np.testing.assert_allclose(model.diffusion_, 0.1, rtol=max(tolerance, 0.07 * is_movie))
    assert model.degree_ == 3
    forecast = model.predict(images[0], len(frames) - 1)
    assert forecast.dtype == np.float64
    assert np.abs(forecast - images[-1]).max() < max(tolerance, 0.01 * is_movie) * half


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (5, 300)])
def test_single_precision_forecasts_in_any_units(scale, offset):
    u = rough(60, 60)
    v, later = (step(u, 0.1, lambda u: 0.05 * np.sin(np.pi * u), n_steps=n) for n in (1, 20))
    forecast = (
        FCNNRegressor()
        .fit(scale * u + offset, scale * v + offset)
        .predict(np.float32(scale * u + offset), 20)
    )
    assert forecast.dtype == np.float32
    np.testing.assert_allclose((forecast - offset) / scale, later, atol=1e-4)


def test_an_offset_is_printed_so_that_no_digits_are_lost():
    model = FCNNRegressor().fit(300 + 5 * U, 300 + 5 * V)
    assert str(model.equation_) == "u_t = 0.1 Δu + 0.05 (u - 300) - 0.002 (u - 300)³"
    np.testing.assert_allclose(model.reaction_coef_, [[53985, -539.95, 1.8, -0.002]])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (U, U, "do not change"),
        (np.zeros((9, 9)), np.zeros((9, 9)), "do not change"),
        (np.ones((9, 9)), np.full((9, 9), 1.1), "the diffusion; reaction terms of degree 1"),
        (np.sign(U), step(np.sign(U), 0.1, cubic()), "degree 2 and above"),
    ],
)
def test_fields_that_cannot_show_a_term(X, y, message):
    with pytest.warns(UndeterminedWarning, match=message):
        model = FCNNRegressor().fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-12)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (U, rough(40, 40, seed=1), ""),
        (smooth(32, 32), smooth(32, 32, seed=1), ""),
        (step(smooth(40, 40), 0.1, lambda u: 0, n_steps=5), smooth(40, 40), "backwards"),
    ],
    ids=["unrelated", "unrelated smooth", "backwards"],
)
@pytest.mark.filterwarnings("ignore::skrd.exceptions.BoundaryWarning")
def test_data_that_no_law_explains(X, y, message):
    with pytest.warns(PoorFitWarning, match=rf"\d% of the change is left unexplained.*{message}"):
        model = FCNNRegressor().fit(X, y)
    assert (model.diffusion_ >= 0).all()
    assert np.isfinite(model.predict(X)).all()


def test_extrapolation_warns_only_where_the_fit_cannot_be_trusted():
    FCNNRegressor().fit(0.1 * U, step(0.1 * U, 0.1, cubic())).predict(U)
    noisy = FCNNRegressor().fit(U, V + 0.01 * rough(40, 40, seed=1))
    noisy.predict(1.2 * U)
    with pytest.warns(ExtrapolationWarning, match="trusted only"):
        noisy.predict(3 * U)


def test_forecast_refusals():
    model = FCNNRegressor().fit(U, V)
    with pytest.raises(FloatingPointError, match=r"step \d+"):
        model.predict(20 * U, 100)
    with pytest.raises(ValueError, match=r"GB.*save_every"):
        model.rollout(U, 10**11)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.where(U > 0.9, np.nan, U))
    with pytest.raises(ValueError, match="layout"):
        model.predict(U[0])
