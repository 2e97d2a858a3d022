import numpy as np
import torch

from skrd.psbc._optimizer import Optimizer


def test_adam_matches_torch_even_when_resumed_from_its_state():
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    start = {"a": rng.normal(size=(2, 3)), "b": rng.normal(size=4), "unused": np.ones(1)}
    rates = {"a": 0.1, "b": 0.003, "unused": 0.1}

    def objective(weights):
        return 1e-6 * (weights["a"].sin().sum() * weights["b"].square().sum())

    theirs = {name: torch.tensor(value, requires_grad=True) for name, value in start.items()}
    groups = [{"params": [theirs[name]], "lr": 0.5 * rate} for name, rate in rates.items()]
    optimizer, state = torch.optim.Adam(groups, betas=(0.9, 0.95)), Optimizer.new_state(start)
    for _ in range(4):
        ours = Optimizer(state, rates, [], 0.95, cpu)
        for _ in range(5):
            ours.update(objective(ours.weights), 0.5)
            optimizer.zero_grad()
            objective(theirs).backward()
            optimizer.step()
        state = ours.state()
    for name, weight in theirs.items():
        np.testing.assert_allclose(state["weights"][name], weight.detach(), atol=1e-5)


def test_a_matrix_steps_alike_along_steep_and_flat_directions_and_keeps_unit_rows():
    state = Optimizer.new_state({"a": np.eye(3)})
    optimizer = Optimizer(state, {"a": 0.01}, ["a"], 0.95, torch.device("cpu"))
    gradient = torch.diag(torch.tensor([100.0, 10, 3])).roll(1, 1)
    optimizer.update((gradient * optimizer.weights["a"]).sum(), 1.0)
    matrix = optimizer.state()["weights"]["a"]
    np.testing.assert_allclose(matrix[gradient > 0], -0.01, rtol=0.35)
    np.testing.assert_allclose(np.linalg.norm(matrix, axis=1), 1, rtol=1e-6)
