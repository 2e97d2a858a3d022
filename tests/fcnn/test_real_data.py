"""Frames that are far apart, noisy, incomplete, or made by someone else."""

import numpy as np
import pytest
from reference import assert_cubic_law, cubic, movie, rough, smooth, step
from scipy.ndimage import gaussian_filter
from systems import (
    PEER_CASES,
    SPIRAL,
    SPIRAL_GRID,
    peer_movie,
    spiral_movie,
    with_noise,
    worst_error,
)

from skrd import Equation, FCNNRegressor, equations, simulate
from skrd.datasets import make_snapshots
from skrd.exceptions import PoorFitWarning
from skrd.metrics import relative_l2_error


def fit_movie(frames, **options):
    return FCNNRegressor(**options).fit(frames[:-1], frames[1:])


@pytest.mark.parametrize(
    ("name", "law", "options", "tolerance"),
    [
        ("allen_cahn_1d", "u_t = 1e-4 Δu + 5 u - 5 u³", {}, 0.002),
        ("fisher_1d", "u_t = 0.02 Δu + 10 u (1 - u)", {}, 0.002),
        ("fisher_porous_1d", "u_t = 0.02 ∇·(u ∇u) + 10 u (1 - u)", {"diffusion_degree": 1}, 0.01),
    ],
)
@pytest.mark.parametrize("missing", [0, 0.2])
def test_outside_simulations(data_folder, name, law, options, tolerance, missing):
    data = np.load(data_folder / f"{name}.npz")
    u, half = data["u"], len(data["u"]) // 2
    seen = np.where(np.random.default_rng(0).random(u.shape) < missing, np.nan, u)[: half + 1]
    model = fit_movie(seen, dx=data["dx"], dt=data["dt"], ndim=1, nan_policy="omit", **options)
    assert relative_l2_error(u[-1], model.predict(u[half], len(u) - 1 - half)) < tolerance
    assert worst_error(model.equation_, Equation(law), diffusion=False) < 0.01
    assert worst_error(model.equation_, Equation(law)) < 0.1
    assert (model.boundary_ == "periodic") == (name == "allen_cahn_1d")


def test_tissue_expansion(data_folder):
    data = np.load(data_folder / "tissue_expansion_2d.npz")
    u = np.nan_to_num(data["u"])
    with pytest.warns(PoorFitWarning):
        model = fit_movie(u[:51], dx=data["dx"], dt=data["dt"])
    assert relative_l2_error(u[76], model.predict(u[50], 26), center=False) <= 0.275
    assert (np.abs(np.log2(model.diffusion_ / 1157)) < 1).all()


def test_scratch_assay(data_folder):
    data = np.load(data_folder / "scratch_assay_1d.npz")
    u = data["u"]
    with pytest.warns(PoorFitWarning):
        model = FCNNRegressor(dx=data["dx"], dt=data["dt"], ndim=1).fit(list(u[:, :4]))
    assert model.parameters_.keys() == {"Δu", "u", "u²"}
    assert np.linalg.norm(model.predict(u[:, 3]) - u[:, 4]) <= 0.5 * np.linalg.norm(
        u[:, 3] - u[:, 4]
    )


@pytest.mark.parametrize(("noise", "tolerance"), [(0.01, 0.0015), (0.1, 0.02)])
def test_noisy_spiral(noise, tolerance):
    model = fit_movie(with_noise(spiral_movie(), noise), **SPIRAL_GRID)
    assert worst_error(model.equation_, SPIRAL) < tolerance


@pytest.mark.parametrize("name", PEER_CASES)
def test_data_from_py_pde(name):
    frames, law, options = peer_movie(name, n_frames=11, seed=0, small=True)
    model = fit_movie(frames, **options)
    assert worst_error(model.equation_, law) < 0.01
    new = peer_movie(name, n_frames=31, seed=1, small=True)[0]
    assert relative_l2_error(new[-1], model.predict(new[0], 30)) < 0.01


@pytest.mark.parametrize("start", [rough(50, 50), smooth(50, 50)], ids=["rough", "smooth"])
@pytest.mark.parametrize("n_steps", [2, 7, 40])
def test_one_distant_pair_shows_how_many_steps_made_it(start, n_steps):
    model = FCNNRegressor(dt=n_steps).fit(start, step(start, 0.1, cubic(), n_steps=n_steps))
    assert model.substeps_ == n_steps
    assert_cubic_law(model, rtol=1e-7)


PAPER_UNITS = {"dx": 0.01, "dt": 0.1 / 101**2, "n_species": 2}


