"""Reaction-diffusion laws and the stepper that runs them. Knows nothing of scikit-learn."""

from ._equation import Equation
from ._grid import BOUNDARIES, check_boundary
from ._rollout import run
from ._scheme import MAX_SUBSTEPS, Scheme, stiffness
from ._simulate import as_fields, forecast, simulate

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
