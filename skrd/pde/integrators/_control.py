"""Continuous time: the choice of method, and steps as long as the tolerance allows."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from .._boundary import allows_spectral
from ._exponential import Exponential
from ._rock import Registers, Rock
from ._rock_tableau import stages_for
from ._system import OverBudget, System

RTOL = 1e-5
MAX_EVALUATIONS = 10**8  # that stability alone may demand of a run
STIFF = 50  # step × spectral radius, beyond which Fourier transforms cost less than more stages
MAX_GROWTH = 20  # e-folds, after which the rounding errors of a transform are still below 1e-7
LEVEL, PEAK = 1e-3, 1e-10  # the shares of these in the size against which errors are measured
SEED = 1e-2  # of a species' largest value; the error norm does not see how smaller ones grow
MIN_STEPS_IF_DRIVEN = 50  # so that no step passes over a pulse in time
MARGIN = 1.1  # on the spectral radius
UNSTABLE = 10  # times the allowed error, which is more than a step that was merely too long
SHORTEST_STEP = 1e-14  # as a share of the time so far

Method = Rock | Exponential


class BlowUp(FloatingPointError):
    """The steps have shrunk to nothing."""

    def __init__(self, time: float) -> None:
        super().__init__(
            f"The solution blew up at t = {time:.6g}: it, or its rate, is no longer finite. "
            "The law diverges from this initial condition."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return FloatingPointError, self.args


class Controller:
    """Advances a system with each step's error below `rtol` times the size of the solution.

    Every field and species has its own size: its range over the grid, plus its change in the
    step, plus a little of its level and of its largest level so far. The norm is the maximum.
    `steps` lists the accepted steps, which `repeat` takes again.
    """

    def __init__(
        self,
        system: System,
        state: torch.Tensor,
        rtol: float,
        registers: Callable[[], Registers | None] = lambda: None,
    ) -> None:
        self._system, self._rtol, self._registers = system, rtol, registers
        self._state, self._time = state, 0.0
        self._range = self._extremes(state)
        self._peak = np.abs(self._range).max(axis=0)
        with torch.no_grad():
            self._linear_radius = system.linear_radius(state)
        self._radius = MARGIN * self._linear_radius
        # If the linear part holds every derivative, its bound serves until a step is unstable.
        self._needs_probes = any(part.other_order for part in system.splits)
        self._margin, self._longest = MARGIN, math.inf
        self.steps: list[tuple[type[Method], float, float, float]] | None = None

    def states(self, times: Sequence[float]) -> Iterator[torch.Tensor]:
        """Yield the state at each of the rising `times`, from 0."""
        end = times[-1]
        method = self._choose(end, len(times))
        h, n_steps, next_survey, has_failed = self._first_step(method, end), 0, 0, False
        for target in times:
            while (remaining := target - self._time) > 0:
                if n_steps >= next_survey:
                    has_changed = self._survey(method, end)
                    next_survey = n_steps + (4 if has_changed else min(max(n_steps, 8), 32))
                h = min(h, self._longest)
                step = remaining / max(math.ceil(remaining / h - 0.05), 1)
                new, error = method.step(self._state, self._time, step, self._radius)
                new_range = self._extremes(new)
                ratio = self._error_ratio(error, new_range, step < 1e-9 * end)
                factor = 0.85 * max(ratio, 1e-10) ** (-1 / method.order)
                if ratio <= 1:
                    if self.steps is not None:
                        self.steps.append((type(method), self._time, step, self._radius))
                    self._state, self._range = new, new_range
                    self._peak = np.maximum(self._peak, np.abs(new_range).max(axis=0))
                    self._time = target if step == remaining else self._time + step
                    growth = min(factor, 1 if has_failed else method.max_growth)
                    h = step if 0.95 < growth < method.min_growth else step * growth
                    n_steps += 1
                else:
                    h = step * max(factor, 0.1)
                    if ratio > UNSTABLE and n_steps:
                        self._margin = min(self._margin * (MARGIN if self._needs_probes else 1), 2)
                        next_survey, self._needs_probes = 0, True
                has_failed = ratio > 1
                if h < SHORTEST_STEP * max(self._time, 1e-30 * end):
                    raise BlowUp(self._time)
            yield self._state

    def _choose(self, end: float, n_frames: int) -> Method:
        """Return the exponential method where its linear part holds what makes the law stiff."""
        system = self._system
        grid, order = system.grid, max(part.order for part in system.splits)
        if (
            order
            and all(part.other_order < max(part.order, 1) for part in system.splits)
            and allows_spectral(grid.boundary, grid.ndim, grid.mask)
            and (order > 2 or grid.is_spectral or self._is_stiff(end, n_frames))
        ):
            return Exponential(system, self._state)
        return Rock(system, self._registers())

    @torch.no_grad()
    def _is_stiff(self, end: float, n_frames: int) -> bool:
        """Whether the linear part is stiff, and transforms are safe.

        They spread rounding errors to every cell, and ahead of a front those would grow.
        """
        radius = self._linear_radius
        if radius * end / n_frames < STIFF:
            return False
        growth = float(self._system.growth(self._state, 0.0, self._sizes()).max())
        return growth * end < MAX_GROWTH and radius > STIFF * growth

    @torch.no_grad()
    def _first_step(self, method: Method, end: float) -> float:
        """Return a step in which what is not integrated exactly changes the solution a little."""
        rate = self._system.rate if isinstance(method, Rock) else self._system.reaction
        speeds = np.abs(self._extremes(rate(self._state, 0.0))).max(axis=0)
        if not np.isfinite(speeds).all():
            raise BlowUp(0.0)
        sizes = np.where(self._peak > 0, self._peak, np.inf)
        return min(end, 3 * self._rtol ** (1 / method.order) / max((speeds / sizes).max(), 1e-300))

    @torch.no_grad()
    def _survey(self, method: Method, end: float) -> bool:
        """Find the limits on the step that its error does not show; return whether they moved."""
        system, state, time = self._system, self._state, self._time
        old_radius, self._longest = (
            self._radius,
            end / MIN_STEPS_IF_DRIVEN if system.has_time else end,
        )
        if isinstance(method, Rock):
            if self._needs_probes:
                probed = system.spectral_radius(state, time, self._sizes())
                self._radius = max(probed, self._linear_radius) * self._margin
            self._longest = min(self._longest, method.reach / max(self._radius, 1e-300))
            needed = (end - time) / self._longest * stages_for(self._longest * self._radius)
            if needed > (allowed := min(MAX_EVALUATIONS, system.max_evaluations)):
                if time:
                    raise FloatingPointError(
                        f"The solution blew up near t = {time:.6g}: it has grown so stiff that the "
                        f"rest would need {needed:.2g} sub-steps, and the limit is {allowed:.0e}."
                    )
                raise OverBudget(
                    f"A stable scheme needs {needed:.2g} sub-steps, and the "
                    f"limit is {allowed:.0e}. Check the units of dx and dt, or use a coarser grid."
                )
        low, high = self._range
        if (has_seeds := (low >= -PEAK * high) & (low < SEED * high)).any():
            limits = torch.from_numpy(np.where(has_seeds, SEED * high, 0)).to(state.device)
            cells, growth = system.cells(state), system.growth(state, time, self._sizes())
            is_seed = (cells > 0) & (cells < limits.reshape(*limits.shape, *[1] * (cells.ndim - 2)))
            if (fastest := float((system.cells(growth) * is_seed).max())) > 0:
                # Over n e-folds, steps of z e-folds put a front out by about n z⁴ / 100.
                z = (1e3 * self._rtol / (fastest * end)) ** 0.25
                self._longest = min(self._longest, z / fastest)
        return old_radius > 0 and abs(self._radius - old_radius) > 0.05 * old_radius

    def _error_ratio(self, error: torch.Tensor, new_range: np.ndarray, is_tiny: bool) -> float:
        """Return the largest error as a multiple of what is allowed."""
        errors = np.abs(self._extremes(error)).max(axis=0)
        if not (np.isfinite(errors).all() and np.isfinite(new_range).all()):
            return math.inf
        sizes = new_range[1] - new_range[0] + np.abs(new_range - self._range).max(axis=0)
        sizes += LEVEL * np.abs(new_range).max(axis=0) + PEAK * self._peak + 1e-300
        if is_tiny:  # from exactly 0, a species may start as a power of time beyond the order
            errors[self._peak == 0] = 0
        return float((errors / sizes).max()) / self._rtol

    def _extremes(self, values: torch.Tensor) -> np.ndarray:
        """Return the lowest and the highest value of each field and species."""
        cells = self._system.cells(values.detach())
        dims = tuple(range(2, cells.ndim))
        return torch.stack([cells.amin(dims), cells.amax(dims)]).numpy(force=True)

    def _sizes(self) -> torch.Tensor:
        sizes = np.maximum(np.abs(self._range).max(axis=0), PEAK * self._peak)
        return torch.from_numpy(np.where(sizes > 1e-200, sizes, 1.0)).to(self._state.device)


def repeat(
    system: System, state: torch.Tensor, steps: Sequence[tuple[type[Method], float, float, float]]
) -> torch.Tensor:
    """Take the `steps` of a controller again, so that the result is smooth in the law."""
    method = Rock(system) if steps[0][0] is Rock else Exponential(system, state)
    for _, time, h, radius in steps:
        state = method.step(state, time, h, radius)[0]
    return state
