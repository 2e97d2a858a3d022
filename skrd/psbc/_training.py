"""Mini-batch training."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from .._progress import ProgressBar
from .._threads import GRAIN, one_thread_if
from .._torch import CPU, to_array, to_tensor
from ._losses import Batch, Loss, Reading
from ._mesh import distort
from ._module import public_arrays
from ._optimizer import Optimizer
from ._samples import Samples, chunks
from ._scaling import Scaling, as_float_tensor, scale
from ._weights import Coordinates

WARM_UP = 0.15  # the share of a cycle in which the rate rises
MOMENTUM = 0.1  # of the running statistics
FULL_DISTORTION = 0.75  # below this share of the peak rate, distortions fade with it
LARGE_BLOCK = 2**25 - 2**16  # bytes: just under the ceiling of M_MMAP_THRESHOLD

Schedule = Callable[[int], float]


def one_cycle(n_updates: int) -> Schedule:
    return lambda done: min(
        (done + 1) / (WARM_UP * n_updates + 1), (1 - done / n_updates) / (1 - WARM_UP), 1
    )


def paper_decay(done: float) -> float:
    return float(0.99 ** (done // 5))


def open_ended(done: float) -> float:
    """For `partial_fit`, which does not know when training will end."""
    return min((done + 1) / 20, (1 + done / 50) ** -0.5)


@dataclass
class Recipe:
    loss: Loss
    l2_penalty: float
    learning_rate: float
    phase_learning_rate: float
    batch_size: int
    max_shift: float
    verbose: bool


class Run(NamedTuple):
    """One call's training."""

    samples: Samples  # levelled, with weights of about 1
    evidence: float  # the number of samples that the prior is weighed against
    n_epochs: int
    schedule: Schedule  # of the updates done in this run
    compile: bool = False
    novelty: float = 1.0  # the share of a batch that an update stands for


class EarlyStopping(NamedTuple):
    score: Callable[[dict[str, Any]], float]  # of a model with these attributes
    patience: int


def first_state(
    coordinates: Coordinates,
    loss: Loss,
    samples: Samples,
    scaling: Scaling,
    rng: np.random.RandomState,
) -> dict[str, Any]:
    """Return the state that a `Trainer` starts from."""
    X, bounds = samples.typical()[0], scaling.tensors(CPU)
    level = (
        sum(scale(as_float_tensor(X[part], CPU), *bounds).sum() for part in chunks(*X.shape))
        / X.size
    )
    totals = np.bincount(samples.labels, samples.weights, max(coordinates.model.n_outputs, 2))
    totals = np.where(totals > 0, totals, totals.max() or 1)  # a class may come in a later chunk
    shares = totals / totals.sum()
    weights = coordinates.draw(rng, float(level)) | loss.first_weights(shares)
    return Optimizer.new_state(weights) | {"statistics": coordinates.first_statistics(shares)}


