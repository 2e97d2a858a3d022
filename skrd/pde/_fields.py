"""Users' arrays as ``(n_fields, n_species, *grid)``, and results back in their layout."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._validation import check_integer
from ._expression import Node, array_ndim

MIN_WIDTH = 3


def as_fields(array: np.ndarray, n_species: int, ndim: int, name: str) -> tuple[np.ndarray, bool]:
    """Return a view shaped ``(n_fields, n_species, *grid)``, and whether it was a batch."""
    n_axes = ndim + (n_species > 1)
    layout = f"([n,] {f'{n_species}, ' if n_species > 1 else ''}{', '.join('xyz'[:ndim])})"
    expected = f"Expected {name} in the layout {layout}; got shape {array.shape}."
    if array.ndim not in (n_axes, n_axes + 1) or array.size == 0:
        raise ValueError(
            f"{expected} Set ndim and n_species to match. Reshape your data if need be."
        )
    if n_species > 1 and array.shape[-n_axes] != n_species:
        raise ValueError(
            f"{expected} The species axis comes just before the grid axes: if it is last, "
            f"use np.moveaxis({name}, -1, {-n_axes})."
        )
    if min(array.shape[-ndim:]) < MIN_WIDTH:
        raise ValueError(
            f"{expected} A grid must be at least {MIN_WIDTH} cells wide. If the last axis holds "
            "species, move it before the grid axes and set n_species."
        )
    is_batch = array.ndim > n_axes
    fields = array if is_batch else array[None]
    return (fields if n_species > 1 else fields[:, None]), is_batch


def likely_ndim(trees: Sequence[Node], n_axes: int, dx: Any, boundary: Any, mask: Any) -> int:
    """Return the number of space dimensions, for a law with these terms.

    `n_axes` counts the axes of the user's array, but for any axis of species.
    """
    lengths = [len(value) for value in (dx, boundary) if np.ndim(value)]
    if fixed := next(iter(lengths), 0) or np.ndim(mask) or array_ndim(trees):
        return check_integer(fixed, "The number of space dimensions", maximum=3)
    sides = list(boundary) if isinstance(boundary, Mapping) else []
    has_z = any(str(side).startswith("z") for side in sides) or any(t.n_axes == 3 for t in trees)
    return 1 if n_axes == 1 else 3 if has_z else 2


def squeeze_frames(frames: np.ndarray, is_batch: bool, is_movie: bool) -> np.ndarray:
    """Drop from the result of `forecast_fields` the axes that the user did not give."""
    return frames.squeeze(tuple(np.flatnonzero([not is_batch, not is_movie, frames.shape[2] == 1])))
