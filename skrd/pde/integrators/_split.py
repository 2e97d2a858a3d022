"""A rate sorted into a linear part L, which is a number for each Fourier mode, and the rest N."""

import math
from collections import defaultdict
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .._calculus import is_odd
from .._expression import ONE, Node, add, multiply, split_number
from .._grid import Grid
from .._parts import Parts
from .._rates import Summands, summands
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


# A search for the boundary solves one law many times, for a few steps each.
_known: WeakKeyDictionary[Parts, dict[Any, Any]] = WeakKeyDictionary()


def sorted_rates(parts: Parts, grid: Grid) -> tuple[list[Summands], list[Split]]:
    """Return the summands and the split of each species' rate."""
    known = _known.setdefault(parts, {})
    if (kind := (grid.is_spectral, *(side == "periodic" for side, _ in grid.sides))) not in known:
        rows = summands(parts, grid)
        known[kind] = rows, [_split(*pair, grid) for pair in zip(parts.fields, rows, strict=True)]
    return known[kind]


def _split(u: Node, row: Summands, grid: Grid) -> Split:
    """Sort the rate of species `u`."""
    linear: Derivatives = []
    others: dict[Node, Derivatives] = defaultdict(list)
    plain, other_order = [], 0
    for weight, node in row:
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
    shortest = math.pi if grid.is_spectral else 2
    return math.prod((shortest / dx) ** order for dx, order in zip(grid.dx, orders, strict=True))


def _has_symbol(orders: Orders, part: Node, grid: Grid) -> bool:
    """Whether both a field and its derivative are the same in every mirror of the grid."""
    return any(orders) and all(
        side == "periodic" or not (order % 2 or is_odd(part, axis))
        for axis, (order, (side, _)) in enumerate(zip(orders, grid.sides, strict=True))
    )
