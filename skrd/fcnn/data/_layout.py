"""The ways to hand over pairs of snapshots, each brought to ``(n, n_species, *grid)``."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...pde import as_fields
from ._mistakes import refuse_colours, refuse_mistaken_field, refuse_shift_on_last_axis


class Layout(NamedTuple):
    kind: str  # "fields", "rows" or "patches"
    ndim: int
    n_species: int
    grid: tuple[int, ...]  # of a row or a patch; fields may have any

    def read(self, X: Any, name: str = "X") -> np.ndarray:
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

    def stencils(self, fields: np.ndarray) -> np.ndarray:
        """Return the fields, or of patches each centre and its neighbours."""
        for axis, n in enumerate(self.grid if self.kind == "patches" else (), 2):
            # A narrow axis repeats the centre.
            fields = fields.take(n // 2 + np.array([-1, 0, 1]) * (n >= 3), axis)
        return fields

    def centers(self, stencils: np.ndarray) -> np.ndarray:
        """Return the fields, or of patches each centre ``(n, n_species)``."""
        if self.kind != "patches":
            return stencils
        return stencils.reshape(*stencils.shape[:2], -1)[..., 3**self.ndim // 2]

    def write(self, stencils: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return a forecast in the layout of `y`, given the shape of `X`."""
        if self.kind == "patches":
            shape = (len(stencils), self.n_species)[: 1 + (self.n_species > 1)]
        return np.ascontiguousarray(self.centers(stencils)).reshape(shape)

    def read_pairs(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return views of both; for patches, `y` becomes ``(n, n_species)``."""
        expected = (len(X), self.n_species)[: 1 + (self.n_species > 1)]
        if y.shape != (expected := expected if self.kind == "patches" else X.shape):
            raise ValueError(f"Expected y in the layout {expected}; got shape {y.shape}.")
        if self.kind == "patches":
            return self.read(X), y.reshape(len(y), self.n_species)
        return self.read(X), self.read(y, "y")


def detect_layout(
    X: Any,
    y: Any,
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
    refuse_shift_on_last_axis(X, y)
    if ndim is None or X.ndim > ndim + 1 + (n_species > 1):
        refuse_colours(X.shape, n_species)
    if ndim is None and X.ndim == 2 + (n_species > 1):
        refuse_mistaken_field(np.asarray(X), np.asarray(y))
    return Layout("fields", ndim or 2, n_species, ())
