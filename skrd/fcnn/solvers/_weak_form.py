"""The weak form, which needs no solver: ``∫ φ (u(b) - u(a)) = Σ ∫∫ (-∂)ᵖφ g(u) dt``.

A term's outer derivatives move onto the window φ, and the integral over each interval is that of
the spline through the frames (as in WSINDy: Messenger and Bortz, 2021).
"""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from itertools import chain, starmap
from typing import Any

import numpy as np
import torch
from scipy.interpolate import make_interp_spline

from ...pde import Grid, Term, calculus
from .._numbers import DIFFERENCE_ORDER, MAX_GAIN
from ..families._family import Model
from ..stats._regression import Measured
from ._residual import Drive, Part, Residual

SPLINE_DEGREE = DIFFERENCE_ORDER - 1  # of the polynomials that pass for a resolved signal


class WeakForm(Residual):
    n_values = 2**23  # a fit holds about five arrays of this size
    n_frames = 64  # shorter runs say little about slow rates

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

    def drive(
        self, model: Model, frames: torch.Tensor, places: np.ndarray, lowest: int = 0
    ) -> list[list[Part]]:
        """Terms whose order is below the `lowest` are left out."""
        grid, times = self.grid(model), self._times(places)
        if not grid.is_spectral and _has_arrays(model):
            # Between two materials the law's own scheme averages D as no single term can.
            return [[Part(rate)] for rate in model.law.rate(frames, grid, times).unbind(1)]
        fields = calculus(model.law.species, frames, grid, times)
        sums: list[dict[tuple[int, ...], list[Any]]] = [{} for _ in model.law.species]
        for s, weight, term in model.law.terms:
            for orders, factor, tree in self._parts(term, grid) if term.order >= lowest else []:
                sums[s].setdefault(orders, []).append((tree, weight * factor))

        def part(orders: tuple[int, ...], weighted: list[Any]) -> Part:
            if len(weighted) == 1:  # several parts may then share one field
                return Part(fields.field(weighted[0][0]), orders, weighted[0][1])
            total = fields.total(chain.from_iterable(starmap(fields.summands, weighted)))
            return Part(fields.tensor(total).expand(fields.shape), orders)

        nothing = [Part(frames[:, 0], factor=0.0)]
        return [list(starmap(part, own.items())) or nothing for own in sums]

    def columns(self, terms: Sequence[Term], model: Model) -> Measured:
        """Return what each term explains at a weight of 1, as ``(n_terms, n_rows)``."""
        grid = self.grid(model)
        parts = [self._parts(term, grid) for term in terms]

        def drive(frames: torch.Tensor, places: np.ndarray) -> list[list[Part]]:
            field = cache(calculus(terms[0].species, frames, grid, self._times(places)).field)
            return [[Part(field(tree), p, c) for p, c, tree in own] for own in parts]

        if not terms:
            return self.measure(lambda y: self.change(y)[:0])
        return self._measured(drive, self.quadrature, grid)

    def scheme_errors(self, model: Model) -> dict[str, Measured]:
        intervals, grid = self.block.intervals, self.grid(model)
        # Euler's steps of length h solve u' = f - (h / 2) df/dt, to first order.
        euler = -np.diff(np.eye(len(intervals) + 1), axis=0) * intervals[:, None] / 2
        rules = np.stack([euler, self._rules[1] - self.quadrature])
        own = self._measured(partial(self.drive, model), rules, grid)
        errors = {"time": own.map(lambda x: x[0]), "quadrature": own.map(lambda x: x[1])}
        if (doubt := self.block.doubt) is not None:
            moved = (self.rows(model, self.block.frames + doubt) - self.rows(model)).numpy()
            errors["gaps"] = Measured(moved, 0 * moved)
        if grid.is_spectral:
            errors["space"] = self.space_error(model)
        return errors

    def space_error(self, model: Model) -> Measured:
        stencil, spectral = (model.solved_with(space_order=order) for order in (2, "spectral"))
        return self.measure(lambda y: self._transport(stencil, y) - self._transport(spectral, y))

    def _measured(self, drive: Drive, rule: np.ndarray, grid: Grid) -> Measured:
        return self.measure(lambda y: self.averages(drive, y, slice(None), rule, grid.space_order))

    def _transport(self, model: Model, frames: torch.Tensor) -> torch.Tensor:
        """Return what the law explains, less any terms that are the same in every scheme."""
        drive = partial(self.drive, model, lowest=int(not _has_arrays(model)))
        return self.averages(
            drive, frames, slice(None), self.quadrature, self.grid(model).space_order
        )

    def _parts(self, term: Term, grid: Grid) -> list[tuple[tuple[int, ...], float, Any]]:
        # A weight spoils the windows' separable form, so the derivatives then stay on the data.
        return term.weak_form(grid) if self.block.weight is None else [((), 1.0, term.conservative)]

    def _times(self, places: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self.block.times.ravel()[places])

    @property
    def _rules(self) -> tuple[np.ndarray, np.ndarray]:
        return _rules(tuple(self.block.intervals.tolist()))


def _has_arrays(model: Model) -> bool:
    return any(map(np.ndim, model.family.constants.values()))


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
