"""Values for missing cells, so that a scheme can take steps across them."""

import numpy as np
import torch
from scipy.ndimage import binary_dilation, binary_erosion, distance_transform_edt

MAX_ITERATIONS = 200


def fill_gaps(movie: np.ndarray) -> np.ndarray:
    """Return a copy of `movie`, ``(n_frames, *grid)``, with NaN filled as smoothly as can be.

    The fill minimises the squared second differences, and leans most on the axes along which the
    known values are smoothest. In a densely sampled movie that is time.
    """
    missing = np.isnan(movie)
    if missing.all() or not missing.any():
        return np.nan_to_num(movie.astype(float))
    nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
    values, gaps = torch.from_numpy(movie[tuple(nearest)].astype(float)), torch.from_numpy(missing)
    known = values.masked_fill(gaps, torch.nan)
    roughness = {
        axis: float(known.diff(2, dim=axis).square().nanmean())
        for axis in range(movie.ndim)
        if movie.shape[axis] >= 3
    }
    top = max((value for value in roughness.values() if value > 0), default=1.0)
    weights = {axis: 1 / (value / top + 1e-4) for axis, value in roughness.items() if value >= 0}

    def bending(field: torch.Tensor) -> torch.Tensor:
        total = torch.zeros_like(field)
        for axis, weight in weights.items():
            curvature, n = field.diff(2, dim=axis), field.shape[axis] - 2
            for start, factor in enumerate((1, -2, 1)):
                total.narrow(axis, start, n).add_(curvature, alpha=weight * factor)
        return total.mul_(gaps)

    # Conjugate gradients, on tensors because SciPy's would copy the movie several times a step.
    residual = -bending(values)
    direction, size = residual.clone(), float(residual.square().sum())
    tolerance = 1e-12 * size
    for _ in range(MAX_ITERATIONS):
        if size <= tolerance:
            break
        image = bending(direction)
        step = size / float((direction * image).sum())
        values.add_(direction, alpha=step)
        previous, size = size, float(residual.sub_(image, alpha=step).square().sum())
        direction.mul_(size / previous).add_(residual)
    return values.numpy()


def fill_fields(fields: np.ndarray) -> np.ndarray:
    """Fill unrelated fields ``(n_fields, n_species, *grid)``, each from its own cells."""
    filled = np.array([[fill_gaps(species[None])[0] for species in field] for field in fields])
    return filled.astype(fields.dtype)


def in_large_holes(missing: np.ndarray) -> np.ndarray:
    """Mark the cells in and around holes too wide to fill well; `missing` is ``(n, *grid)``."""
    block = np.ones((1, *[3] * (missing.ndim - 1)), bool)
    cores = binary_erosion(missing, block, iterations=2 if missing.ndim == 2 else 1, border_value=1)
    return binary_dilation(cores, block, iterations=3)
