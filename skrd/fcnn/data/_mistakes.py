"""Arrays that would pass for snapshots in one layout, but are plainly in another."""

from typing import Any

import numpy as np

TIME_LAST = "Time must be the first axis: use np.moveaxis(movie, -1, 0)."
IMAGE_WIDTH = 16  # cells; beside two axes as long as this, one of 3 or 4 is taken for colours
ALIKE = 1.5  # the factor within which two axes of one image vary alike
N_LOOKED_AT = 64  # cells along each axis
WILD = 0.01  # the share of values at each end that may be hot pixels, and would hide any trend


def refuse_mistaken_field(X: np.ndarray, y: np.ndarray) -> None:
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


def refuse_colours(shape: tuple[int, ...], n_species: int) -> None:
    """Refuse images that have red, green, blue and perhaps opacity on their last axis."""
    is_image = len(shape) >= 3 and min(shape[-3:-1]) >= IMAGE_WIDTH
    if is_image and shape[-1] in (3, 4) and n_species == 1:
        raise ValueError(
            f"The layout of X, {shape}, looks like colour frames, with {shape[-1]} channels last. "
            "Pick one with X[..., 0], or move them before the grid axes and set n_species. If the "
            "last axis is space, set ndim."
        )


def refuse_shift_on_last_axis(X: Any, y: Any) -> None:
    """Refuse ``movie[..., :-1]`` and ``movie[..., 1:]``."""
    if X.ndim < 2 or X.shape[-1] < 2 or not X.size:
        return
    for part in ((0,) * (X.ndim - 1), ...):  # one line settles nearly every case
        before, after = X[part], y[part]
        if not _equal(before[..., 1:], after[..., :-1]):
            return
    # A periodic field that moves by just one cell brings its first cell round to the end.
    if not _equal(X[..., 0], y[..., -1]):
        raise ValueError(f"y is X moved by one along the last axis, of {X.shape}. {TIME_LAST}")


def refuse_time_last(movie: Any) -> None:
    """Refuse a movie ``(n, n, n_frames)``: its first two axes vary alike, and the last drifts."""
    if movie.ndim != 3 or not IMAGE_WIDTH <= movie.shape[0] == movie.shape[1] != movie.shape[2]:
        return
    step = -(-len(movie) // N_LOOKED_AT)
    values = np.asarray(movie[::step, ::step, :: -(-movie.shape[2] // N_LOOKED_AT)], float)
    if not np.isfinite(values).all():
        return
    values = values.clip(*np.quantile(values, [WILD, 1 - WILD]))
    changes = np.array(
        [
            [np.abs(field[lag:] - field[:-lag]).mean() for lag in (1, 2, 4)]
            for field in (values, values.swapaxes(0, 1))
        ]
    )
    if (changes.max(axis=0) < ALIKE * changes.min(axis=0)).all():
        first, last = (_trend(values.mean(axes), values.std(axes)) for axes in ((1, 2), (0, 1)))
        if last > first:
            raise ValueError(
                f"X of shape {movie.shape} seems to have time on its last axis. {TIME_LAST} If it "
                "is first already, pass times, with one for each frame."
            )


def _trend(*profiles: np.ndarray) -> float:
    """Return the net change of the profiles over all their change: 1 if they never turn back."""
    net = sum(abs(profile[-1] - profile[0]) for profile in profiles)
    return float(net / (sum(np.abs(np.diff(profile)).sum() for profile in profiles) or 1))


def _equal(a: Any, b: Any) -> bool:
    return bool(((a == b) | ((a != a) & (b != b))).all())
