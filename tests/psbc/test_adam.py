import numpy as np
import torch

from skrd.psbc._adam import Adam


def test_matches_torch_even_when_resumed_from_its_state():
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    start = {"a": rng.normal(size=(2, 3)), "b": rng.normal(size=4), "unused": np.ones(1)}
    rates = {"a": 0.1, "b": 0.003, "unused": 0.1}

    def objective(weights):
        return 1e-6 * (weights["a"].sin().sum() * weights["b"].square().sum())

    theirs = {name: torch.tensor(value, requires_grad=True) for name, value in start.items()}
    groups = [{"params": [theirs[name]], "lr": 0.5 * rate} for name, rate in rates.items()]
    optimizer, state = torch.optim.Adam(groups, betas=(0.9, 0.95)), Adam.new_state(start)
    for _ in range(4):
        ours = Adam(state, rates, 0.95, cpu)
        for _ in range(5):
            ours.update(objective(ours.weights), 0.5)
            optimizer.zero_grad()
            objective(theirs).backward()
            optimizer.step()
        state = ours.state()
    for name, weight in theirs.items():
        np.testing.assert_allclose(state["weights"][name], weight.detach(), atol=1e-5)
