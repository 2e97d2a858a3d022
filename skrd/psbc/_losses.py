"""The two losses, each with its way from the overlap S to scores and probabilities."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch.nn.functional import cross_entropy, one_hot, pad

from ._weights import Arrays, Tensors


class Batch(NamedTuple):
    final: torch.Tensor  # U, a row for each sample
    labels: torch.Tensor
    shares: torch.Tensor  # each sample's weight; they add up to about 1


class Reading(NamedTuple):
    """What leads from U to scores, besides the loss's own weights."""

    readout: torch.Tensor
    gain: float
    mean_state: torch.Tensor


class LogLoss:
    """Cross-entropy on ``gain * readout @ (U - mean U) + bias``.

    Smoothed labels classify better but understate the odds. So a factor and a shift of the
    logits are trained on the plain labels, as in Platt scaling.
    """

    adam_memory = 0.95
    has_prior = True

    def first_weights(self, shares: np.ndarray) -> Arrays:
        """Start from the odds of the classes, which have these shares of the data."""
        odds = np.log(shares)
        bias = np.diff(odds) if len(odds) == 2 else odds - odds.mean()
        return {"bias": bias, "sharpness": np.zeros(1), "shift": np.zeros_like(bias)}

    def __call__(
        self, batch: Batch, reading: Reading, weights: Tensors, smoothing: float, evidence: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the loss to report, and the objective to differentiate."""

        def mean_loss(logits: torch.Tensor, smoothing: float) -> torch.Tensor:
            logits = pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
            each = cross_entropy(logits, batch.labels, reduction="none", label_smoothing=smoothing)
            return each @ batch.shares

        # S varies far less between samples than with P, so it is read relative to the mean state.
        readout, gain, mean_state = reading
        slopes = gain * readout
        logits = torch.addmm(weights["bias"] - slopes @ mean_state, batch.final, slopes.T)
        smoothed = mean_loss(logits, smoothing)
        if not smoothing:
            return smoothed, smoothed
        restored = torch.addcmul(weights["shift"], logits.detach(), weights["sharpness"].exp())
        plain = mean_loss(restored, 2 / (evidence + 2))  # Laplace's rule of succession
        return plain, plain + smoothed

    def gain_and_intercept(self, reading: Reading, weights: Tensors) -> tuple[float, torch.Tensor]:
        readout, gain, mean_state = reading
        sharpness = float(weights["sharpness"].exp())
        bias = weights["bias"] - gain * readout @ (mean_state - 0.5)
        return sharpness * gain, sharpness * bias + weights["shift"]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores, axis=1)


class SquaredLoss:
    """The paper's ``(S - y)²``, for y of 0 or 1. The overlaps serve as probabilities."""

    adam_memory = 0.999
    has_prior = False

    def first_weights(self, shares: np.ndarray) -> Arrays:
        return {}

    def __call__(
        self, batch: Batch, reading: Reading, weights: Tensors, smoothing: float, evidence: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        n_outputs = len(reading.readout)
        targets = one_hot(batch.labels, max(n_outputs, 2))[:, -n_outputs:].float()
        errors = torch.addmm(0.5 - targets, batch.final - 0.5, reading.readout.T)
        loss = (batch.shares @ errors.square()).sum()
        return loss, loss

    def gain_and_intercept(self, reading: Reading, weights: Tensors) -> tuple[float, torch.Tensor]:
        return 1.0, reading.readout.new_zeros(len(reading.readout))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        overlaps = 0.5 + (np.c_[-scores, scores] if scores.shape[1] == 1 else scores)
        overlaps = overlaps.clip(1e-12)
        return overlaps / overlaps.sum(axis=1, keepdims=True)


Loss = LogLoss | SquaredLoss
LOSSES: dict[str, Loss] = {"log": LogLoss(), "squared": SquaredLoss()}
