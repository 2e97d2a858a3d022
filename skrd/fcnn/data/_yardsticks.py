"""Every hand-set number of the screen, and the one statistic that says what is usual."""

import numpy as np

# The quantile that is "usual". Unlike the median it shows noise that only a part of a region has.
USUAL = 0.75
# Times the usual: what noise never reaches. For one value it is 8 to 13 standard deviations.
WILD = 12
# Times the usual, for a statistic of many values, which noise and chaos keep within a factor of 2.
CLEAR = 2.5
# Of the spread of the values: no law changes for less, and rounding and solver errors are less.
NEGLIGIBLE = 1e-3
# Cells or intervals on each side, over which a field and its pace are taken to be smooth.
NEARBY = 4
# The fewest values from which a spread or a share is judged: it is then known to about a fifth.
ENOUGH = 24
# The cells of a frame that stand for all of it. They give its usual surprise to within a tenth.
N_SAMPLED = 256


def quantile(rows: np.ndarray, share: float = USUAL) -> np.ndarray:
    """Return a quantile of the numbers in each row; `np.nanquantile` loops over them in Python."""
    ordered = np.sort(rows, axis=1)
    ranks = (share * (np.count_nonzero(ordered == ordered, axis=1) - 1)).round().astype(int)
    return ordered[np.arange(len(rows)), ranks.clip(0)]
