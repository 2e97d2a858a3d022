"""The training set as distinct, weighted rows, so that order and repetition cannot matter."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._validation import check_real, is_keyword

CHUNK_VALUES = 2**18
TYPICAL_VALUES = 2**20
MIN_TYPICAL_ROWS = 256
MIN_TYPICAL_OF_A_CLASS = 16


class Samples(NamedTuple):
    """Some rows of `features`, which may be a memory map and so is never reordered."""

    features: np.ndarray
    rows: np.ndarray
    labels: np.ndarray  # class numbers, one for each of `rows`, as are the weights
    weights: np.ndarray

    @classmethod
    def distinct(cls, features: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "Samples":
        """Sort the rows by a fixed projection, and let equal ones pool their weight."""
        direction = np.random.RandomState(0).uniform(size=features.shape[1]) / features.shape[1]
        keys = np.concatenate(
            [
                np.einsum("ij,j->i", np.ascontiguousarray(features[part], float), direction)
                for part in chunks(*features.shape)
            ]
        )
        rows = np.lexsort((labels, keys))
        rows = rows[weights[rows] > 0]
        is_first = np.r_[True, (np.diff(keys[rows]) != 0) | (np.diff(labels[rows]) != 0)]
        suspects = np.flatnonzero(~is_first)
        for part in chunks(len(suspects), features.shape[1]):
            at = suspects[part]
            is_first[at] = (features[rows[at]] != features[rows[at - 1]]).any(axis=1)
        pooled = np.add.reduceat(weights[rows], np.flatnonzero(is_first))
        return cls(features, rows[is_first], labels[rows[is_first]], pooled)

    def take(self, chosen: np.ndarray) -> "Samples":
        return Samples(self.features, self.rows[chosen], self.labels[chosen], self.weights[chosen])

    def levelled(self, mean: float = 1.0) -> "Samples":
        """Split each heavy row into light copies, at most doubling the number of rows.

        A batch's gradient and statistics then never rest on one sample. Weights get this `mean`.
        """
        relative = self.weights / (self.weights.mean() or 1)
        copies = np.ceil(relative - 1e-6).clip(1).astype(int)
        shared = self._replace(weights=relative / copies * copies.mean() * mean)
        return shared.take(np.repeat(np.arange(len(copies)), copies))

    def typical(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and labels of an even sample, which leaves out no class."""
        wanted = max(TYPICAL_VALUES // self.features.shape[1], MIN_TYPICAL_ROWS)
        chosen = []
        for label in np.unique(self.labels):
            members = np.flatnonzero(self.labels == label)
            stride = min(len(self.rows) // wanted, len(members) // MIN_TYPICAL_OF_A_CLASS)
            chosen.append(members[:: max(stride, 1)])
        sample = self.take(np.concatenate(chosen))
        return self.features[sample.rows], sample.labels

    def mean(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the weighted mean of each feature, clipped to these bounds."""
        sums = (
            self.weights[part] @ self.features[self.rows[part]].clip(low, high)
            for part in chunks(len(self.rows), len(low))
        )
        return sum(sums) / self.weights.sum()


def chunks(n_items: int, item_size: int) -> Iterator[slice]:
    size = max(CHUNK_VALUES // item_size, 1)
    return (slice(first, first + size) for first in range(0, n_items, size))


def class_weights(class_weight: Any, classes: np.ndarray, samples: Samples) -> np.ndarray:
    """Return each class's weight. scikit-learn's helper would read the label "0" as a number."""
    if class_weight is None:
        return np.ones(len(classes))
    if is_keyword(class_weight, "balanced"):
        totals = np.bincount(samples.labels, samples.weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    labels = classes.tolist()
    # A fold may lack a class, so a stray key is a fault only if a class goes without a weight.
    if (stray := set(class_weight) - set(labels)) and set(labels) - set(class_weight):
        raise ValueError(f"class_weight has the keys {stray}, but the classes are {labels}.")
    weights = np.array(
        [
            check_real(class_weight.get(label, 1), "Each class_weight", allow_zero=True)
            for label in labels
        ]
    )
    if not weights.any():
        raise ValueError("class_weight must not be zero for every class.")
    return weights
