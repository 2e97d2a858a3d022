"""Conditions on walls, masks, and the conservation of mass."""

import numpy as np
import pytest
from reference import rough, smooth
from scipy.optimize import brentq

from skrd import Equation, simulate
from skrd.pde import bind_boundary, boundary_parameters

ROBIN_K = brentq(lambda k: k * np.tan(k) - 3, 0.1, 1.5)


@pytest.mark.parametrize(
    ("rate", "boundary", "solution"),
    [
        ("Δu", "u = 2", lambda s, t: 2 + np.sin(np.pi * s) * np.exp(-(np.pi**2) * t)),
        ("Δu", {"x+": "u_n = 2"}, lambda s, t: s**2 + 2 * t),
        (
            "Δu",
            {"x+": "u_n = -3 (u - 20)"},
            lambda s, t: 20 + np.cos(ROBIN_K * s) * np.exp(-(ROBIN_K**2) * t),
        ),
        ("Δu", {"x-": "u = exp(t)", "x+": "u_n = u"}, lambda s, t: np.exp(s + t)),
        ("Δu - u u_x", {"x-": "u = -2", "x+": "u_n = u²/2"}, lambda s, t: -2 / (1 + s)),
        ("∇·(u ∇u)", {"x-": "u = 0", "x+": "u = 1"}, lambda s, t: np.sqrt(s)),
        ("∇·(exp(u) ∇u)", {"x-": "u_n = -1", "x+": "u = log(2)"}, lambda s, t: np.log(1 + s)),
        ("-0.1 Δ²u", "u = 0", lambda s, t: np.sin(np.pi * s) * np.exp(-0.1 * np.pi**4 * t)),
    ],
)
def test_conditions_are_second_order_accurate(rate, boundary, solution):
    errors = []
    for n in (12, 24):
        s = (np.arange(n) + 0.5) / n
        result = simulate(f"u_t = {rate}", solution(s, 0), dx=1 / n, dt=0.1, boundary=boundary)
        errors.append(np.abs(result - solution(s, 0.1)).max())
    assert errors[1] < min(max(errors[0] / 3.3, 1e-6), 2e-3)


def test_a_condition_may_vary_along_its_wall_and_use_the_laws_constants():
    x, y = np.meshgrid(np.arange(8) * 0.1, np.arange(6) * 0.2, indexing="ij")
    law = Equation("u_t = Δu", a=3)
    boundary = {"x": "u = a x y", "y-": "u_n = -a x", "y+": "u_n = a x"}
    result = simulate(law, np.zeros((8, 6)), dx=(0.1, 0.2), dt=3, boundary=boundary)
    np.testing.assert_allclose(result, 3 * x * y, atol=1e-5)


def test_species_have_their_own_conditions_which_may_be_coupled():
    law, start = "u_t = Δu; v_t = Δv; w_t = Δw", 1 + rough(3, 10)
    boundary = {"x-": "u_n = 2 v - u; v_n = u - 2 v"}
    u, v, w = simulate(law, start, dx=0.1, dt=15, boundary=boundary)
    np.testing.assert_allclose(u, 2 * v, rtol=1e-4)
    assert (u + v).sum() == pytest.approx(start[:2].sum(), rel=1e-9)
    np.testing.assert_allclose(w, start[2].mean(), rtol=1e-5)


def test_a_saturating_wall_takes_only_what_reaches_it():
    uptake = {"x-": "u = 1", "x+": "u_n = -50 u/(0.01 + u)"}
    result = simulate("u_t = Δu", np.ones(5), dt=30, boundary=uptake, rtol=1e-3)
    np.testing.assert_allclose(result, [0.9, 0.7, 0.5, 0.3, 0.1], atol=1e-3)


@pytest.mark.parametrize("boundary", ["u_n = 2 u", "u_n = 5 u", "u_n = 1 + 9 u²"])
def test_a_wall_that_the_grid_cannot_hold_is_not_passed_over(boundary):
    with pytest.raises(FloatingPointError, match="wall"):
        simulate("u_t = Δu", np.ones(5), boundary=boundary)


