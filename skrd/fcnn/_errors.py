"""A forecast's errors as a few sums for each sample, so that a score streams over any movie."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from .._threads import GRAIN
from .data import spans_of


class Errors(NamedTuple):
    """Sums over the cells that were seen, each shaped ``(n_samples, n_species)``."""

    n_seen: np.ndarray
    mean: np.ndarray  # of the true values
    spread: np.ndarray  # their squared distances from that mean
    misfit: np.ndarray  # and from the forecast

    @classmethod
    def of(cls, chunks: Iterable[tuple[np.ndarray, np.ndarray]]) -> Self:
        """Sum up pairs of true and forecast fields, ``(n, n_species, *grid)``."""
        sums = [
            _sums(true[part], forecast[part])
            for true, forecast in chunks
            for part in spans_of(true.shape, GRAIN)  # which stay in the cache
        ]
        return cls(*np.concatenate(sums, axis=1))

    def r2(self, weights: np.ndarray) -> float:
        """Return ``1 - misfit / spread``, averaged over species; `r2_score` of all the cells."""
        misfit, spread = self._totals(weights, axis=0)
        shares = np.divide(misfit, spread, out=np.sign(misfit), where=spread > 0)
        return float(1 - shares.mean())

    def relative_l2(self, center: bool = True) -> float:
        """Return the `relative_l2_error` of all the values together."""
        misfit, spread = self._totals(np.ones(len(self.mean)), axis=None)
        if not center:
            spread = np.sum(self.spread + self.n_seen * self.mean**2)
        return float(np.sqrt(misfit / spread)) if spread else np.inf if misfit else 0.0

    def _totals(self, weights: np.ndarray, axis: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The whole spread is that within samples plus that between them."""
        weights = weights[:, None]
        if not (counts := weights * self.n_seen).sum(axis).all():
            raise ValueError("The true fields hold no value to compare a forecast with.")
        between = counts * (self.mean - np.average(self.mean, axis, counts)) ** 2
        return np.sum(weights * self.misfit, axis), np.sum(weights * self.spread + between, axis)


def _sums(true: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    true, forecast = (fields.reshape(*fields.shape[:2], -1) for fields in (true, forecast))
    unseen = np.isnan(true)
    count = true.shape[2] - np.count_nonzero(unseen, axis=2)
    mean = true.sum(axis=2, dtype=float, where=~unseen) / np.maximum(count, 1)
    sums = [count, mean]
    for other in (mean[..., None], forecast):
        gaps = np.subtract(true, other, dtype=float)
        gaps[unseen] = 0
        sums.append(np.einsum("ijk,ijk->ij", gaps, gaps))
    return np.array(sums)
