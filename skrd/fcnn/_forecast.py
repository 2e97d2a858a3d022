"""Forecasts with a fitted law, and their standard deviations."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from ..pde import Equation, forecast_fields
from ._contract import Estimate
from ._report import boundary_at, equation_at
from .data import SAME_INTERVAL, Snapshots, spans_of
from .stats._noise import Noise, roughness

# Of the start's noise. A deviation from n draws is off by 1 / √(2 n), and small fields afford many.
MIN_DRAWS, MAX_DRAWS = 32, 512
DRAWN_VALUES = 2**17
ROUGH_SIDE = 1024  # cells along an axis; roughness is measured there, to bound its memory
STEP = 0.25  # standard errors: small enough to be linear, and far above the solver's error
LARGEST_STEP = 0.01  # of a parameter's value, for one that the data hardly fixes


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
        boundary = boundary_at(self.estimate, self.estimate.values)
        in_law = any("time" in term.expression.ops for *_, term in self.law.terms)
        return in_law or bool(re.search(r"\bt\b", str(boundary)))

    def at(self, values: np.ndarray) -> Self:
        return replace(self, estimate=replace(self.estimate, values=values))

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

    def deviation(
        self, fields: np.ndarray, fitted_roughness: np.ndarray, start: float, n_steps: int
    ) -> np.ndarray:
        """Return the standard deviation of a forecast about the true field.

        The variance is ``Σₖ (∂f/∂θ · Lₖ)² + E[(f(u + noise) - f(u))²]``. The first part is the
        delta method, where ``L Lᵀ`` is the parameters' covariance. The second is by Monte Carlo.
        """
        estimate, fields = self.estimate, fields.astype(float)
        if not np.isfinite(estimate.covariance).all():
            raise ValueError(
                "return_std needs covariance_, which is not finite. Fit again, with solver='auto' "
                "and on data that determines the parameters."
            )

        def forecast(values: np.ndarray, starts: np.ndarray = fields) -> np.ndarray:
            return self.at(values).run(starts, start, n_steps=n_steps, verbose=False)[:, 0]

        values, mean = estimate.values, forecast(estimate.values)
        variance = 0 * mean
        for direction in _root(estimate.covariance).T:
            variance += _slope(forecast, values, direction, mean) ** 2
        noises = _noises(estimate, fields, fitted_roughness, self.options["mask"])
        rng = np.random.default_rng(0)
        n_draws = int(np.clip(DRAWN_VALUES // fields[0].size, MIN_DRAWS, MAX_DRAWS))
        for part in spans_of((n_draws * any(noises), *fields.shape)):
            starts = np.tile(fields, (part.stop - part.start, *[1] * (fields.ndim - 1)))
            for s, noise in enumerate(noises):
                if noise:
                    signs = torch.from_numpy(rng.choice([-1.0, 1.0], starts[:, s].shape))
                    shaped = noise.correlate(signs, fields.ndim - 2).numpy()
                    starts[:, s] += shaped * noise.scale(starts[:, s])
            errors = forecast(values, starts).reshape(-1, *mean.shape) - mean
            variance += np.square(errors).sum(axis=0) / n_draws
        return np.sqrt(variance)


def fitted_roughness(estimate: Estimate, snapshots: Snapshots) -> np.ndarray:
    """Return each species' roughness in one fitted frame, or 0 if there is no noise to speak of."""
    is_noisy = estimate.noise_std > 1e-5 * np.ptp(estimate.span, axis=0)
    if snapshots.is_patches or not is_noisy.any():
        return np.zeros(snapshots.n_species)
    return np.where(is_noisy, _roughness(snapshots.series[0].read(slice(-1, None))), 0)


def _roughness(fields: np.ndarray) -> np.ndarray:
    middle = (slice(max(n - ROUGH_SIDE, 0) // 2, (n + ROUGH_SIDE) // 2) for n in fields.shape[2:])
    return np.array([roughness(species) for species in fields[:, :, *middle].swapaxes(0, 1)])


def _noises(
    estimate: Estimate, fields: np.ndarray, fitted: np.ndarray, mask: np.ndarray | None
) -> list[Noise | None]:
    """Return each species' noise in `fields`: the fit's, or less if they are plainly smoother."""
    own = _roughness(fields if mask is None else np.where(mask, fields, np.nan))
    noises: list[Noise | None] = []
    for s, std in enumerate(np.broadcast_to(estimate.noise_std, len(own))):
        white = Noise(np.zeros(1), np.array([std**2]), np.empty(0), np.empty(0), 0.0)
        noise = Noise(**estimate.noise_model[s]) if estimate.noise_model else white
        share = np.fmin(own[s] / fitted[s], 1) if fitted[s] else 0  # 1 if gaps hide either
        noises.append(noise if share > 1 / 4 else noise.shrunk(share) if share > 1e-6 else None)
    return noises


def _root(covariance: np.ndarray) -> np.ndarray:
    """Return L with ``L Lᵀ = covariance``, through the correlations so that units do not matter."""
    errors = np.sqrt(np.diagonal(covariance))
    units = np.where(errors > 0, errors, 1)
    variances, directions = np.linalg.eigh(covariance / np.outer(units, units))
    is_real = variances > len(variances) * np.finfo(float).eps
    return errors[:, None] * directions[:, is_real] * np.sqrt(variances[is_real])


def _slope(
    forecast: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    direction: np.ndarray,
    mean: np.ndarray,
) -> np.ndarray:
    """Return a central difference, or a one-sided one where the law fails on the other side."""
    relative = np.max(np.abs(direction) / np.where(values, np.abs(values), np.inf))
    step, slopes = min(STEP, LARGEST_STEP / (relative or 1e-100)), []
    for shift in (step, -step):
        try:
            slopes.append((forecast(values + shift * direction) - mean) / shift)
        except (FloatingPointError, ValueError):
            continue
    return np.mean(slopes, axis=0) if slopes else np.where(np.isnan(mean), np.nan, np.inf)
