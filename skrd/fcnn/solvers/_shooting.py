"""Multiple shooting, for frames far apart: each is compared with a forecast from the last."""

from contextlib import suppress

import numpy as np
import torch

from ...pde import advance
from .._numbers import SMALL
from ..families._family import Model
from ..stats._regression import Measured
from ._residual import Part, Residual

MAX_COUNT = 256  # Euler steps in an interval; more cannot be told from continuous time
MAX_EVALUATIONS = 2000  # of the rate in one interval; a trial law that needs more has gone astray


class Shooting(Residual):
    n_values = 2**15  # they are solved hundreds of times, and autograd keeps every step
    n_frames = 2

    @property
    def quadrature(self) -> np.ndarray:
        return np.eye(len(self.block.intervals), len(self.block.intervals) + 1)

    def drive(self, model: Model, frames: torch.Tensor, places: np.ndarray) -> list[list[Part]]:
        intervals = self.block.intervals
        numbers = places % (len(intervals) + 1)
        moving = np.flatnonzero(numbers < len(intervals))  # a last frame leads nowhere
        start = frames[moving]
        is_rough = model.schedules is not None
        end = advance(
            model.law,
            self.grid(model.solved_with(space_order=2) if is_rough else model),
            start,
            intervals[numbers[moving]],
            model.scheme.substeps,
            rtol=SMALL if is_rough else model.scheme.rtol,
            start=self.block.times.ravel()[places[moving]],
            max_evaluations=MAX_EVALUATIONS,
            schedule=None if model.schedules is None else model.schedules.setdefault(id(self), []),
        )
        change = torch.zeros_like(frames).index_copy(0, torch.from_numpy(moving), end - start)
        return [[Part(field)] for field in change.unbind(1)]

    def scheme_errors(self, model: Model) -> dict[str, Measured]:
        stencil, count = model.solved_with(space_order=2), model.scheme.substeps
        errors = {}
        with suppress(FloatingPointError):  # a scheme that is unstable did not make the data
            if isinstance(count, int):
                finer = model.solved_with(substeps=count + 1)
                errors["time"] = self._difference(model, finer, count * (count + 1))
                return errors
            if self.grid(model.solved_with(space_order="spectral")).is_spectral:
                errors["space"] = self.space_error(model)
            euler = stencil.solved_with(substeps=MAX_COUNT)
            errors["time"] = self._difference(euler, stencil, MAX_COUNT)
        return errors

    def space_error(self, model: Model) -> Measured:
        stencil, spectral = (model.solved_with(space_order=own) for own in (2, "spectral"))
        return self._difference(stencil, spectral)

    def _difference(self, one: Model, other: Model, factor: float = 1.0) -> Measured:
        """Return `factor` times how much more `one` explains than `other`."""
        return self.measure(lambda y: factor * (self.explained(one, y) - self.explained(other, y)))