class Trainer:
    """Trains a model from `state`, which is plain arrays so that training can resume."""

    def __init__(
        self,
        coordinates: Coordinates,
        recipe: Recipe,
        scaling: Scaling,
        state: dict[str, Any],
        device: torch.device,
    ) -> None:
        self._coordinates, self._model, self._recipe = coordinates, coordinates.model, recipe
        self._scaling, self._device = scaling.tensors(device), device
        names = state["weights"]
        rates = {name: recipe.learning_rate * coordinates.relative_rate(name) for name in names}
        rates["beta"] = recipe.phase_learning_rate
        orthogonal = [name for name in names if coordinates.is_orthogonal(name)]
        self._optimizer = Optimizer(state, rates, orthogonal, recipe.loss.adam_memory, device)
        self._statistics = {
            name: to_tensor(value, np.float32, device).clone()
            for name, value in state["statistics"].items()
        }
        self._gain = coordinates.gain * math.sqrt(self._model.state_size)

    def train(
        self, run: Run, rng: np.random.RandomState, stopping: EarlyStopping | None
    ) -> tuple[dict[str, Any], list[float], list[float]]:
        """Return the fitted attributes, and each epoch's loss and held-out score."""
        # Once glibc has freed a block this large, it stops handing each batch's memory back to
        # the system and faulting it in again, which takes a third of a fit.
        np.empty(LARGE_BLOCK, np.uint8)
        losses, scores = [], []
        best: dict[str, Any] = {}
        for epoch in (bar := ProgressBar(range(run.n_epochs), disable=not self._recipe.verbose)):
            with one_thread_if(self._recipe.batch_size * self._model.largest_size <= GRAIN):
                losses.append(self._run_epoch(run, epoch, rng))
            bar.set_postfix(loss=losses[-1], refresh=False)
            if stopping:
                scores.append(stopping.score(present := self._fitted_attributes()))
                best = present if scores[-1] == max(scores) else best
                if epoch - np.argmax(scores) >= stopping.patience:
                    break
        return best or self._fitted_attributes(), losses, scores

    @torch.no_grad()
    def _fitted_attributes(self) -> dict[str, Any]:
        """Return the model as the estimator's attributes, with the statistics folded into them."""
        weights = self._optimizer.weights
        coefficients = self._coordinates.coefficients(weights, self._statistics)
        dynamics = self._model.dynamics(coefficients)
        readout = dynamics.readout(self._model.grid)
        gain, intercept = self._recipe.loss.gain_and_intercept(
            Reading(readout, self._gain, self._statistics["mean_state"]), weights
        )
        statistics = {name: to_array(value) for name, value in self._statistics.items()}
        return public_arrays(coefficients) | {
            "dt_u_": dynamics.dt_u,
            "dt_p_": dynamics.dt_p,
            "gain_": gain,
            "intercept_": to_array(intercept),
            "_training": self._optimizer.state() | {"statistics": statistics},
        }

    def _run_epoch(self, run: Run, epoch: int, rng: np.random.RandomState) -> float:
        """Train once on the samples in a random order, and return the mean loss."""
        n_samples, total = len(run.samples.rows), 0.0
        # Batches of nearly equal size: a last one of a few samples would jolt the weights.
        n_batches = -(-n_samples // self._recipe.batch_size)
        batches = np.array_split(rng.permutation(n_samples), n_batches)
        for done, chosen in enumerate(batches, epoch * n_batches):
            rate, batch = run.schedule(done), run.samples.take(chosen)
            features = as_float_tensor(batch.features[batch.rows], self._device)
            pictures = self._model.mesh.pictures(scale(features, *self._scaling))
            if max_shift := self._recipe.max_shift * min(rate / FULL_DISTORTION, 1):
                pictures = distort(pictures, max_shift, rng)
            loss, objective = self._loss(run, self._model.initial_state(pictures), batch)
            self._optimizer.update(objective, rate * run.novelty)
            total += loss.item() * len(chosen)
        if not math.isfinite(total):
            raise FloatingPointError("Training diverged. Lower learning_rate.")
        return total / n_samples

    def _loss(
        self, run: Run, initial: torch.Tensor, samples: Samples
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the loss to report, and the objective to differentiate."""
        coordinates, recipe = self._coordinates, self._recipe
        weights, n_updates = self._optimizer.weights, self._optimizer.n_updates
        momentum = max(1 / (n_updates + 1), MOMENTUM * run.novelty)
        dynamics = coordinates.dynamics(weights, self._statistics, momentum, run.compile)
        final, readout = dynamics.final(initial), dynamics.readout(self._model.grid)
        mean_state = self._statistics["mean_state"].lerp_(final.detach().mean(dim=0), momentum)
        labels = torch.from_numpy(samples.labels).to(self._device)
        shares = to_tensor(samples.weights / len(labels), np.float32, self._device)
        loss, objective = recipe.loss(
            Batch(final, labels, shares),
            Reading(readout, self._gain, mean_state),
            weights,
            coordinates.label_smoothing,
            run.evidence,
        )
        if recipe.loss.has_prior:
            penalty = coordinates.penalty(
                weights, self._statistics, self._gain * readout, n_updates
            )
            objective = objective + recipe.l2_penalty / (2 * run.evidence) * penalty
        return loss, objective
