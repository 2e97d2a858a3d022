"""Arithmetic of expression trees on tensors, in few passes over memory.

Measured fields dip below zero by their noise, so a function that ends at zero is continued: roots
and fractional powers of negative values are 0, and so is the logarithm, which keeps ``u log(u)``
continuous.
"""

from collections.abc import Iterator
from typing import Any

import torch

from ._expression import Node
from ._tape import Calls

Value = torch.Tensor | float
Summand = tuple[float, tuple[torch.Tensor, ...]]  # a weight, and up to two factors

_FRESH = ("add", "mul")  # their results are not kept, so the one reader may overwrite them


class Pointwise:
    """Evaluates trees. A subclass gives the `leaf` values, and the `operator` summands."""

    def __init__(self, call: Calls, like: torch.Tensor) -> None:
        self.call, self.like = call, like
        self._kept: dict[Node, Value] = {}

    def leaf(self, node: Node) -> Value:
        raise NotImplementedError

    def operator(self, node: Node, weight: float) -> Iterator[Summand]:
        raise NotImplementedError

    def value(self, node: Node) -> Value:
        """Return the value of `node`, and keep it for later readers."""
        if node.op == "number":
            return node.label
        if node not in self._kept:
            self._kept[node] = self._compute(node)
        return self._kept[node]

    def tensor(self, value: Value) -> torch.Tensor:
        return value if isinstance(value, torch.Tensor) else self.like.new_full((), value)

    def total(self, summands: Iterator[Summand]) -> Value:
        """Add up summands, with one pass for each."""
        total, constant = None, 0.0
        for weight, factors in summands:
            if not factors:
                constant += weight
                continue
            if total is None and not constant and (len(factors) == 1 or weight == 1):
                total = self.call(torch.mul, *(*factors, self.tensor(weight))[:2])
                continue
            if total is None:
                total, constant = self.tensor(constant), 0.0
            self.call.release(total)
            if len(factors) == 1:
                total = self.call(torch.add, total, *factors, alpha=weight)
            else:
                total = self.call(torch.addcmul, total, *factors, value=weight)
        if total is None or not constant:
            return constant if total is None else total
        self.call.release(total)
        return self.call(torch.add, total, self.tensor(constant))

    def summands(self, node: Node, weight: float = 1.0) -> Iterator[Summand]:
        """Yield the parts of ``weight * node``. Each must be used before the next is drawn."""
        if node in self._kept or node.op in ("div", "pow", "call") or not node.args:
            value = self.value(node)
            yield (weight * value, ()) if isinstance(value, float) else (weight, (value,))
        elif node.op == "add":
            for term in node.args:
                yield from self.summands(term, weight)
        elif node.op == "mul":
            yield from self._product(node, weight)
        else:
            yield from self.operator(node, weight)

    def _product(self, node: Node, weight: float) -> Iterator[Summand]:
        factors = []
        for factor in node.args:
            if factor.op == "number":
                weight *= factor.label
            else:
                factors.append(factor)
        if len(factors) == 1:
            yield from self.summands(factors[0], weight)
            return
        tensors, fresh = [], []
        for factor in factors:
            is_fresh = factor.op in _FRESH and factor not in self._kept
            value = self._compute(factor) if is_fresh else self.value(factor)
            if isinstance(value, float):
                weight *= value
                continue
            tensors.append(value)
            fresh += [value] * is_fresh
            if len(tensors) > 2:
                tensors[:2] = [self.call(torch.mul, *tensors[:2])]
                fresh.append(tensors[0])
        yield weight, tuple(tensors)
        for tensor in fresh:
            self.call.release(tensor)

    def _compute(self, node: Node) -> Value:
        if not node.args:
            return self.leaf(node)
        if node.op not in ("div", "pow", "call"):
            return self.total(self.summands(node))
        first, *rest = map(self.value, node.args)
        if node.op == "div":
            return self.call(torch.div, self.tensor(first), self.tensor(rest[0]))
        if node.op == "pow":
            return power(self.tensor(first), rest[0], self.call)
        return function(node.label, self.tensor(first), self.call)


def function(name: str, value: torch.Tensor, call: Any = Calls()) -> torch.Tensor:  # noqa: B008
    """Apply a function that the parser knows, or "positive", which sets negative values to 0."""
    if name == "positive":
        return call(torch.clamp, value, min=0)
    if name == "sqrt":
        return call(torch.sqrt, call(torch.threshold, value, 0, 0))
    if name == "log":  # K/u is infinite at 0, and u log(K/u) must still vanish there
        finite = call(torch.clamp, value, max=torch.finfo(value.dtype).max)
        return call(torch.log, call(torch.threshold, finite, 0, 1))
    return call(getattr(torch, name), value)


def downhill(
    flows: torch.Tensor, gaps: torch.Tensor, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Cut off each flow that runs against its gap, since a negative D(u) would be unstable."""
    # In place the comparison gives floats, which is twice as fast as `torch.where`.
    return torch.mul(flows, (flows * gaps).detach().ge_(0), out=out)


def power(base: torch.Tensor, exponent: Value, call: Any = Calls()) -> torch.Tensor:  # noqa: B008
    if isinstance(exponent, float):
        is_whole = exponent.is_integer()
        if is_whole and exponent > 3:  # torch multiplies only up to the cube, and is slow beyond
            even = power(power(base, 2.0, call), exponent // 2, call)
            return call(torch.mul, even, base) if exponent % 2 else even
        return call(torch.pow, base if is_whole else call(torch.threshold, base, 0, 0), exponent)
    is_whole = call(torch.eq, exponent, call(torch.round, exponent))
    return call(
        torch.pow, call(torch.where, is_whole, base, call(torch.threshold, base, 0, 0)), exponent
    )
