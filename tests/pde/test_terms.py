"""Each kind of term, against SymPy's derivatives and NumPy's differences."""

import numpy as np
import pytest
import sympy
import torch
from reference import rough

from skrd import Equation
from skrd.pde import Grid, calculus, candidates

FOUND = candidates("uv", 0, 2, degree=2, diffusion_degree=2, center=[3, 0])
OTHERS = ["u_xy", "u_xxxx", "Δ(u v)", "∂x(sin(u))", "∇u·∇v", "u Δv", "∇·(u ∇Δv)", "∂x(u_x³)"]
TEXTS = [term.text for term, _ in FOUND] + OTHERS


def read(text):
    law = Equation(f"u_t = {text}; v_t = 0")
    ((_, weight, term),) = law.terms
    assert weight == 1
    return law, term


def test_the_candidates_and_their_rarities():
    assert [sorted(term.text for term, rarity in FOUND if rarity == r) for r in range(3)] == [
        ["(u - 3) v", "(u - 3)²", "1", "u - 3", "v", "v²", "Δu"],
        sorted(
            [
                *("u_x", "u_y", "(u - 3) u_x", "(u - 3) u_y", "u_xx", "u_yy"),
                *("∇·((u - 3) ∇u)", "∇·((u - 3)² ∇u)"),
            ]
        ),
        ["u_xxx", "u_yyy", "Δv", "Δ²u", "∇·((u - 3) ∇v)"],
    ]


@pytest.mark.parametrize("term", [term for term, _ in FOUND], ids=str)
def test_a_candidate_is_what_its_text_reads_as(term):
    assert {read(term.text)[1]} == {term}


def test_a_term_names_its_parts():
    assert read("u² v")[1].powers == (2, 1)
    assert read("∂y(u² ∂y u)")[1].self_diffusion(0) == (1, 2)
    assert read("Δv")[1].self_diffusion(0) is None
    assert [read(text)[1].order for text in ("sin(u)", "u u_x", "∇·(u ∇v)", "Δ²u")] == [0, 1, 2, 4]


@pytest.mark.parametrize("text", TEXTS)
def test_derivatives_converge_to_sympys(text):
    t, x, y = sympy.symbols("t x y")
    fields = [4 + sympy.cos(x) * sympy.sin(y + 1), sympy.cos(2 * x) + sympy.cos(y)]
    law, term = read(text)
    named = {sympy.Function(name)(t, x, y): f for name, f in zip("uv", fields, strict=True)}
    exact = sympy.lambdify((x, y), [*fields, law.to_sympy()[0].rhs.subs(named).doit()])

    def error(n, side, space_order):
        dx = np.pi / (n - (side == "reflect")), np.pi / n
        places = (np.arange(n) + 0.5 * (side == "neumann")) * dx[0], np.arange(2 * n) * dx[1]
        *state, expected = np.broadcast_arrays(*exact(*np.meshgrid(*places, indexing="ij")))
        grid = Grid((n, 2 * n), dx, (side, "periodic"), space_order=space_order)
        result = term.evaluate(torch.tensor(np.array([state])), grid)[0]
        return np.abs(result.numpy() - expected).max()

    for side in ("neumann", "reflect"):
        assert error(16, side, "spectral") < 1e-8  # by matrices
        assert error(225, side, "spectral") < 1e-3  # by FFTs, with more rounding
        assert error(64, side, 2) < max(error(32, side, 2) / 3.5, 1e-10)


@pytest.mark.parametrize("space_order", [2, "spectral"])
@pytest.mark.parametrize("text", TEXTS)
def test_the_weak_form_is_the_term(text, space_order):
    term, state = read(text)[1], torch.tensor(rough(2, 2, 7, 9))
    grid = Grid((7, 9), (0.5, 0.8), "periodic", space_order=space_order)
    total = 0
    for orders, factor, tree in term.weak_form(grid):
        modes = factor * np.fft.fft2(calculus(term.species, state, grid).field(tree).numpy())
        for axis, (order, n, dx) in enumerate(zip(orders, grid.shape, grid.dx, strict=True)):
            k = 2 * np.pi * np.fft.fftfreq(n).reshape((-1, 1) if axis == 0 else -1)
            odd, even = (np.sin(k), 2 * np.sin(k / 2)) if space_order == 2 else (k, k)
            modes = modes * (1j * odd) ** (order % 2) * (-(even**2)) ** (order // 2) / dx**order
        total += np.fft.ifft2(modes).real
    np.testing.assert_allclose(term.evaluate(state, grid), total, atol=1e-9)


def test_a_weak_form_has_every_derivative_outside():
    state, grid = torch.tensor(rough(1, 2, 5, 5)), Grid((5, 5))
    (*first, tree), (*second, same) = read("∇·(u ∇u)")[1].weak_form(grid)
    assert (first, second, tree) == ([(2, 0), 0.5], [(0, 2), 0.5], same)
    torch.testing.assert_close(calculus(("u", "v"), state, grid).field(tree), state[:, 0] ** 2)
    factors = {orders: factor for orders, factor, _ in read("Δ²u")[1].weak_form(grid)}
    assert factors == {(4, 0): 1, (2, 2): 2, (0, 4): 1}


def test_each_field_has_its_own_time():
    result = read("t x")[1].evaluate(torch.zeros(2, 2, 3), Grid((3,), 0.5), torch.tensor([1, 4]))
    assert result.tolist() == [[0, 0.5, 1], [0, 2, 4]]
