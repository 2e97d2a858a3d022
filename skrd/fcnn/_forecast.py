"""Forecasts with a fitted law."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..pde import Equation, depends_on_time, forecast_fields
from ._bound import boundary_at, equation_at
from ._contract import Estimate
from .data import SAME_INTERVAL, fill_fields


@dataclass(frozen=True)
class Forecaster:
    """Runs an estimate's law on fields ``(n_fields, n_species, *grid)``.

    `options` are the arguments of `simulate` that every forecast shares, `dt` among them.
    """

    estimate: Estimate
    options: dict[str, Any]

    @cached_property
    def law(self) -> Equation:
        return equation_at(self.estimate, self.estimate.values)

    @cached_property
    def depends_on_time(self) -> bool:
        return depends_on_time(self.law, boundary_at(self.estimate, self.estimate.values))

    def at(self, values: np.ndarray) -> Self:
        return replace(self, estimate=replace(self.estimate, values=values))

    def without_gaps(self, fields: np.ndarray) -> np.ndarray:
        """Return fields with any NaN inside the mask filled, from cells inside it."""
        gaps, mask = np.isnan(fields), self.options["mask"]
        if not (gaps if mask is None else gaps & mask).any():
            return fields
        return fill_fields(fields if mask is None else np.where(mask, fields, np.nan))

    def run(self, fields: np.ndarray, start: float = 0.0, **when: Any) -> np.ndarray:
        """Return ``(n_fields, n_frames, n_species, *grid)``; `when` is as for `simulate`."""
        estimate = self.estimate
        scheme = {
            "boundary": boundary_at(estimate, estimate.values),
            "substeps": estimate.substeps,
            "space_order": estimate.space_order,
        }
        return forecast_fields(fields, self.law, start=start, **self.options | scheme | when)

    def run_to(self, fields: np.ndarray, times: np.ndarray, start: float = 0.0) -> np.ndarray:
        """Return the frames `times` after the start. Euler steps are no longer than the fit's."""
        substeps, frames = self.estimate.substeps, []
        if isinstance(substeps, str):
            return self.run(fields, start, times=times)
        longest = self.options["dt"] / substeps
        for earlier, later in zip([0, *times], times, strict=False):
            n_steps = math.ceil((later - earlier) / longest * (1 - SAME_INTERVAL))
            dt = (later - earlier) / n_steps if n_steps else longest
            fields = self.run(fields, start + earlier, dt=dt, n_steps=n_steps, substeps=1)[:, 0]
            frames.append(fields)
        return np.stack(frames, axis=1)

    def hindcast(self, fields: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Take each field from the first to the second of its `times`, ``(n_fields, 2)``."""
        durations = times[:, 1] - times[:, 0]
        # Fields share a run if their intervals differ by no more than the rounding of the times.
        keys = np.c_[
            (np.log(durations) / SAME_INTERVAL).round(), times[:, 0] * self.depends_on_time
        ]
        groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        ends = np.empty(fields.shape)
        for group in range(groups.max() + 1):
            places = np.flatnonzero(groups == group)
            duration, start = durations[places].mean(keepdims=True), times[places[0], 0]
            ends[places] = self.run_to(fields[places], duration, start)[:, 0]
        return ends
