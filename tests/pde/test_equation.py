import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import rough

from skrd import Equation, equations
from skrd.pde import Grid, Template


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("u_t = laplace(u) + 6944*(u - u**3)", "u_t = Δu + 6944 u - 6944 u³"),
        ("c_t = 2 ∇²c − c^2", "c_t = 2 Δc - c²"),
        ("u_t = 2u_xx + 1e-7 u_yy", "u_t = 2 u_xx + 1e-07 u_yy"),
        ("u_t = u_xx + u_yy", "u_t = u_xx + u_yy"),
        ("u_t = 0.02 ∇·(u ∇u) + 10u(1 - u)", "u_t = ∇·((0.02 u) ∇u) + 10 u - 10 u²"),
        ("u_t = ∂x((1 + u) ∂x u) + u_yy", "u_t = ∂x((1 + u) ∂x u) + u_yy"),
        ("u_t = 3(u - 300) - (u - 300)^3", "u_t = 3 (u - 300) - (u - 300)³"),
        ("u_t = -u / (1 + u²)", "u_t = -u/(1 + u²)"),
        ("a_t = -a b²; b_t = Δb + a", "a_t = -a b²\nb_t = Δb + a"),
        ("u_t = 0", "u_t = 0"),
        ("u_t = Δu - 0.02 (u - 295.123456789)", "u_t = Δu - 0.02 (u - 295.123456789)"),
        ("u_t = Δ(u³ - u - Δu)", "u_t = ∇·((-1 + 3 u²) ∇u) - Δ²u"),
        ("u_t = -∂x(u²/2) - u_xx - u_xxxx", "u_t = -u_xx - u u_x - u_xxxx"),
        ("u_t = ∇·(∇u - 2 u ∇v); v_t = Δu", "u_t = Δu - 2 ∇·(u ∇v)\nv_t = Δu"),
        ("u_t = 2 (∇u)² + u_yx + sin(t) x", "u_t = 2 (∇u·∇u) + u_xy + sin(t) x"),
        ("u_t = 0.3 Δu - 0.1 Δu - 0.2 Δu + (1 - u)^20", "u_t = (1 - u)²⁰"),
    ],
)
def test_prints_and_reads_back(text, printed):
    assert str(Equation(text)) == printed
    assert str(Equation(printed)) == printed


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("du/dt = laplacian(u)", "Δu"),
        ("∂u/∂t = Δ(u) + ∂²u/∂y²", "Δu + u_yy"),
        ("∂t u = ∆u + 2·u", "Δu + 2 u"),
        ("u_t = ∇·(∇u) + 2×10⁻³", "Δu + 0.002"),
        ("u_t = div(u grad(u)) - ∇⁴u", "∇·(u ∇u) - Δ²u"),
        ("u_t = -u^2 + 2^-1 u + 1/4 u + ln(u)", "0.75 u - u² + log(u)"),
        ("u_t = ϕΔu + µ u + ϵ u² + lambda u³", "Δu + 2 u + 3 u² + 4 u³"),
        ("u_t = E + I u + gamma(1 + u²) + print u³", "8 + 6 u + 3 u² + 7 u³"),
    ],
)
def test_text_as_people_type_it(text, meant):
    law = Equation(text, ϕ=1, µ=2, ϵ=3, E=5, I=6, gamma=3, print=7, **{"lambda": 4})
    assert set(law.terms) == set(Equation(f"u_t = {meant}").terms)


def test_a_species_or_constant_may_take_a_coordinates_name():
    law = Equation("x_t = t x - x y; y_t = Δy", t=2)
    np.testing.assert_allclose(law.reaction(3, 5), [-9, 0])


LEAVES = ["u", "v", "m", "x", "t", "2.5", "(u - 3)", "u_x", "v_yy", "Δv"]
FORMS = ["({} + {})", "({} - {})", "({}) ({})", "({})/(2 + ({})²)", "-({})² ({})", "sin({}) + {}"]
OUTER = ["{} + {}", "Δ(u ({})) + {}", "∂x(v + {}) - {}", "∇·(({}) ∇v) ({})", "∂y(({}) ∂y u) + {}"]


