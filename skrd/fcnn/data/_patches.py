"""Snapshot pairs cut into one sample for each cell."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from ..._torch import as_array
from ..._validation import check_integer
from ...pde import as_fields


def extract_patches(
    u0: ArrayLike, u1: ArrayLike, *, ndim: int = 2, n_species: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Turn snapshot pairs into the regression that `FCNNRegressor` solves for one step.

    Each interior cell becomes one sample, so a single pair can be cross-validated exactly.

    Parameters
    ----------
    u0, u1 : array-like of shape ([n_pairs,] [n_species,] *grid)
        The earlier and the later snapshots.
    ndim : int, default=2
        Space dimensions.
    n_species : int, default=1
        Coupled fields.

    Returns
    -------
    X : ndarray of shape (n_cells, [n_species,] 3, ..., 3)
        The neighbourhood of each cell in `u0`.
    y : ndarray of shape (n_cells,) or (n_cells, n_species)
        The cell's value in `u1`.

    Examples
    --------
    >>> import numpy as np
    >>> from skrd import extract_patches
    >>> X, y = extract_patches(np.zeros((10, 12)), np.ones((10, 12)))
    >>> X.shape, y.shape
    ((80, 3, 3), (80,))
    """
    ndim, n_species = check_integer(ndim, "ndim", maximum=3), check_integer(n_species, "n_species")
    before = as_fields(as_array(u0, "u0"), n_species, ndim, "u0")[0]
    after = as_fields(as_array(u1, "u1"), n_species, ndim, "u1")[0]
    if before.shape != after.shape:
        raise ValueError(
            f"u0 and u1 must have the same layout; got {np.shape(u0)}, {np.shape(u1)}."
        )
    species = (n_species,) * (n_species > 1)
    windows = sliding_window_view(before, (3,) * ndim, tuple(range(2, 2 + ndim)))  # type: ignore[call-overload]
    X = np.moveaxis(windows, 1, 1 + ndim).copy().reshape(-1, *species, *(3,) * ndim)
    interior: tuple[Any, ...] = (..., *[slice(1, -1)] * ndim)
    y = np.moveaxis(after[interior], 1, -1).copy().reshape(-1, *species)
    return X, y
