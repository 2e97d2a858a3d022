"""Least squares, and the triangular factor of QR, which is all that it needs of its data."""

from collections import defaultdict
from collections.abc import Iterable
from typing import cast

import numpy as np
import torch

FAN_IN = 8


def least_squares(columns: np.ndarray, targets: np.ndarray, rcond: float) -> tuple[np.ndarray, int]:
    """Return the solution and the rank, which do not depend on the units of the columns."""
    norms = np.linalg.norm(columns, axis=0) + 1e-300
    solution, _, rank, _ = np.linalg.lstsq(columns / norms, targets, rcond=rcond)
    return (solution.T / norms).T, int(rank)


def solver_matrix(columns: np.ndarray, rcond: float = 1e-10) -> np.ndarray:
    """Return the matrix that takes any target to its solution."""
    return least_squares(columns, np.eye(len(columns)), rcond)[0]


def r_factor(matrix: np.ndarray) -> np.ndarray:
    """For the small matrices of term selection."""
    return cast(np.ndarray, np.linalg.qr(matrix, mode="r"))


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
            levels[level + 1].append(r_factor(np.vstack(levels.pop(level))))
            level += 1
    return r_factor(np.vstack([factor for level in levels.values() for factor in level]))