@pytest.mark.parametrize(
    ("law", "dtype"),
    [(equations.gray_scott(), np.float32), (equations.fitzhugh_nagumo(stimulus=0.5), float)],
)
def test_a_reaction_that_is_a_tiny_share_of_an_exact_change_is_kept(law, dtype):
    u0, u1 = make_snapshots(law, shape=(40, 40), random_state=0)
    model = FCNNRegressor(**PAPER_UNITS).fit(u0.astype(dtype), u1.astype(dtype))
    assert worst_error(model.equation_, law) < 0.05


def far_frames(law, low, high, shape, n_pairs, dt, substeps):
    u = smooth(*shape, width=2)
    start = low + (high - low) * (u - u.min()) / np.ptp(u)
    return simulate(law, start, n_pairs, dt=dt, substeps=substeps, save_every=1, ndim=len(shape))


@pytest.mark.parametrize(
    ("reaction", "low", "high", "dt", "n_pairs"),
    [
        ("u - u²", 0.01, 0.6, 4, 1),
        ("u - u²", 0.01, 0.6, 2, 4),
        ("u - u³", -0.3, 0.3, 2, 1),
        ("u - u³", -0.3, 0.3, 4, 1),
        ("u", 0.1, 1, 2, 4),
        ("u²", 0.2, 1.2, 0.75, 1),
    ],
)
@pytest.mark.parametrize("shape", [(200,), (32, 32)])
def test_a_reaction_that_is_fast_beside_the_interval(reaction, low, high, dt, n_pairs, shape):
    law = Equation(f"u_t = 0.3 Δu + {reaction}")
    model = fit_movie(far_frames(law, low, high, shape, n_pairs, dt, 40), dt=dt, ndim=len(shape))
    assert model.substeps_ == 40
    assert worst_error(model.equation_, law) < 1e-6


@pytest.mark.parametrize(("reaction", "dt"), [("u", 4), ("u - u³", 3)])
def test_noise_that_the_law_amplifies(reaction, dt):
    law = Equation(f"u_t = 0.3 Δu + {reaction}")
    frames = far_frames(law, -0.3, 0.3, (32, 32), 1, dt, 100)
    model = fit_movie(frames + np.random.default_rng(1).normal(0, 0.006, frames.shape), dt=dt)
    assert relative_l2_error(frames[1], model.predict(frames[0])) < 0.05


@pytest.mark.parametrize(
    ("shape", "dt", "n_pairs"),
    [((40, 40), 0.3, 1), ((40, 40), 1.5, 1), ((40, 40), 1.5, 6), ((40, 40), 3, 1), ((300,), 3, 6)],
)
@pytest.mark.parametrize("pilot_values", [2**18, 1300])
def test_a_noisy_decay_is_not_taken_for_one_step_at_a_lower_rate(
    shape, dt, n_pairs, pilot_values, monkeypatch
):
    monkeypatch.setattr("skrd.fcnn.solvers._one_step.PILOT_VALUES", pilot_values)
    law = Equation("u_t = 0.2 Δu + 0.6 - 0.8 u")
    frames = far_frames(law, 0, 2, shape, n_pairs, dt, 150)
    frames += np.random.default_rng(1).normal(0, 0.003, frames.shape)
    model = fit_movie(frames, dt=dt, ndim=len(shape))
    assert worst_error(model.equation_, law, diffusion=False) < 0.04


@pytest.mark.parametrize("law", ["u_t = 0.02 Δu + 0.3 u - 0.3 u²", "u_t = 0.2 Δu"])
@pytest.mark.parametrize("shape", [(4000,), (100, 100)])
def test_one_noisy_step_that_the_data_shows_is_fitted_as_one(law, shape):
    u = smooth(*shape, width=1)
    v = simulate(law, u, substeps=1, ndim=u.ndim) + np.random.default_rng(1).normal(0, 0.005, shape)
    free, fixed = (FCNNRegressor(ndim=u.ndim, substeps=n).fit(u, v) for n in ("auto", 1))
    assert str(free.equation_) == str(fixed.equation_)


def test_two_species_far_apart_with_a_wide_gap():
    law = Equation("u_t = 0.3 Δu + u - u² - 0.5 u v", "v_t = 0.1 Δv - 0.2 v + u v")
    start = 0.15 + 0.14 * np.tanh(3 * np.stack([smooth(100, 40), smooth(100, 40)[::-1]]))
    frames = simulate(law, start, 2, dt=3, substeps=30, save_every=1)
    frames[1, :, 5:15, 5:15] = np.nan
    model = fit_movie(frames, dt=3, n_species=2, nan_policy="omit")
    assert worst_error(model.equation_, law) < 0.01


def test_many_steps_without_diffusion_are_not_taken_for_one_long_polynomial():
    u = rough(50, 50)
    model = FCNNRegressor(dt=10).fit(u, step(u, 0.0, cubic(), n_steps=10))
    assert_cubic_law(model, diffusion=0, rtol=1e-4)


