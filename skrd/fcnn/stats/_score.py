"""The one score that chooses among laws, boundaries and kinds of time. Lower is better.

    score = ν log(1 + excess / ν) + Σ prices

`excess` is the whitened sum of squares, less what noise alone would leave. While it is small the
score is minus twice the Gaussian log-likelihood, as in BIC. Once it is large no candidate is true,
and the score turns into Student's: a term must then remove a share of the misfit, not an amount.
ν is `LAW_FREEDOM` for the part of the excess that the terms could remove, else `MISFIT_FREEDOM`.
"""

import numpy as np
from numpy.typing import ArrayLike

# A parameter that is not needed gains this much by chance once in 2,000 times.
PRICE = 12.0
# Added for each power of a monomial beyond the first, so that the lowest degree wins a tie.
DEGREE_PRICE = 2.0
# Added for each step of a term's rarity, since most of the library is rare and few laws use it.
RARITY_PRICE = 10.0
# ν. A misfit is smooth, so it counts as this many independent values however many cells it covers.
MISFIT_FREEDOM = 40.0
# ν for what the terms could remove. Were it as low, a short wrong law would beat a long true one.
LAW_FREEDOM = 200.0
# Of the misfit that no term can remove. Where no law is true, a term that explains less is luck.
WORTHWHILE = 0.05
# Of the change. Sampling a field, or another solver's tolerance, can leave this much unexplained.
NEGLIGIBLE = 3e-4
# A rival that scores within this of the best is over a twentieth as likely, and so not ruled out.
TIE = 6.0


def badness(
    excess: ArrayLike, floor: ArrayLike = 0.0, freedom: float = MISFIT_FREEDOM
) -> np.ndarray:
    """Return the score without its prices. Explaining `floor` pays for just one parameter."""
    scaled = np.asarray(excess) / (1 + np.divide(floor, PRICE))
    return np.minimum(scaled, 0) + freedom * np.log1p(np.maximum(scaled, 0) / freedom)
