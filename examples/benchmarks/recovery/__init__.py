"""A seeded test of whether a fit finds the true law, on movies from a solver that is not skrd's.

`laws` draws a law, `solver` solves it on a basis from `bases`, `flaws` spoils the movie, `cases`
puts these together, and `verdicts` compares a fit with the truth.
"""

from .cases import Case, make_case, plan, seeds
from .laws import KINDS
from .verdicts import Verdict, fit, judge

__all__ = ["KINDS", "Case", "Verdict", "fit", "judge", "make_case", "plan", "seeds"]
