"""Values that a sensor cut off at its upper or lower limit.

Values pile up at such a limit, but they also pile up on a true plateau, at zero counts and on a
wall. What differs is how a cell gets there. Take the *gap* to the limit in the frame just before a
cell reaches it, or just after it leaves. A cell runs into a sensor's limit at full speed, or by
noise, so the gaps are spread evenly from zero. It creeps up on a plateau, so they are tiny or
spread over decades. Counts reach zero from one or two, and a jump gives gaps that are all alike.
"""

import numpy as np

from ._frames import spans_of
from ._snapshots import Recording
from ._yardsticks import NEGLIGIBLE

MIN_PILE = 12  # values; symmetry alone puts up to 8 at one extreme of a plane
NOT_ALIKE = 2  # the median gap over the lowest decile; about 5 if they are uniform or half normal
NOT_DECADES = 7  # the top decile over the median, which is then about 2
FEW_LEVELS = 3  # gaps of no more steps than this are what counting or rounding gives
APART = 0.02  # of the range: so wide a void beside a pile is more than a step of the sensor
MAX_GAPS = 4096  # of each chunk


def is_clipped(recording: Recording, species: int, limit: float, spread: float) -> bool:
    """Whether `limit`, the highest or lowest value of a species, is a sensor's."""
    frames, gaps = recording.frames, []
    step, n_at, n_next = np.inf, 0, 0  # to the next level, and the values at each of the two
    for part in spans_of(frames.shape):
        block = slice(max(part.start - 1, 0), part.stop)
        gap = np.abs(frames.read(block, dtype=float)[:, species] - limit)
        gap, linked = gap.reshape(len(gap), -1), recording.follows[block][1:, None]
        is_at, is_off = gap == 0, gap > 0
        if (least := gap.min(initial=np.inf, where=is_off)) < step:
            step, n_next = least, 0
        n_at, n_next = n_at + is_at.sum(), n_next + (gap == step).sum()
        crossings = [gap[:-1][is_off[:-1] & is_at[1:] & linked]]
        if part.start == 0:
            # A front may truly advance into nothing, or from the sharp edge of a flat start.
            is_sharp = gap[0].min(initial=np.inf, where=is_off[0]) > spread / 2
            may_be_front = limit == 0 or (is_at[0].any() and is_sharp)
        if not may_be_front:
            linked = linked & is_at[1:].any(axis=1, keepdims=True)
            crossings.append(gap[1:][is_at[:-1] & is_off[1:] & linked])
        found = np.concatenate(crossings)
        gaps.append(found[:: len(found) // MAX_GAPS + 1])
    if len(found := np.concatenate(gaps)) < MIN_PILE or n_at < 2 * n_next + MIN_PILE:
        return False
    decile, median, top = np.quantile(found, [0.1, 0.5, 0.9])
    source = frames.sources[0]
    if source.dtype.kind in "iu" and limit == np.iinfo(source.dtype).max:
        return True
    is_even = median > NOT_ALIKE * decile and top < NOT_DECADES * median
    # A pile that stands apart from all other values is empty space, and no cut through them.
    return bool(
        is_even and step < APART * spread and median > max(FEW_LEVELS * step, NEGLIGIBLE * spread)
    )
