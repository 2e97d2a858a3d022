"""The weak form, which needs no solver: ``∫ φ (u(b) - u(a)) = Σ ∫∫ (-∂)ᵖφ g(u) dt``.

A term's outer derivatives move onto the window φ, and the integral over each interval is that of
the spline through the frames (as in WSINDy: Messenger and Bortz, 2021).
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy.interpolate import make_interp_spline

from ...pde import Grid, Term
from ..families._family import Model
from ..stats._regression import Measured
from ._residual import Part, Residual

SPLINE_DEGREE = 5  # a higher one gains little but noise from the first and last frames
MAX_GAIN = 5  # of a rule's weights, in absolute sum; uneven times can make a spline swing wildly


class WeakForm(Residual):
    n_values = 2**22  # a fit holds about thirty arrays of this size
    n_frames = 32  # shorter runs say little about slow rates

    @property
    def quadrature(self) -> np.ndarray:
        return self._rules[0]

    def grid(self, model: Model) -> Grid:
        """Windows taper at a side that is no mirror, so spectral derivatives may mirror it."""
        grid = super().grid(model)
        if grid.space_order == model.scheme.space_order or grid.mask is not None:
            return grid
        kinds = ["periodic" if first == "periodic" else "neumann" for first, _ in grid.sides]
        return Grid(grid.shape, grid.dx, kinds, space_order="spectral")

    def drive(self, model: Model, frames: torch.Tensor, places: np.ndarray) -> list[list[Part]]:
        grid, times = self.grid(model), self._times(places)
        if not grid.is_spectral and any(np.ndim(c) for c in model.family.constants.values()):
            # Between two materials the law's own scheme averages D as no single term can.
            rates = model.law.rate(frames, grid, times)
            return [[((), field)] for field in rates.unbind(1)]
        sums: list[dict[tuple[int, ...], torch.Tensor]] = [
            defaultdict(lambda: frames.new_zeros(()), {(0,) * len(grid.shape): 0 * field})
            for field in frames.detach().unbind(1)
        ]
        parts: dict[Term, list[Part]] = {}
        for s, weight, term in model.law.terms:
            if term not in parts:
                parts[term] = self._parts(term, frames, grid, times)
            for orders, field in parts[term]:
                sums[s][orders] = torch.add(sums[s][orders], field, alpha=weight)
        return [list(own.items()) for own in sums]

    def columns(self, terms: Sequence[Term], model: Model) -> Measured:
        """Return what each term explains at a weight of 1, as ``(n_terms, n_rows)``."""
        grid = self.grid(model)

        def averages(frames: torch.Tensor) -> torch.Tensor:
            singles = frames.flatten(0, 1)
            times = self._times(np.arange(len(singles)) % self.block.times.size)
            # Every linear term is a derivative of a species, so those are integrated just once.
            known: dict[int, Any] = dict.fromkeys(field.data_ptr() for field in singles.unbind(1))
            each = (self._parts(term, singles, grid, times) for term in terms)
            rows = [self.average(parts, self.quadrature, grid.space_order, known) for parts in each]
            return torch.stack(rows) if rows else self.change(frames)[:0]

        return self.measure(averages)

    def scheme_errors(self, model: Model) -> dict[str, Measured]:
        intervals = self.block.intervals
        # Euler's steps of length h solve u' = f - (h / 2) df/dt, to first order.
        euler = -np.diff(np.eye(len(intervals) + 1), axis=0) * intervals[:, None] / 2
        rules = np.stack([self.quadrature, euler, self._rules[1] - self.quadrature])
        own = self.measure(lambda y: self.explained(model, y, rules))
        errors = {"time": own.map(lambda x: x[1]), "quadrature": own.map(lambda x: x[2])}
        if self.grid(model).space_order == "spectral":
            stencil = self.measure(lambda y: self.explained(model.solved_with(space_order=2), y))
            errors["space"] = Measured(stencil.value - own.value[0], stencil.noise - own.noise[0])
        return errors

    def _parts(
        self, term: Term, frames: torch.Tensor, grid: Grid, times: torch.Tensor
    ) -> list[Part]:
        if self.block.weight is None:
            return term.weak_form(frames, grid, times)
        # A weight spoils the windows' separable form, so the derivatives stay on the data.
        return [((0,) * len(grid.shape), term.evaluate(frames, grid, times))]

    def _times(self, places: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self.block.times.ravel()[places])

    @property
    def _rules(self) -> tuple[np.ndarray, np.ndarray]:
        return _rules(tuple(self.block.intervals.tolist()))


@lru_cache(maxsize=8)
def _rules(intervals: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the best rule that is calm, and one two degrees apart to show its error."""
    degrees = sorted({min(degree, len(intervals)) for degree in range(1, SPLINE_DEGREE + 3, 2)})
    rules: list[np.ndarray] = []
    for degree in degrees:
        rule = _spline_rule(intervals, degree)
        if rules and (np.abs(rule).sum(axis=1) > MAX_GAIN * np.array(intervals)).any():
            break
        rules.append(rule)
    if degrees[len(rules) - 1] > SPLINE_DEGREE:
        return rules[-2], rules[-1]
    lower = [i for i, degree in enumerate(degrees) if degree + 2 <= degrees[len(rules) - 1]]
    return rules[-1], rules[max(lower, default=0)]


def _spline_rule(intervals: tuple[float, ...], degree: int) -> np.ndarray:
    """Return the matrix from values at the frames to their spline's integral over each interval."""
    times = np.r_[0, np.cumsum(intervals)]
    inner = times[(degree + 1) // 2 :][: len(times) - degree - 1]  # the not-a-knot condition
    knots = np.r_[[0] * (degree + 1), inner, [times[-1]] * (degree + 1)]
    spline = make_interp_spline(times, np.eye(len(times)), degree, knots)
    return np.diff(spline.antiderivative()(times), axis=0)
