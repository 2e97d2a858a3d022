"""Continuous time: the choice of method, and steps as long as the tolerance allows."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import torch

from .._boundary import allows_spectral
from ._exponential import Exponential
from ._gauge import Gauge
from ._rock import Registers, Rock
from ._rock_tableau import reach, stages_for
from ._system import OverBudget, System

MAX_EVALUATIONS = 10**8  # that stability alone may demand of a run
STIFF = reach(45)  # a step of more stages costs more than Fourier transforms
MAX_GROWTH = 20  # e-folds, after which the rounding errors of a transform are still below 1e-7
MIN_STEPS_IF_DRIVEN = 50  # so that no step passes over a pulse in time
SURVEY_EVERY = 32  # steps at most
MARGIN = 1.1  # on the spectral radius
UNSTABLE = 10  # times the allowed error, which is more than a step that was merely too long
SHORTEST_STEP = 1e-14  # as a share of the time so far

Method = Rock | Exponential
Steps = list[tuple[type[Method], float, float, float]]  # each with its time, length and radius
MakeRegisters = Callable[[float], Registers | None]  # faster ones, given the longest step


def no_registers(longest_step: float) -> None:
    return None


class Controller:
    """Advances a system with each step's error below `rtol`, as a `Gauge` measures it.

    If `steps` is set to a list, it receives the accepted steps, which `repeat` takes again.
    """

    def __init__(
        self,
        system: System,
        state: torch.Tensor,
        rtol: float,
        registers: MakeRegisters = no_registers,
    ) -> None:
        self.system, self._rtol, self._registers = system, rtol, registers
        self.steps: Steps | None = None
        self._state, self._time, self._gauge = state, 0.0, Gauge(system, state)
        self._radius, self._margin = MARGIN * self.system.linear_radius, MARGIN
        # If the linear part holds every derivative, its bound serves for a short and stable run.
        self._needs_probes = any(part.other_order for part in system.splits)
        self._can_transform = (
            self.system.linear_radius > 0
            and all(part.other_order < max(part.order, 1) for part in system.splits)
            and allows_spectral(system.grid.boundary, system.grid.ndim, system.grid.mask)
        )

    def states(self, times: Sequence[float]) -> Iterator[torch.Tensor]:
        """Yield the state at each of the rising `times`, from 0."""
        if not (end := times[-1]):
            yield self._state
            return
        method = self._first_method(end)
        h, n_steps, next_survey, has_failed = self._first_step(method, end), 0, 0, False
        for target in times:
            while (remaining := target - self._time) > 0:
                if n_steps >= next_survey:
                    self._needs_probes |= n_steps >= SURVEY_EVERY
                    method, longest, has_changed = self._survey(method, min(h, remaining), end)
                    next_survey = n_steps + (
                        4 if has_changed else min(max(n_steps, 16), SURVEY_EVERY)
                    )
                # Equal steps to the next frame, so that the last is not a sliver.
                step = remaining / max(math.ceil(remaining / min(h, longest) - 0.05), 1)
                new, error = method.step(self._state, self._time, step, self._radius)
                ratio = self._gauge.measure(new, error, step < 1e-9 * end) / self._rtol
                factor = 0.85 * max(ratio, 1e-10) ** (-1 / method.order)
                if ratio <= 1:
                    if self.steps is not None:
                        self.steps.append((type(method), self._time, step, self._radius))
                    self._gauge.accept()
                    self._state, n_steps = new, n_steps + 1
                    self._time = target if step == remaining else self._time + step
                    growth = min(factor, 1 if has_failed else method.max_growth)
                    h = step if 0.95 < growth < method.min_growth else step * growth
                    if step * self.system.linear_radius <= STIFF < h * self.system.linear_radius:
                        next_survey = min(next_survey, n_steps + 1)
                else:
                    h = step * max(factor, 0.1)
                    if ratio > UNSTABLE and n_steps:
                        self._margin = min(self._margin * (MARGIN if self._needs_probes else 1), 2)
                        next_survey, self._needs_probes = 0, True
                has_failed = ratio > 1
                if h < SHORTEST_STEP * max(self._time, 1e-30 * end):
                    raise self._blow_up()
            yield self._state

    def _first_method(self, end: float) -> Method:
        """Start with the exponential method if it is exact, or if nothing else is practical."""
        splits = self.system.splits
        is_linear = not any(node.has(["species", "time"]) for s in splits for node in s.others)
        is_high_order = self.system.grid.is_spectral or any(part.order > 2 for part in splits)
        if self._can_transform and (is_linear or is_high_order):
            return Exponential(self.system, self._state)
        return Rock(self.system, self._registers(end))

    @torch.no_grad()
    def _first_step(self, method: Method, end: float) -> float:
        """Return a step in which what is not integrated exactly changes the solution a little."""
        if isinstance(method, Rock):
            rate = method.slope(self._state, end)
        else:
            rate = self.system.reaction(self._state, 0.0)
        if not math.isfinite(speed := self._gauge.speed(rate)):
            raise self._blow_up()
        return min(end, 3 * self._rtol ** (1 / method.order) / max(speed, 1e-300))

    def _survey(self, method: Method, h: float, end: float) -> tuple[Method, float, bool]:
        """Find what the error does not show.

        Returns the method to go on with, its longest step, and whether the stiffness is changing.
        """
        old_radius, left = self._radius, end - self._time
        longest = min(
            self._longest_for_seeds(end), end / (MIN_STEPS_IF_DRIVEN if self.system.has_time else 1)
        )
        if isinstance(method, Exponential):
            return method, longest, False
        if self._needs_probes:
            probed = self.system.spectral_radius(self._state, self._time, self._gauge.sizes())
            self._radius = max(probed, self.system.linear_radius) * self._margin
        stable = min(longest, method.reach / max(self._radius, 1e-300))
        needed = left / stable * stages_for(stable * self._radius)
        allowed = min(MAX_EVALUATIONS, self.system.max_evaluations)
        is_stiff = min(h, longest) * self.system.linear_radius > STIFF or needed > allowed
        if is_stiff and self._transforms_are_safe(left):
            return Exponential(self.system, self._state), longest, False
        if needed > allowed:
            work = f"{needed:.2g} sub-steps, and the limit is {allowed:.0e}."
            if self._time:
                raise FloatingPointError(
                    f"The solution blew up, or became too stiff, near t = {self._time:.6g}: the "
                    f"rest would need {work}"
                )
            raise OverBudget(
                f"A stable scheme needs {work} Check the units of dx and dt, or use a coarser grid."
            )
        return method, stable, abs(self._radius - old_radius) > 0.05 * old_radius

    def _transforms_are_safe(self, duration: float) -> bool:
        """They spread rounding errors to every cell, and ahead of a front those would grow."""
        if not self._can_transform or self._radius > 3 * self.system.linear_radius:
            return False
        growth = self.system.growth(self._state, self._time, self._gauge.sizes())
        return float(growth.max()) * duration < MAX_GROWTH

    def _longest_for_seeds(self, end: float) -> float:
        """Return a step that resolves the growth of values too small for the gauge to see."""
        if (seeds := self._gauge.seeds(self._state)) is None:
            return math.inf
        growth = self.system.growth(self._state, self._time, self._gauge.sizes())
        if (fastest := float((self.system.cells(growth) * seeds).max())) <= 0:
            return math.inf
        # Over n e-folds, steps of z e-folds put a front out by about n z⁴ / 100.
        return (1e3 * self._rtol / (fastest * end)) ** 0.25 / fastest

    def _blow_up(self) -> FloatingPointError:
        return FloatingPointError(
            f"The solution blew up at t = {self._time:.6g}: it, or its rate, is no longer finite. "
            "Either the law diverges from this initial condition, or it divides by zero, or the "
            "grid is too coarse for a condition on a wall."
        )


def repeat(
    system: System, state: torch.Tensor, steps: Steps, registers: MakeRegisters
) -> torch.Tensor:
    """Take the `steps` of a controller again, so that the result is smooth in the law."""
    end = steps[-1][1] + steps[-1][2]
    for kind, run in groupby(steps, key=lambda step: step[0]):
        method = Rock(system, registers(end)) if kind is Rock else Exponential(system, state)
        for _, time, h, radius in run:
            state = method.step(state, time, h, radius)[0]
    return state
