"""Triangular factors of tables too long to hold, taken piece by piece."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch

from ..stats._qr import stacked_factor

FAN_IN = 8  # factors that are merged at a time


def triangular_factor(table: torch.Tensor) -> np.ndarray:
    """Return a square R with ``RᵀR = table @ table.T``, for a table with a column for each cell."""
    r = torch.linalg.qr(table.T, mode="r").R.numpy()
    return np.pad(r, [(0, len(table) - len(r)), (0, 0)]) if len(r) < len(table) else r


def merge_factors(factors: Iterable[np.ndarray]) -> np.ndarray:
    """Return the factor of all the data. Merging as a tree keeps rounding errors from piling up."""
    levels: dict[int, list[np.ndarray]] = defaultdict(list)
    for factor in factors:
        levels[level := 0].append(factor)
        while len(levels[level]) == FAN_IN:
            levels[level + 1].append(stacked_factor(*levels.pop(level)))
            level += 1
    return stacked_factor(*(factor for level in levels.values() for factor in level))
