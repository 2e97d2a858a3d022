"""The calls on tensors: `advance`, and the module that is the plain reference for the rest."""

import pickle

import numpy as np
import pytest
import torch
from reference import rough, smooth

from skrd import Equation, simulate
from skrd.pde import Grid, Template, advance

MASK = rough(6, 7) > -0.7
CASES = [
    ("u_t = D Δu + r (u - 1)²", {"boundary": {"x-": "u = D", "y+": "u_n = r - 2 u"}}),
    ("u_t = D Δu + r u (1 - u²)", {}),
    ("u_t = D Δu + r tanh(u/sqrt(2)) + m", {"boundary": ("dirichlet", "reflect")}),
    ("u_t = D ∇·(u ∇u) + r u (1 - (u/2)^D)", {"substeps": 9}),
    ("u_t = ∇·(m ∇u) - r u_x + x sin(t)", {"boundary": "u_n = -D u", "mask": MASK}),
    ("u_t = D Δ(u³ - u - r Δu)", {"boundary": ("periodic", "neumann")}),
    ("u_t = -r u u_x - D u_xxx", {"boundary": "periodic", "space_order": "spectral"}),
    ("u_t = D ∇·((1 + u) ∇u) + r u u_y", {"space_order": "spectral"}),
]


def law(text):
    return Equation(text, D=0.3, r=0.7, m=1 + 0.5 * rough(6, 7, seed=1))


@pytest.mark.parametrize(("text", "options"), CASES)
def test_the_module_agrees_with_the_fast_paths(text, options):
    u, options = 1 + 0.4 * rough(2, 6, 7), {"dx": 0.8, "dt": 0.5, "rtol": 1e-7, **options}
    module = pickle.loads(pickle.dumps(law(text).to_torch(**options)))
    result = np.where(options.get("mask", True), module(torch.tensor(u)).detach(), np.nan)
    np.testing.assert_allclose(result, simulate(law(text), u, **options), atol=1e-8)


@pytest.mark.parametrize(("text", "options"), CASES)
def test_gradients_in_the_field_and_the_constants(text, options):
    module = law(text).to_torch(dt=0.1, rtol=1e-7, **options)
    names = [name for name, _ in module.named_parameters()]
    assert names == ["constants.D", "constants.r", "constants.m"]

    def run(u, *constants):
        return torch.func.functional_call(module, dict(zip(names, constants, strict=True)), u)

    inputs = [torch.tensor(1 + 0.4 * rough(6, 7), requires_grad=True), *module.parameters()]
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(run, inputs, eps=1e-4, fast_mode=True)


def test_the_module_keeps_the_shape_and_type_and_takes_a_time():
    module = Equation("u_t = t v; v_t = 0").to_torch(dt=2)
    result = module(torch.ones(2, 4, 5), 3.0)
    assert (result.shape, result.dtype) == ((2, 4, 5), torch.float32)
    torch.testing.assert_close(result[0], torch.full((4, 5), 9.0))


@pytest.mark.parametrize("substeps", [40, "auto"])
@pytest.mark.parametrize("rate", ["Δu + u - u² + t", "Δu + u - u²", "Δ(u³ - u - Δu) + 0.1"])
def test_each_field_has_its_own_interval(rate, substeps):
    equation, grid = Equation(f"u_t = {rate}"), Grid((12,))
    state, durations, starts = torch.tensor(0.5 + 0.3 * rough(3, 1, 12)), [0.1, 0.5, 0], [2, 0, 1]
    together = advance(equation, grid, state, durations, substeps, start=starts)
    for field, *alone, start in zip(together, state[:, None], durations, starts, strict=True):
        expected = advance(equation, grid, *alone, substeps, start=start)[0]
        torch.testing.assert_close(field, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("dx", "n_fields"), [(1, 1), (0.02, 1), (1, 900)])
def test_a_schedule_makes_the_result_smooth_in_the_weights(dx, n_fields):
    template, grid = Template("u_t = Δu + r u - u³"), Grid((40,), dx)
    state, schedule = torch.tensor(smooth(40)).repeat(n_fields, 1, 1), []
    first, again, up, down = (
        advance(template.bind({"r": r}), grid, state, 2.0, rtol=1e-3, schedule=schedule)
        for r in (1, 1, 1 + 1e-5, 1 - 1e-5)
    )
    torch.testing.assert_close(again, first, atol=1e-12, rtol=0)
    assert (up + down - 2 * first).abs().max() < 1e-3 * (up - down).abs().max()


@pytest.mark.parametrize(
    ("rate", "message"), [("u³", "blew up"), ("-Δu", "ill-posed"), ("sin(1e4 t)", "evaluations")]
)
def test_a_hopeless_trial_raises(rate, message):
    state = torch.tensor(1 + rough(1, 1, 9))
    with pytest.raises(FloatingPointError, match=message):
        advance(Equation(f"u_t = {rate}"), Grid((9,)), state, 5.0, max_evaluations=10_000)
