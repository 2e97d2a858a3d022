"""Table 6 and Figure 9 of the FCNN paper: FCNN beside a PINN, on the heat equation from a circle.

The PINN has the paper's settings, but a time budget in place of its seven hours on a GPU.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
import torch
from _cli import options

from skrd import FCNNRegressor, equations, simulate
from skrd.datasets import make_initial_condition, make_snapshots
from skrd.metrics import relative_l2_error

arguments = options(__doc__, seconds=(300.0, "the PINN's time budget"))
UNITS = {"dx": 0.01, "dt": 0.1 / 101**2}
N_STEPS = 1000
END = N_STEPS * UNITS["dt"]


def points(*axes):
    return torch.cartesian_prod(*(torch.as_tensor(axis, dtype=torch.float32) for axis in axes))


def gradient(values, inputs):
    return torch.autograd.grad(values.sum(), inputs, create_graph=True)[0]


def train_pinn(circle, centers, seconds, n_side):
    """Return a network of (t / END, x, y), and the updates that it got."""
    torch.manual_seed(0)
    layers = [part for n in (3, 50, 50) for part in (torch.nn.Linear(n, 50), torch.nn.Tanh())]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(50, 1), torch.nn.Flatten(0))
    times, side = np.linspace(0, 1, 20), np.linspace(0, 1, n_side)
    inside = points(times, side, side).requires_grad_()
    walls = {
        1: points(times, [0, 1], side).requires_grad_(),
        2: points(times, side, [0, 1]).requires_grad_(),
    }
    initial, values = (
        points([0], centers, centers),
        torch.tensor(circle, dtype=torch.float32).ravel(),
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-4)
    deadline, n_updates = time.perf_counter() + seconds, 0
    while time.perf_counter() < deadline:
        first = gradient(network(inside), inside)
        laplacian = sum(gradient(first[:, axis], inside)[:, axis] for axis in (1, 2))
        # Time is in units of END. In seconds, the residual would drown the other two terms.
        loss = (first[:, 0] - END * laplacian).square().mean()
        loss = loss + sum(
            gradient(network(wall), wall)[:, axis].square().mean() for axis, wall in walls.items()
        )
        loss = loss + 50 * (network(initial) - values).square().mean()
        optimizer.zero_grad()
        loss.backward(inputs=list(network.parameters()))
        optimizer.step()
        n_updates += 1
    return network, n_updates


circle, centers = make_initial_condition("circle"), (np.arange(100) + 0.5) / 100
truth = simulate(equations.heat(), circle, N_STEPS, save_every=250, **UNITS)

pair = make_snapshots(equations.heat(), random_state=0)
began = time.perf_counter()
fcnn = FCNNRegressor(**UNITS).fit(*pair).rollout(circle, N_STEPS, save_every=250)
elapsed, error = time.perf_counter() - began, relative_l2_error(truth[-1], fcnn[-1])
print(f"FCNN: error {error:.1e} in {elapsed:.2f} s (published: 6.0e-05)")

seconds = 1 if arguments.small else arguments.seconds
network, n_updates = train_pinn(circle, centers, seconds, 10 if arguments.small else 50)
pinn = network(points(np.linspace(0, 1, 5), centers, centers)).detach().numpy().reshape(truth.shape)
error = relative_l2_error(truth[-1], pinn[-1])
print(f"PINN: error {error:.1e} in {seconds:g} s, {n_updates} updates (published: 1.7e-01 in 7 h)")

figure, axes = plt.subplots(3, 5, figsize=(11, 6), sharex=True, sharey=True, layout="compressed")
for row, (name, frames) in zip(
    axes, {"FCNN": fcnn, "finite differences": truth, "PINN": pinn}.items(), strict=True
):
    for index, ax in enumerate(row):
        image = ax.imshow(frames[index].T, origin="lower", extent=(0, 1, 0, 1), vmin=-1, vmax=1)
        ax.set(
            xlabel="x", ylabel=f"{name}\ny", title=f"t = {index * END / 4:.2g}" * (name == "FCNN")
        )
        ax.label_outer()
figure.colorbar(image, ax=axes, label="u")
figure.savefig(arguments.out / "pinn.png", dpi=80)
