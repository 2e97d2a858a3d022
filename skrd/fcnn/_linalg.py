"""The triangular factor of a QR decomposition: all that least squares needs of its data."""

from typing import cast

import numpy as np
import torch


def r_factor(matrix: np.ndarray) -> np.ndarray:
    """For the small matrices of term selection."""
    return cast(np.ndarray, np.linalg.qr(matrix, mode="r"))


def triangular_factor(table: torch.Tensor) -> np.ndarray:
    """Return a square R with ``RᵀR = table @ table.T``, for a table with a column for each cell."""
    r = torch.linalg.qr(table.T, mode="r").R.numpy()
    return np.pad(r, [(0, len(table) - len(r)), (0, 0)]) if len(r) < len(table) else r
