"""Values that a sensor cut off at its upper or lower limit.

Values pile up at such a limit, but they also pile up on a true plateau, at zero counts and on a
wall. What differs is how a cell gets there. Take the *gap* to the limit in the frame just before a
cell reaches it, or just after it leaves. A cell runs into a sensor's limit at full speed, so the
gaps are spread evenly from zero, or noise carries it in and out. It creeps up on a plateau, so they
are tiny or spread over decades. Counts reach zero from one or two, and a jump gives gaps all alike.
"""

import math

import numpy as np

from ._frames import CHUNK_VALUES
from ._snapshots import Recording
from ._yardsticks import CLEAR, ENOUGH, NEGLIGIBLE, USUAL, WILD


def is_clipped(
    recording: Recording, species: int, limit: float, spread: float, is_held: np.ndarray
) -> bool:
    """Whether `limit`, the highest or lowest value of a species, is a sensor's.

    `is_held` marks the frames that hold it. A large movie is judged by a lattice of its values.
    """
    frames, ndim = recording.frames, recording.frames.ndim - 2
    first = np.flatnonzero(recording.follows[1:] & is_held[1:])
    n_values = max(len(first), 1) * math.prod(frames.shape[2:])
    every = slice(None, None, math.ceil((n_values / CHUNK_VALUES) ** (1 / (ndim + 1))))
    before, after = both = np.abs(
        [frames.read(first[every] + i, (every,) * ndim, float)[:, species] - limit for i in (0, 1)]
    )
    arrivals, departures = before[(before > 0) & (after == 0)], after[(before == 0) & (after > 0)]
    # A front may truly advance into nothing, or from the edge of a start that has two levels.
    may_be_front = limit == 0 or len(np.unique(before[:1][before[:1] > 0])) == 1
    gaps = arrivals if may_be_front else np.r_[arrivals, departures]
    levels, counts = np.unique(both[both > 0], return_counts=True)
    if not len(gaps) or (pile := np.sum(both == 0)) < CLEAR * counts[0]:
        return False
    if (dtype := frames.sources[0].dtype).kind in "iu" and limit == np.iinfo(dtype).max:
        return True
    least, small, median, usual = np.quantile(gaps, [0, 1 - USUAL, 0.5, USUAL])
    depth = median * pile / len(gaps)  # how far a cell would go on, in the time that it stays
    is_resolved = least < small and median > CLEAR * least and depth > NEGLIGIBLE * spread
    is_noisy = len(arrivals) < CLEAR * len(departures) < CLEAR**2 * len(arrivals)
    # A pile that stands apart from all other values is empty space, and no cut through them.
    is_apart = levels[0] > WILD * np.ptp(levels[:ENOUGH]) / len(levels[:ENOUGH])
    return bool(is_resolved and (is_noisy or usual < CLEAR * median) and not is_apart)
