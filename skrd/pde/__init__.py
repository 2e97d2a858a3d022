"""Laws, their terms, and the solvers that run them. Knows nothing of scikit-learn."""

from ._advance import advance
from ._boundary import (
    BOUNDARIES,
    allows_spectral,
    bind_boundary,
    boundary_parameters,
    boundary_sides,
)
from ._equation import Equation
from ._fields import as_fields, squeeze_frames
from ._forecast import depends_on_time, forecast_fields
from ._grid import Grid, check_mask
from ._lines import unfolded
from ._options import MAX_SUBSTEPS, RTOL
from ._simulate import simulate
from ._stability import stable_substeps
from ._template import Template
from .terms import Term, calculus, candidates

__all__ = [
    "BOUNDARIES",
    "MAX_SUBSTEPS",
    "RTOL",
    "Equation",
    "Grid",
    "Template",
    "Term",
    "advance",
    "allows_spectral",
    "as_fields",
    "bind_boundary",
    "boundary_parameters",
    "boundary_sides",
    "calculus",
    "candidates",
    "check_mask",
    "depends_on_time",
    "forecast_fields",
    "simulate",
    "squeeze_frames",
    "stable_substeps",
    "unfolded",
]
