"""The immutable tree in which every part of a law is held.

======================  ==================  ===================================
`op`                    `label`             `args`
======================  ==================  ===================================
number                  its value
parameter               its name
species                 (index, name)
array                   an `Array`
coordinate, time        the axis, None
add, mul, div, pow                          the operands
call                    the function        its argument
derivative              orders (x, y, z)    what is differentiated
laplace                                     the same
flux                    the axis, or None   a and v of ``∇·(a ∇v)``
dot                                         v and w of ``∇v·∇w``
gradient, divergence                        the operand; expansion removes both
series, downhill        as for flux         see `Calculus`
======================  ==================  ===================================
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

AXES = "xyz"
MAX_SIZE = 50_000  # nodes in one tree, which bounds the cost of every walk over it
FUNCTIONS: dict[str, Callable[[float], float]] = {
    name: getattr(math, name)
    for name in ["sin", "cos", "tan", "exp", "log", "sqrt", "tanh", "sinh", "cosh", "atan", "erf"]
} | {"abs": abs}
OPERATORS = frozenset(["derivative", "laplace", "flux", "dot", "series", "downhill"])
SPATIAL = frozenset(["species", "array", "coordinate"])  # the leaves that vary in space
VARYING = SPATIAL | {"time"}

_ARITHMETIC: dict[str, Callable[..., float]] = {
    "add": lambda *values: sum(values),
    "mul": lambda *values: math.prod(values),
    "div": operator.truediv,
    "pow": math.pow,
}


@dataclass(frozen=True, eq=False)
class Array:
    """A named constant with a value in each cell."""

    name: str
    values: np.ndarray


class Node:
    """An operation on other nodes; `ops` holds the operations of the whole tree."""

    __slots__ = ("_hash", "args", "label", "op", "ops", "size")

    def __init__(self, op: str, args: tuple["Node", ...] = (), label: Any = None) -> None:
        self.op, self.args, self.label = op, args, label
        size, ops = 1, {op}
        for arg in args:
            size += arg.size
            ops |= arg.ops
        if size > MAX_SIZE:
            raise ValueError(f"An expression may have at most {MAX_SIZE:,} symbols.")
        self.size: int = size
        self.ops: set[str] = ops
        self._hash = hash((op, args, label))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Node)
            and self._hash == other._hash
            and (self.op, self.label, self.args) == (other.op, other.label, other.args)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.args, self.label)  # hashes differ between processes

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))}; {self.label})"

    def has(self, ops: Iterable[str]) -> bool:
        """Whether any of these operations occurs in the tree."""
        return not self.ops.isdisjoint(ops)

    def find(self, op: str) -> Iterator["Node"]:
        """Yield the nodes of one operation, from left to right."""
        if self.op == op:
            yield self
        for arg in self.args:
            if op in arg.ops:
                yield from arg.find(op)

    def replace(self, op: str, rule: Callable[["Node"], "Node"]) -> "Node":
        """Return the tree with `rule` applied to each outermost node of one operation."""
        if self.op == op:
            return rule(self)
        if op not in self.ops:
            return self
        return make(self.op, *(arg.replace(op, rule) for arg in self.args), label=self.label)

    @property
    def order(self) -> int:
        """The highest order of derivative."""
        if not self.has(OPERATORS):
            return 0
        inner = [arg.order for arg in self.args]
        if self.op in ("flux", "series", "downhill"):
            return max(inner[0] + 1, inner[1] + 2)
        if self.op == "derivative":
            return inner[0] + sum(self.label)
        return max(inner) + {"laplace": 2, "dot": 1}.get(self.op, 0)

    @property
    def n_axes(self) -> int:
        """The fewest space dimensions in which the expression has a meaning."""
        axes = [node.label for op in ("coordinate", "flux") for node in self.find(op)]
        axes += [max(np.flatnonzero(node.label)) for node in self.find("derivative")]
        return max((int(axis) + 1 for axis in axes if axis is not None), default=0)


def number(value: float) -> Node:
    return Node("number", label=float(value))


ZERO, ONE = number(0), number(1)


def species(index: int, name: str, *, center: float = 0.0) -> Node:
    """Return a species less its centre."""
    node = Node("species", label=(index, name))
    return Node("add", (node, number(-center))) if center else node


def make(op: str, *args: Node, label: Any = None) -> Node:
    """Return a node, or its value if it is arithmetic on numbers."""
    node = Node(op, args, label)
    is_arithmetic = op in _ARITHMETIC or op == "call"
    if is_arithmetic and all(arg.op == "number" for arg in args):
        return number(as_float(node, {}))
    return node


def add(*terms: Node) -> Node:
    kept = [term for term in terms if term != ZERO]
    return kept[0] if len(kept) == 1 else make("add", *kept)


def multiply(*factors: Node) -> Node:
    kept = [factor for factor in factors if factor != ONE]
    return ZERO if ZERO in kept else kept[0] if len(kept) == 1 else make("mul", *kept)


def power(base: Node, exponent: int) -> Node:
    return ONE if exponent == 0 else base if exponent == 1 else make("pow", base, number(exponent))


def derivative(operand: Node, axis: int, order: int = 1) -> Node:
    """Return a derivative along one axis, merged with any that `operand` is."""
    orders = [0, 0, 0]
    if operand.op == "derivative":
        orders, operand = list(operand.label), operand.args[0]
    orders[axis] += order
    return Node("derivative", (operand,), tuple(orders))


def laplace(operand: Node, axis: int | None = None) -> Node:
    """Return the Laplacian, or its part along one axis."""
    return Node("laplace", (operand,)) if axis is None else derivative(operand, axis, 2)


def flux(coefficient: Node, operand: Node, axis: int | None = None) -> Node:
    """Return ``∇·(coefficient ∇operand)``, or its part along one axis."""
    if coefficient == ONE:
        return laplace(operand, axis)
    return Node("flux", (coefficient, operand), axis)


def array_ndim(trees: Iterable[Node]) -> int | None:
    """Return the number of space dimensions, if an array in one of the trees fixes it."""
    return next((leaf.label.values.ndim for tree in trees for leaf in tree.find("array")), None)


def split_number(node: Node) -> tuple[Node, Node]:
    """Return the number that a product starts with, and the rest."""
    if node.op == "mul" and node.args[0].op == "number":
        return node.args[0], multiply(*node.args[1:])
    return ONE, node


def as_flux(node: Node) -> tuple[Node, Node, int | None] | None:
    """Return the arguments with which `flux` gives `node`, if there are any."""
    if node.op == "flux":
        return node.args[0], node.args[1], node.label
    if node.op == "laplace":
        return ONE, node.args[0], None
    if node.op == "derivative" and sorted(node.label) == [0, 0, 2]:
        return ONE, node.args[0], node.label.index(2)
    return None


def as_monomial(node: Node) -> dict[int, tuple[int, float]] | None:
    """Return the power and the centre of each species, if `node` is a product of such powers."""
    factors = {}
    for factor in () if node == ONE else node.args if node.op == "mul" else (node,):
        exponent, center = 1.0, 0.0
        if factor.op == "pow" and factor.args[1].op == "number":
            factor, exponent = factor.args[0], factor.args[1].label
        if factor.op == "add" and [arg.op for arg in factor.args] == ["species", "number"]:
            factor, center = factor.args[0], -factor.args[1].label
        if factor.op != "species" or factor.label[0] in factors or exponent < 1 or exponent % 1:
            return None
        factors[factor.label[0]] = int(exponent), center
    return factors


def as_float(node: Node, values: Mapping[str, float]) -> float:
    """Evaluate arithmetic on numbers and parameters; raise unless it is real and finite."""
    if node.op == "number":
        return node.label
    if node.op == "parameter":
        return values[node.label]
    operands = [as_float(arg, values) for arg in node.args]
    try:
        value = (FUNCTIONS[node.label] if node.op == "call" else _ARITHMETIC[node.op])(*operands)
    except (ArithmeticError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise FloatingPointError(
            f"Numbers in a law must be real and finite (below 1e308); {node.label or node.op} of "
            f"{' and '.join(f'{operand:g}' for operand in operands)} is not."
        )
    return float(value)
