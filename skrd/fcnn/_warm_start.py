"""A start for frames so far apart that the reaction changes the field beyond recognition.

The trapezoid rule is then far off, and a Gauss-Newton step from its law overshoots. A trust region
takes short steps instead, from no reaction at all. It needs many, so it sees only a small sample.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import least_squares

from ._movie import Movie
from ._noise import species_rms
from ._pairs import busiest_crop
from ._trial import Trial
from ._windows import Windows

DEGREES = 1, 3  # in turn, since a linear law has no false minima to speak of
SUBSTEPS = 32, 256  # the fewest and the most
MAX_STEPS = 25
MAX_PASSES = 1000
CROP_CELLS, SAMPLE_CELLS = 2**13, 2**15
BLOWN_UP = 1e6  # in place of each residual; infinity would spoil the derivatives


def warm_start(rough: Trial, width: float, substeps: int | None) -> Trial:
    """Return a cubic law with all its terms; only the diffusion of `rough` is of use."""
    part = _busiest_part(rough.movie)
    windows = part.windows(width, [1] * rough.basis.ndim)
    substeps = substeps or int(np.clip(1.5 * rough.stiffness[0], *SUBSTEPS))
    diffusion = rough.weights * (np.arange(rough.basis.shape[1]) < rough.basis.n_diffusion)
    law = replace(rough, movie=part, weights=diffusion, substeps=substeps)
    for degree in DEGREES:
        law = law.in_basis(law.basis.with_degree(min(degree, rough.basis.degree)))
        law = _minimise(law, windows)
    return replace(law, movie=rough.movie)


def _minimise(law: Trial, windows: Windows) -> Trial:
    movie, basis = law.movie, law.basis
    scale = torch.tensor(basis.scale).reshape(-1, *[1] * basis.ndim)
    middle = movie.before.transpose(0, 1).flatten(1).median(dim=1).values.reshape_as(scale)
    spread = torch.maximum(species_rms(movie.before - middle), 1e-3 * scale)

    def compressed(field: torch.Tensor) -> torch.Tensor:
        # So that a few cells that run away do not outweigh all the others.
        return windows(torch.asinh((field - middle) / spread))

    target = compressed(movie.after)
    change = species_rms(target - compressed(movie.before)).clamp(min=1e-9)
    units = np.where(np.arange(basis.shape[1]) < basis.n_diffusion, 1, basis.scale[:, None])

    def residual(x: np.ndarray) -> np.ndarray:
        try:
            forecast = replace(law, weights=x.reshape(basis.shape) * units).advance(movie.before)
        except FloatingPointError:
            return np.full(target.numel(), BLOWN_UP)
        return ((target - compressed(forecast)) / change).flatten().numpy()

    lowest = np.full(basis.shape, -np.inf)
    lowest[:, basis.diffusion_constants] = 0
    start = np.maximum(law.weights / units, lowest + 0.01).ravel()
    n_steps = min(MAX_STEPS, MAX_PASSES // start.size + 1)
    bounds = lowest.ravel(), np.inf
    best = least_squares(residual, start, bounds=bounds, ftol=1e-3, max_nfev=n_steps).x
    return replace(law, weights=best.reshape(basis.shape) * units)


def _busiest_part(movie: Movie) -> Movie:
    """Return a few evenly spread pairs, cropped around the cell that changes most."""
    crop = busiest_crop((movie.after - movie.before).numpy(), CROP_CELLS)
    n_pairs = min(SAMPLE_CELLS // movie.before[0, 0][crop].numel(), len(movie.before))
    chosen = np.linspace(0, len(movie.before) - 1, n_pairs).round().astype(int).tolist()
    part = (chosen, slice(None), *crop)
    mask = None if movie.mask is None else movie.mask[part]
    return Movie(movie.before[part], movie.after[part], [1] * n_pairs, mask, movie.device)
