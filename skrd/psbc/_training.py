"""Mini-batch training by Adam."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.optim.adam import adam

from .._torch import to_tensor
from ._dynamics import readout
from ._inputs import N_PLACEMENTS, spread_channels
from ._model import Architecture

LABEL_SMOOTHING = 0.05
WARM_UP = 0.15  # the share of a cycle in which the rate rises
STAGED_VALUES = 2**20  # features that are moved onto the mesh at a time

Schedule = Callable[[int], float]


def one_cycle(n_updates: int) -> Schedule:
    return lambda done: min(
        (done + 1) / (WARM_UP * n_updates + 1), (1 - done / n_updates) / (1 - WARM_UP), 1
    )


def paper_decay(done: int) -> float:
    return float(0.99 ** (done // 5))


def open_ended(done: int) -> float:
    """For `partial_fit`, which does not know when training will end."""
    return min((done + 1) / 20, (1 + done / 50) ** -0.5)


@dataclass
class Recipe:
    loss: str
    gain: float  # times the square root of the state's size, from S - 1/2 to a logit
    l2_penalty: float
    n_samples: int  # the evidence that the penalty is weighed against
    learning_rate: float
    phase_learning_rate: float
    batch_size: int
    max_shift: float
    compile: bool
    class_weight: np.ndarray


class Trainer:
    """Holds the weights and Adam's moments. Its state is plain arrays, so training can resume."""

    def __init__(self, architecture: Architecture, recipe: Recipe, state: dict[str, Any]) -> None:
        self.architecture, self.recipe = architecture, recipe
        self.n_updates: int = state["n_updates"]
        self.weights, self._first, self._second = (
            {name: self._tensor(value).clone() for name, value in state[part].items()}
            for part in ("weights", "first", "second")
        )
        self._mean_state = self._tensor(state["mean_state"]).clone()
        self._class_weight = self._tensor(recipe.class_weight)
        self._gain = recipe.gain * math.sqrt(architecture.state_size)
        for weight in self.weights.values():
            weight.requires_grad_()
        self._groups = [self._group(recipe.learning_rate, [n for n in self.weights if n != "beta"])]
        if "beta" in self.weights:
            self._groups.append(self._group(recipe.phase_learning_rate, ["beta"]))
        # Column k is 1/2 minus the S that class k asks of each output.
        self._offsets = 0.5 - self._tensor(
            np.eye(len(recipe.class_weight))[-architecture.n_outputs :]
        )

    @staticmethod
    def new_state(
        architecture: Architecture, loss: str, rng: np.random.RandomState, level: float
    ) -> dict[str, Any]:
        weights = architecture.initial_weights(rng, level)
        if loss == "log":
            weights |= {"bias": np.zeros(architecture.n_outputs), "sharpness": np.zeros(1)}
        zeros = {name: np.zeros_like(value) for name, value in weights.items()}
        mean_state = np.full(architecture.state_size, 0.5)
        return {
            "weights": weights,
            "first": zeros,
            "second": zeros,
            "mean_state": mean_state,
            "n_updates": 0,
        }

    def state(self) -> dict[str, Any]:
        parts = {"weights": self.weights, "first": self._first, "second": self._second}
        state = {
            part: {name: _array(value) for name, value in values.items()}
            for part, values in parts.items()
        }
        return {**state, "mean_state": _array(self._mean_state), "n_updates": self.n_updates}

    @torch.no_grad()
    def fitted_weights(self) -> dict[str, Any]:
        """Return the model as the estimator's attributes, with the mean state folded into them."""
        model = self.architecture
        steps = model.each_step({name: self.weights[name] for name in model.shapes})
        dynamics = model.dynamics(steps)
        gain, intercept = 1.0, torch.zeros(model.n_outputs)
        if self.recipe.loss == "log":
            sharpness = float(self.weights["sharpness"].exp())
            offset = readout(dynamics.phase(), model.mesh.n_cells) @ (self._mean_state - 0.5)
            gain, intercept = (
                sharpness * self._gain,
                sharpness * (self.weights["bias"] - self._gain * offset),
            )
        absent = {
            "beta": (model.n_steps, model.n_outputs, model.n_channels, 0),
            "coupling": (model.n_steps, model.n_channels, model.n_channels),
            "epsilon": (model.n_steps, model.n_channels, 2),
        }
        arrays = (
            {name: torch.zeros(shape) for name, shape in absent.items()}
            | steps
            | {"intercept": intercept}
        )
        scalars = {"dt_u_": dynamics.dt_u, "dt_p_": dynamics.dt_p, "gain_": gain}
        return {f"{name}_": _array(value) for name, value in arrays.items()} | scalars

    def run_epoch(
        self,
        features: Callable[[np.ndarray], torch.Tensor],
        labels: np.ndarray,
        rows: np.ndarray,
        schedule: Schedule,
        rng: np.random.RandomState,
    ) -> float:
        """Train once on `rows` in a random order, and return the mean loss."""
        weights, total = list(self.weights.values()), 0.0
        for initial, targets in self._batches(features, labels, rng.permutation(rows), rng):
            loss, objective = self._loss(initial, targets)
            gradients = torch.autograd.grad(objective, weights, materialize_grads=True)
            self._update(gradients, schedule(self.n_updates))
            total += float(loss.detach()) * len(targets)
        if not math.isfinite(total):
            raise FloatingPointError("Training diverged. Lower learning_rate.")
        return total / len(rows)

    @torch.no_grad()
    def _update(self, gradients: tuple[torch.Tensor, ...], rate_factor: float) -> None:
        """Take one step of Adam. Its functional form has a fraction of the optimizer's overhead."""
        for rate, members, weights, first, second, counts in self._groups:
            adam(
                weights,
                [gradients[i] for i in members],
                first,
                second,
                [],
                counts,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.95 if self.recipe.loss == "log" else 0.999,
                lr=rate * rate_factor,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
        self.n_updates += 1

    def _group(self, rate: float, names: list[str]) -> tuple[Any, ...]:
        members = [list(self.weights).index(name) for name in names]
        parts = (
            [part[name] for name in names] for part in (self.weights, self._first, self._second)
        )
        return rate, members, *parts, [self._tensor(self.n_updates).clone() for _ in names]

    def _batches(
        self,
        features: Callable[[np.ndarray], torch.Tensor],
        labels: np.ndarray,
        rows: np.ndarray,
        rng: np.random.RandomState,
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        mesh, device = self.architecture.mesh, self.architecture.device
        # Batches of nearly equal size: a last one of a few samples would jolt the weights.
        batches = np.array_split(rows, -(-len(rows) // self.recipe.batch_size))
        n_staged = max(STAGED_VALUES // (self.recipe.batch_size * math.prod(mesh.image)), 1)
        bank = mesh.random_placements(self.recipe.max_shift, rng) if self.recipe.max_shift else []
        for first in range(0, len(batches), n_staged):
            group = batches[first : first + n_staged]
            chosen, sizes = np.concatenate(group), [len(batch) for batch in group]
            placements = [
                axis.to(device)[rng.randint(N_PLACEMENTS, size=len(chosen))] for axis in bank
            ]
            staged = mesh.restrict(features(chosen), placements or None)
            targets = torch.from_numpy(labels[chosen]).to(device)
            for colours, batch_targets in zip(
                staged.split(sizes, 3), targets.split(sizes), strict=True
            ):
                yield spread_channels(colours, self.architecture.n_channels), batch_targets

    def _loss(
        self, initial: torch.Tensor, targets: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the loss to report, and the objective to differentiate."""
        model, n_samples = self.architecture, self.recipe.n_samples
        dynamics = model.dynamics(
            model.each_step({name: self.weights[name] for name in model.shapes})
        )
        *_, final = dynamics.states(initial, self.recipe.compile)
        final = final.reshape(model.state_size, -1)
        weights = readout(dynamics.phase(), model.mesh.n_cells)
        sample_weight = self._class_weight[targets] / len(targets)
        if self.recipe.loss == "squared":
            errors = torch.addmm(self._offsets[:, targets], weights, final - 0.5)
            loss = (errors * errors * sample_weight).sum()
            return loss, loss

        # S varies far less between samples than with P, so it is read relative to the mean state.
        self._mean_state = self._mean_state.lerp(
            final.detach().mean(dim=1), max(1 / (self.n_updates + 1), 0.1)
        )
        offset = torch.addmv(self.weights["bias"], weights, self._mean_state, alpha=-self._gain)
        logits = torch.addmm(offset[:, None], weights, final, alpha=self._gain).T
        if model.n_outputs == 1:
            logits = torch.nn.functional.pad(logits, (1, 0))
        # Smoothed labels classify better but understate the odds, which one factor then restores.
        sharpened = logits.detach() * self.weights["sharpness"].exp()
        loss = (
            cross_entropy(sharpened, targets, reduction="none", label_smoothing=2 / (n_samples + 2))
            @ sample_weight
        )
        smoothed = (
            cross_entropy(logits, targets, reduction="none", label_smoothing=LABEL_SMOOTHING)
            @ sample_weight
        )
        penalty = weights.square().sum() * (
            self.recipe.l2_penalty * self._gain**2 / (2 * n_samples)
        )
        return loss, loss + smoothed + penalty

    def _tensor(self, value: Any) -> torch.Tensor:
        return to_tensor(value, np.float32, self.architecture.device)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy(force=True).copy()
