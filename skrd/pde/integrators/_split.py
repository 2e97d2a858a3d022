"""A rate sorted into a linear part L, which is a number for each Fourier mode, and the rest N."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .._calculus import is_odd
from .._expression import ONE, Node, add, multiply, split_number
from .._grid import Grid
from .._rates import Summands
from ..terms import Orders, pieces

Derivatives = list[tuple[Orders, Node]]  # each with its weight


class Split(NamedTuple):
    """One species' rate: the weights of its own derivatives, and of those of other fields."""

    linear: Derivatives
    others: dict[Node, Derivatives]
    other_order: int  # the highest derivative that L leaves out

    @property
    def order(self) -> int:
        return max((sum(orders) for orders, _ in self.linear), default=0)


def split(u: Node, summands: Summands, grid: Grid) -> Split:
    """Sort the rate of species `u`."""
    linear: Derivatives = []
    others: dict[Node, Derivatives] = defaultdict(list)
    plain, other_order = [], 0
    for weight, node in summands:
        found = [(orders, *split_number(part)) for orders, part in pieces(node, grid)]
        if all(_has_symbol(orders, part, grid) for orders, _, part in found):
            for orders, count, part in found:
                (linear if part == u else others[part]).append((orders, multiply(count, weight)))
            if all(part == u for *_, part in found):
                continue
        else:
            plain.append(multiply(weight, node))
        other_order = max(other_order, node.order)
    if plain or not others:
        others[add(*plain)].append(((0,) * grid.ndim, ONE))
    return Split(linear, others, other_order)


def largest_symbol(orders: Orders, grid: Grid) -> float:
    """Return a bound on the factor by which a derivative multiplies any mode."""
    return float(np.prod(((np.pi if grid.is_spectral else 2) / np.array(grid.dx)) ** orders))


def _has_symbol(orders: Orders, part: Node, grid: Grid) -> bool:
    """Whether both a field and its derivative are the same in every mirror of the grid."""
    return any(orders) and all(
        side == "periodic" or not (order % 2 or is_odd(part, axis))
        for axis, (order, (side, _)) in enumerate(zip(orders, grid.sides, strict=True))
    )