def test_layers_conduct_in_series():
    conductivity = np.repeat([1.0, 4.0], 5)
    law, boundary = Equation("u_t = ∇·(D ∇u)", D=conductivity), {"x-": "u = 0", "x+": "u = 5"}
    s = np.arange(10) + 0.5
    result = simulate(law, np.zeros(10), dt=300, boundary=boundary)
    np.testing.assert_allclose(result, np.minimum(0.8 * s, 3 + 0.2 * s), rtol=1e-4)


@pytest.mark.parametrize("substeps", [200, "auto"])
def test_a_masked_box_is_a_smaller_grid(substeps):
    law = Equation("u_t = Δu - 0.1 Δ²u - 0.3 u_x + ∇·(u² ∇u) + u_xy/5 + u (1 - u)")
    inside, u = np.zeros((11, 12), bool), np.full((11, 12), np.nan)
    inside[2:9, 3:], u[2:9, 3:] = True, 0.5 + 0.3 * smooth(7, 9, width=1)
    result = simulate(law, u, mask=inside, substeps=substeps)
    assert np.isnan(result[~inside]).all()
    expected = simulate(law, u[2:9, 3:], substeps=substeps)
    np.testing.assert_allclose(result[2:9, 3:], expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"boundary": "periodic"},
        {"boundary": {"x-": "u_n = 0", "y": "periodic"}},
        {"mask": rough(9, 10) > -0.6},
        {"mask": rough(9, 10) > -0.6, "boundary": "periodic"},
        {"boundary": ("neumann", "periodic"), "space_order": "spectral"},
        {"substeps": 100},
    ],
)
@pytest.mark.parametrize(
    "rate",
    [
        "∇·(u ∇u)",
        "∇·(D ∇u)",
        "Δ(D u)",
        "Δ(u³ - u - Δu)",
        "Δu - ∇·(u ∇v)",
        "Δu + Δ(u v) + 0.1 Δv",
        "-∇·(u ∇Δu)",
        "∂x((1 + x) exp(-u) ∂x u) + u_yy",
    ],
)
def test_mass_is_conserved(rate, options):
    law = Equation(f"u_t = {rate}; v_t = Δv + u - v", D=1.1 + rough(9, 10, seed=1))
    start = np.where(options.get("mask", True), 1 + 0.3 * rough(2, 9, 10, seed=2), np.nan)
    result = simulate(law, start, dt=0.2, rtol=1e-3, **options)
    assert np.nanmax(np.abs(result - start)[0]) > 0.01
    assert np.nansum(result[0]) == pytest.approx(np.nansum(start[0]), rel=1e-12)


def test_transport_conserves_mass_on_a_ring():
    u = 1 + smooth(40)
    result = simulate("u_t = -u u_x - u_xxx + ∂x(sin(u))", u, boundary="periodic")
    assert result.sum() == pytest.approx(u.sum(), rel=1e-13)


def test_frozen_edges_keep_every_digit():
    u = rough(7, 8)
    result = simulate("u_t = Δu + (u - 0.3)²", u, dt=0.3, boundary=("dirichlet", "neumann"))
    np.testing.assert_array_equal(result[[0, -1]], u[[0, -1]])


def test_parameters_of_a_boundary():
    boundary = {"x-": "u_n = -h (u - e1)^2", "x+": "u = 1e1 c sin(t)", "y": "periodic"}
    assert boundary_parameters(boundary, ["u"], {"c": 2}) == ("h", "e1")
    bound = bind_boundary(boundary, {"h": 0.5, "e1": -1, "c": 2})
    runs = [(Equation("u_t = Δu", h=0.5, e1=-1, c=2), boundary), ("u_t = Δu", bound)]
    np.testing.assert_allclose(*(simulate(law, rough(5, 5), boundary=b) for law, b in runs))
