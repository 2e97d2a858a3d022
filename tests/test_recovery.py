"""The recovery benchmark's movies obey their laws, its judge can fail, and a slice passes."""

import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import sympy
from benchmarks.recovery import KINDS, fit, judge, make_case, plan
from benchmarks.recovery.__main__ import main
from benchmarks.recovery.verdicts import monomials, true_equations
from scipy.interpolate import make_interp_spline

from skrd import Equation
from skrd.exceptions import PoorFitWarning


def first_case(kind, **wanted):
    """Return the first case of a kind whose plan has these values, or passes these tests."""
    for seed in range(5000):
        values = plan(kind, seed)._asdict()
        if all(w(values[k]) if callable(w) else values[k] == w for k, w in wanted.items()):
            return make_case(kind, seed)
    raise LookupError(wanted)


def derivative(movie, dx, axis, order, is_periodic):
    line, n = np.moveaxis(movie, axis, -1), movie.shape[axis]
    line = line if is_periodic else np.concatenate([line, line[..., ::-1]], -1)
    symbol = (2j * np.pi * np.fft.fftfreq(line.shape[-1], dx)) ** order
    return np.moveaxis(np.fft.ifft(symbol * np.fft.fft(line)).real[..., :n], -1, axis)


@pytest.mark.parametrize(
    "kind", [name for name, kind in KINDS.items() if kind.group != "flawed" and name != "heater"]
)
def test_movies_obey_the_law_that_they_are_judged_by(kind):
    small = {"grid": lambda grid: len(grid) == min(KINDS[kind].ndims), "five_point": False}
    case = first_case(
        kind, flaw="none", n_frames=lambda n: n > 35, edges=lambda e: e != "rod", **small
    )
    is_periodic = case.plan.edges == "periodic"
    fields = (case.clean - case.offset).reshape(len(case.u), case.n_species, *case.plan.grid)

    def value(symbol):
        name, _, axes = symbol.name.partition("_")
        field = fields[:, "uvw".index(name)]
        for axis, letter in enumerate("xyz"[: case.ndim], 1):
            field = derivative(field, case.dx, axis, axes.count(letter), is_periodic)
        return field

    residual = make_interp_spline(case.times, fields, k=7)(case.times, 1)
    rates = residual.copy()
    for (name, product), weight in monomials(true_equations(case)).items():
        symbols = list(product.free_symbols)
        term = sympy.lambdify(symbols, product)(*map(value, symbols))
        residual[:, "uvw".index(name)] -= weight * term
    for species in range(case.n_species):
        inner = (slice(4, -4), species)
        assert np.linalg.norm(residual[inner]) < 0.01 * np.linalg.norm(rates[inner])


@pytest.mark.parametrize("seed", [0, 1, 2, 3])
def test_rods_obey_the_conditions_at_their_ends(seed):
    case = first_case("heat", edges="rod", flaw="none", seed=lambda s: s >= 20 * seed)
    last, cells = case.clean[-1] - case.offset, (np.arange(case.u.shape[1]) + 0.5) * case.dx
    for (a, b, c), values in zip(case.ends, (last, last[::-1]), strict=True):
        spline = make_interp_spline(cells, values, k=7)
        scale = np.ptp(last) * (a + b / case.dx)
        assert a * spline(0) - b * spline(0, 1) == pytest.approx(c, abs=2e-3 * scale)


def test_a_case_is_a_function_of_its_kind_and_seed():
    first, again, other = (make_case("fisher", seed) for seed in (1, 1, 2))
    assert np.array_equal(first.u, again.u)
    assert first.terms != other.terms


@pytest.mark.parametrize(
    ("law", "offset", "outcome"),
    [
        ("0.52 Δu + u - 0.95 u²", 0, "right"),
        ("0.56 Δu + u - u²", 0, "silent"),
        ("0.5 Δu + u", 0, "silent"),
        ("0.5 Δu + u - u² + 0.001 u³", 0, "silent"),
        ("0.5 Δu + u - u² + 0.001", 0, "silent"),
        ("0.5 Δu + (u - 300.01) - (u - 300.01)²", 300, "right"),
        ("0.5 Δu + (u - 300) - (u - 300)² + 0.2", 300, "silent"),
    ],
)
def test_the_judge(law, offset, outcome):
    case = first_case("fisher", flaw="none", edges="periodic")
    truth = [{"Δ u": 0.5, "u": 1, "uu": -1}]
    case = case._replace(terms=truth, offset=offset, clean=np.full((2, 3), offset + 0.5))
    model = SimpleNamespace(equation_=Equation(f"u_t = {law}"))
    assert judge(case, model, [])[:2] == (outcome, False)
    alarm = warnings.WarningMessage("A poor fit.", PoorFitWarning, "", 0)
    expected = ("right", True) if outcome == "right" else ("warned", False)
    assert judge(case, model, [alarm])[:2] == expected


@pytest.mark.parametrize(
    "kind", ["heat", "fisher", "competition", "porous_fisher", "burgers", "kdv", "chemotaxis"]
)
def test_a_slice_is_recovered(kind):
    easy = {"n_frames": lambda n: n >= 9, "noise": lambda level: 0 < level < 0.02}
    case = first_case(kind, flaw="none", grid=lambda grid: len(grid) == 1, **easy)
    verdict = judge(case, *fit(case))
    assert (verdict.outcome, verdict.warnings) == ("right", [])


def test_the_command_line_reuses_its_log(tmp_path, monkeypatch, capsys):
    log = tmp_path / "log.jsonl"
    monkeypatch.setattr(sys, "argv", ["", "--kind", "one_mode", "--count", "1", "--log", str(log)])
    main()
    table = capsys.readouterr().out.splitlines()[-1]
    main()
    assert table.startswith("All | 1 | ")
    assert capsys.readouterr().out.splitlines()[-1] == table
    assert len(log.read_text().splitlines()) == 1


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("kuramoto_sivashinsky", 6),  # clipped crests, in a periodic field with a fourth derivative
        ("nagumo", 54),  # a noisy plateau at the sensor's limit
        ("competition", 10),  # an error of the scheme that a fixed source could soak up
        ("brusselator", 51),  # an error of the quadrature that false powers could
    ],
)
def test_errors_that_are_not_noise_bring_no_false_term(kind, seed):
    case = make_case(kind, seed)
    verdict = judge(case, *fit(case))
    assert (verdict.outcome, verdict.warnings) == ("right", [])


@pytest.mark.parametrize("seed", [17, 24, 33])
def test_one_noisy_mode_is_a_tie_even_if_chance_favours_one_law(seed):
    case = make_case("one_mode", seed)
    assert "cannot tell" in " ".join(judge(case, *fit(case)).warnings)
