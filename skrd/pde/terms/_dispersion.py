"""Dispersion along one axis, ``u_xxx``, as in the Korteweg-de Vries law."""

from collections.abc import Iterator

from .._expression import Node, derivative
from ._term import Search, Term


class Dispersion(Term):
    @classmethod
    def matches(cls, expression: Node) -> bool:
        return any(
            expression == derivative(u, axis, 3)
            for u in expression.find("species")
            for axis in range(3)
        )

    @classmethod
    def candidates(cls, search: Search) -> Iterator[tuple[Node, int]]:
        for axis in range(search.ndim):
            yield derivative(search.fields[search.s], axis, 3), 2
