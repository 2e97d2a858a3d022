"""Wild values and defective pixels, found without knowing the law.

A true value of a piecewise smooth field lies near the line through the two values on at least one
of its sides, even at an edge, a cusp or a corner. Its *surprise* is therefore

    d = min |u(0) - 2 u(e) + u(2 e)|  over the directions e,

and it is wild if d is many times what is usual in its frame and among its neighbours. A wild value
does not raise its neighbours' d, since they have other directions, so a sprinkle hides nothing.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from ._frames import CHUNK_VALUES, spans_of
from ._snapshots import Recording

# Times the upper quartile of d. For Gaussian noise that is 8 to 13 standard deviations.
WILD = 12
# Of the spread of the values: no law changes for less, and rounding and solver errors are less.
NEGLIGIBLE = 1e-3
N_SAMPLED = 256  # cells of each frame that give its usual surprise
HALO = 3  # frames or rows: two for d, and one for the neighbours' d
PER_HALO = 8  # a block is at least so many halos long, which bounds what is read twice
BAND_VALUES = 2**18
CACHED_VALUES = 2**16


def find_outliers(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat places of wild values among the frames, and a mask of defective pixels.

    A pixel that is stuck or always too bright agrees with itself in time. It is defective if it is
    wild in space alone in a quarter of the frames, and in at least two.
    """
    frames = recording.frames
    size = math.prod(frames.shape[1:])
    n_frames, n_species, n_rows, *row = frames.shape
    row_size = math.prod(row)
    wild, times_wild = [], np.zeros(size, np.int32)
    # Large frames are cut into bands of rows, so that a block has room for many of them.
    for rows in spans_of(
        (n_rows, row_size), max(BAND_VALUES // n_species, PER_HALO * HALO * row_size)
    ):
        band = _with_halo(rows)
        band_size = (rows.stop - rows.start) * row_size
        length = max(CHUNK_VALUES // (n_species * band_size), PER_HALO * HALO)
        for part in spans_of((n_frames,), length):
            block = _with_halo(part)
            values = frames.read(block, (band,), frames.working_type)
            for s in range(n_species):
                for in_time, places in _wild_places(values[:, s], recording.follows[block]):
                    frame, cell = np.divmod(places, values[0, 0].size)
                    frame, cell = frame + block.start, cell + band.start * row_size
                    is_own = _is_within(frame, part) & _is_within(cell // row_size, rows)
                    cell += s * n_rows * row_size
                    if in_time:
                        wild.append((frame * size + cell)[is_own])
                    else:
                        np.add.at(times_wild, cell[is_own], 1)
    defective = times_wild >= max(len(frames) / 4, 2)
    places = np.sort(np.concatenate(wild))
    return places[~defective[places % size]], defective.reshape(frames.shape[1:])


def _with_halo(part: slice) -> slice:
    return slice(max(part.start - HALO, 0), part.stop + HALO)


def _is_within(numbers: np.ndarray, part: slice) -> np.ndarray:
    return (numbers >= part.start) & (numbers < part.stop)


def _wild_places(movie: np.ndarray, follows: np.ndarray) -> Iterator[tuple[bool, np.ndarray]]:
    """Yield the flat places that are wild in space alone, and then those wild in time too."""
    in_space, in_both = _surprise(movie, follows)
    cells = _spread_cells(movie[0].size)
    sample = np.take(movie.reshape(len(movie), -1), cells, axis=1)
    low, high = (quantile(sample.reshape(1, -1), q)[0] for q in (0.01, 0.99))
    rounding = WILD * np.finfo(movie.dtype).eps * max(abs(low), abs(high))
    runs = np.cumsum(~follows)
    for in_time, surprise in ((False, in_space), (True, in_both)):
        usual = _usual(np.take(surprise.reshape(len(movie), -1), cells, axis=1), rounding)
        bound = np.fmax(WILD * usual, NEGLIGIBLE * (high - low) + rounding).astype(movie.dtype)
        places = np.flatnonzero(surprise.reshape(len(movie), -1) > bound[:, None])
        places = _above_neighbours(surprise, places, runs)
        around = _gather(movie, places, _nearest(movie.ndim - 1), runs)
        own = movie.take(places)
        places = places[(own <= quantile(around, 0.25)) | (own >= quantile(around, 0.75))]
        if in_time:
            places = places[~_is_seed(movie, places, follows, usual)]
        elif movie.ndim == 2:  # the end of a rod may truly be held at any value
            places = places[(places + 1) % movie.shape[1] > 1]
        yield in_time, places


def _surprise(movie: np.ndarray, follows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return d over the directions in space, and over those in space and time."""

    def lower(surprise: np.ndarray, values: np.ndarray, axis: int, unlinked: np.ndarray) -> None:
        surprise, values = surprise.swapaxes(0, axis), values.swapaxes(0, axis)
        slopes = values[1:] - values[:-1]
        slopes[unlinked] = np.nan
        bends = slopes[1:] - slopes[:-1]
        np.abs(bends, out=bends)
        np.fmin(surprise[2:], bends, out=surprise[2:])
        np.fmin(surprise[:-2], bends, out=surprise[:-2])

    in_space = np.full(movie.shape, np.nan, movie.dtype)
    for part in spans_of(movie.shape, CACHED_VALUES):
        for axis in range(1, movie.ndim):
            lower(in_space[part], movie[part], axis, np.zeros(0, int))
    in_both = in_space.copy()
    lower(in_both, movie, 0, np.flatnonzero(~follows[1:]))
    return in_space, in_both


def _spread_cells(n_cells: int) -> np.ndarray:
    """Return up to `N_SAMPLED` cells, by the golden ratio so that no stripe is favoured."""
    if n_cells <= N_SAMPLED:
        return np.arange(n_cells)
    return np.sort((np.arange(N_SAMPLED) * (5**0.5 - 1) / 2 % 1 * n_cells).astype(int))


def _usual(sample: np.ndarray, rounding: float) -> np.ndarray:
    """Return each frame's upper quartile of d, leaving out flat places, which show no noise."""
    sample = np.where(sample > rounding, sample, np.nan)
    is_enough = np.count_nonzero(sample == sample, axis=1) >= WILD
    pooled = quantile(sample.reshape(1, -1), 0.75)
    return np.where(is_enough, quantile(sample, 0.75), pooled)


def _above_neighbours(surprise: np.ndarray, places: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Keep the places whose d is wild beside that of the nearest cells, and of a box of cells.

    A narrow peak that is real lifts all its nearest cells. The box measures the local noise.
    """
    ndim = surprise.ndim - 1
    reach = range(-4, 5) if ndim == 1 else range(-1, 2)  # 26 cells or more in the box
    box = np.array([step for step in product((-1, 0, 1), *[reach] * ndim) if any(step)])
    for steps, share in ((_nearest(ndim), 0.4), (box, 0.75)):
        kept = [places[:0]]
        for part in spans_of((len(places), len(steps))):
            around = _gather(surprise, places[part], steps, runs)
            is_wild = surprise.take(places[part]) > WILD * quantile(around, share)
            kept.append(places[part][is_wild])
        places = np.concatenate(kept)
    return places


def _is_seed(
    movie: np.ndarray, places: np.ndarray, follows: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """Mark the spikes in a first frame that are real: they spread to all the cells around them."""
    frame = places // movie[0].size
    is_seed = ~follows[frame] & np.append(follows[1:], False)[frame]
    runs, steps = np.cumsum(~follows), _nearest(movie.ndim - 1)
    for first in np.unique(frame[is_seed]):
        is_here = frame == first
        now, later = (
            _gather(movie, places[is_here] + lag * movie[0].size, steps, runs) for lag in (0, 1)
        )
        height = movie.take(places[is_here]) - quantile(now, 0.5)
        rise = np.fmin.reduce(np.sign(height)[:, None] * (later - now), axis=1)
        unevenness = np.fmax(np.fmax.reduce(now, 1) - np.fmin.reduce(now, 1), usual[first])
        is_rising = rise > WILD / 4 * np.nan_to_num(unevenness)
        change = (movie[first + 1] - movie[first]).ravel()
        change -= quantile(change[None], 0.5)
        losses = -change[places[is_here] % len(change)]
        for i in np.flatnonzero(is_rising):  # a fair part of what the spike loses must turn up
            gain = np.nansum(change.clip(-rise[i], rise[i]))
            is_rising[i] = WILD * gain * losses[i] > losses[i] ** 2
        # A start that was drawn in a few levels has lone cells of each.
        levels, counts = np.unique(movie[first], return_counts=True)
        is_drawn = len(levels) <= WILD
        is_seed[is_here] = is_rising | is_drawn & np.isin(
            movie.take(places[is_here]), levels[counts > WILD * WILD]
        )
    return is_seed


def _nearest(ndim: int) -> np.ndarray:
    steps = np.eye(ndim + 1, dtype=int)[1:]
    return np.concatenate([steps, -steps])


def _gather(
    field: np.ndarray, places: np.ndarray, steps: np.ndarray, runs: np.ndarray
) -> np.ndarray:
    """Return the values `steps` away from each place; NaN off the grid or in another run."""
    own = np.array(np.unravel_index(places, field.shape))[:, :, None]
    wanted = own + steps.T[:, None]
    found = wanted.clip(0, np.array(field.shape)[:, None, None] - 1)
    is_there = (wanted == found).all(axis=0) & (runs[found[0]] == runs[own[0]])
    return np.where(is_there, field[tuple(found)], np.nan)


def quantile(rows: np.ndarray, share: float) -> np.ndarray:
    """Return a quantile of the numbers in each row; `np.nanquantile` loops over them in Python."""
    ordered = np.sort(rows, axis=1)
    ranks = (share * (np.count_nonzero(ordered == ordered, axis=1) - 1)).round().astype(int)
    return ordered[np.arange(len(rows)), ranks.clip(0)]
