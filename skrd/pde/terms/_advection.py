"""Transport along one axis, ``u^p u_x``: a drift for p = 0, and Burgers' term for p = 1."""

from collections.abc import Iterator
from functools import cached_property

from .._expression import ONE, Node, as_monomial, derivative, multiply, number, power, species
from ._term import Search, Term


class Advection(Term):
    @classmethod
    def matches(cls, expression: Node) -> bool:
        speed, slope = _split(expression)
        if slope.op != "derivative" or sum(slope.label) != 1 or slope.args[0].op != "species":
            return False
        factors = as_monomial(speed)
        return factors is not None and factors.keys() <= {slope.args[0].label[0]}

    @classmethod
    def candidates(cls, search: Search) -> Iterator[tuple[Node, int]]:
        for speed in (ONE, search.shifted[search.s]):
            for axis in range(search.ndim):
                yield multiply(speed, derivative(search.fields[search.s], axis)), 1

    @cached_property
    def conservative(self) -> Node:
        """``∂x(u^(p+1)) / (p + 1)``."""
        speed, slope = _split(self.expression)
        s, name = slope.args[0].label
        p, center = (as_monomial(speed) or {}).get(s, (0, 0.0))
        carried = multiply(number(1 / (p + 1)), power(species(s, name, center=center), p + 1))
        return derivative(carried, slope.label.index(1))


def _split(expression: Node) -> tuple[Node, Node]:
    *speed, slope = expression.args if expression.op == "mul" else [expression]
    return multiply(*speed), slope
