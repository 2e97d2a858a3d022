"""The trees that a solver evaluates: each species' terms, gathered so as to be cheap and safe."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ._expression import (
    ONE,
    SPATIAL,
    ZERO,
    Node,
    add,
    as_flux,
    flux,
    laplace,
    multiply,
    number,
    power,
)
from ._grid import Grid
from ._parts import Parts

Summands = list[tuple[Node, Node]]  # of weights and what they weigh


def summands(parts: Parts, grid: Grid) -> list[Summands]:
    """Return the summands of each species' rate."""
    return [
        [pair for pair in _summands(parts, s, grid) if ZERO not in pair]
        for s in range(len(parts.fields))
    ]


def rates(parts: Parts, grid: Grid) -> list[Node]:
    """Return each species' rate, which is 0 in cells that do not change."""
    moving = ONE if grid.moving is None else Node("moving")
    return [multiply(total(row), moving) for row in summands(parts, grid)]


def total(row: Summands) -> Node:
    return add(*(multiply(weight, node) for weight, node in row))


def horner(terms: Sequence[tuple[Sequence[int], Node]], variables: Sequence[Node]) -> Node:
    """Return the polynomial with these powers and weights, nested by Horner's rule."""
    if not variables or not terms:
        return add(*(weight for _, weight in terms))
    groups = defaultdict(list)
    for (first, *others), weight in terms:
        groups[first].append((others, weight))
    order = sorted(groups, reverse=True)
    value = horner(groups[order[0]], variables[1:])
    for high, low in zip(order, [*order[1:], 0], strict=True):
        if high:
            lower = horner(groups.get(low, []), variables[1:])
            value = add(lower, multiply(power(variables[0], high - low), value))
    return value


def _summands(parts: Parts, s: int, grid: Grid) -> Iterator[tuple[Node, Node]]:
    u, shifted = parts.fields[s], parts.shifted[s]
    rest = [(_node(weight), term) for weight, term in parts.rest[s] if weight]
    # Negative diffusion has no solution, unless a fourth-order term damps the shortest waves.
    is_damped = any(term.order == 4 for _, term in rest)
    polynomials = {
        axis: [([p], _node(weight)) for p, weight in terms if weight]
        for axis, terms in parts.diffusion[s].items()
    }
    others = defaultdict(list)  # coefficients of the species' own diffusion, by axis
    for weight, term in rest:
        if (found := as_flux(term.expression)) and found[1] == u and not is_damped:
            others[found[2]].append(multiply(weight, found[0]))
        else:
            yield weight, term.conservative

    axis: int | None
    varying = [axis for axis, terms in polynomials.items() if any(p for (p,), _ in terms)]
    if (varying or others) and len(polynomials.keys() | others.keys()) > 1:
        # Only the whole coefficient along an axis can be said to be negative.
        shared, common = polynomials.pop(None, []), others.pop(None, [])
        for axis in range(grid.ndim):
            polynomials[axis] = shared + polynomials.get(axis, [])
            others[axis] += common
    for axis in polynomials | others:
        terms = polynomials.get(axis, [])
        constant = add(*(weight for (p,), weight in terms if not p))
        rising = [([p + 1], multiply(number(1 / (p + 1)), weight)) for (p,), weight in terms if p]
        if others.get(axis) or (rising and grid.is_spectral and not is_damped):
            coefficient = add(horner(terms, [shifted]), *others[axis])
            yield ONE, _cut_off(coefficient, u, axis, constant if grid.is_spectral else ZERO)
            yield constant if grid.is_spectral else ZERO, laplace(u, axis)
        elif rising and not is_damped:
            yield ONE, Node("downhill", (horner([([1], constant), *rising], [shifted]), u), axis)
        else:
            yield constant, laplace(u, axis)
            yield ONE if rising else ZERO, laplace(horner(rising, [shifted]), axis)
    reaction = [(powers, _node(weight)) for powers, weight in parts.reaction[s] if weight]
    yield ONE, horner(reaction, parts.shifted)


def _cut_off(coefficient: Node, u: Node, axis: int | None, less: Node) -> Node:
    """Return ``∇·((max(coefficient, 0) - less) ∇u)``."""
    positive = add(Node("call", (coefficient,), "positive"), multiply(number(-1), less))
    # A map of materials jumps at faces, and layers in series conduct by their harmonic mean.
    is_map = coefficient.ops & SPATIAL == {"array"}
    return Node("series", (positive, u), axis) if is_map else flux(positive, u, axis)


def _node(weight: Any) -> Node:
    return weight if isinstance(weight, Node) else number(weight)
