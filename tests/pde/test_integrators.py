"""Continuous time, against exact solutions, SciPy and outside data."""

import numpy as np
import pytest
import torch
from reference import rough, smooth
from scipy.integrate import solve_ivp

from skrd import Equation, simulate
from skrd.pde import Grid, advance
from skrd.pde.integrators._exponential import Exponential
from skrd.pde.integrators._rock import Rock
from skrd.pde.integrators._rock_tableau import reach

CELLS = np.arange(120)
X, Y = np.meshgrid(*[np.linspace(-10, 10, 24)] * 2, indexing="ij")
RADIUS, ANGLE = np.hypot(X, Y), np.arctan2(Y, X)


def second(u):
    """The Laplacian with no flux, for cells of size 1."""
    return sum(
        np.diff(u, 2, axis, prepend=u.take([0], axis), append=u.take([-1], axis))
        for axis in range(u.ndim)
    )


def spiral(u, v):
    r = u**2 + v**2
    return 0.13 * second(u) + (1 - r) * u + r * v, 0.13 * second(v) - r * u + (1 - r) * v


def oregonator(u, v):
    reaction = u - u**2 - 1.4 * v * (u - 0.002) / (u + 0.002)
    return 25 * second(u) + reaction / 0.02, 15 * second(v) + u - v


CASES = {
    "logistic": ("u_t = u - u²", lambda u: u - u**2, [np.full(3, 0.5)], 20),
    "a seed beside a colony": ("u_t = u - u²", lambda u: u - u**2, [[1, 1, 1e-8]], 19),
    "spike": ("u_t = Δu", second, [CELLS == 50], 30),
    "Brusselator": (
        "u_t = Δu + 2 - 5.5 u + u² v; v_t = 8 Δv + 4.5 u - u² v",
        lambda u, v: (second(u) + 2 - 5.5 * u + u**2 * v, 8 * second(v) + 4.5 * u - u**2 * v),
        [2 + 0.1 * rough(16, 16), 2.25 + 0.1 * rough(16, 16, seed=1)],
        10,
    ),
    "Fisher front": ("u_t = Δu + u - u²", lambda u: second(u) + u - u**2, [CELLS < 5], 45),
    "stiff Fisher": (
        "u_t = 1e4 Δu + u - u²",
        lambda u: 1e4 * second(u) + u - u**2,
        [CELLS < 5],
        3,
    ),
    "Lotka-Volterra": (
        "u_t = 0.1 Δu + u - u v; v_t = 0.1 Δv + u v - v",
        lambda u, v: (0.1 * second(u) + u - u * v, 0.1 * second(v) + u * v - v),
        2 + rough(2, 10),
        50,
    ),
    "spiral": (
        "u_t = 0.13 Δu + (1 - u² - v²) u + (u² + v²) v;"
        "v_t = 0.13 Δv - (u² + v²) u + (1 - u² - v²) v",
        spiral,
        np.tanh(RADIUS) * [np.cos(ANGLE - RADIUS), np.sin(ANGLE - RADIUS)],
        10,
    ),
    "Oregonator": (
        "u_t = 25 Δu + (u - u² - 1.4 v (u - 0.002)/(u + 0.002))/0.02; v_t = 15 Δv + u - v",
        oregonator,
        [0.003 + 0.8 * (CELLS < 10), 0.003 + 0 * CELLS],
        2,
    ),
    "porous": (
        "u_t = 200 ∇·(u ∇u) + 10 u (1 - u)",
        lambda u: 100 * second(u**2) + 10 * u * (1 - u),
        [0.01 * (abs(CELLS - 60) < 10)],
        1.2,
    ),
    "Cahn-Hilliard": (
        "u_t = -Δu + 3 ∇·(u² ∇u) - Δ²u",
        lambda u: second(u**3 - u - second(u)),
        [0.1 * rough(60)],
        40,
    ),
    "fast exchange": (
        "u_t = 0.1 Δu + 1e4 (v - u); v_t = 1e4 (u - v) - v²",
        lambda u, v: (0.1 * second(u) + 1e4 * (v - u), 1e4 * (u - v) - v**2),
        1 + rough(2, 6),
        2,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_default_is_within_a_thousandth_of_scipy(name):
    text, rate, start, duration = CASES[name]
    start = np.array(start, float)
    expected = solve_ivp(
        lambda _, y: np.ravel(rate(*y.reshape(start.shape))),
        (0, duration),
        start.ravel(),
        "LSODA" if start.ndim == 2 else "DOP853",
        [duration],
        rtol=1e-9,
        atol=1e-20,
    ).y.reshape(start.shape)
    result = simulate(text, start, dt=duration, ndim=start.ndim - 1)
    assert np.abs(result - expected).max() < 1e-3 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("burgers_1d", "0.1 u_xx - u u_x"),
        ("kdv_1d", "-6 u u_x - u_xxx"),
        ("kuramoto_sivashinsky_1d", "-u u_x - u_xx - u_xxxx"),
        ("kuramoto_sivashinsky_coarse_1d", "-u u_x - u_xx - u_xxxx"),
        ("swift_hohenberg_1d", "-2 u_xx - u_xxxx + 1.2 u² - u³"),
    ],
)
def test_outside_data_is_forecast_twenty_frames_ahead(name, rate, data_folder):
    data = np.load(data_folder / f"{name}.npz")
    u, options = data["u"], {"boundary": "periodic", "space_order": "spectral"}
    starts = np.linspace(0, len(u) - 21, 4).astype(int)
    result = simulate(f"u_t = {rate}", u[starts], 20, dx=[data["dx"]], dt=data["dt"], **options)
    for forecast, frame in zip(result, u[starts + 20], strict=True):
        assert np.linalg.norm(forecast - frame) < 1e-3 * np.linalg.norm(frame)


