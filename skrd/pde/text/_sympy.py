"""Trees as SymPy expressions. Nothing else in skrd imports SymPy, which is slow to load."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy

from .._expression import AXES, Node


def to_sympy(node: Node, field: Callable[[str], Any], ndim: int = 0) -> Any:
    """Convert a tree; `field` gives the SymPy object for the name of a species."""
    space = sympy.symbols(list(AXES[:ndim]))
    args = [to_sympy(arg, field, ndim) for arg in node.args]
    match node.op:
        case "number":
            is_whole = node.label.is_integer() and abs(node.label) < 2**53
            exact = sympy.Integer(int(node.label)) if is_whole else sympy.Float(node.label)
            return sympy.pi if node.label == math.pi else exact
        case "species":
            return field(node.label[1])
        case "array":
            return sympy.Function(node.label.name)(*space)
        case "time":
            return sympy.Symbol("t")
        case "coordinate":
            return space[node.label]
        case "add":
            return sympy.Add(*args)
        case "mul":
            return sympy.Mul(*args)
        case "div":
            return args[0] / args[1]
        case "pow":
            return args[0] ** args[1]
        case "call":
            return getattr(sympy, "Abs" if node.label == "abs" else node.label)(args[0])
        case "derivative":
            return args[0].diff(*zip(space, node.label, strict=False))
        case "laplace":
            return sum(args[0].diff(x, 2) for x in space)
        case "dot":
            return sum(args[0].diff(x) * args[1].diff(x) for x in space)
    axes = space if node.label is None else [space[node.label]]
    return sum((args[0] * args[1].diff(x)).diff(x) for x in axes)


def to_equations(species: Sequence[str], rates: Sequence[Node], ndim: int) -> list[Any]:
    """Return an `Eq` for each species, which is a function of ``(t, x, ...)``."""
    time, *space = sympy.symbols(["t", *AXES[:ndim]])
    fields = {name: sympy.Function(name)(time, *space) for name in species}
    return [
        sympy.Eq(fields[name].diff(time), to_sympy(rate, fields.__getitem__, ndim), evaluate=False)
        for name, rate in zip(species, rates, strict=True)
    ]


def to_symbolic(node: Node) -> Any:
    """Convert a reaction, with a plain symbol for each species."""
    return to_sympy(node, sympy.Symbol)
