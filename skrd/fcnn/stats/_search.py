"""The subset of terms with the best score, by best-first search from backward elimination."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._numbers import LAW_FREEDOM, NUISANCE_SHARE, PRICE, WHITE_SHARE, WORTHWHILE
from ._qr import orthonormal, stacked_factor
from ._score import badness

RANK_TOLERANCE = 1e-14  # a unit column this near to the span of others adds only rounding error
PATIENCE = 8  # subsets are visited until this many in a row bring no better one

Subset = tuple[int, ...]


class Choice(NamedTuple):
    score: float
    subset: Subset
    values: np.ndarray


@dataclass(frozen=True)
class System:
    """Values θ leave an excess of ``‖target - matrix θ‖² + offset``, with a `floor` under it."""

    matrix: np.ndarray
    target: np.ndarray
    offset: float = 0.0
    floor: float = 0.0
    misfit: float = 0.0  # the excess that no values could remove
    noise: np.ndarray | None = None  # R of a draw's columns and target, as a mean over the rows

    @cached_property
    def norms(self) -> np.ndarray:
        norms = np.hypot.reduce(self.matrix, axis=0, initial=0)  # squares of u³⁰ can overflow
        return np.where(norms > 0, norms, 1)

    @cached_property
    def unit(self) -> np.ndarray:
        """The columns at length 1, with a ridge at rounding level so that every subset solves."""
        return np.vstack([self.matrix / self.norms, RANK_TOLERANCE * np.eye(len(self.norms))])

    def badness(self, rss: ArrayLike, carried: ArrayLike = 1.0) -> np.ndarray:
        """`carried` is the variance of a row under the law in question."""
        excess = np.divide(rss, carried) + self.offset
        return badness(excess, np.divide(self.slack, carried), LAW_FREEDOM) + badness(
            self.misfit, self.floor
        )

    def carried(self, members: list[int] | np.ndarray, coef: np.ndarray) -> float:
        """Return a row's variance under the law with these coefficients of the unit columns.

        The weights were made for one law, and another carries more noise or less. Scaling by that
        is the continuously updated estimator (Hansen, Heaton and Yaron, 1996).
        """
        if self.noise is None:
            return 1.0
        left = self.noise[:, -1] - self.noise[:, members] @ (coef / self.norms[members])
        return max(left @ left, WHITE_SHARE)  # no weight trusts the noise to be less

    def lead(self, best: Choice, rival: Choice) -> float:
        """Return how much worse a rival scores, beyond what chance gives if both laws are true.

        Two sums of m squares whose noises have the correlation ρ differ with the variance
        ``4 m (1 - ρ²)``. That is 0 for laws that carry noise alike (as in Vuong, 1989).
        """
        gap = rival.score - best.score
        if self.noise is None:
            return gap
        a, b = (self.noise[:, -1] - self.noise[:, c.subset] @ c.values for c in (best, rival))
        apart = max(1 - (a @ b) ** 2 / ((a @ a) * (b @ b) + 1e-300), 0)
        return max(gap - math.sqrt(2 * PRICE * -self.offset * apart), 0)

    @property
    def slack(self) -> float:
        """What a term must explain before it is more than an error of the scheme or luck."""
        return self.floor + WORTHWHILE * self.misfit

    def without_nuisance(self, n_columns: int) -> Self:
        """Marginalise the last columns, whose values have normal priors of width 1 or less."""
        split = self.matrix.shape[1] - n_columns
        table = np.c_[self.matrix[:, split:], self.matrix[:, :split], self.target]
        most = NUISANCE_SHARE * np.linalg.norm(self.target) + 1e-150
        precisions = np.maximum(self.norms[split:] / most, 1) * np.sqrt(1 + self.slack / PRICE)
        prior = np.eye(n_columns, table.shape[1]) * precisions[:, None]
        rest = stacked_factor(table, prior)[n_columns:, n_columns:]
        return replace(self, matrix=rest[:, :-1], target=rest[:, -1])

    def solve(self, subset: Subset | None = None) -> "Solution":
        subset = tuple(range(len(self.norms))) if subset is None else subset
        q, inverse = orthonormal(self.unit[:, subset])
        projection = self.target @ q[: len(self.target)]
        residual = -q @ projection
        residual[: len(self.target)] += self.target
        return Solution(self, subset, q, inverse, inverse @ projection, residual)


@dataclass(frozen=True)
class Solution:
    """Least squares on the unit columns in `subset`, by QR."""

    system: System
    subset: Subset
    q: np.ndarray
    inverse: np.ndarray  # of R
    coef: np.ndarray
    residual: np.ndarray

    @property
    def rss(self) -> float:
        return float(np.sum(self.residual[: len(self.system.target)] ** 2))  # without the ridge

    @property
    def excess(self) -> float:
        """What is left beyond noise, within the columns' reach and outside it."""
        system = self.system
        return (
            self.rss + system.offset * system.carried(list(self.subset), self.coef) + system.misfit
        )

    @property
    def values(self) -> np.ndarray:
        return self.coef / self.system.norms[list(self.subset)]

    @property
    def covariance(self) -> np.ndarray:
        factor = self.inverse / self.system.norms[list(self.subset), None]
        return factor @ factor.T

    def errors_if_added(self) -> np.ndarray:
        """Return the standard error that each column's value would have beside the subset."""
        unit = self.system.unit
        outside = np.linalg.norm(unit - self.q @ (self.q.T @ unit), axis=0)
        return 1 / np.maximum(outside * self.system.norms, 1e-300)

    def moves(self) -> np.ndarray:
        """Return the sum of squares after dropping member i and adding column j, as ``[i, j]``.

        The last row drops nothing, and the last column adds nothing.
        """
        unit, lengths = self.system.unit, np.linalg.norm(self.inverse, axis=1)
        within = self.q.T @ unit
        outside = unit - self.q @ within
        losses = np.append(self.coef / lengths, 0)[:, None]
        freed = np.vstack([self.inverse @ within / lengths[:, None], np.zeros(unit.shape[1])])
        room = (outside**2).sum(axis=0) + freed**2 + RANK_TOLERANCE**2
        gains = (self.residual @ outside + freed * losses) ** 2 / room
        return np.maximum(self.rss + losses**2 - np.hstack([gains, 0 * losses]), 0)

    def elimination(self, prices: np.ndarray) -> Iterator[tuple[float, float, Subset]]:
        """Yield sums of squares, noise and subsets, dropping each time the least worthwhile.

        A drop is one Gram-Schmidt step on the rows of R⁻¹, so nothing is factorised again.
        """
        members, rows, coef, rss = np.array(self.subset, int), self.inverse, self.coef, self.rss
        yield rss, self.system.carried(members, coef), self.subset
        while len(members):
            variances = np.einsum("ij,ij->i", rows, rows) + 1e-300
            out = (coef**2 / variances / prices[members]).argmin()
            rss += coef[out] ** 2 / variances[out]
            shares, kept = rows @ rows[out] / variances[out], members != members[out]
            rows, coef = (
                (rows - shares[:, None] * rows[out])[kept],
                (coef - shares * coef[out])[kept],
            )
            members = members[kept]
            yield rss, self.system.carried(members, coef), tuple(members.tolist())