def combine(forms, parts):
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


@given(
    combine(OUTER, st.recursive(st.sampled_from(LEAVES), lambda s: combine(FORMS, s), max_leaves=4))
)
def test_any_printed_law_reads_back(text):
    m, grid = rough(6, 7), Grid((6, 7), 0.7, ("periodic", "neumann"))
    law, state = Equation(f"u_t = {text}", "v_t = 0", m=m), torch.tensor(rough(2, 2, 6, 7))
    for copy in (Equation(f"{law:.17g}", m=m), pickle.loads(pickle.dumps(law))):
        torch.testing.assert_close(copy.rate(state, grid, 0.3), law.rate(state, grid, 0.3))
    assert law._repr_latex_().count("{") == law._repr_latex_().count("}")


def test_the_attributes_describe_their_parts_of_a_wider_law():
    law = Equation("u_t = 2 u_xx + ∇·(3 u ∇u) - u u_x + u - u³ + sin(u) + cos(x)")
    np.testing.assert_array_equal(law.diffusion, [[[2, 3], [0, 3]]])
    np.testing.assert_array_equal(law.powers, [[1], [3]])
    np.testing.assert_array_equal(law.coef, [[1, -1]])
    assert law.other_terms == ((0, 1.0, sympy.sin(sympy.Symbol("u"))),)
    assert law.reaction(2.0) == pytest.approx(-6 + np.sin(2))


def test_constants_are_copied():
    source = np.ones(5)
    law = Equation("u_t = s", s=source)
    source[:] = 7
    assert law.rate(torch.zeros(1, 1, 5), Grid((5,))).tolist() == [[[1] * 5]]


@pytest.mark.parametrize(
    "text",
    [
        "D Δu + r u (1 - (u/K)^b)",
        "D Δ(u - b m)",
        "∇·((D m + b (1 - m)) ∇u)",
        "D (u_xx + u_x/(x + K))",
        "D b Δu - r u/(K + u) + (u - K)²",
    ],
)
def test_a_bound_template_is_the_law_with_those_constants(text):
    m, values = rough(9) > 0, {"D": 0.3, "r": 2.0, "K": 0.7, "b": 1.5}
    template, state = Template(f"u_t = {text}", {"m": m}), torch.tensor(1 + rough(2, 1, 9))
    assert list(template.parameters) == list(dict.fromkeys(c for c in text if c in values))
    torch.testing.assert_close(
        template.bind(values).rate(state, Grid((9,))),
        Equation(f"u_t = {text}", m=m, **values).rate(state, Grid((9,))),
    )


def test_a_template_refuses_values_that_are_not_finite_and_unknown_functions():
    with pytest.raises(FloatingPointError, match="finite"):
        Template("u_t = u/K").bind({"K": 0})
    with pytest.raises(ValueError, match="Unknown 'floor'"):
        Template("u_t = floor(u)")


def test_a_polynomial_of_six_hundred_terms():
    powers = [(i, j) for i in range(25) for j in range(24)]
    text = " + ".join(f"c{i}_{j} (u - 300)^{i} v^{j}" for i, j in powers)
    template = Template([f"u_t = {text}", "v_t = 0"])
    law = template.bind(dict.fromkeys(template.parameters, 1.0))
    assert law.center.tolist() == [300, 0]
    assert law.reaction(300.5, 0.25)[0] == pytest.approx(sum(0.5**i * 0.25**j for i, j in powers))


