"""Mini-batch training by Adam."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from tqdm import trange

from .._torch import to_array, to_tensor
from ._adam import Adam
from ._dynamics import readout
from ._inputs import N_PLACEMENTS, spread_channels
from ._model import Architecture

LABEL_SMOOTHING = 0.05
WARM_UP = 0.15  # the share of a cycle in which the rate rises
STAGED_VALUES = 2**20  # features that are moved onto the mesh at a time

Schedule = Callable[[int], float]
Features = Callable[[np.ndarray], torch.Tensor]  # the scaled features of these rows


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
    verbose: bool
    class_weight: np.ndarray


class EarlyStopping(NamedTuple):
    score: Callable[[dict[str, Any]], float]  # of a model with these attributes
    patience: int


class Trainer:
    """Trains a model from `state`, which is plain arrays so that training can resume."""

    def __init__(self, architecture: Architecture, recipe: Recipe, state: dict[str, Any]) -> None:
        self.architecture, self.recipe = architecture, recipe
        rates = dict.fromkeys(state["weights"], recipe.learning_rate)
        rates["beta"] = recipe.phase_learning_rate
        self.adam = Adam(state, rates, 0.95 if recipe.loss == "log" else 0.999, architecture.device)
        self.weights = self.adam.weights
        self._mean_state = self._tensor(state["mean_state"]).clone()
        self._class_weight = self._tensor(recipe.class_weight)
        self._gain = recipe.gain * math.sqrt(architecture.state_size)
        # Row k is 1/2 minus the S that class k asks of each output.
        self._offsets = 0.5 - self._tensor(
            np.eye(len(recipe.class_weight))[:, -architecture.n_outputs :]
        )

    @staticmethod
    def new_state(
        architecture: Architecture, loss: str, rng: np.random.RandomState, level: float
    ) -> dict[str, Any]:
        weights = architecture.initial_weights(rng, level)
        if loss == "log":
            weights |= {"bias": np.zeros(architecture.n_outputs), "sharpness": np.zeros(1)}
        return Adam.new_state(weights) | {"mean_state": np.full(architecture.state_size, 0.5)}

    def train(
        self,
        features: Features,
        labels: np.ndarray,
        rows: np.ndarray,
        n_epochs: int,
        schedule: Schedule,
        rng: np.random.RandomState,
        stopping: EarlyStopping | None,
    ) -> tuple[dict[str, Any], list[float], list[float]]:
        """Return the fitted attributes, and each epoch's loss and held-out score."""
        losses, scores = [], []
        best: dict[str, Any] = {}
        for epoch in (bar := trange(n_epochs, disable=not self.recipe.verbose)):
            losses.append(self._run_epoch(features, labels, rows, schedule, rng))
            bar.set_postfix(loss=losses[-1], refresh=False)
            if stopping:
                scores.append(stopping.score(present := self._fitted_attributes()))
                best = present if scores[-1] == max(scores) else best
                if epoch - np.argmax(scores) >= stopping.patience:
                    break
        return best or self._fitted_attributes(), losses, scores

    @torch.no_grad()
    def _fitted_attributes(self) -> dict[str, Any]:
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
        state = self.adam.state() | {"mean_state": to_array(self._mean_state)}
        others = {"dt_u_": dynamics.dt_u, "dt_p_": dynamics.dt_p, "gain_": gain, "_training": state}
        return {f"{name}_": to_array(value) for name, value in arrays.items()} | others

    def _run_epoch(
        self,
        features: Features,
        labels: np.ndarray,
        rows: np.ndarray,
        schedule: Schedule,
        rng: np.random.RandomState,
    ) -> float:
        """Train once on `rows` in a random order, and return the mean loss."""
        total = 0.0
        for batch in self._batches(features, labels, rng.permutation(rows), rng):
            loss, objective = self._loss(*batch)
            self.adam.update(objective, schedule(self.adam.n_updates))
            total += loss.item() * batch[1].shape[0]
        if not math.isfinite(total):
            raise FloatingPointError("Training diverged. Lower learning_rate.")
        return total / len(rows)

    def _batches(
        self,
        features: Features,
        labels: np.ndarray,
        rows: np.ndarray,
        rng: np.random.RandomState,
    ) -> Iterator[tuple[torch.Tensor, ...]]:
        """Yield each batch's initial state, targets and sample weights."""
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
            classes = torch.from_numpy(labels[chosen]).to(device)
            targets = self._offsets[classes] if self.recipe.loss == "squared" else classes
            shares = self._class_weight[classes] / self._tensor(np.repeat(sizes, sizes))
            for colours, *rest in zip(
                staged.split(sizes, 3), targets.split(sizes), shares.split(sizes), strict=True
            ):
                yield spread_channels(colours, self.architecture.n_channels), *rest

    def _loss(
        self, initial: torch.Tensor, targets: torch.Tensor, sample_weight: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the loss to report, and the objective to differentiate."""
        model, n_samples = self.architecture, self.recipe.n_samples
        dynamics = model.dynamics(
            model.each_step({name: self.weights[name] for name in model.shapes})
        )
        *_, final = dynamics.states(initial, self.recipe.compile)
        final = final.reshape(model.state_size, -1)
        weights = readout(dynamics.phase(), model.mesh.n_cells)
        if self.recipe.loss == "squared":
            errors = torch.addmm(targets.T, weights, final - 0.5)
            loss = (errors * errors * sample_weight).sum()
            return loss.detach(), loss

        # S varies far less between samples than with P, so it is read relative to the mean state.
        self._mean_state = self._mean_state.lerp(
            final.detach().mean(dim=1), max(1 / (self.adam.n_updates + 1), 0.1)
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
        return loss.detach(), loss + smoothed + penalty

    def _tensor(self, value: Any) -> torch.Tensor:
        return to_tensor(value, np.float32, self.architecture.device)
