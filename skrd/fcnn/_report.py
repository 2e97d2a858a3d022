"""An estimate in physical units: the fitted attributes, and the warnings that go with them."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..exceptions import PoorFitWarning, UndeterminedWarning
from ._basis import Basis
from ._settings import Estimate

POOR_SHARE = 0.3
MAX_CANCELLATION = 1e3  # between the terms of a reaction, before it is written about its middle


def fitted_attributes(
    estimate: Estimate, span: np.ndarray, dx: np.ndarray, dt: float, degree: int | None
) -> dict[str, Any]:
    basis = estimate.basis
    degree = estimate.degree if degree is None else degree
    ones = np.ones(basis.n_species)
    plain = replace(basis, origin=0 * ones, scale=ones, degree=degree)
    units = np.r_[np.repeat(dx**2, basis.diffusion_degree + 1), np.ones(len(plain.powers))] / dt
    to_plain = basis.conversion(plain)
    diffusion, reaction = plain.split(
        (to_plain @ estimate.weights.ravel()).reshape(plain.shape) * units
    )
    errors = np.linalg.norm(to_plain @ estimate.error_factor, axis=1).reshape(plain.shape)
    diffusion_error, reaction_error = plain.split(errors * units)

    centered = plain.with_origin(_printing_origin(estimate, span))
    law_diffusion, law_reaction = centered.split(basis.convert(estimate.weights, centered) * units)
    for array in (diffusion, law_diffusion):
        # Tied axes must be equal to the last digit for the law to print as one Laplacian.
        tied = np.isclose(array, array[:, :1], rtol=1e-13, atol=0)
        array[tied] = np.broadcast_to(array[:, :1], array.shape)[tied]
    return {
        "diffusion_": diffusion[..., 0].copy(),
        "diffusion_stderr_": diffusion_error[..., 0].copy(),
        "diffusion_coef_": diffusion,
        "reaction_powers_": plain.powers.copy(),
        "reaction_coef_": reaction,
        "reaction_coef_stderr_": reaction_error,
        "stencil_": _stencil(diffusion[..., 0] * dt / estimate.substeps / dx**2),
        "degree_": degree,
        "boundary_": estimate.boundary[0]
        if len(set(estimate.boundary)) == 1
        else estimate.boundary,
        "substeps_": estimate.substeps,
        "unexplained_": estimate.unexplained,
        "data_range_": span.T.copy(),
        "n_iter_": estimate.n_iter,
        "_law": (law_diffusion, plain.powers.copy(), law_reaction, centered.origin),
        "_trusted_range": _trusted_range(estimate, span),
        "dx_": dx,
        "dt_": dt,
    }


def warn_about(estimate: Estimate) -> None:
    if estimate.undetermined:
        warnings.warn(
            f"The snapshots leave part of the law undetermined: {'; '.join(estimate.undetermined)}."
            " That part is set to zero. Add snapshots that vary more in space and in value.",
            UndeterminedWarning,
            stacklevel=4,
        )
    if estimate.complaint or estimate.unexplained > POOR_SHARE:
        cause = estimate.complaint or (
            "No reaction-diffusion law fits these snapshots well. Check that y follows X, and "
            "that ndim and n_species match the layout."
        )
        message = f"{estimate.unexplained:.1%} of the change is left unexplained. {cause}"
        warnings.warn(message, PoorFitWarning, stacklevel=4)


def _printing_origin(estimate: Estimate, span: np.ndarray) -> np.ndarray:
    """Return the point to write the law about: for values like 300 ± 5, 0 would cost all digits."""
    basis = estimate.basis
    data = Basis.spanning(span, basis.degree, basis.ndim, basis.diffusion_degree)
    extreme = np.abs(span - basis.origin).max(axis=0) / basis.scale
    terms = np.abs(basis.split(estimate.weights)[1]) @ np.prod(extreme**basis.powers, axis=1)
    size = np.abs(data.split(basis.convert(estimate.weights, data))[1]).sum(axis=1)
    return data.round_origin() if (terms > MAX_CANCELLATION * size).any() else basis.origin


def _trusted_range(estimate: Estimate, span: np.ndarray) -> np.ndarray:
    """Return where terms too small for the fit to see would still be a tenth of the change."""
    headroom = max(0.1 / math.sqrt(max(estimate.unexplained, 1e-30)), 1.0)
    # No polynomial that is bounded on the data grows faster outside it than Chebyshev's.
    radius = math.cosh(math.acosh(headroom) / (estimate.degree + 2))
    radius = 1.0 if estimate.undetermined else radius
    radius = max(radius, 2.0 if estimate.degree <= 3 else 1.3)
    return span.mean(axis=0) + np.outer([-radius, radius], (span[1] - span[0]) / 2)


def _stencil(weights: np.ndarray) -> np.ndarray:
    n_species, ndim = weights.shape
    stencil, middle = np.zeros((n_species, 3**ndim)), 3**ndim // 2
    stencil[:, middle] = 1 - 2 * weights.sum(axis=1)
    strides = 3 ** np.arange(ndim)[::-1]
    stencil[:, middle - strides] = stencil[:, middle + strides] = weights
    return stencil.reshape(n_species, *[3] * ndim)
