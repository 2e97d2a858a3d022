"""The size of a solution, against which its errors are measured."""

import math

import numpy as np
import torch

from ._system import System

LEVEL, PEAK = 1e-3, 1e-10  # the shares of these in the size
SEED = 1e-2  # of a species' largest value; an error in less than this hardly shows


class Gauge:
    """Gives every field and species its own size, so that units and offsets do not matter.

    The size is the range over the grid, plus the change in one step, plus a little of the level,
    and of the peak level so far.
    """

    def __init__(self, system: System, state: torch.Tensor) -> None:
        self._system, self._device = system, state.device
        self._range = self._trial = self._extremes(state)[0]
        self._peak = self._level = _largest(self._range)

    @np.errstate(all="ignore")  # a trial step may overflow
    def measure(self, new: torch.Tensor, error: torch.Tensor, is_tiny: bool) -> float:
        """Return the largest error of a step, as a share of the size."""
        both = self._extremes(new, error)
        self._trial, (self._level, errors) = both[0], np.abs(both).max(axis=1)
        if not math.isfinite(both.sum()):
            return math.inf
        sizes = self._trial[1] - self._trial[0] + _largest(self._trial - self._range)
        sizes += LEVEL * self._level + PEAK * self._peak + 1e-300
        if is_tiny:  # from exactly 0, a species may start as a power of time beyond the order
            errors[self._peak == 0] = 0
        return float((errors / sizes).max())

    def accept(self) -> None:
        """Move on to the state that was last measured."""
        self._range, self._peak = self._trial, np.maximum(self._peak, self._level)

    def speed(self, rate: torch.Tensor) -> float:
        """Return the largest rate as a share of its species' level."""
        speeds = _largest(self._extremes(rate)[0])
        if not np.isfinite(speeds).all():
            return math.inf
        return float((speeds / np.where(self._peak > 0, self._peak, np.inf)).max())

    def sizes(self) -> torch.Tensor:
        """Return a typical value of each field and species, which is never 0."""
        return torch.from_numpy(np.where(self._peak > 1e-200, self._peak, 1.0)).to(self._device)

    def seeds(self, state: torch.Tensor) -> torch.Tensor | None:
        """Return which cells hold very little of a species that is hardly negative, if any can."""
        low, high = self._range
        if not (has_seeds := (low >= -LEVEL * high) & (low < SEED * high)).any():
            return None
        cells = self._system.cells(state.detach())
        limits = torch.from_numpy(np.where(has_seeds, SEED * high, 0)).to(self._device)
        return (cells > 0) & (cells < limits.reshape(*limits.shape, *[1] * (cells.ndim - 2)))

    def _extremes(self, *states: torch.Tensor) -> np.ndarray:
        """Return for each of `states` the lowest and highest value of each field and species."""
        ends: list[torch.Tensor] = []
        for cells in map(self._system.cells, states):
            dims = tuple(range(2, cells.ndim))
            ends += cells.amin(dims), cells.amax(dims)
        return torch.stack(ends).numpy(force=True).reshape(len(states), 2, *ends[0].shape)


def _largest(pair: np.ndarray) -> np.ndarray:
    return np.abs(pair).max(axis=0)
