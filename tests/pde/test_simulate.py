import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import cubic, rough, smooth, step

from skrd import equations, simulate
from skrd.pde import BOUNDARIES, Template, _forecast
from skrd.pde.engine import _batches

LAW = equations.allen_cahn(0.1, 0.05)


@given(
    axes=st.lists(
        st.tuples(st.integers(3, 9), st.sampled_from(BOUNDARIES), st.floats(1, 3)),
        min_size=1,
        max_size=3,
    ),
    batch=st.sampled_from([(), (1,), (3,)]),
    n_steps=st.integers(0, 5),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_matches_numpy(axes, batch, n_steps, dtype):
    grid, boundary, dx = zip(*axes, strict=True)
    u = rough(*batch, *grid).astype(dtype)
    result = simulate(LAW, u, n_steps, dx=dx, boundary=boundary, substeps=1)
    expected = step(
        u.astype(float), [0.1 / h**2 for h in dx], cubic(), boundary, len(grid), n_steps
    )
    assert result.dtype == dtype
    np.testing.assert_allclose(result, expected, atol=10 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("text", "reaction"),
    [
        ("0.1 sin(pi u)", lambda u: 0.1 * np.sin(np.pi * u)),
        ("0.1 - 0.1 u^6 + 0.02 u^7", lambda u: 0.1 - 0.1 * u**6 + 0.02 * u**7),
        ("0.1 (u - 2)^2 + 0.1 tanh(u)", lambda u: 0.1 * (u - 2) ** 2 + 0.1 * np.tanh(u)),
        ("0.5", lambda u: 0.5),
    ],
)
def test_other_reactions(text, reaction):
    u = rough(8, 9)
    result = simulate(f"u_t = 0.1 Δu + {text}", u, 3, substeps=1)
    np.testing.assert_allclose(result, step(u, 0.1, reaction, n_steps=3), atol=1e-14)


def test_two_species():
    def reaction(w):
        u, v = w[:, 0], w[:, 1]
        return np.stack([0.035 * (1 - u) - u * v**2, u * v**2 - 0.095 * v], axis=1)

    w = 0.3 + 0.2 * rough(2, 2, 7, 8)
    expected = step(w, np.array([0.16, 0.08])[:, None, None], reaction, "periodic", n_steps=9)
    result = simulate(equations.gray_scott(), w, 9, boundary="periodic", substeps=1)
    np.testing.assert_allclose(result, expected, atol=1e-14)


@given(
    laws=st.tuples(*[st.sets(st.tuples(st.integers(0, 5), st.integers(0, 3)), max_size=5)] * 2),
    dx=st.lists(st.sampled_from([1, 2]), min_size=1, max_size=3),
)
def test_any_sparse_system_on_any_mix_of_spacings(laws, dx):
    def reaction(w):
        rates = (sum((0.1 * w[0] ** i * w[1] ** j for i, j in law), 0 * w[0]) for law in laws)
        return np.stack(list(rates))

    text = "; ".join(
        f"{name}_t = 0.1 Δ{name}" + "".join(f" + 0.1 u^{i} v^{j}" for i, j in law)
        for name, law in zip("uv", laws, strict=True)
    )
    w = rough(2, *(6, 5, 4)[: len(dx)])
    expected = step(w, [0.1 / h**2 for h in dx], reaction, ndim=len(dx), n_steps=2)
    np.testing.assert_allclose(simulate(text, w, 2, dx=dx, substeps=1), expected, atol=1e-13)


def test_density_dependent_diffusion():
    u = 1 + rough(9, 8)
    expected = step(u, 0.1, lambda u: 0, n_steps=5, potential=lambda u: u**2 / 2)
    np.testing.assert_allclose(
        simulate("u_t = ∇·(0.1 u ∇u)", u, 5, substeps=1), expected, atol=1e-14
    )


def test_diffusion_is_never_negative():
    u = -1 - np.abs(rough(9, 8))
    np.testing.assert_array_equal(simulate("u_t = ∇·(0.1 u ∇u)", u, 50), u)


def test_a_heat_mode_decays_with_second_order_accuracy():
    errors = []
    for n in (16, 32, 64):
        u = np.cos(np.pi * (np.arange(n) + 0.5) / n)
        result = simulate(equations.heat(), u, dx=1 / n, dt=0.1, substeps=n**2)
        errors.append(np.abs(result - u * np.exp(-0.1 * np.pi**2)).max())
    np.testing.assert_allclose(np.divide(errors[:-1], errors[1:]), 4, rtol=0.02)


@pytest.mark.parametrize("boundary", ["neumann", "periodic"])
def test_mass_is_conserved(boundary):
    u = 2 + rough(11, 13)
    assert simulate(equations.heat(), u, 200, boundary=boundary).sum() == pytest.approx(
        u.sum(), rel=1e-13
    )


def test_frames():
    u = rough(2, 6, 7)
    frames = simulate(LAW, u, 7, save_every=3, substeps=1)
    expected = [step(u, 0.1, cubic(), n_steps=n) for n in (0, 3, 6, 7)]
    np.testing.assert_allclose(frames, np.stack(expected, axis=1), atol=1e-14)
    assert simulate(LAW, u[0], 7, save_every=3).shape == (4, 6, 7)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_bands_and_batches_do_not_change_the_result(boundary, monkeypatch):
    u = rough(5, 301, 6)
    expected = step(u, 0.1, cubic(), boundary, n_steps=19)
    monkeypatch.setitem(_batches.BATCH_BYTES, "cpu", 2 * u[0].nbytes)
    np.testing.assert_allclose(
        simulate(LAW, u, 19, boundary=boundary, substeps=1, compile=False), expected, atol=1e-14
    )
    monkeypatch.setattr(_batches, "BAND_BYTES", u[0].nbytes // 3)
    banded = Mock(wraps=_batches.BandedStepper)
    monkeypatch.setattr(_batches, "BandedStepper", banded)
    np.testing.assert_allclose(
        simulate(LAW, u, 19, boundary=boundary, substeps=1, compile=False), expected, atol=1e-14
    )
    assert banded.called


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("grid", [(9,), (5, 7), (3, 4, 5)])
def test_interleaved_fields_evolve_as_each_would_alone(boundary, grid, monkeypatch):
    u = rough(39, *grid)
    monkeypatch.setitem(_batches.BATCH_BYTES, "cpu", 16 * u[0].nbytes)
    monkeypatch.setattr(_batches, "Stepper", stepper := Mock(wraps=_batches.Stepper))
    frames = simulate(LAW, u, 200, boundary=boundary, ndim=len(grid), substeps=1, save_every=101)
    for frame, n_steps in enumerate([0, 101, 200]):
        expected = step(u, 0.1, cubic(), boundary, len(grid), n_steps)
        np.testing.assert_allclose(frames[:, frame], expected, atol=1e-13)
    assert stepper.call_args.args[-1] > 1


def test_times():
    u = rough(2, 6, 7)
    frames = simulate(LAW, u, times=[0, 0.5, 2])
    np.testing.assert_array_equal(frames[:, 0], u)
    np.testing.assert_allclose(frames[:, 2], simulate(LAW, u, dt=2), atol=1e-5)
    spans = np.array([0, 500, 2000], "m8[ms]")
    for times in (spans, np.datetime64("2020-01-01", "ns") + spans, spans.tolist()):
        np.testing.assert_array_equal(simulate(LAW, u, times=times), frames)
    np.testing.assert_array_equal(simulate(LAW, u, dt=spans[1]), simulate(LAW, u, dt=0.5))
    stepped = step(step(u, 0.1, cubic()), 0.2, cubic(0.1))
    np.testing.assert_allclose(simulate(LAW, u, times=[1, 3], substeps=1)[:, 1], stepped)


def test_euler_steps_of_any_law():
    u = expected = rough(12)
    frames = simulate("u_t = -0.1 u_x + t", u, 3, boundary="periodic", substeps=2, save_every=2)
    for i in range(6):
        expected = expected + 0.5 * (-0.05 * (np.roll(expected, -1) - np.roll(expected, 1)) + i / 2)
    assert frames.shape == (3, 12)
    np.testing.assert_allclose(frames[-1], expected, atol=1e-14)


def test_a_fitted_law_keeps_its_digits_about_an_offset_on_the_engine(monkeypatch):
    monkeypatch.delattr(_forecast, "euler_states")
    source, u = 1e-3 * rough(8, 9, seed=1), (300 + rough(8, 9)).astype(np.float32)
    template = Template("u_t = a Δu + b (u - 300) + c (u - 300)³ + s", {"s": source})
    law = template.bind({"a": 0.1, "b": 0.05, "c": -0.05})
    expected = step(u.astype(float) - 300, 0.1, lambda u: cubic()(u) + source, n_steps=30)
    np.testing.assert_allclose(simulate(law, u, 30, substeps=1) - 300, expected, atol=2e-5)


@pytest.mark.parametrize("substeps", [10, "auto"])
@pytest.mark.parametrize(
    "rate",
    ["∇·(u ∇u)", "∇·(sqrt(u) ∇u)", "-u log(u)", "u log(2/u)", "sqrt(u)", "u (1 - u^2.5)"],
)
def test_zeros_and_noise_below_zero_are_survived(rate, substeps):
    u = np.r_[np.zeros(5), 0.01 * rough(10), np.ones(5)]
    result = simulate(f"u_t = {rate}", u, dt=0.3, substeps=substeps)
    assert -0.02 < result.min() <= result.max() < 1.4


@pytest.mark.parametrize("substeps", [1, "auto"])
@pytest.mark.parametrize(
    "text",
    [
        "u_t = -Δu + u",
        "u_t = u_xx - 0.1 u_yy",
        "u_t = Δu + Δ²u",
        "u_t = -u_xx + u_xxx - u u_x",
        "u_t = Δu + 3 u_xy",
        "u_t = Δ(u³ - u)",
        "u_t = -∇·(u ∇u)",
        "u_t = ∇·((x - 2) ∇u)",
        "u_t = Δu + 2 Δv; v_t = Δv + 2 Δu",
    ],
)
def test_an_ill_posed_law_is_refused(text, substeps):
    u = 0.3 + 0.1 * rough(*[2] * text.count(";"), 8, 8)
    with pytest.raises(ValueError, match="ill-posed"):
        simulate(text, u, substeps=substeps)


@pytest.mark.parametrize("substeps", [3, "auto"])
def test_torchs_global_modes_change_nothing(substeps):
    runs = [(LAW, np.float32(rough(8, 9))), ("u_t = Δu - 0.1 Δ²u - u u_x", 0.1 * rough(8, 9))]
    expected = [simulate(*run, dt=0.1, substeps=substeps) for run in runs]
    torch.set_deterministic_debug_mode("error")
    try:
        with torch.autocast("cpu"), torch.device("meta"):
            results = [simulate(*run, dt=0.1, substeps=substeps) for run in runs]
        assert torch.are_deterministic_algorithms_enabled()
    finally:
        torch.set_deterministic_debug_mode("default")
    np.testing.assert_array_equal(results, expected)


def peak_bytes(function, *arguments, **options):
    """NumPy's arrays show in tracemalloc, and torch's only in its own profiler."""
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        tracemalloc.start()
        function(*arguments, **options)
        of_numpy = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    events = sorted(profile.events(), key=lambda event: event.time_range.start)
    return of_numpy + np.cumsum([event.self_cpu_memory_usage for event in events]).max()


@pytest.mark.parametrize(
    ("rate", "options"),
    [
        ("0.1 Δu - u³", {"substeps": 1, "dt": 0.1}),
        ("0.1 Δu - 0.1 u_x", {"substeps": 1}),
        ("0.1 Δu + v; v_t = -u", {"rtol": 1e-3, "dt": 0.5}),
        ("0.1 Δu + v; v_t = -u", {"rtol": 1e-3, "dt": 0.2, "space_order": "spectral"}),
    ],
)
def test_memory_does_not_grow_with_the_steps(rate, options):
    law, u = f"u_t = {rate}", rough(2, 64, 64)
    few, many = (peak_bytes(simulate, law, u, n, compile=False, **options) for n in (40, 80))
    assert u.nbytes < many < few + 5 * u.nbytes


def test_automatic_substeps_are_stable():
    u = smooth(30, 30)
    assert np.abs(simulate(equations.allen_cahn(5, 3), u, 20)).max() <= 1 + 1e-9


def test_a_blow_up_names_the_first_step_that_is_not_finite():
    u, n = np.float64(1.0), 0
    with np.errstate(over="ignore"):
        while np.isfinite(u):
            u, n = u + 0.0005 * u * u, n + 1
    with pytest.raises(FloatingPointError, match=f"at step {n}:"):
        simulate("u_t = 0.0005 u²", np.ones(5), 10**9, substeps=1, compile=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_steps": 10**12, "save_every": 1}, "GB.*Raise save_every"),
        ({"n_steps": -1}, "n_steps"),
        ({"n_steps": 2.5}, "n_steps"),
        ({"dx": (1, 1), "ndim": 1}, "one per axis"),
        ({"dx": 1e-9, "boundary": "dirichlet"}, "sub-steps"),
        ({"dt": np.nan}, "dt"),
        ({"boundary": "open"}, "boundary"),
        ({"boundary": {"left": "u = 0"}}, "keys"),
        ({"boundary": {"x-": "periodic"}}, "both ends"),
        ({"boundary": "v = 0"}, "species"),
        ({"boundary": "u = 0; u_n = 1"}, "at most one"),
        ({"boundary": "u = u + 1"}, "itself"),
        ({"boundary": "u_n = u_y"}, "derivative"),
        ({"boundary": "u_n = -h u"}, "Unknown 'h'"),
        ({"boundary": "u = 0", "space_order": "spectral"}, "space_order=2"),
        ({"space_order": 4}, "space_order"),
        ({"mask": np.ones((9, 9))}, "shape"),
        ({"mask": np.zeros((10, 10))}, "empty"),
        ({"mask": rough(10, 10)}, "True inside"),
        ({"times": [1, 0.5]}, "rise"),
        ({"times": [-1, 0.5]}, "rise"),
        ({"times": 2}, "each frame"),
        ({"times": [1], "n_steps": 5}, "takes the place"),
        ({"rtol": 0}, "rtol"),
        ({"substeps": "many"}, "substeps"),
        ({"device": "abacus"}, "device"),
        ({"compile": 1}, "compile"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        simulate(LAW, rough(10, 10), **options)
