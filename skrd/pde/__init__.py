"""Reaction-diffusion laws and the stepper that runs them. Knows nothing of scikit-learn."""

from ._boundary import (
    BOUNDARIES,
    allows_spectral,
    bind_boundary,
    boundary_parameters,
    boundary_sides,
)
from ._equation import Equation
from ._grid import Grid, check_mask
from ._simulate import as_fields, forecast, simulate
from ._template import Template
from .engine._flat_grid import check_boundary
from .engine._rollout import run
from .engine._scheme import MAX_SUBSTEPS, Scheme, stiffness
from .terms import Term, candidates

__all__ = [
    "BOUNDARIES",
    "MAX_SUBSTEPS",
    "Equation",
    "Grid",
    "Scheme",
    "Template",
    "Term",
    "allows_spectral",
    "as_fields",
    "bind_boundary",
    "boundary_parameters",
    "boundary_sides",
    "candidates",
    "check_boundary",
    "check_mask",
    "forecast",
    "run",
    "simulate",
    "stiffness",
]
