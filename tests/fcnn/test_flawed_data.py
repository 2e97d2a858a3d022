"""Outside experiments and simulations, given only their spacing, interval and shape."""

import warnings

import numpy as np
import pytest

from skrd import Equation, FCNNRegressor
from skrd.exceptions import BadFrameWarning, BoundaryWarning, PoorFitWarning, UndeterminedWarning
from skrd.metrics import relative_l2_error

FISHER = "u_t = 0.02 Δu + u - u²"


@pytest.fixture
def load(data_folder):
    def load(name):
        data = np.load(data_folder / f"{name}.npz")
        u, ndim = data["u"], int(data.get("ndim", 1))
        dt = data["dt"] if "dt" in data else np.median(np.diff(data["times"]))
        return u, FCNNRegressor(dx=data["dx"], dt=dt, ndim=ndim, n_species=u.ndim - ndim)

    return load


def assert_law(model, text, rtol):
    found, true = (
        {(s, t.text): w for s, w, t in law.terms} for law in (model.equation_, Equation(text))
    )
    assert found == pytest.approx(true, rel=rtol)


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("hot_pixel", "u_t = 0.02 Δu - 220 + 1.2 u - 0.0005 u²"),
        ("saturated", FISHER),
        ("porous", "u_t = 0.04 ∇·(u ∇u) + u - u²"),
        ("richards", "u_t = 0.02 Δu + u - u⁴"),
        ("drift", f"{FISHER} - 0.05 u_x + 0.1 u_y"),
        ("cahn_hilliard", "u_t = -Δu + 3 ∇·(u² ∇u) - Δ²u"),
        ("chemotaxis", "u_t = 0.5 Δu - 2 ∇·(u ∇v) + 0.5 u - 0.5 u²; v_t = 0.8 Δv + u - v"),
    ],
)
def test_the_true_terms_only(load, name, law):
    u, model = load(f"flawed/{name}")
    assert_law(model.fit(u[:-1], u[1:]), law, 0.03)


@pytest.mark.parametrize("name", ["dropped_frames", "repeated_frame"])
def test_a_bad_frame_is_named_and_does_not_bend_the_law(load, name):
    u, model = load(f"flawed/{name}")
    with pytest.warns(BadFrameWarning, match=r"Frame \d"):
        assert_law(model.fit(u[:-1], u[1:]), FISHER, 0.01)


@pytest.mark.parametrize(("name", "diffusion"), [("immobile", 1), ("heater", 4)])
def test_a_fixed_source(load, name, diffusion):
    u, model = load(f"flawed/{name}")
    model.fit(u[:-1], u[1:])
    np.testing.assert_allclose(model.diffusion_, diffusion, rtol=0.05)
    assert model.source_.shape == u.shape[1:]
    assert relative_l2_error(u[-1], model.predict(u[0], len(u) - 1), center=False) < 0.04


@pytest.mark.filterwarnings("ignore::skrd.exceptions.UndeterminedWarning")
@pytest.mark.parametrize("name", ["fixed_and_closed", "imposed_flux", "cooling_ends", "one_mode"])
def test_the_ends_of_a_rod(load, name):
    u, model = load(f"flawed/{name}")
    half = len(u) // 2
    model.fit(u[:half], u[1 : half + 1])
    assert relative_l2_error(u[-1], model.predict(u[half], len(u) - 1 - half), center=False) < 0.04


@pytest.mark.parametrize(
    ("name", "category", "cause"),
    [
        ("reversed", PoorFitWarning, "backwards"),
        ("saturating", PoorFitWarning, "saturate"),
        ("hidden_species", PoorFitWarning, "unseen"),
        ("round_cell", PoorFitWarning, "mask"),
        ("log_times", PoorFitWarning, "times"),
        ("two_materials", PoorFitWarning, "place to place"),
        ("one_noisy_mode", UndeterminedWarning, "Δu.* from .* u"),
    ],
)
def test_the_cause_is_named(load, name, category, cause):
    u, model = load(f"flawed/{name}")
    with warnings.catch_warnings(action="ignore"), pytest.warns(category, match=cause):
        model.fit(u[:-1], u[1:])


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("burgers", "u_t = 0.1 Δu - u u_x"),
        ("kdv", "u_t = -6 u u_x - u_xxx"),
        ("kuramoto_sivashinsky", "u_t = -u u_x - Δu - Δ²u"),
        ("kuramoto_sivashinsky_coarse", "u_t = -u u_x - Δu - Δ²u"),
        ("swift_hohenberg", "u_t = -2 Δu - Δ²u + 1.2 u² - u³"),
    ],
)
def test_the_laws_that_peers_are_judged_on(load, name, law, noise):
    u, model = load(f"{name}_1d")
    if noise:
        assert_law(
            model.fit(u + np.random.default_rng(0).normal(0, noise * u.std(), u.shape)), law, 1e-3
        )
    else:
        half = len(u) // 2
        assert_law(model.fit(u[: half + 1]), law, 1e-3)
        assert relative_l2_error(u[half + 20], model.predict(u[half], 20)) < 0.01


def test_keller_segel(load):
    u, model = load("keller_segel_1d")
    law = "u_t = 0.5 Δu - 10 ∇·(u ∇v); v_t = 0.5 Δv + 0.1 u - 0.05 v"
    assert_law(model.fit(u), law, 1e-3)


def test_a_driven_surface_gives_the_law_and_a_warning_for_its_side(load):
    u, model = load("soil_heat_1d")
    assert_law(model.fit(u), "u_t = 9.58e-7 Δu", 0.02)
    with pytest.warns(BoundaryWarning, match=r"at x\+,"):
        model.predict(u[0])


def test_one_noisy_mode_is_not_called_a_decay_in_silence():
    x, t = (np.arange(150) + 0.5) / 150, np.linspace(0, 1.5, 40)[:, None]
    n_silent = 0
    for seed in range(20):
        u = np.exp(-t) * np.cos(2 * np.pi * x) + np.random.default_rng(seed).normal(
            0, 0.05, (40, 150)
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = FCNNRegressor(ndim=1).fit(u)
        n_silent += not (caught or model.diffusion_.all())
    assert n_silent <= 1
