"""What a real experiment does to a movie. Movies here are (time, species, *grid)."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import j0, jn_zeros

# Flaws that any law's movie can have, and how often; a fit should see past all but the last two.
FLAWS = {
    "hot_pixel": 3,
    "saturated": 3,
    "dropped_frames": 3,
    "repeated_frame": 3,
    "reversed": 1,
    "log_times": 1,
}


def frame_times(flaw, n_frames, interval, rng):
    """Return the true times of the frames."""
    ticks = np.arange(n_frames, dtype=float)
    if flaw == "dropped_frames":
        for gap in rng.choice(np.arange(2, n_frames - 1), 1 + (n_frames > 15), replace=False):
            ticks[gap:] += 1
    elif flaw == "repeated_frame":
        ticks[rng.integers(2, n_frames - 1) :] -= 1
    elif flaw == "log_times":
        ticks = np.geomspace(rng.uniform(0.01, 0.1), 1, n_frames) * (n_frames - 1)
    return ticks * interval


def spoil_specimen(flaw, movie, times, dx, law, rng):
    """Apply a flaw that is there before the camera is."""
    if flaw == "immobile":
        still = rng.uniform(0.05, 0.3)
        return (1 - still) * movie + still * movie[0]
    if flaw == "round_cell":
        return _bleached_disc(movie.shape[2:], law.terms[0]["Δ u"] * times, dx, rng)[:, None]
    return movie


def _bleached_disc(shape, spreads, dx, rng):
    """Return the Fourier-Bessel series of diffusion in a closed disc, at each D t in `spreads`."""
    radius, width = rng.uniform(0.38, 0.48) * min(shape) * dx, rng.uniform(1, 1.5)
    k = np.append(0, jn_zeros(1, 24)) / radius
    rings = (np.arange(400) + 0.5) * radius / 400
    modes = j0(np.outer(k, rings))
    start = 1 - rng.uniform(0.5, 0.8) * np.exp(-(rings**2) / (2 * width**2))
    weights = modes @ (start * rings) / (modes**2 @ rings)
    r = np.hypot(*np.ix_(*[(np.arange(n) - (n - 1) / 2) * dx for n in shape]))
    inside = np.tensordot(weights * np.exp(-np.outer(spreads, k**2)), j0(k[:, None, None] * r), 1)
    return np.where(r < radius, inside, rng.uniform(0.05, 0.2))


def per_species(statistic, movie):
    return statistic(movie, axis=(0, *range(2, movie.ndim)), keepdims=True)


def add_noise(movie, noise_kind, level, rng):
    """Add noise of `level` times each species' deviation; Poisson noise takes its own level."""
    if noise_kind == "poisson":
        counts = rng.poisson(movie)
        return counts.astype(np.promote_types(np.min_scalar_type(counts.max()), np.uint16))
    if not level:
        return movie
    noise = rng.normal(size=movie.shape)
    if noise_kind == "correlated":
        noise = gaussian_filter(
            noise, rng.uniform(0.6, 1.5), axes=range(2, movie.ndim), mode="wrap"
        )
    return (movie + level * per_species(np.std, movie) * noise / noise.std()).astype(np.float32)


def spoil_recording(flaw, movie, rng):
    """Apply a flaw of the sensor or of the file."""
    if flaw == "hot_pixel":
        hot = movie.max() + rng.uniform(2, 40) * np.ptp(movie)
        ceiling = np.iinfo(movie.dtype).max if movie.dtype.kind == "u" else np.inf
        movie.flat[rng.choice(movie.size, rng.integers(1, 6))] = min(hot, ceiling)
    elif flaw == "saturated":
        limit = np.quantile(movie[:, 0], rng.uniform(0.8, 0.98), method="lower")
        movie[:, 0] = np.minimum(movie[:, 0], limit)
    elif flaw == "reversed":
        return movie[::-1].copy()
    return movie
