"""Every hand-set number of the screen, and the statistics that say what is usual."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# The quantile that is "usual". Unlike the median it shows noise that only a part of a region has.
USUAL = 0.75
# Times the usual: what noise never reaches. For one value it is 8 to 13 standard deviations.
WILD = 12
# Times the usual: what is clearly more. Noise and chaos keep a statistic within about twice.
CLEAR = 2.5
# Of the spread of the values: no law changes for less, and rounding and solver errors are less.
NEGLIGIBLE = 1e-3
# Cells or intervals on each side, over which a field and its pace are taken to be smooth.
NEARBY = 4
# The fewest values from which a spread or a share is judged: it is then known to about a fifth.
ENOUGH = 24
# The cells, or blocks of cells, that stand for a frame. They give its statistics to about a tenth.
N_SAMPLED = 256
# The level of the test of an interval's length. It applies only to those that stand out in time.
FALSE_ALARM = 1e-3


def quantile(rows: np.ndarray, share: float = USUAL) -> np.ndarray:
    """Return a quantile of the numbers along the last axis; `np.nanquantile` loops in Python."""
    ordered = np.sort(rows, axis=-1)
    ranks = (share * (np.sum(ordered == ordered, -1, keepdims=True) - 1)).round().astype(int)
    return np.take_along_axis(ordered, ranks.clip(0), -1)[..., 0]


def windows(series: np.ndarray, reach: int) -> np.ndarray:
    """Return, along a new last axis, the entries within `reach` of each; NaN beyond the ends."""
    margin = np.full((reach, *series.shape[1:]), np.nan)
    return sliding_window_view(np.concatenate([margin, series, margin]), 2 * reach + 1, axis=0)
