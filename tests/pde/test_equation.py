import pickle

import numpy as np
import pytest
import sympy

from skrd import Equation, equations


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
    ],
)
def test_prints_and_reads_back(text, printed):
    assert str(Equation(text)) == printed
    assert str(Equation(printed)) == printed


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
    ],
)
def test_bad_text(text, message):
    with pytest.raises(ValueError, match=message):
        Equation(text)


def test_species_names_cannot_carry_markup():
    with pytest.raises(ValueError, match="distinct names"):
        Equation.from_coefficients([[[1]]], [[1]], [[1]], species=["<b>$u"])