def search(system: System, prices: np.ndarray) -> list[Choice]:
    """Return the subsets that were visited, the best first. An infinite price rules a term out.

    Terms may help only together, which adding one at a time would never find. So the search starts
    from backward elimination, once from all the terms up to each price.
    """
    queue: list[tuple[float, Subset]] = [(np.inf, ())]
    limits = np.unique(prices[np.isfinite(prices)]).tolist()
    while limits:
        start = system.solve(tuple(np.flatnonzero(prices <= limits.pop(0)).tolist()))
        if start.excess <= system.floor:  # more terms can now only make a law shorter
            limits = limits[-1:]
        sums, noises, subsets = zip(*start.elimination(prices), strict=True)
        scores = system.badness(sums, noises) + [prices[list(s)].sum() for s in subsets]
        queue += zip(scores.tolist(), subsets, strict=True)
    heapq.heapify(queue)

    visited: dict[Subset, Choice] = {}
    best, n_idle = np.inf, 0
    while queue and n_idle < PATIENCE:
        if (subset := heapq.heappop(queue)[1]) in visited:
            continue
        solution, members = system.solve(subset), list(subset)
        paid, carried = prices[members].sum(), system.carried(members, solution.coef)
        score = float(system.badness(solution.rss, carried) + paid)
        visited[subset] = Choice(score, subset, solution.values)
        best, n_idle = (score, 0) if score < best else (best, n_idle + 1)
        if score >= best + PRICE:  # a runner-up, whose neighbours are further still
            continue

        change = np.append(prices, 0) - np.append(prices[members], 0)[:, None]
        scores = system.badness(solution.moves(), carried) + paid + change
        scores[:, members] = np.inf
        for move in np.argsort(scores, axis=None)[:PATIENCE]:
            out, into = divmod(int(move), scores.shape[1])
            moved = {*subset[:out], *subset[out + 1 :], into} - {len(prices)}
            if np.isfinite(scores[out, into]):
                heapq.heappush(queue, (scores[out, into], tuple(sorted(moved))))
    return sorted(visited.values(), key=lambda choice: choice.score)
