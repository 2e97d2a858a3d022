"""The explicit Euler step, written once as a list of pointwise operations.

The list depends only on which terms a scheme has. Eager mode replays it in place on fixed
buffers, and the compiler fuses it into one loop that serves any coefficients and any grid.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import groupby
from typing import Any, NamedTuple

import torch

from .._expression import Node
from .._pointwise import downhill, function, power
from ._scheme import Scheme


class Cell(NamedTuple):
    """A species at the cell itself (`side` 0) or at a neighbour (`side` -1 or 1)."""

    species: int
    axis: int = 0
    side: int = 0


class Weight(NamedTuple):
    number: int


class Result(NamedTuple):
    number: int


class Operation(NamedTuple):
    """A call of a function that `torch_function` knows."""

    function: str
    operands: tuple[Any, ...]


class Step:
    """One step of a scheme: `operations` on `weights`, and each species' new value."""

    def __init__(self, scheme: Scheme) -> None:
        self.operations: list[Operation] = []
        self.weights: list[float] = []
        self._squares: dict[Cell, Result] = {}
        self._scheme = scheme
        self._maps = {leaf: Cell(i) for i, leaf in enumerate(scheme.maps, len(scheme.center))}
        self.outputs = [self._new_value(s) for s in range(len(scheme.center))]
        self.outputs += [self._fma(cell, 1.0, None) for cell in self._maps.values()]

    def _new_value(self, s: int) -> Result:
        scheme = self._scheme
        cells = [Cell(i) for i in range(len(scheme.center))]
        value: Any = cells[s]
        # Axes with equal diffusion share one multiplication.
        rows = scheme.diffusion[s].tolist()
        for row, axes in groupby(sorted(range(len(rows)), key=rows.__getitem__), rows.__getitem__):
            neighbours = [Cell(s, axis, side) for axis in axes for side in (-1, 1)]
            if any(row[1:]):
                value = self._add_nonlinear_diffusion(row, cells[s], neighbours, value)
            elif row[0]:
                value = self._call("diffuse", cells[s], self._weight(row[0]), value, *neighbours)
        terms = zip(scheme.powers.tolist(), scheme.coef[s].tolist(), strict=True)
        value = self._add_polynomial([term for term in terms if term[1]], cells, value)
        for index, weight, expression in scheme.other_terms:
            if index == s:
                value = self._fma(self._evaluate(expression), self._weight(weight), value)
        return value if isinstance(value, Result) else self._fma(value, 1.0, None)

    def _evaluate(self, node: Node) -> Any:
        """Return a pointwise expression. Its numbers are weights, so that they need no kernel."""
        if node.op == "number":
            return self._weight(node.label)
        if node.op == "species":
            cell, center = Cell(node.label[0]), self._scheme.center[node.label[0]]
            return self._fma(cell, None, self._weight(center)) if center else cell
        if node in self._maps:
            return self._maps[node]
        exponent = node.args[-1]
        if node.op == "pow" and exponent.op == "number" and exponent.label.is_integer():
            return self._call("power", self._evaluate(node.args[0]), exponent.label)
        operands = [self._evaluate(arg) for arg in node.args]
        if node.op in ("div", "pow", "call"):
            return self._call({"div": "divide", "pow": "power"}.get(node.op, node.label), *operands)
        value, *others = sorted(operands, key=lambda operand: isinstance(operand, Weight))
        for other in others:
            value = self._fma(value, *((None, other) if node.op == "add" else (other, None)))
        return value

    def _add_nonlinear_diffusion(
        self, diffusivity: list[float], cell: Cell, neighbours: list[Cell], value: Any
    ) -> Any:
        # ∇·(D∇u) = ΔΦ(u), where Φ' = D.
        potential = [([k + 1], d / (k + 1)) for k, d in enumerate(diffusivity) if d]
        here = self._add_polynomial(potential, [cell], None)
        for neighbour in neighbours:
            flux = self._fma(here, -1.0, self._add_polynomial(potential, [neighbour], None))
            gap = self._fma(cell, -1.0, neighbour)
            value = self._fma(self._call("downhill", flux, gap), None, value)
        return value

    def _add_polynomial(
        self, terms: list[tuple[list[int], float]], cells: list[Cell], total: Any
    ) -> Any:
        """Return `total` plus a sparse polynomial in `cells`, by Horner's rule."""
        if not terms:
            return total
        if not cells:
            constant = self._weight(sum(weight for _, weight in terms))
            return constant if total is None else self._fma(total, None, constant)
        cell, rest = cells[0], cells[1:]
        groups: dict[int, list[tuple[list[int], float]]] = {}
        for powers, weight in terms:
            groups.setdefault(powers[0], []).append((powers[1:], weight))
        order = sorted(groups, reverse=True)
        if order == [0]:
            return self._add_polynomial(groups[0], rest, total)
        value = self._add_polynomial(groups[order[0]], rest, None)
        for high, lower in zip(order, [*order[1:], 0], strict=True):
            if high:
                addend = self._add_polynomial(groups.get(lower, []), rest, None if lower else total)
                gap = high - lower
                if gap == 2 and isinstance(value, Weight) and addend is not None:
                    value = self._fma(cell, cell, addend, scale=value)
                    continue
                factors = [self._square(cell) for _ in range(gap // 2)] + [cell] * (gap % 2)
                for factor in factors[:-1]:
                    value = self._fma(factor, value, None)
                value = self._fma(factors[-1], value, addend)
        return value

    def _square(self, cell: Cell) -> Result:
        if cell not in self._squares:
            self._squares[cell] = self._fma(cell, cell, None)
        return self._squares[cell]

    def _weight(self, value: float) -> Weight:
        self.weights.append(float(value))
        return Weight(len(self.weights) - 1)

    def _fma(self, a: Any, b: Any, c: Any, scale: Weight | None = None) -> Result:
        return self._call("fma", a, b, c, scale)

    def _call(self, name: str, *operands: Any) -> Result:
        self.operations.append(Operation(name, operands))
        return Result(len(self.operations) - 1)


def torch_function(name: str) -> Callable[..., torch.Tensor]:
    """Return what an operation's `function` does to tensors."""
    return _FUNCTIONS.get(name) or partial(function, name)


def _multiply_add(a: torch.Tensor, b: Any, c: Any, scale: Any) -> torch.Tensor:
    """Return ``a * b * scale + c``, without the operands that are None."""
    product = reduce(torch.mul, [factor for factor in (a, b, scale) if factor is not None])
    return product if c is None else product + c


def _diffuse(
    cell: torch.Tensor, weight: Any, total: torch.Tensor, *neighbours: torch.Tensor
) -> torch.Tensor:
    laplacian = reduce(torch.add, neighbours, cell * -float(len(neighbours)))
    return torch.add(laplacian * weight, total)


def _power(base: Any, exponent: Any) -> torch.Tensor:
    return power(base, exponent) if isinstance(base, torch.Tensor) else base**exponent


_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "fma": _multiply_add,
    "diffuse": _diffuse,
    "downhill": downhill,
    "divide": operator.truediv,
    "power": _power,
}