def test_anisotropy_and_mixed_boundaries_through_substeps():
    u, boundary = smooth(40, 50, width=2), ("dirichlet", "periodic")
    model = FCNNRegressor(dt=10, dx=(1, 2)).fit(
        u, step(u, [0.2, 0.1], cubic(), boundary, n_steps=10)
    )
    assert model.boundary_ == boundary
    assert_cubic_law(model, diffusion=[[0.2, 0.4]], rtol=1e-7)


def test_a_crop_of_distant_frames():
    frames = movie(smooth(64, 64), 8, substeps=10, diffusion=0.5, rate=0.25)
    assert_cubic_law(fit_movie(frames[:, 10:50, 5:60]), 0.5, 0.25, rtol=1e-3)


@pytest.mark.parametrize("correlation", [0, 1.5])
def test_noise_in_every_frame(correlation):
    frames = movie(smooth(64, 64), 31, substeps=20, diffusion=0.2, rate=0.1)
    noise = gaussian_filter(
        np.random.default_rng(0).normal(size=frames.shape), (0, correlation, correlation)
    )
    assert_cubic_law(fit_movie(frames + 0.03 * noise / noise.std()), 0.2, 0.1, rtol=0.04)


def test_intervals_cover_the_truth_with_noise_in_every_frame():
    frames = movie(smooth(300, width=5), 21, substeps=100, diffusion=0.5, rate=0.1, ndim=1)
    scores = []
    for seed in range(30):
        model = fit_movie(with_noise(frames, 0.05, seed), ndim=1, degree=3)
        errors = np.r_[model.diffusion_[0] - 0.5, model.reaction_coef_[0, 1::2] - [0.1, -0.1]]
        scores.append(
            errors / np.r_[model.diffusion_stderr_[0], model.reaction_coef_stderr_[0, 1::2]]
        )
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.35


def test_a_masked_region_and_scattered_gaps():
    frames = movie(smooth(48, 48), 11, substeps=10, diffusion=0.5, rate=0.25)
    frames[:, 10:22, 10:22] = frames[rough(*frames.shape) > 0.6] = np.nan
    assert_cubic_law(fit_movie(frames, nan_policy="omit"), 0.5, 0.25, rtol=2e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (5, 300)])
def test_units_do_not_matter_through_substeps(scale, offset):
    frames = movie(smooth(40, 40), 4, substeps=10, diffusion=0.5, rate=0.25)
    model = fit_movie(scale * frames + offset)
    np.testing.assert_allclose(
        (model.predict(scale * frames[0] + offset, 3) - offset) / scale, frames[3], atol=1e-7
    )


def test_the_printed_equation_reproduces_predict_and_serves_a_finer_grid():
    def wave(n):
        return 0.5 * np.cos(2 * np.pi * (np.arange(n) + 0.5) / n) + 0.2

    frames = movie(wave(60), 9, substeps=30, diffusion=2, rate=0.2, ndim=1)
    model = fit_movie(with_noise(frames, 1e-4), ndim=1, dx=0.5, dt=2)
    scheme = {"dx": 0.5, "dt": 2, "boundary": model.boundary_, "substeps": model.substeps_}
    scheme["space_order"] = model.space_order_
    forecast = model.predict(frames[0], 8)
    np.testing.assert_array_equal(simulate(model.equation_, frames[0], 8, **scheme), forecast)
    np.testing.assert_allclose(
        simulate(str(model.equation_), frames[0], 8, **scheme), forecast, atol=1e-5
    )
    finer = simulate(model.equation_, wave(180), dx=0.5 / 3, dt=16)
    assert relative_l2_error(frames[8], finer[1::3]) < 0.01


def test_a_movie_that_ends_in_a_blow_up_warns_and_does_not_raise():
    frames = [1 + 0.3 * smooth(60)]
    while frames[-1].max() < 5:
        frames.append(step(frames[-1], 0.01, lambda u: 0.002 * u**5, ndim=1))
    frames = np.array(frames[::-12][::-1])
    frames *= np.random.default_rng(0).normal(1, 0.03, frames.shape)
    with pytest.warns(PoorFitWarning, match="edge of blowing up"):
        fit_movie(frames, ndim=1)


def test_a_rough_law_for_a_spike_that_is_about_to_blow_up_warns():
    frames = [0.7 + 0.5 * np.tanh(3 * smooth(32, 32, width=2))]
    while frames[-1].max() < 4:
        frames.append(step(frames[-1], 0.0003, lambda u: 0.001 * u**5))
    with pytest.warns(PoorFitWarning, match="edge of blowing up"):
        FCNNRegressor().fit(frames[0] + 0.01 * rough(32, 32), frames[-1])