def test_only_to_sympy_imports_sympy():
    script = """
import sys, skrd
law = skrd.Equation("u_t = Δu - u u_x + tanh(u/sqrt(2))")
str(law), law._repr_latex_(), law.reaction(1), skrd.simulate(law, [0, 1, 0])
assert "sympy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", equations.__all__)
def test_ready_made_laws_survive_text_and_pickle(name):
    law = getattr(equations, name)()
    values = np.random.default_rng(0).random((law.n_species, 5))
    for copy in (Equation(f"{law:.17g}"), pickle.loads(pickle.dumps(law))):
        np.testing.assert_allclose(copy.reaction(*values), law.reaction(*values), rtol=1e-14)
        np.testing.assert_array_equal(copy.diffusion, law.diffusion)


def test_the_papers_reactions():
    u = np.linspace(-1, 1, 7)
    np.testing.assert_allclose(equations.fisher().reaction(u), 20 * (u - u**2))
    np.testing.assert_allclose(equations.sine().reaction(u), 40 * np.sin(np.pi * u))
    np.testing.assert_allclose(equations.tanh().reaction(u), 10 * np.tanh(u))


def test_sympy_form_is_solved_by_a_known_solution():
    t, x = sympy.symbols("t x")
    equation = Equation("u_t = 2 Δu + 3 u").to_sympy(ndim=1)
    assert equation.subs(sympy.Function("u")(t, x), sympy.exp(t) * sympy.sin(x)).doit().simplify()


def test_latex():
    assert r"u_{t}&=1\times10^{-7}\,\Delta u-u^{3}" in Equation("u_t = 1e-7 Δu - u³")._repr_latex_()
    assert r"\tanh" in equations.tanh()._repr_latex_()
    assert r"my\_cells_{t}" in Equation("my_cells_t = my_cells")._repr_latex_()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Δu + u", "one line like"),
        ("u_t = u; u_t = 1", "one line like"),
        ("u_t = r u", "Unknown 'r'"),
        ("u_t = open('file')", "Unknown 'open'"),
        ("u_t = u.real", r"Unknown '\.'"),
        ("u_t = (u +", "Cannot read"),
        ("u_t = 1/0", "finite"),
        ("u_t = u^1000", "powers"),
        ("u_t = 05 u", "starts with a zero"),
        ("u_t = 1 000 u", "another number"),
        ("u_t = 1.2.3 u", "another number"),
        ("u_t = 1,5 u", "Unknown ','"),
        ("u_t = 1e400 u", "finite"),
        ("u_t = 1e-400 u", "1e-308"),
        ("u_t = u/2u", "brackets"),
        ("u_t = Δu²", "brackets"),
        ("u_t = sin u", "brackets"),
        ("u_t = Δt u", "same everywhere"),
        ("u_t = ∇u", "vector"),
        ("u_t = ∇·u", "vector"),
        ("u_t = u_t", "Unknown 'u_t'"),
        ("u_t = u_xxxxx", "order 4"),
        ("u_t = sqrt(-1) u", "real"),
        ("u_t = 9**9**9*u", "finite"),
        ("u_t = 1e999999999*u", "finite"),
        ("u_t = (u+v+w+1)**100; v_t = 0; w_t = 0", "limit"),
        ("u_t = ((u+1)**100+1)**100", "limit"),
        pytest.param("u_t = " + "(" * 500 + "u" + ")" * 500, "limit", id="deep"),
        pytest.param("u_t = " + "-" * 5000 + "u", "limit", id="signs"),
        pytest.param("u_t = " + "+".join(f"sin({i} u)" for i in range(2000)), "limit", id="long"),
        pytest.param("u_t = u" + " + u" * 10**6, "at most", id="huge"),
    ],
)
def test_bad_text(text, message):
    with pytest.raises(ValueError, match=message):
        Equation(text)


def test_species_names_cannot_carry_markup():
    with pytest.raises(ValueError, match="distinct names"):
        Equation.from_coefficients([[[1]]], [[1]], [[1]], species=["<b>$u"])


@pytest.mark.parametrize(
    ("constants", "message"),
    [({"u": 2}, "name of a species"), ({"r": np.inf}, "finite"), ({"r": "fast"}, "real number")],
)
def test_bad_constants(constants, message):
    with pytest.raises(ValueError, match=message):
        Equation("u_t = u", **constants)
