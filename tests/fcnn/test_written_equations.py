"""A user's own equation, with no start or bounds unless a test says so."""

import numpy as np
import pytest
from reference import movie, smooth, step

from skrd import FCNNRegressor
from skrd.exceptions import ConvergenceWarning, PoorFitWarning, UndeterminedWarning

FISHER = "u_t = D Δu + r u (1 - u/K)"
POROUS = "u_t = D ∇·((u/K) ∇u) + r u (1 - u/K)"
RICHARDS = "u_t = D Δu + r u (1 - (u/K)^b)"


def logistic_movie(power=1, potential=lambda u: u, seed=0):
    """D = 0.5, r = 0.1 and K = 1, with 2% noise."""
    frames = [0.25 + 0.2 * smooth(150, width=7)]
    for _ in range(30):
        growth = lambda u: 0.001 * u * (1 - u**power)  # noqa: E731
        frames.append(step(frames[-1], 0.005, growth, ndim=1, n_steps=100, potential=potential))
    return frames + np.random.default_rng(seed).normal(0, 0.02 * np.std(frames), (31, 150))


def assert_within_errors(model, truth):
    assert model.parameters_ == pytest.approx(truth, rel=0.05)
    for name, value in truth.items():
        assert abs(model.parameters_[name] - value) < 3 * model.parameters_stderr_[name]


@pytest.mark.parametrize(
    ("name", "text", "truth"),
    [
        ("richards", RICHARDS, {"D": 0.02, "r": 1, "K": 1, "b": 3}),
        ("saturating", "u_t = D Δu - V u/(Km + u)", {"D": 0.02, "V": 0.3, "Km": 0.1}),
        ("immobile", "u_t = D Δ(u - f u0)", {"D": 1, "f": 0.1}),
        ("two_materials", "u_t = ∇·((a m + b (1 - m)) ∇u)", {"a": 0.5, "b": 2}),
        ("cooling_ends", "u_t = D Δu", {"D": 0.1, "h": 3.09}),
        ("round_cell", "u_t = D Δu", {"D": 1}),
        ("round_cell", None, {"Δu": 1}),
        ("log_times", "u_t = D Δu", {"D": 1}),
        ("log_times", None, {"Δu": 1}),
        ("dropped_frames", FISHER, {"D": 0.02, "r": 1, "K": 1}),
        ("dropped_frames", None, {"Δu": 0.02, "u": 1, "u²": -1}),
    ],
)
def test_outside_experiments(data_folder, name, text, truth):
    data = np.load(data_folder / "flawed" / f"{name}.npz")
    options = {
        "immobile": {"constants": {"u0": data["u"][0]}},
        "two_materials": {"constants": {"m": data.get("left")}},
        "cooling_ends": {"boundary": "u_n = -h u"},
    }.get(name, {})
    model = FCNNRegressor(
        equation=text, dx=data["dx"], ndim=int(data["ndim"]), mask=data.get("mask"), **options
    )
    assert_within_errors(model.fit(data["u"], times=data["times"]), truth)


def test_the_hot_wire(data_folder):
    data = np.load(data_folder / "hot_wire_1d.npz")
    text = "u_t = D (u_xx + u_x/(x + 0.7))"
    model = FCNNRegressor(equation=text, dx=data["dx"], dt=data["dt"], ndim=1).fit(data["u"])
    assert model.parameters_["D"] == pytest.approx(0.0924, rel=0.1)


def test_fisher_on_a_tissue_that_fluctuates(data_folder):
    data = np.load(data_folder / "tissue_expansion_2d.npz")
    model = FCNNRegressor(equation=FISHER, dx=data["dx"], dt=data["dt"])
    with pytest.warns(PoorFitWarning):
        model.fit(np.nan_to_num(data["u"]))
    # From least squares on one forecast over the whole movie, by SciPy.
    assert model.parameters_ == pytest.approx({"D": 1151, "r": 0.289, "K": 2551}, rel=0.15)


def test_an_approximate_law_has_wide_intervals(data_folder):
    data = np.load(data_folder / "scratch_assay_1d.npz")
    model = FCNNRegressor(equation=[FISHER, POROUS, RICHARDS], dx=data["dx"], dt=data["dt"], ndim=1)
    with pytest.warns(PoorFitWarning), pytest.warns(UndeterminedWarning, match="cannot tell"):
        model.fit(list(data["u"]))
    assert len(model.alternatives_) == 2
    assert model.parameters_["r"] == pytest.approx(0.05, rel=0.2)
    assert model.parameters_stderr_["D"] > 0.1 * model.parameters_["D"]


@pytest.mark.parametrize(
    ("options", "losers"),
    [
        ({}, {POROUS, RICHARDS}),
        ({"potential": lambda u: u**2 / 2}, {FISHER, RICHARDS}),
        ({"power": 3}, {FISHER, POROUS}),
    ],
)
def test_the_true_form_wins(options, losers):
    model = FCNNRegressor(equation=[FISHER, POROUS, RICHARDS], ndim=1)
    assert {text for text, _ in model.fit(logistic_movie(**options)).alternatives_} == losers


@pytest.mark.parametrize(("value", "length", "time"), [(1e-4, 1e3, 1e-3), (1e5, 1e-6, 1e4)])
def test_units_do_not_matter(value, length, time):
    model = FCNNRegressor(equation=RICHARDS, dx=length, dt=time, ndim=1)
    truth = {"D": 0.5 * length**2 / time, "r": 0.1 / time, "K": value, "b": 2}
    assert_within_errors(model.fit(value * logistic_movie(power=2)), truth)


def test_intervals_cover_the_truth():
    scores = []
    for seed in range(25):
        model = FCNNRegressor(equation=FISHER, start={"D": 1, "r": 0.2, "K": 2}, ndim=1)
        model.fit(logistic_movie(seed=seed))
        errors = np.subtract(list(model.parameters_.values()), [0.5, 0.1, 1])
        scores.append(errors / list(model.parameters_stderr_.values()))
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_a_bound_holds():
    model = FCNNRegressor(equation=FISHER, bounds={"D": (0, 0.2)}, ndim=1)
    with pytest.warns(PoorFitWarning):
        assert model.fit(logistic_movie()).parameters_["D"] == pytest.approx(0.2, rel=0.01)


def test_parameters_that_cannot_be_separated_are_named():
    frames = movie(smooth(100), 20, substeps=50, diffusion=0.3, rate=0, ndim=1)
    with pytest.warns(UndeterminedWarning, match="cannot separate a and b"):
        model = FCNNRegressor(equation="u_t = a b Δu", ndim=1).fit(frames)
    assert model.parameters_["a"] * model.parameters_["b"] == pytest.approx(0.3, rel=0.01)
    assert model.parameters_stderr_["a"] == np.inf


def test_a_fit_that_runs_out_of_rounds_says_so():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        FCNNRegressor(equation=FISHER, max_iter=1, ndim=1).fit(logistic_movie())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"equation": "u_t = Δu"}, "no parameter"),
        ({"equation": "u_t = D Δu; v_t = u"}, "2 species"),
        ({"equation": FISHER, "start": {"d": 1}}, "parameters are"),
        ({"equation": FISHER, "start": {"D": 2}, "bounds": {"D": (0, 1)}}, "bounds"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        FCNNRegressor(ndim=1, **options).fit(smooth(5, 30))
