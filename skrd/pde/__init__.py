"""Reaction-diffusion laws and the stepper that runs them. Knows nothing of scikit-learn."""

from ._equation import Equation
from ._simulate import as_fields, forecast, simulate
from .engine._flat_grid import BOUNDARIES, check_boundary
from .engine._rollout import run
from .engine._scheme import MAX_SUBSTEPS, Scheme, stiffness

__all__ = [
    "BOUNDARIES",
    "MAX_SUBSTEPS",
    "Equation",
    "Scheme",
    "as_fields",
    "check_boundary",
    "forecast",
    "run",
    "simulate",
    "stiffness",
]
