"""Values for missing cells, so that a scheme can take steps across them."""

import math

import numpy as np
from scipy import sparse
from scipy.ndimage import binary_dilation, binary_erosion, distance_transform_edt
from scipy.sparse.linalg import cg

from .._numbers import DIFFERENCE_ORDER, LEAST_NOISE, SMALL

MAX_ITERATIONS = 400  # enough for gaps several cells wide; `in_large_holes` marks the wider ones
REACH = 6  # cells from the nearest known value; deeper ones just copy it


def fill_gaps(movie: np.ndarray, rank: int = 0) -> np.ndarray:
    """Return a copy of `movie`, ``(n_frames, *grid)``, with NaN filled as smoothly as can be.

    The fill minimises squared differences, and leans most on the axes along which the known values
    are smoothest. In a densely sampled movie that is time. The normal equations are solved by
    conjugate gradients on the missing cells alone, so a few gaps cost little. With a `rank` of 1,
    the second best order of differences is used, which shows how uncertain the fill is.
    """
    values = np.array(movie, float, order="C")
    missing = np.isnan(values)
    if missing.all() or not missing.any():
        return np.nan_to_num(values)
    stencils = _stencils(values, rank)
    unknown = _start_from_nearest(values, missing)
    if not stencils:
        return values
    blocks, known = zip(*(_bends(values, unknown, *item) for item in stencils.items()), strict=True)
    matrix = sparse.vstack(blocks, format="csr")
    normal = (matrix.T @ matrix).tocsr()
    target = -matrix.T @ np.concatenate(known)
    values.ravel()[unknown] += cg(normal, target, rtol=LEAST_NOISE, maxiter=MAX_ITERATIONS)[0]
    return values


def fill_fields(fields: np.ndarray) -> np.ndarray:
    """Fill unrelated fields ``(n_fields, n_species, *grid)``, each from its own cells."""
    filled = np.array([[fill_gaps(species[None])[0] for species in field] for field in fields])
    return filled.astype(fields.dtype)


def in_large_holes(missing: np.ndarray) -> np.ndarray:
    """Mark the cells in and around holes too wide to fill well; `missing` is ``(n, *grid)``."""
    block = np.ones((1, *[3] * (missing.ndim - 1)), bool)
    cores = binary_erosion(missing, block, iterations=2 if missing.ndim == 2 else 1, border_value=1)
    return binary_dilation(cores, block, iterations=3)


def _stencils(values: np.ndarray, rank: int) -> dict[int, np.ndarray]:
    """Return for each axis the difference that best predicts a known value, over its error.

    A higher order follows clean data better, and a lower one noisy data.
    """
    best: dict[int, tuple[float, int]] = {}
    for axis in range(values.ndim):
        differences, errors = values, []
        for order in range(2, DIFFERENCE_ORDER, 2):
            differences = np.diff(differences, 2, axis)
            if len(known := differences[differences == differences]):
                errors.append(
                    (known @ known / len(known) / math.comb(order, order // 2) ** 2, order)
                )
        if errors:
            best[axis] = sorted(errors)[min(rank, len(errors) - 1)]
    top = max((error for error, _ in best.values()), default=0.0) or 1.0
    return {
        axis: np.diff(np.eye(order + 1), order)[:, 0]
        / math.comb(order, order // 2)
        / math.sqrt(error / top + SMALL**2)
        for axis, (error, order) in best.items()
    }


def _start_from_nearest(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Give each missing cell a nearby value, and return the flat places of those to solve for."""
    places, flat = np.flatnonzero(missing), values.ravel()
    cells = np.unravel_index(places, values.shape)
    for axis, side in np.ndindex(values.ndim, 2):
        beside = list(cells)
        beside[axis] = cells[axis] + 2 * side - 1
        found = np.ravel_multi_index(beside, values.shape, mode="clip")
        is_known = ~missing.ravel()[found]
        flat[places[is_known]] = flat[found[is_known]]
    if not np.isnan(flat[places]).any():
        return places
    nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
    nearest = nearest.reshape(values.ndim, -1)[:, places]
    flat[places] = values[tuple(nearest)]
    return places[np.abs(nearest - cells).max(axis=0) <= REACH]


def _bends(
    values: np.ndarray, unknown: np.ndarray, axis: int, stencil: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the slopes in the unknowns, and the values, of the differences that they touch."""
    stride, flat = values.strides[axis] // values.itemsize, values.ravel()
    half = len(stencil) // 2
    sides = np.arange(-half, half + 1)
    position = unknown[:, None] // stride % values.shape[axis] + sides
    columns, taps = np.nonzero((position >= half) & (position < values.shape[axis] - half))
    is_center = np.zeros(values.size, bool)
    is_center[touched := unknown[columns] + stride * sides[taps]] = True
    centers = np.flatnonzero(is_center)
    entries = stencil[taps], (np.searchsorted(centers, touched), columns)
    slopes = sparse.csr_array(entries, shape=(len(centers), len(unknown)))
    return slopes, flat[centers[:, None] + stride * sides] @ stencil
