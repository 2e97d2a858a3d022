"""A classifier's structure and weights, as the equations need them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ._dynamics import Dynamics, over_cells, stable_dt
from ._inputs import Mesh

Weights = dict[str, torch.Tensor]

DT_P = 1.0


@dataclass(frozen=True)
class Architecture:
    """Everything about a model but the values of its weights."""

    mesh: Mesh
    n_steps: int
    share_steps: int
    n_channels: int
    n_outputs: int
    n_alphas: int  # for each step and channel
    n_phases: int  # for each output and channel; 0 without a phase
    coupled: bool
    epsilon: float | None  # None if it is learned
    scheme: str
    dt: float  # with Euler's scheme, only a cap
    boundary: str
    components: torch.Tensor | None  # (n_alphas, n_cells) for the PCA basis
    device: torch.device

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each group of weights that is trained."""
        n_sets, n_channels = -(-self.n_steps // self.share_steps), self.n_channels
        shapes: dict[str, tuple[int, ...]] = {"alpha": (n_sets, n_channels, self.n_alphas)}
        if self.n_phases:
            shapes["beta"] = (n_sets, self.n_outputs, n_channels, self.n_phases)
        if self.coupled:
            shapes["coupling"] = (n_sets, n_channels, n_channels)
        if self.epsilon is None:
            shapes["log_epsilon"] = (n_sets, n_channels, 2)
        return shapes

    @property
    def state_size(self) -> int:
        return self.n_channels * self.mesh.n_cells

    def initial_weights(self, rng: np.random.RandomState, level: float) -> dict[str, np.ndarray]:
        """Draw weights; `level` is the mean of the initial state."""
        draws = {name: rng.normal(size=shape) for name, shape in self.shapes.items()}
        # Channels that start far apart learn different things.
        starts = {
            "alpha": (0.5, 0.1) if self.scheme == "euler" else (level, 0.3),
            "beta": (0.5, 0.1 if self.scheme == "euler" else 0.005),
            "coupling": (0.0, 1 / math.sqrt(self.n_channels)),
            "log_epsilon": (-0.5, 0.75),
        }
        return {name: starts[name][0] + starts[name][1] * draw for name, draw in draws.items()}

    def each_step(self, weights: Weights) -> Weights:
        """Return the model's α, β, coupling and ε for every step, from the trained weights."""
        steps = dict(weights)
        if self.coupled:
            # A threshold follows the differences between channels, not their common level.
            steps["coupling"] = weights["coupling"] - weights["coupling"].mean(dim=2, keepdim=True)
        if self.epsilon is None:
            steps["epsilon"] = steps.pop("log_epsilon").exp()
        elif self.epsilon:
            steps["epsilon"] = weights["alpha"].new_full(
                (*weights["alpha"].shape[:2], 2), self.epsilon
            )
        if self.share_steps == 1:
            return steps
        return {
            name: value.repeat_interleave(self.share_steps, 0)[: self.n_steps]
            for name, value in steps.items()
        }

    def dynamics(self, steps: Weights, time_steps: tuple[float, float] | None = None) -> Dynamics:
        """Return the equations for the result of `each_step`; by default with the dt rule."""
        alpha, beta, coupling = steps["alpha"], steps.get("beta"), steps.get("coupling")
        if self.components is not None:
            alpha = alpha @ self.components.to(alpha)
        elif self.n_alphas > 1:
            alpha = over_cells(alpha, self.mesh.n_cells)
        dt_u, dt_p = time_steps or (self.dt, DT_P)
        if self.scheme == "euler" and time_steps is None:
            dt_u = stable_dt(alpha, dt_u, coupling)
            dt_p = dt_p if beta is None else stable_dt(beta, dt_p)
        return Dynamics(
            alpha, beta, coupling, steps.get("epsilon"), dt_u, dt_p, self.scheme, self.boundary
        )
