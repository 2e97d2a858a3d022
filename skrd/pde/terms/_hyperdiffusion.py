"""The fourth-order term ``Δ²u`` of the Cahn-Hilliard, Swift-Hohenberg and Kuramoto laws."""

from collections.abc import Iterator

from .._expression import Node, laplace
from ._term import Search, Term


class Hyperdiffusion(Term):
    @classmethod
    def matches(cls, expression: Node) -> bool:
        return any(expression == laplace(laplace(u)) for u in expression.find("species"))

    @classmethod
    def candidates(cls, search: Search) -> Iterator[tuple[Node, int]]:
        yield laplace(laplace(search.fields[search.s])), 2
