"""The map from features into [0, 1], on a scale that wild values do not set."""

from typing import NamedTuple

import numpy as np
import torch

from .._torch import to_tensor
from ._samples import Samples, chunks

MARGIN = 0.01  # 0 and 1 are fixed points, from which no reaction could move a feature
FENCE = 3.0  # in units of the distance that holds nine values in ten: 4.9 σ if they are normal
REACH = 4.0  # standard deviations from the middle of a standardised column to its ends


class Scaling(NamedTuple):
    """``clip((x - low) / span, 0, 1) * gain + offset``, in NumPy arrays."""

    low: np.ndarray
    span: np.ndarray
    gain: float
    offset: np.ndarray

    @classmethod
    def of(cls, samples: Samples, *, pixels: bool, standardise: bool, center: bool) -> "Scaling":
        X, labels = samples.typical()
        low, high = usual_range(X, labels)
        if pixels or center:
            ends = usual_range(np.c_[X.min(axis=1), X.max(axis=1)], labels)
            least, most, spans = ends[0][0], ends[1][1], (high - low)[high > low]
            # Pixels share one scale, unless something like StandardScaler gave each its own.
            if len(spans) and 0 < (most - least) / 2 < np.median(spans):
                low, high = np.full_like(low, least), np.full_like(high, most)
        # A feature that is constant so far may yet vary in a later chunk of `partial_fit`.
        span = np.where(high > low, high - low, np.maximum(np.abs(low), 1))
        if center:
            return cls(low, span, 0.5, 0.5 - 0.5 * (samples.mean(low, low + span) - low) / span)
        if standardise:
            unit = (X.clip(low, high) - low) / span
            middle = unit.mean(axis=0)
            reach = np.max([REACH * unit.std(axis=0), middle, 1 - middle], axis=0)
            low, span = low + (middle - reach) * span, 2 * reach * span
        return cls(low, span, 1 - 2 * MARGIN, np.full_like(low, MARGIN))

    def tensors(self, device: torch.device) -> list[torch.Tensor]:
        """Return the last four arguments of `scale`."""
        dtypes = np.float64, np.float64, np.float32, np.float32
        return [to_tensor(*pair, device) for pair in zip(self, dtypes, strict=True)]


def scale(
    X: torch.Tensor, low: torch.Tensor, span: torch.Tensor, gain: torch.Tensor, offset: torch.Tensor
) -> torch.Tensor:
    unit = (X - low.to(X.dtype)).div_(span.to(X.dtype)).clamp_(0, 1)
    return torch.addcmul(offset, unit.to(offset.dtype), gain)


def as_float_tensor(X: np.ndarray, device: torch.device) -> torch.Tensor:
    # Single precision would lose the digits of values like 1e9 ± 1 before they are shifted.
    is_short = X.dtype.itemsize <= 2 or X.dtype == np.float32
    return to_tensor(X, np.float32 if is_short else np.float64, device)


def usual_range(X: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest value of each column, leaving out wild ones.

    A value is wild beyond ``median ± FENCE * radius``. The radius holds nine tenths of the values
    that differ from the median, so that sparse columns have one, and the median of every class.
    """
    parts = [_usual_ends(X[:, part].astype(float), labels) for part in chunks(*X.shape[::-1])]
    low, high = np.hstack(parts)
    return low, high


def _usual_ends(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    median = np.median(X, axis=0)
    distances = np.abs(X - median)
    n_equal = (distances == 0).sum(axis=0)
    rank = n_equal + np.floor(0.9 * (len(X) - n_equal - 1)).astype(int)
    radius = np.take_along_axis(np.sort(distances, axis=0), rank[None], axis=0)[0]
    for label in np.unique(labels):
        radius = np.maximum(radius, np.abs(np.median(X[labels == label], axis=0) - median))
    usual = np.where(distances <= FENCE * radius, X, median)
    return np.array([usual.min(axis=0), usual.max(axis=0)])
