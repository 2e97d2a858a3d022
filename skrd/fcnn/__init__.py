"""The regressor that finds a law from snapshots."""

from ._regressor import FCNNRegressor
from .data import extract_patches

__all__ = ["FCNNRegressor", "extract_patches"]
