"""Krogstad's exponential Runge-Kutta method of fourth order, for ``u_t = L u + N(u, t)``.

L holds each species' linear derivatives with constant weights. It is a number for each Fourier
mode, and is integrated exactly, however stiff. With z = hL and ``φ_k(z) = Σ z^j / (j + k)!``:

    a = exp(z/2) u + (h/2) φ₁(z/2) N(u)
    b = a + h φ₂(z/2) (N(a) - N(u))
    c = exp(z) u + h φ₁ N(u) + 2h φ₂ (N(b) - N(u))
    u' = exp(z) u + h φ₁ N(u) + h (2φ₂ - 4φ₃) (N(a) + N(b) - 2N(u)) + h (4φ₃ - φ₂) (N(c) - N(u))

A step is taken whole and as two halves. Their difference is the error, and Richardson's
extrapolation removes its leading part.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import torch

from .._boundary import allows_spectral
from .._calculus import is_odd
from .._expression import ONE, Node, add, multiply, split_number
from .._grid import Grid
from ..terms import Orders, pieces
from ._modes import Modes
from ._system import System

SERIES_BELOW = 0.02  # |z| at which the series and the closed form of φ₃ are both good to 1e-11

Derivatives = list[tuple[Orders, Node]]  # each with its weight


class Split(NamedTuple):
    """One species' rate: the weights of its own derivatives, and of those of other fields."""

    linear: Derivatives
    others: dict[Node, Derivatives]
    other_order: int  # the highest derivative that L leaves out

    @property
    def order(self) -> int:
        return max((sum(orders) for orders, _ in self.linear), default=0)


def split(system: System) -> list[Split]:
    """Sort each species' rate into L and N."""
    grid, splits = system.grid, []
    for u, row in zip(system.parts.fields, system.summands, strict=True):
        linear: Derivatives = []
        others: dict[Node, Derivatives] = defaultdict(list)
        plain, other_order = [], 0
        for weight, node in row:
            found = [(orders, *split_number(part)) for orders, part in pieces(node, grid)]
            if node.order and all(_has_symbol(orders, part, grid) for orders, _, part in found):
                for orders, count, part in found:
                    (linear if part == u else others[part]).append(
                        (orders, multiply(count, weight))
                    )
                if all(part == u for *_, part in found):
                    continue
            else:
                plain.append(multiply(weight, node))
            other_order = max(other_order, node.order)
        if plain or not others:
            others[add(*plain)].append(((0,) * grid.ndim, ONE))
        splits.append(Split(linear, others, other_order))
    return splits


def can_split(grid: Grid) -> bool:
    return allows_spectral(grid.boundary, grid.ndim, grid.mask)


def _has_symbol(orders: Orders, part: Node, grid: Grid) -> bool:
    """Whether both a field and its derivative are the same in every mirror of the grid."""
    return any(orders) and all(
        side == "periodic" or not (order % 2 or is_odd(part, axis))
        for axis, (order, (side, _)) in enumerate(zip(orders, grid.sides, strict=True))
    )


class Exponential:
    reach = float("inf")

    def __init__(self, system: System, splits: list[Split], state: torch.Tensor) -> None:
        self._system, self._modes = system, Modes(system.grid, state.device)
        weights = system.calculus(state, 0.0)

        def symbol(derivatives: Derivatives) -> Any:
            zero = 0 * self._modes.symbol([0] * system.grid.ndim)
            return sum((weights.value(w) * self._modes.symbol(o) for o, w in derivatives), zero)

        self._linear = torch.stack([symbol(part.linear) for part in splits])
        self._fields = system.function([node for part in splits for node in part.others])
        self._symbols = [
            [
                None if derivatives == [((0,) * system.grid.ndim, ONE)] else symbol(derivatives)
                for derivatives in part.others.values()
            ]
            for part in splits
        ]
        self._h = 0.0
        self._weights: list[list[torch.Tensor]] = []
        self._last: tuple[Any, Any] = None, None  # a state and its modes

    @staticmethod
    def cost(stiffness: float) -> int:
        return 11

    def step(
        self, state: torch.Tensor, time: float, h: float, radius: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the state a time `h` later, and an estimate of its error."""
        if abs(h - self._h) > 1e-13 * h:
            self._h, self._weights = h, self._coefficients(h)
        modes = self._last[1] if state is self._last[0] else self._modes.forward(state)
        forcing = self._forcing(state, time)
        whole = self._krogstad(modes, forcing, time, h, self._weights[0])
        half = self._krogstad(modes, forcing, time, h / 2, self._weights[1])
        forcing = self._forcing(self._modes.inverse(half), time + h / 2)
        halves = self._krogstad(half, forcing, time + h / 2, h / 2, self._weights[1])
        correction = torch.sub(halves, whole).div_(15)
        modes = halves + correction
        self._last = self._modes.inverse(modes), modes
        return self._last[0], self._modes.inverse(correction)

    def _krogstad(
        self, u: torch.Tensor, n_u: torch.Tensor, time: float, h: float, w: list[torch.Tensor]
    ) -> torch.Tensor:
        def change(modes: torch.Tensor, fraction: float) -> torch.Tensor:
            return self._forcing(self._modes.inverse(modes), time + fraction * h) - n_u

        a = torch.mul(u, w[0]).addcmul_(n_u, w[1])
        at_a = change(a, 0.5)
        at_b = change(torch.addcmul(a, at_a, w[2]), 0.5)
        base = torch.mul(u, w[3]).addcmul_(n_u, w[4])
        at_c = change(torch.addcmul(base, at_b, w[5]), 1.0)
        return base.addcmul_(at_a + at_b, w[6]).addcmul_(at_c, w[7])

    def _forcing(self, state: torch.Tensor, time: float) -> torch.Tensor:
        """Return the modes of N."""
        modes = self._modes.forward(self._fields(state, time))
        if all(symbols == [None] for symbols in self._symbols):
            return modes
        fields, rates = iter(modes.unbind(1)), []
        for symbols in self._symbols:
            terms = [next(fields) if s is None else next(fields) * s for s in symbols]
            rates.append(sum(terms[1:], terms[0]))
        return rates[0][:, None] if len(rates) == 1 else torch.stack(rates, 1)

    def _coefficients(self, h: float) -> list[list[torch.Tensor]]:
        """Return the eight weights of a step of length h, and of one of h/2."""
        pace = self._system.pace
        length: Any = h if pace is None else h * pace[:, None]
        phis = [_phi(self._linear * (length / parts)) for parts in (1, 2, 4)]
        weights = []
        for (e, p1, p2, p3), (half_e, half_p1, half_p2, _), k in zip(
            phis, phis[1:], (length, length / 2), strict=False
        ):
            row = [half_e, k / 2 * half_p1, k * half_p2, e, k * p1, 2 * k * p2]
            row += [k * (2 * p2 - 4 * p3), k * (4 * p3 - p2)]
            weights.append([weight.to(torch.complex128) for weight in row])
        return weights


def _phi(z: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Return exp(z), φ₁, φ₂ and φ₃."""
    is_small = z.abs() < SERIES_BELOW
    inverse, exponential = 1 / torch.where(is_small, 1, z), z.exp()
    series = [1 / 6 + z * (1 / 24 + z * (1 / 120 + z * (1 / 720 + z / 5040)))]
    series += [1 / 2 + z * series[0]]
    series += [1 + z * series[1]]
    phis = [exponential]
    for first in (1, 1, 1 / 2):
        phis.append(torch.where(is_small, series.pop(), (phis[-1] - first) * inverse))
    return tuple(phis)
