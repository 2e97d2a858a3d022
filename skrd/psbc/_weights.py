"""What is trained, and how it sets the coefficients of the equations.

Descent on the coefficients themselves is badly conditioned once channels are many. So each kind
of model has its own coordinates, which are folded into plain coefficients after training.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn.functional import batch_norm

from ._dynamics import Dynamics
from ._mesh import mix
from ._model import DT_P, Architecture, Coefficients, identity_less
from ._scaling import REACH

Arrays = dict[str, np.ndarray]
Tensors = dict[str, torch.Tensor]

MIN_VARIANCE = 1e-7
MAX_BATCH_VALUES = 2**21


@dataclass
class Coordinates(ABC):
    """The names of weights that belong to one step end in its number."""

    model: Architecture
    components: torch.Tensor | None = None

    label_smoothing = 0.05
    readout_penalty = 1.0
    min_updates = 500  # small data sets take more epochs to get there

    @property
    @abstractmethod
    def gain(self) -> float:
        """The factor from ``S - 1/2`` to a logit, over the square root of the state's size."""

    @abstractmethod
    def draw(self, rng: np.random.RandomState, level: float) -> Arrays:
        """Return the first weights; `level` is the mean of the initial state."""

    @abstractmethod
    def coefficients(self, weights: Tensors, statistics: Tensors) -> Coefficients: ...

    def n_epochs(self) -> int:
        return 6 if self.model.n_outputs == 1 else 12

    def batch_size(self, n_samples: int) -> int:
        return int(np.clip(n_samples // 32, 32, 128))

    def first_statistics(self, shares: np.ndarray) -> Arrays:
        """Return what is measured and not trained, for classes with these shares of the data."""
        return {"mean_state": np.full(self.model.state_size, 0.5)}

    def relative_rate(self, name: str) -> float:
        return 1.0

    def is_orthogonal(self, name: str) -> bool:
        """Whether this matrix has unit rows, and takes orthogonal steps."""
        return False

    def dynamics(
        self, weights: Tensors, statistics: Tensors, momentum: float, compile: bool
    ) -> Dynamics:
        """Return the equations for one batch, which moves `statistics` by `momentum`."""
        return self.model.dynamics(self.coefficients(weights, statistics), compile=compile)

    def penalty(
        self, weights: Tensors, statistics: Tensors, readout: torch.Tensor, n_updates: int
    ) -> torch.Tensor:
        """Return twice the negative log of the prior; `readout` leads from U to the logits."""
        return self.readout_penalty * readout.square().sum()

    def _draw_beta(self, rng: np.random.RandomState, n_sets: int) -> np.ndarray:
        model = self.model
        shape = n_sets, model.n_outputs, model.n_channels, model.n_phases
        return rng.normal(0.5, model.scheme.beta_spread, shape)

    def _stencils(self, weights: Tensors) -> list[torch.Tensor]:
        return [
            weights[f"stencil{step}"].softmax(dim=1).view(-1, *stage.stencil)
            for step, stage in enumerate(self.model.stages)
        ]

    def _folded(
        self, weights: Tensors, stencils: list[torch.Tensor], lines: list[tuple[torch.Tensor, ...]]
    ) -> Coefficients:
        """Return the coefficients with which ``u - w = slope @ u + offset`` at each step."""
        alpha = [-offset[:, None] for _, offset in lines]
        coupling = [identity_less(slope) for slope, _ in lines]
        return Coefficients(alpha, weights["beta"], coupling, stencils)


class FixedMesh(Coordinates):
    """Implicit diffusion on one mesh, as in the paper. The coefficients are trained as they are."""

    @property
    def gain(self) -> float:
        return 30.0 if self.model.is_spatial else 10.0

    def draw(self, rng: np.random.RandomState, level: float) -> Arrays:
        model, n = self.model, self.model.n_channels
        n_sets = -(-len(model.stages) // model.share_steps)
        weights = {
            "alpha": rng.normal(*model.scheme.first_alpha(level), (n_sets, n, model.n_alphas))
        }
        if model.n_phases:
            weights["beta"] = self._draw_beta(rng, n_sets)
        if model.coupled:
            weights["coupling"] = rng.normal(0, 1 / math.sqrt(n), (n_sets, n, n))
        if model.epsilon is None:
            weights["log_epsilon"] = rng.normal(-0.5, 0.75, (n_sets, n, 2))
        return weights

    def coefficients(self, weights: Tensors, statistics: Tensors) -> Coefficients:
        model, n_steps = self.model, len(self.model.stages)

        def each_step(name: str) -> torch.Tensor:
            if model.share_steps == 1:
                return weights[name]
            return weights[name].repeat_interleave(model.share_steps, 0)[:n_steps]

        alpha, coupling, epsilon = each_step("alpha"), [], None
        no_beta = alpha.new_zeros(n_steps, model.n_outputs, model.n_channels, 0)
        if model.coupled:
            # A threshold follows the differences between channels, not their common level.
            coupling = [matrix - matrix.mean(1, keepdim=True) for matrix in each_step("coupling")]
        if model.epsilon is None:
            epsilon = each_step("log_epsilon").exp()
        elif model.epsilon:
            epsilon = alpha.new_full((n_steps, model.n_channels, 2), model.epsilon)
        beta = each_step("beta") if model.n_phases else no_beta
        return Coefficients(alpha.unbind(), beta, coupling, (), epsilon, self.components)


class Normalised(Coordinates):
    """Images and signals: ``u - w = exp(log_spread) z + mean``, with z = mixing @ u standardised.

    In training z is standardised over the batch and the cells (batch normalisation).
    """

    gain = 20.0
    readout_penalty = 4.0
    rates = (("stencil", 7.5), ("mixing", 1.5), ("log_spread", 0.75), ("mean", 0.4))

    def n_epochs(self) -> int:
        return 6

    def batch_size(self, n_samples: int) -> int:
        return max(min(n_samples // 100, 256, MAX_BATCH_VALUES // max(self.model.sizes)), 32)

    def draw(self, rng: np.random.RandomState, level: float) -> Arrays:
        weights = {"beta": self._draw_beta(rng, len(self.model.stages))}
        for step, stage in enumerate(self.model.stages):
            n = stage.n_channels
            # Stencils start sharp and unlike each other, and most cells start in the lower phase.
            weights[f"stencil{step}"] = rng.normal(0, 2, (n, math.prod(stage.stencil)))
            weights[f"mixing{step}"] = rng.normal(0, 1 / math.sqrt(n), (n, n))
            weights[f"log_spread{step}"] = np.full(n, math.log(0.425))
            weights[f"mean{step}"] = np.full(n, -0.375)
        return weights

    def first_statistics(self, shares: np.ndarray) -> Arrays:
        return super().first_statistics(shares) | {
            f"{name}{step}": np.ones(stage.n_channels)
            for name in ("mean", "variance")
            for step, stage in enumerate(self.model.stages)
        }

    def relative_rate(self, name: str) -> float:
        return dict(self.rates).get(name.rstrip("0123456789"), 1.0)

    def is_orthogonal(self, name: str) -> bool:
        return name.startswith("mixing")

    def coefficients(self, weights: Tensors, statistics: Tensors) -> Coefficients:
        lines: list[tuple[torch.Tensor, ...]] = []
        for step in range(len(self.model.stages)):
            factor = weights[f"log_spread{step}"].exp()
            factor = factor * (statistics[f"variance{step}"] + MIN_VARIANCE).rsqrt()
            offset = weights[f"mean{step}"] - factor * statistics[f"mean{step}"]
            lines.append((factor[:, None] * weights[f"mixing{step}"], offset))
        return self._folded(weights, self._stencils(weights), lines)

    def dynamics(
        self, weights: Tensors, statistics: Tensors, momentum: float, compile: bool
    ) -> Dynamics:
        model = self.model
        advance = model.scheme.react_compiled if compile else model.scheme.react

        def react(step: int, state: torch.Tensor) -> torch.Tensor:
            mixed = mix(weights[f"mixing{step}"], None, state)
            running = statistics[f"mean{step}"], statistics[f"variance{step}"]
            wanted = (
                model.dt * weights[f"log_spread{step}"].exp(),
                model.dt * weights[f"mean{step}"],
            )
            return advance(
                state, batch_norm(mixed, *running, *wanted, True, momentum, MIN_VARIANCE)
            )

        reactions = [partial(react, step) for step in range(len(model.stages))]
        transports = model.stencil_transports(self._stencils(weights))
        return Dynamics(transports, reactions, weights["beta"], model.dt, DT_P, model.scheme)


class Gathered(Coordinates):
    """Tables: the first transport gathers the columns into one cell, in each channel's own shares.

    The prior is Gaussian on the couplings, with a group lasso on what each column adds to the
    first thresholds, which shuts out columns of noise. It does the work of smoothed labels too.
    """

    gain = 15.0
    label_smoothing = 0.0
    min_updates = 400
    column_penalty = 10.0
    usual_columns = 20
    readout_penalty = 0.2
    easing_updates = 160  # the full prior at the start would flatten a bend before it is found

    def n_epochs(self) -> int:
        return 20

    def batch_size(self, n_samples: int) -> int:
        return 128

    def draw(self, rng: np.random.RandomState, level: float) -> Arrays:
        n, n_columns = self.model.n_channels, self.model.mesh.image[2]
        # Each channel starts nearly as a copy of one column, or of a few if there are many.
        shares = rng.normal(0, 0.5, (n, n_columns))
        turns = np.arange(max(n, n_columns))
        shares[turns % n, turns % n_columns] += 6
        weights = {"beta": self._draw_beta(rng, len(self.model.stages)), "stencil0": shares}
        for step in range(len(self.model.stages)):
            weights[f"mixing{step}"] = rng.normal(0, 2 / math.sqrt(n), (n, n))
            weights[f"mean{step}"] = rng.normal(0, 1, n)
        return weights

    def first_statistics(self, shares: np.ndarray) -> Arrays:
        # A sample tells less when a class is rare, so the prior weakens too, as a g-prior does.
        information = (1 - shares @ shares) / (1 - 1 / len(shares))
        return super().first_statistics(shares) | {"prior_strength": np.sqrt([information])}

    def relative_rate(self, name: str) -> float:
        return 4.5 if name == "stencil0" else 0.75 if name.startswith("mixing") else 1.5

    def coefficients(self, weights: Tensors, statistics: Tensors) -> Coefficients:
        shares, first = self._first_step(weights)
        later = range(1, len(self.model.stages))
        slopes = [2 * REACH * first, *(weights[f"mixing{step}"] for step in later)]
        lines: list[tuple[torch.Tensor, ...]] = [
            (slope, weights[f"mean{step}"] - slope.sum(dim=1) / 2)
            for step, slope in enumerate(slopes)
        ]
        stencils = [
            shares[..., None, None],
            *(shares.new_ones(len(shares), 1, 1, 1) for _ in later),
        ]
        return self._folded(weights, stencils, lines)

    def penalty(
        self, weights: Tensors, statistics: Tensors, readout: torch.Tensor, n_updates: int
    ) -> torch.Tensor:
        shares, first = self._first_step(weights)
        # Few columns must each do more, and among very many the lasso would pick by chance.
        width = shares.shape[1] / self.usual_columns
        of_column = (first @ shares).square().sum(dim=0) * min(width, 1)
        lasso = self.column_penalty / max(width, 1) * (of_column + 1e-4).sqrt()
        total = (of_column + lasso).sum()
        for step in range(1, len(self.model.stages)):
            total = total + weights[f"mixing{step}"].square().sum()
        total = total + super().penalty(weights, statistics, readout, n_updates)
        return (
            min((n_updates + 1) / self.easing_updates, 1) * statistics["prior_strength"][0] * total
        )

    def _first_step(self, weights: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the shares, and a mixing that makes up for how averages shrink."""
        shares = weights["stencil0"].softmax(dim=1)
        return shares, weights["mixing0"] / shares.norm(dim=1)


def coordinates_for(model: Architecture, components: torch.Tensor | None = None) -> Coordinates:
    if not model.has_stencils:
        return FixedMesh(model, components)
    return Normalised(model) if model.is_spatial else Gathered(model)
