"""The one score that chooses among laws, boundaries and kinds of time. Lower is better.

    score = ν log(1 + excess / ν) + Σ prices

`excess` is the whitened sum of squares, less what noise alone would leave. While it is small the
score is minus twice the Gaussian log-likelihood, as in BIC. Once it is large no candidate is true,
and the score turns into Student's: a term must then remove a share of the misfit, not an amount.
ν is `LAW_FREEDOM` for the part of the excess that the terms could remove, else `MISFIT_FREEDOM`.
"""

import numpy as np
from numpy.typing import ArrayLike

from .._numbers import MISFIT_FREEDOM, PRICE


def badness(
    excess: ArrayLike, floor: ArrayLike = 0.0, freedom: float = MISFIT_FREEDOM
) -> np.ndarray:
    """Return the score without its prices. Explaining `floor` pays for just one parameter."""
    scaled = np.asarray(excess) / (1 + np.divide(floor, PRICE))
    return np.minimum(scaled, 0) + freedom * np.log1p(np.maximum(scaled, 0) / freedom)
