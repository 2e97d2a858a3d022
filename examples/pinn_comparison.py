"""Table 6 and Figure 9 of the FCNN paper: FCNN beside a PINN, on the heat equation from a circle.

The PINN has the paper's network and its weight on the initial condition. To converge in minutes it
trains on small batches of fresh points, with centred inputs and a larger, falling learning rate.
The PINN is given the law, and FCNN learns it from one pair. As in the paper, errors are against
finite differences, which are FCNN's own scheme. The clock is the CPU time of one thread.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
import torch
from _cli import options
from scipy.fft import dctn, idctn
from threadpoolctl import threadpool_limits

from skrd import FCNNRegressor, equations, simulate
from skrd.datasets import make_initial_condition, make_snapshots
from skrd.metrics import relative_l2_error

UNITS = {"dx": 0.01, "dt": 0.1 / 101**2}
N_STEPS, N_FRAMES = 1000, 5
END = N_STEPS * UNITS["dt"]
BATCH, LEARNING_RATE, INITIAL_WEIGHT = 256, 3e-3, 50
PUBLISHED_PINN = 0.165


class PINN(torch.nn.Module):
    """A field as a function of (t / END, x, y): three hidden layers of 50 tanh units."""

    def __init__(self):
        super().__init__()
        layers = [part for n in (3, 50, 50) for part in (torch.nn.Linear(n, 50), torch.nn.Tanh())]
        self.layers = torch.nn.Sequential(*layers, torch.nn.Linear(50, 1), torch.nn.Flatten(0))

    def forward(self, points):
        return self.layers((points - 0.5) * 12**0.5)  # to mean 0 and variance 1

    def loss(self, cells, values):
        """Return the loss on one batch, given the initial condition's cells and their values."""
        inside = torch.rand(BATCH, 3, requires_grad=True)
        first = gradient(self(inside), inside)
        laplacian = sum(gradient(first[:, axis], inside)[:, axis] for axis in (1, 2))
        # Time is in units of END. In seconds, the residual would drown the other two terms.
        residual = first[:, 0] - END * laplacian

        walls, index = torch.rand(BATCH // 4, 3), torch.arange(BATCH // 4)
        across = (index, 1 + index % 2)
        walls[across] = walls[across].round()
        flux = gradient(self(walls.requires_grad_()), walls)[across]

        chosen = torch.randint(len(cells), (BATCH,))
        misfit = self(cells[chosen]) - values[chosen]
        return (
            residual.square().mean()
            + flux.square().mean()
            + INITIAL_WEIGHT * misfit.square().mean()
        )

    def frame(self, moment, shape):
        return self(grid_points(moment, shape)).detach().numpy().reshape(shape)


def gradient(values, inputs):
    return torch.autograd.grad(values.sum(), inputs, create_graph=True)[0]


def grid_points(moment, shape):
    centers = [(torch.arange(n) + 0.5) / n for n in shape]
    return torch.cartesian_prod(torch.tensor([float(moment)]), *centers)


def train(pinn, start, checkpoints):
    """Train by Adam, and yield the seconds so far at each of these counts of updates."""
    cells, values = grid_points(0, start.shape), torch.tensor(start, dtype=torch.float32).ravel()
    optimizer = torch.optim.Adam(pinn.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, checkpoints[-1])
    spent = 0.0
    for n_updates in np.diff(checkpoints, prepend=0):
        began = time.process_time()
        for _ in range(n_updates):
            optimizer.zero_grad()
            pinn.loss(cells, values).backward(inputs=list(pinn.parameters()))
            optimizer.step()
            schedule.step()
        spent += time.process_time() - began
        yield spent


def continuous_solution(start):
    """Return the last frame without a grid's error: each cosine decays as exp(-k² t)."""
    kx, ky = np.ix_(*(np.pi * np.arange(n) for n in start.shape))
    return idctn(dctn(start) * np.exp(-(kx**2 + ky**2) * END))


def draw(truth, forecasts, fcnn_point, pinn_curve, grid_error):
    figure = plt.figure(figsize=(13, 5), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(2, 1))
    axes = left.subplots(3, N_FRAMES, sharex=True, sharey=True)
    for row, (name, frames) in zip(
        axes, {"finite differences": truth, **forecasts}.items(), strict=True
    ):
        for ax, frame in zip(row, frames, strict=True):
            image = ax.imshow(frame, extent=(0, 1, 1, 0), vmin=-1, vmax=1)
            ax.set(xlabel="y", ylabel=f"{name}\nx", xticks=(0, 1), yticks=(0, 1))
            ax.label_outer()
    for ax, moment in zip(axes[0], np.linspace(0, END, N_FRAMES), strict=True):
        ax.set_title(f"t = {moment:.2g}")
    left.colorbar(image, ax=axes, label="u", shrink=0.8, pad=0.02)

    ax = right.subplots()
    ax.loglog(*np.transpose(pinn_curve), label="PINN, during training")
    ax.loglog(*fcnn_point, "o", label="FCNN, fit and forecast")
    ax.axhline(PUBLISHED_PINN, color="0.4", linestyle=":", label="published PINN, 7 h on a GPU")
    ax.axhline(grid_error, color="0.4", linestyle="--", label="error of the finite differences")
    ax.set(xlabel="CPU seconds on one thread", ylabel="relative error of the last frame")
    ax.legend(loc="lower right")
    return figure


def compare(n_updates):
    heat, circle, every = (
        equations.heat(),
        make_initial_condition("circle"),
        N_STEPS // (N_FRAMES - 1),
    )
    truth = simulate(heat, circle, N_STEPS, substeps=1, save_every=every, **UNITS)

    grid_error = relative_l2_error(continuous_solution(circle), truth[-1])
    print(f"Finite differences: error {grid_error:.1e} from the continuous solution")

    pair = make_snapshots(heat, random_state=0)
    began = time.process_time()
    fcnn = FCNNRegressor(device="cpu", **UNITS).fit(*pair).rollout(circle, N_STEPS, every)
    fcnn_point = time.process_time() - began, relative_l2_error(truth[-1], fcnn[-1])
    print(f"FCNN: error {fcnn_point[1]:.1e} in {fcnn_point[0]:.2f} s (published: 6.0e-05)")

    torch.manual_seed(0)
    pinn, curve = PINN(), []
    for spent in train(pinn, circle, np.unique(np.geomspace(3, n_updates, 60).round().astype(int))):
        curve.append((spent, relative_l2_error(truth[-1], pinn.frame(1, circle.shape))))
    print(
        f"PINN: error {curve[-1][1]:.1e} in {spent:.0f} s, {n_updates} updates "
        f"(published: {PUBLISHED_PINN:.2e} in 7 h)"
    )
    if reached := [spent for spent, error in curve if error <= PUBLISHED_PINN]:
        print(f"It first reached the published error after {reached[0]:.1f} s")

    frames = [pinn.frame(moment, circle.shape) for moment in np.linspace(0, 1, N_FRAMES)]
    return draw(truth, {"FCNN": fcnn, "PINN": frames}, fcnn_point, curve, grid_error)


arguments = options(__doc__, updates=(20_000, "how many batches the PINN trains on"))
with threadpool_limits(1):
    picture = compare(500 if arguments.small else arguments.updates)
picture.savefig(arguments.out / "pinn.png", dpi=80)
