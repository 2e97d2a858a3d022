"""The five-point stencil regressor."""

from ._layout import extract_patches
from ._regressor import FCNNRegressor

__all__ = ["FCNNRegressor", "extract_patches"]
