"""The four ways to hand over snapshots, each brought to ``(n, n_species, *grid)``."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .._torch import as_array
from .._validation import check_integer
from ..pde import as_fields
from ._pairs import Pairs


class Layout(NamedTuple):
    kind: str  # "fields", "rows" or "patches"
    ndim: int
    n_species: int
    grid: tuple[int, ...]  # of a row or a patch; fields may have any

    def read(self, X: np.ndarray, name: str = "X") -> np.ndarray:
        """Return a view of `X` shaped ``(n, n_species, *grid)``."""
        if self.kind == "fields":
            return as_fields(X, self.n_species, self.ndim, name)[0]
        shape = (self.n_species, *self.grid)
        expected = (math.prod(shape),) if self.kind == "rows" else shape[self.n_species == 1 :]
        if X.shape[1:] != expected:
            raise ValueError(
                f"Expected {name} in the layout (n, {', '.join(map(str, expected))}), as "
                f"{self.kind} of shape {shape[self.n_species == 1 :]}; got shape {X.shape}. "
                "Reshape your data, or use rollout, which takes fields."
            )
        return X.reshape(len(X), *shape)

    def stencils(self, patches: np.ndarray) -> np.ndarray:
        """Return the centre of each patch and its neighbours; a narrow axis repeats the centre."""
        for axis, n in enumerate(self.grid, 2):
            patches = patches.take(n // 2 + np.array([-1, 0, 1]) * (n >= 3), axis)
        return patches

    def pairs(self, X: np.ndarray, y: np.ndarray) -> Pairs:
        expected = (len(X), self.n_species)[: 1 + (self.n_species > 1)]
        if y.shape != (expected := expected if self.kind == "patches" else X.shape):
            raise ValueError(f"Expected y in the layout {expected}; got shape {y.shape}.")
        if self.kind == "patches":
            return Pairs(self.read(X), y.reshape(len(y), self.n_species))
        return Pairs(self.read(X), self.read(y, "y"))


def detect_layout(
    X: np.ndarray,
    y: np.ndarray,
    ndim: int | None,
    grid_shape: tuple[int, ...] | None,
    n_species: int,
) -> Layout:
    """Return the layout of training data, or say why it has none."""
    if grid_shape and ndim not in (None, len(grid_shape)):
        raise ValueError(f"ndim={ndim} contradicts grid_shape={grid_shape}. Leave ndim out.")
    if X.ndim >= 2 and y.shape == (len(X), n_species)[: 1 + (n_species > 1)]:
        window = X.shape[1 + (n_species > 1) :]
        if not 1 <= len(window) <= 3 or ndim not in (None, len(window)):
            raise ValueError(
                f"y has one value for each sample, so X was expected in the patch layout (n, "
                f"[n_species,] *window) with {ndim or '1 to 3'} window axes; got shape {X.shape}."
            )
        return Layout("patches", len(window), n_species, window)
    if X.shape != y.shape:
        raise ValueError(
            "Expected X and y of the same shape, in the layout ([n,] [n_species,] *grid), or "
            f"patches (n, *window) with y of shape (n,); got shapes {X.shape} and {y.shape}."
        )
    if grid_shape:
        field_shape = (n_species, *grid_shape)[n_species == 1 :]
        if X.shape[-len(field_shape) :] == field_shape:
            return Layout("fields", len(grid_shape), n_species, ())
        if X.ndim != 2 or X.shape[1] != math.prod(field_shape):
            raise ValueError(
                f"With grid_shape={grid_shape}, expected X in the layout "
                f"(n, {math.prod(field_shape)}); got shape {X.shape}."
            )
        as_fields(X.reshape(len(X), *field_shape), n_species, len(grid_shape), "X")
        return Layout("rows", len(grid_shape), n_species, grid_shape)
    if ndim is None and X.ndim == 2 + (n_species > 1):
        _refuse_mistaken_field(X, y)
    return Layout("fields", ndim or 2, n_species, ())


def _refuse_mistaken_field(X: np.ndarray, y: np.ndarray) -> None:
    """Refuse arrays that would pass for one 2-D field but are something else."""
    is_movie = len(X) > 2 and np.array_equal(y[:-1], X[1:], equal_nan=True)
    if is_movie and not np.array_equal(X, y, equal_nan=True) and np.any(X[:1] != X):
        raise ValueError(
            f"X of shape {X.shape} would be read as one 2-D field, but each row of y is the next "
            "row of X, so this is a movie. Set ndim=1, or grid_shape if its rows are flattened."
        )
    if X.ndim == 2 and X.shape[1] >= max(256, 10 * len(X)):
        raise ValueError(
            f"X of shape {X.shape} has few, very long rows. If they are flattened fields, set "
            "grid_shape; if they are 1-D fields, set ndim=1; if X is one long strip, set ndim=2."
        )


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
