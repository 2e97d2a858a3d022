"""An estimate as the regressor's fitted attributes, and the warnings that go with it."""

import math
import warnings
from typing import Any

import numpy as np

from .. import exceptions
from ._bound import boundary_at, template_of
from ._contract import Estimate, Settings
from ._numbers import LEAST_GROWTH, MATERIAL
from ._plain_terms import plain_coefficients

MAX_FRAMES_NAMED = 10  # in a warning; the summary has them all


def fitted_attributes(
    estimate: Estimate, settings: Settings, dx: np.ndarray, dt: float
) -> dict[str, Any]:
    """Return the public attributes, given the cell sizes and the interval of a forecast."""
    plain = plain_coefficients(template_of(estimate), estimate, settings, len(dx))
    diffusion, diffusion_error = plain.diffusion[..., 0].copy()
    return {
        **named_attributes(estimate),
        "diffusion_": diffusion,
        "diffusion_stderr_": diffusion_error,
        "diffusion_coef_": plain.diffusion[0],
        "reaction_powers_": plain.powers.copy(),
        "reaction_coef_": plain.reaction[0],
        "reaction_coef_stderr_": plain.reaction[1],
        "stencil_": _stencil(diffusion * dt / dx**2, estimate.substeps),
        "degree_": plain.degree,
        "boundary_": boundary_at(estimate, estimate.values),
        "substeps_": estimate.substeps,
        "unexplained_": float(estimate.unexplained),
        "data_range_": estimate.span.T.copy(),
        "n_iter_": estimate.n_iter,
        "dx_": dx,
        "dt_": dt,
        "_trusted_range": _trusted_range(estimate, plain.degree, bool(settings.equations)),
    }


def named_attributes(estimate: Estimate) -> dict[str, Any]:
    """Return the attributes that hold for any kind of law."""
    errors = np.sqrt(np.diagonal(estimate.covariance))
    return {
        "parameters_": dict(zip(estimate.names, estimate.values.tolist(), strict=True)),
        "parameters_stderr_": dict(zip(estimate.names, errors.tolist(), strict=True)),
        "covariance_": estimate.covariance,
        "alternatives_": [(text, float(distance)) for text, distance in estimate.alternatives],
        "source_": estimate.source,
        "space_order_": estimate.space_order,
        "_estimate": dict(vars(estimate)),
    }


def warn_about(estimate: Estimate) -> None:
    complaints = list(estimate.complaints)
    if frames := estimate.omissions.get("frames"):
        n_more = len(frames) - MAX_FRAMES_NAMED
        more = [f"summary() names {n_more} more."] * (n_more > 0)
        complaints.insert(0, ("BadFrameWarning", " ".join(frames[:MAX_FRAMES_NAMED] + more)))
    for category, message in complaints:
        warnings.warn(message, getattr(exceptions, category), stacklevel=4)


def warn_about_start(estimate: Estimate, trusted: np.ndarray, span: np.ndarray) -> None:
    """Warn of what cannot be trusted in a forecast from fields with this `span` of values."""
    low, high = trusted
    if (outside := (span[0] < low) | (span[1] > high)).any():
        s = int(outside.argmax())
        warnings.warn(
            f"X ranges over [{span[0, s]:.4g}, {span[1, s]:.4g}], but the fitted reaction can "
            f"be trusted only on [{low[s]:.4g}, {high[s]:.4g}]. Fit on data that covers X.",
            exceptions.ExtrapolationWarning,
            stacklevel=4,
        )
    if sides := estimate.open_sides:
        warnings.warn(
            f"No boundary condition explains the data at {', '.join(sides)}, as in a crop or "
            "at a driven surface, so the forecast will go wrong from there. If you know the "
            "condition, set boundary.",
            exceptions.BoundaryWarning,
            stacklevel=4,
        )


def _trusted_range(estimate: Estimate, degree: int, is_given: bool) -> np.ndarray:
    """Return where a term too small for the fit to see would still be too small to matter.

    Such a term is at most as large as the residual, and two degrees above the law, which is the
    next of either parity. No polynomial grows faster outside the data than Chebyshev's, which at r
    half-ranges from the middle has grown by ``T_n(r) = cosh(n acosh r)``.
    """
    span = estimate.span
    if is_given:  # the user vouches for the form, so there are no such terms
        return np.outer([-np.inf, np.inf], np.ones(span.shape[1]))
    is_open = any(category == "UndeterminedWarning" for category, _ in estimate.complaints)
    unseen = math.inf if is_open else max(math.sqrt(estimate.unexplained), np.finfo(float).eps)
    radius = math.cosh(math.acosh(max(MATERIAL / unseen, LEAST_GROWTH)) / (degree + 2))
    return span.mean(axis=0) + np.outer([-radius, radius], (span[1] - span[0]) / 2)


def _stencil(weights: np.ndarray, substeps: int | str) -> np.ndarray:
    """Return one sub-step's kernel; in continuous time, of the longest step that is stable."""
    n_species, ndim = weights.shape
    if isinstance(substeps, str):
        substeps = max(math.ceil(2 * weights.sum(axis=1).max()), 1)
    stencil, middle = np.zeros((n_species, 3**ndim)), 3**ndim // 2
    stencil[:, middle] = 1 - 2 * weights.sum(axis=1) / substeps
    strides = 3 ** np.arange(ndim)[::-1]
    stencil[:, middle - strides] = stencil[:, middle + strides] = weights / substeps
    return stencil.reshape(n_species, *[3] * ndim)
