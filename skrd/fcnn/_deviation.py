"""The standard deviation of a forecast, from the parameters' errors and the start's noise."""

from collections.abc import Callable

import numpy as np
import torch

from ..pde import RTOL
from ._contract import Estimate
from ._forecast import Forecaster
from ._numbers import PLAINLY_SMOOTHER, SMALL
from .data import Snapshots, spans_of
from .stats._noise import Noise, roughness

MIN_DRAWS = 32  # of the noise; a deviation from n draws is off by 1 / √(2 n), here an eighth
SMALL_SAMPLE = 2**17  # values, which take milliseconds: to draw if few, and to measure if many


def deviation(
    forecaster: Forecaster,
    fields: np.ndarray,
    fitted_roughness: np.ndarray,
    start: float,
    n_steps: int,
) -> np.ndarray:
    """Return the standard deviation of a forecast about the true field.

    The variance is ``Σₖ (∂f/∂θ · Lₖ)² + E[(f(u + noise) - f(u))²]``. The first part is the delta
    method, where ``L Lᵀ`` is the parameters' covariance. The second is by Monte Carlo.
    """
    estimate, fields = forecaster.estimate, fields.astype(float)
    if not np.isfinite(estimate.covariance).all():
        raise ValueError(
            "return_std needs covariance_, which is not finite. Fit again, with solver='auto' "
            "and on data that determines the parameters."
        )

    def forecast(values: np.ndarray, starts: np.ndarray = fields) -> np.ndarray:
        return forecaster.at(values).run(starts, start, n_steps=n_steps, verbose=False)[:, 0]

    values, mean = estimate.values, forecast(estimate.values)
    variance = 0 * mean
    for direction in _root(estimate.covariance).T:
        variance += _slope(forecast, values, direction, mean) ** 2
    noises = _noises(estimate, fields, fitted_roughness, forecaster.options["mask"])
    rng, n_draws = np.random.default_rng(0), max(SMALL_SAMPLE // fields.size, MIN_DRAWS)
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
    if snapshots.is_patches or not (is_noisy := _would_show(estimate, 1.0)).any():
        return np.zeros(snapshots.n_species)
    return np.where(is_noisy, _roughness(snapshots.series[0].read(slice(-1, None))), 0)


def _would_show(estimate: Estimate, share: np.ndarray | float) -> np.ndarray:
    """Whether this share of each species' noise variance is above the solver's tolerance."""
    return np.sqrt(share) * estimate.noise_std > RTOL * np.ptp(estimate.span, axis=0)


def _roughness(fields: np.ndarray) -> np.ndarray:
    side = round(SMALL_SAMPLE ** (1 / (fields.ndim - 2)))
    middle = (slice(max(n - side, 0) // 2, (n + side) // 2) for n in fields.shape[2:])
    return np.array([roughness(species) for species in fields[:, :, *middle].swapaxes(0, 1)])


def _noises(
    estimate: Estimate, fields: np.ndarray, fitted: np.ndarray, mask: np.ndarray | None
) -> list[Noise | None]:
    """Return each species' noise in `fields`: the fit's, or less if they are plainly smoother."""
    own = _roughness(fields if mask is None else np.where(mask, fields, np.nan))
    shares = np.divide(own, fitted, out=np.zeros(len(own)), where=fitted != 0)
    shares = np.where(shares < PLAINLY_SMOOTHER, shares, 1)  # 1 too if gaps hide either
    noises: list[Noise | None] = []
    for s, std in enumerate(np.broadcast_to(estimate.noise_std, len(own))):
        white = Noise(np.zeros(1), np.array([std**2]), np.empty(0), np.empty(0), 0.0)
        noise = Noise(**estimate.noise_model[s]) if estimate.noise_model else white
        noises.append(noise.shrunk(shares[s]) if _would_show(estimate, shares)[s] else None)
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
    """Return a central difference, or a one-sided one where the law fails on the other side.

    The step is one standard error, unless the data hardly fixes some parameter.
    """
    relative = np.max(np.abs(direction) / np.where(values, np.abs(values), np.inf))
    step, slopes = SMALL / max(relative, SMALL), []
    for shift in (step, -step):
        try:
            slopes.append((forecast(values + shift * direction) - mean) / shift)
        except (FloatingPointError, ValueError):
            continue
    return np.mean(slopes, axis=0) if slopes else np.where(np.isnan(mean), np.nan, np.inf)
