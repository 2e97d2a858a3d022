"""Values for missing cells, so that a scheme can take steps across them."""

import numpy as np
from scipy import sparse
from scipy.ndimage import binary_dilation, binary_erosion, distance_transform_edt
from scipy.sparse.linalg import cg

MAX_ITERATIONS = 100  # enough for gaps several cells wide; `in_large_holes` marks the wider ones
REACH = 6  # cells from the nearest known value; deeper ones just copy it


def fill_gaps(movie: np.ndarray) -> np.ndarray:
    """Return a copy of `movie`, ``(n_frames, *grid)``, with NaN filled as smoothly as can be.

    The fill minimises the squared second differences, and leans most on the axes along which the
    known values are smoothest. In a densely sampled movie that is time. The normal equations are
    solved by conjugate gradients on the missing cells alone, so a few gaps cost little.
    """
    values = np.array(movie, float, order="C")
    missing = np.isnan(values)
    if missing.all() or not missing.any():
        return np.nan_to_num(values)
    weights = _axis_weights(values)
    unknown = _start_from_nearest(values, missing)
    if not weights:
        return values
    blocks, known = zip(*(_bends(values, unknown, *item) for item in weights.items()), strict=True)
    matrix = sparse.vstack(blocks, format="csr")
    normal = (matrix.T @ matrix).tocsr()
    target = -matrix.T @ np.concatenate(known)
    values.ravel()[unknown] += cg(normal, target, rtol=1e-6, maxiter=MAX_ITERATIONS)[0]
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


def _axis_weights(values: np.ndarray) -> dict[int, float]:
    """Return, for each axis that has second differences, one over their typical size."""
    roughness = {}
    for axis in np.flatnonzero(np.array(values.shape) >= 3).tolist():
        bends = np.diff(values, 2, axis)
        if len(bends := bends[bends == bends]):
            roughness[axis] = float(bends @ bends) / len(bends)
    top = max(roughness.values(), default=0.0) or 1.0
    return {axis: (value / top + 1e-4) ** -0.5 for axis, value in roughness.items()}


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
    values: np.ndarray, unknown: np.ndarray, axis: int, weight: float
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the slopes in the unknowns, and the values, of the second differences they touch."""
    stride, flat = values.strides[axis] // values.itemsize, values.ravel()
    sides, stencil = np.array([-1, 0, 1]), weight * np.array([1.0, -2.0, 1.0])
    position = unknown[:, None] // stride % values.shape[axis] + sides
    columns, taps = np.nonzero((position > 0) & (position < values.shape[axis] - 1))
    is_center = np.zeros(values.size, bool)
    is_center[touched := unknown[columns] + stride * sides[taps]] = True
    centers = np.flatnonzero(is_center)
    entries = stencil[taps], (np.searchsorted(centers, touched), columns)
    slopes = sparse.csr_array(entries, shape=(len(centers), len(unknown)))
    return slopes, flat[centers[:, None] + stride * sides] @ stencil
