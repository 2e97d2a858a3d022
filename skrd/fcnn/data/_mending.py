"""A run of frames with gaps, made fit for windows that cover every cell."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter, maximum_filter, uniform_filter
from scipy.special import erfcx, ndtri

from .._numbers import HOLE_BLUR
from ..stats._noise import roughness
from ._gaps import fill_gaps, in_large_holes


class Mended(NamedTuple):
    """The fields of a `Block`, for one run."""

    frames: np.ndarray
    gain: np.ndarray
    weight: np.ndarray
    doubt: np.ndarray


def mend(run: np.ndarray, bounds: np.ndarray, mask: np.ndarray | None) -> Mended:
    """`run` is ``(n_frames, n_species, *grid)``, and `bounds` is as from `Series.bounds`."""
    inside = np.ones(run.shape[2:], bool) if mask is None else mask
    nearest = distance_transform_edt(~inside, return_distances=False, return_indices=True)
    gain, run = 1.0 - np.isnan(run), run[..., *nearest]  # so that the outside brings no edge
    holes = in_large_holes(np.isnan(run).any(axis=1))
    doubt, bounds = np.zeros_like(run), np.broadcast_to(bounds, (2, *run.shape))
    for s, movie in enumerate(run.swapaxes(0, 1)):
        if (missing := np.isnan(movie)).any():
            # A filled value repeats the noise of its neighbours, so each of those counts for more.
            share = uniform_filter((missing & ~holes) * 1.0, 2 * HOLE_BLUR + 1)
            gain[:, s] /= 1 - share.clip(max=1 / 2)
            std = roughness(movie) ** 0.5
            best, rival = (_within(fill_gaps(movie, rank), bounds[:, :, s], std) for rank in (0, 1))
            run[:, s], doubt[:, s] = best, best - rival
    weight = np.ones(holes.shape)
    if holes.any():
        widths = [HOLE_BLUR / 2, *[HOLE_BLUR] * inside.ndim]
        clear = 1.0 - maximum_filter(holes, 2 * HOLE_BLUR + 1)
        weight = gaussian_filter(clear, widths, truncate=-ndtri(np.finfo(float).eps))
    return Mended(run, gain, (inside * np.minimum(weight[1:], weight[:-1]))[:, None], doubt)


def _within(filled: np.ndarray, bounds: np.ndarray, std: float) -> np.ndarray:
    """Return each value's mean given that noise took it past a limit, as in Tobin's model.

    Above a limit L that is ``m + σ φ(z) / (1 - Φ(z))``, for the fill m and ``z = (L - m) / σ``.
    """
    for sign, limits in zip((1, -1), bounds, strict=True):
        clipped = np.isfinite(limits)
        unit = std + np.spacing(np.abs(limits[clipped])) + 1e-150
        z = sign * (limits[clipped] - filled[clipped]) / unit
        filled[clipped] += sign * unit * np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))
    return filled
