"""The paper's setting: snapshots that are one explicit step apart."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_cubic_law, cubic, movie, pair, rough, smooth, step
from sklearn.preprocessing import PolynomialFeatures

from skrd import FCNNRegressor, equations, extract_patches, simulate
from skrd.datasets import make_initial_condition, make_snapshots
from skrd.exceptions import PoorFitWarning
from skrd.metrics import relative_l2_error
from skrd.pde import BOUNDARIES

PAPER = {"dx": 0.01, "dt": 0.1 / 101**2}
TABLE_2 = {"heat": 8.4e-5, "fisher": 4.0e-5, "allen_cahn": 1.3e-6, "sine": 7.0e-5, "tanh": 1.9e-4}


def forecast_error(model, law, u):
    return relative_l2_error(simulate(law, u, 1000, substeps=1, **PAPER), model.predict(u, 1000))


@pytest.mark.parametrize("name", TABLE_2)
def test_tables_2_and_3(name):
    law = getattr(equations, name)()
    model = FCNNRegressor(**PAPER).fit(*make_snapshots(law, random_state=0))
    for kind in ("random", "star", "maze"):
        assert forecast_error(model, law, make_initial_condition(kind, random_state=1)) < 1e-8


@pytest.mark.parametrize(("name", "degree"), [("allen_cahn", 3), ("sine", 9)])
def test_from_paper_meets_table_2(name, degree):
    law = getattr(equations, name)()
    u0, u1 = make_snapshots(law, 2, random_state=0)
    model = FCNNRegressor.from_paper(degree=degree, max_iter=2000, random_state=0).fit(
        u0[0], u1[0], u0[1], u1[1]
    )
    assert forecast_error(model, law, rough(100, 100)) < TABLE_2[name]


@pytest.mark.parametrize(("noise", "published"), [(1e-6, 9.1e-5), (1e-4, 3.3e-4), (1e-2, 1.4e-1)])
def test_table_4(noise, published):
    law = equations.allen_cahn()
    models = [
        FCNNRegressor(**PAPER).fit(*make_snapshots(law, noise=noise, random_state=s))
        for s in range(3)
    ]
    assert (
        np.median([forecast_error(model, law, rough(100, 100)) for model in models]) < published / 2
    )


def test_attributes():
    model = FCNNRegressor(dx=0.5, dt=0.1).fit(*pair())
    assert str(model.equation_) == "u_t = 0.25 Δu + 0.5 u - 0.5 u³"
    assert (model.degree_, model.substeps_, model.boundary_) == (3, 1, "neumann")
    assert_cubic_law(model, 0.25, 0.5)
    np.testing.assert_allclose(model.stencil_, [[[0, 0.1, 0], [0.1, 0.6, 0.1], [0, 0.1, 0]]])


@given(
    boundary=st.lists(st.sampled_from(BOUNDARIES), min_size=1, max_size=3),
    isotropic=st.booleans(),
    exponent=st.integers(-6, 6),
    offset=st.sampled_from([0, 0, 1, 60]),
)
def test_any_dimension_boundary_anisotropy_and_units(boundary, isotropic, exponent, offset):
    ndim, scale = len(boundary), 10.0**exponent
    dx = np.array([1.0, 2.0, 0.8])[:ndim]
    diffusion = np.array([0.08] * 3 if isotropic else [0.08, 0.3, 0.02])[:ndim]
    u = rough(3, *(11, 12, 13)[:ndim]) if ndim > 1 else rough(3, 150)
    v = step(u, list(diffusion / dx**2), cubic(), boundary, ndim)
    model = FCNNRegressor(dx=dx, ndim=ndim).fit(scale * (u[:2] + offset), scale * (v[:2] + offset))
    assert list(np.broadcast_to(model.boundary_, ndim)) == boundary
    assert model.degree_ == 3
    assert ("Δu" in str(model.equation_)) == (isotropic or ndim == 1)
    np.testing.assert_allclose(model.diffusion_[0], diffusion, rtol=1e-9)
    np.testing.assert_allclose(
        model.predict(scale * (u[2] + offset)) / scale - offset, v[2], atol=1e-10
    )


def test_three_species():
    def reaction(w):
        return 0.1 * np.stack([w[1] * w[2], -(w[0] ** 2) * w[2], 1 - w[2]])

    w = rough(3, 30, 30)
    model = FCNNRegressor(n_species=3).fit(
        w, step(w, np.array([0.1, 0.2, 0])[:, None, None], reaction)
    )
    assert (
        str(model.equation_) == "u_t = 0.1 Δu + 0.1 v w\nv_t = 0.2 Δv - 0.1 u² w\nw_t = 0.1 - 0.1 w"
    )
    np.testing.assert_array_equal(
        model.reaction_powers_, PolynomialFeatures(3).fit(np.ones((1, 3))).powers_
    )


def test_density_dependent_diffusion():
    u = 1 + rough(30, 30)
    v = step(u, 0.1, cubic(), potential=lambda u: 0.2 * u + u**2 / 2)
    model = FCNNRegressor(diffusion_degree=2).fit(u, v)
    assert str(model.equation_) == "u_t = ∇·((0.02 + 0.1 u) ∇u) + 0.05 u - 0.05 u³"


def test_dense_fit_keeps_every_term():
    u, v = pair()
    model = FCNNRegressor(degree=4, sparse=False).fit(u, v + 1e-4 * rough(40, 40, seed=1))
    assert np.count_nonzero(model.reaction_coef_) == 5
    assert model.diffusion_[0, 0] != model.diffusion_[0, 1]


def test_a_crop_gives_the_same_law():
    u, v = pair(60, 60)
    assert_cubic_law(FCNNRegressor().fit(u[5:40, 9:50], v[5:40, 9:50]))


def test_missing_cells_give_the_same_law():
    u, v = pair(60, 60, boundary="periodic")
    u[rough(60, 60, seed=1) > 0.6] = v[rough(60, 60, seed=2) > 0.6] = np.nan
    model = FCNNRegressor(nan_policy="omit").fit(u, v)
    assert_cubic_law(model)
    assert model.boundary_ == "periodic"
    assert np.isfinite(model.predict(u)).all()
    assert model.score(u, v) > 0.5


def test_intervals_cover_the_truth():
    u, v = pair()
    hits = []
    for seed in range(200):
        model = FCNNRegressor(degree=3).fit(
            u, v + np.random.default_rng(seed).normal(0, 0.005, v.shape)
        )
        errors = np.r_[model.diffusion_[0, 0] - 0.1, model.reaction_coef_[0, 1::2] - [0.05, -0.05]]
        hits.append(
            np.abs(errors)
            < 1.96 * np.r_[model.diffusion_stderr_[0, 0], model.reaction_coef_stderr_[0, 1::2]]
        )
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.945, atol=0.045)


def test_all_layouts_give_the_same_law_and_take_their_own_shape():
    u, v = pair(4, 20, 21)
    layouts = [(u[0], v[0], {}), (u, v, {}), (*extract_patches(u, v), {})]
    layouts.append((u.reshape(4, -1), v.reshape(4, -1), {"grid_shape": (20, 21)}))
    for X, y, options in layouts:
        model = FCNNRegressor(**options).fit(X, y)
        assert_cubic_law(model)
        np.testing.assert_allclose(model.predict(X), y, atol=1e-13)
        assert model.score(X, y) == pytest.approx(1)
        assert model.rollout(rough(5, 6), 4, save_every=2).shape == (3, 5, 6)
        assert model.rollout(rough(7, 5, 6), 4, save_every=2).shape == (7, 3, 5, 6)


def test_two_species_as_rows_and_patches():
    u, v = make_snapshots(
        equations.gray_scott(), 3, shape=(12, 14), dx=1, dt=1, substeps=1, random_state=0
    )
    rows = u.reshape(3, -1), v.reshape(3, -1)
    for X, y, options in [
        (*rows, {"grid_shape": (12, 14)}),
        (*extract_patches(u, v, n_species=2), {}),
    ]:
        model = FCNNRegressor(n_species=2, **options).fit(X, y)
        assert str(model.equation_) == str(equations.gray_scott())
        np.testing.assert_allclose(model.predict(X), y, atol=1e-13)


def test_partial_fit_matches_fit_even_as_the_range_grows():
    u = rough(6, 30, 30) * np.linspace(0.2, 1, 6)[:, None, None]
    v = step(u, 0.1, cubic(), "periodic") + 1e-3 * rough(6, 30, 30, seed=1)
    whole, pieces = FCNNRegressor().fit(u, v), FCNNRegressor()
    for first in (0, 2, 4):
        pieces.partial_fit(u[first : first + 2], v[first : first + 2])
    continued = FCNNRegressor().fit(u[:4], v[:4]).partial_fit(u[4:], v[4:])
    for model in (pieces, continued):
        assert model.boundary_ == "periodic"
        np.testing.assert_allclose(model.reaction_coef_, whole.reaction_coef_, rtol=1e-9)
        np.testing.assert_allclose(model.diffusion_, whole.diffusion_, rtol=1e-9)


def test_partial_fit_says_when_the_data_is_not_one_step():
    frames = movie(smooth(40, 40), 2, substeps=20, diffusion=2, rate=1)
    with pytest.warns(PoorFitWarning, match="Use fit"):
        FCNNRegressor().partial_fit(*frames)
    with pytest.raises(ValueError, match="Use fit"):
        FCNNRegressor().fit(*frames).partial_fit(*frames)
