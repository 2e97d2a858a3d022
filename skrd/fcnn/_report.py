"""An estimate as the regressor's fitted attributes, and the warnings that go with it."""

import math
import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from .. import exceptions
from ..pde import Equation, Template, bind_boundary
from ._contract import Estimate, Settings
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


def template_of(estimate: Estimate) -> Template:
    if estimate.constants:
        return Template(estimate.text, estimate.constants)
    return _template(estimate.text)


def equation_at(estimate: Estimate, values: np.ndarray) -> Equation:
    """Return the law with these values of its parameters."""
    return template_of(estimate).bind(dict(zip(estimate.symbols, values.tolist(), strict=True)))


def boundary_at(estimate: Estimate, values: np.ndarray) -> Any:
    """Return the boundary with these values of the parameters; one name if all axes share it."""
    named = estimate.constants | dict(zip(estimate.symbols, values.tolist(), strict=True))
    boundary = bind_boundary(estimate.boundary, named)
    return boundary[0] if isinstance(boundary, tuple) and len(set(boundary)) == 1 else boundary


def warn_about(estimate: Estimate) -> None:
    complaints = list(estimate.complaints)
    if frames := estimate.omissions.get("frames"):
        n_more = len(frames) - MAX_FRAMES_NAMED
        more = [f"summary() names {n_more} more."] * (n_more > 0)
        complaints.insert(0, ("BadFrameWarning", " ".join(frames[:MAX_FRAMES_NAMED] + more)))
    for category, message in complaints:
        warnings.warn(message, getattr(exceptions, category), stacklevel=4)


_template = lru_cache(maxsize=64)(Template)


def _trusted_range(estimate: Estimate, degree: int, is_given: bool) -> np.ndarray:
    """Return where terms too small for the fit to see would still be a tenth of the change."""
    span = estimate.span
    if is_given:  # the user vouches for the form, so there are no such terms
        return np.outer([-np.inf, np.inf], np.ones(span.shape[1]))
    headroom = max(0.1 / math.sqrt(max(estimate.unexplained, 1e-30)), 1.0)
    # No polynomial that is bounded on the data grows faster outside it than Chebyshev's.
    radius = math.cosh(math.acosh(headroom) / (degree + 2))
    if any(category == "UndeterminedWarning" for category, _ in estimate.complaints):
        radius = 1.0
    radius = max(radius, 2.0 if degree <= 3 else 1.3)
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
