"""A monomial of the reaction, such as ``u² v``."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement

from .._expression import Node, as_monomial, multiply, power
from ._term import Search, Term


class Reaction(Term):
    @classmethod
    def matches(cls, expression: Node) -> bool:
        return as_monomial(expression) is not None

    @classmethod
    def candidates(cls, search: Search) -> Iterator[tuple[Node, int]]:
        for degree in range(search.degree + 1):
            for factors in combinations_with_replacement(search.shifted, degree):
                yield multiply(*(power(u, factors.count(u)) for u in search.shifted)), 0

    @cached_property
    def powers(self) -> tuple[int, ...]:
        factors = as_monomial(self.expression) or {}
        return tuple(factors[s][0] if s in factors else 0 for s in range(len(self.species)))

    @cached_property
    def centers(self) -> dict[int, float]:
        return {s: center for s, (_, center) in (as_monomial(self.expression) or {}).items()}
