"""scikit-learn estimators built on reaction-diffusion equations."""

from . import datasets, equations, exceptions, metrics
from .fcnn import FCNNRegressor, extract_patches
from .pde import Equation, simulate
from .psbc import PSBCClassifier

__version__ = "0.1.0"

__all__ = [
    "Equation",
    "FCNNRegressor",
    "PSBCClassifier",
    "datasets",
    "equations",
    "exceptions",
    "extract_patches",
    "metrics",
    "simulate",
]