@pytest.mark.parametrize(
    ("method", "n_stages", "order"),
    [(Rock, 5, 4), (Rock, 8, 4), (Rock, 30, 4), (Exponential, 0, 5)],
)
def test_the_order_of_each_method(method, n_stages, order):
    law, grid = Equation("u_t = 0.3 Δu + u - u² + sin(3 t)"), Grid((6,))
    start = 0.5 + 0.3 * rough(6)
    tolerances = {"rtol": 1e-13, "atol": 1e-14}
    exact = solve_ivp(
        lambda t, u: 0.3 * second(u) + u - u**2 + np.sin(3 * t),
        (0, 1),
        start,
        "DOP853",
        **tolerances,
    ).y[:, -1]
    errors = []
    for n in (50, 100):
        # Steps that grow from almost nothing, as a multistep method needs.
        times = np.r_[0, 1.5 ** np.arange(-20, 0) * 3 / n, np.arange(3, n + 1) / n]
        steps = zip(times, np.diff(times), strict=False)
        schedule = [(method, t, h, 0.99 * reach(n_stages) / h) for t, h in steps]
        result = advance(law, grid, torch.tensor(start)[None, None], 1.0, schedule=schedule)
        errors.append(np.abs(result.numpy() - exact).max())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.35)


def test_eulers_method_is_first_order():
    errors = [simulate("u_t = u", np.ones(3), substeps=n)[0] - np.e for n in (100, 200)]
    assert errors[0] / errors[1] == pytest.approx(2, abs=0.02)


def test_a_smaller_tolerance_gives_a_smaller_error():
    u, exact = np.array([0.1, 0.5, 0.9]), lambda u: 1 / (1 + (1 / u - 1) * np.exp(-3))
    for rtol in (1e-3, 1e-6, 1e-9, 1e-12):
        assert np.abs(simulate("u_t = u - u²", u, dt=3, rtol=rtol) - exact(u)).max() < rtol


def test_a_slow_rate_is_not_rounded_away_in_float32():
    result = simulate("u_t = Δu - 0.001", np.full(9, 300, np.float32), 1000, dx=0.1, dt=0.01)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, 299.99, atol=3e-5)


def test_a_field_is_as_accurate_in_any_batch_and_any_units():
    u = 0.1 * smooth(30)
    alone = simulate("u_t = Δu + u - u³", u, dt=3)
    batch = simulate("u_t = Δu + u - u³", [u, 30 * rough(30), 1e-9 * u], dt=3, ndim=1)
    np.testing.assert_allclose(batch[0], alone, atol=1e-5)
    scaled = simulate("u_t = 1e-6 Δu + 1e6 u - 1e30 u³", 1e-12 * u, dx=1e-6, dt=3e-6)
    np.testing.assert_allclose(1e12 * scaled, alone, atol=1e-9)


def test_a_state_at_rest_stays_exactly_at_rest():
    for level in (0, 1):
        np.testing.assert_array_equal(simulate("u_t = Δu + u² - u", [level] * 5, dt=100), level)


def test_a_source_in_time_is_not_stepped_over():
    pulse = simulate("u_t = exp(-(t - 7.3)²/0.01)", np.zeros(3), dt=10)
    np.testing.assert_allclose(pulse, 0.1 * np.sqrt(np.pi), rtol=1e-4)
    np.testing.assert_allclose(simulate("u_t = 9 t^8", np.zeros(3)), 1, rtol=1e-4)


def test_a_blow_up_names_its_time():
    with pytest.raises(FloatingPointError, match=r"blew up.* t = 0\.5:"):
        simulate("u_t = u²", np.full(3, 2.0))


@pytest.mark.parametrize("side", ["neumann", "reflect"])
@pytest.mark.parametrize("n", [12, 81, 500])  # by a matrix, and by FFTs of odd and even length
@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_cosines_decay_exactly(n, side, axes):
    places = np.arange(n) / (n - 1) if side == "reflect" else (np.arange(n) + 0.5) / n
    k, across = np.pi * np.arange(n), np.sin(2 * np.pi * np.arange(8) / 8)
    cosines, sizes, dt = np.cos(np.outer(places, k)), rough(n), 0.1 / n**2
    u, expected = (
        np.outer(cosines @ (sizes * np.exp(-t * (k**2 + 4 * np.pi**2))), across).transpose(axes)
        for t in (0, dt)
    )
    dx, boundary = np.take([places[1] - places[0], 1 / 8], axes), np.take([side, "periodic"], axes)
    result = simulate("u_t = Δu", u, dt=dt, dx=dx, boundary=boundary, space_order="spectral")
    np.testing.assert_allclose(result, expected, atol=1e-10)


def test_a_grid_with_more_modes_than_are_weighted_at_a_time():
    u, k = rough(400, 400), 2 * np.pi * np.fft.fftfreq(400)
    expected = np.fft.ifft2(np.fft.fft2(u) * np.exp(-np.add.outer(k**2, k**2))).real
    result = simulate("u_t = Δu", u, boundary="periodic", space_order="spectral")
    np.testing.assert_allclose(result, expected, atol=1e-13)
