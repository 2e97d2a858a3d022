"""Movement along another species' gradient: cross-diffusion ``Δv``, chemotaxis ``∇·(u ∇v)``."""

from collections.abc import Iterator

from .._expression import Node, as_monomial, flux, laplace
from ._term import Search, Term


class CrossDiffusion(Term):
    @classmethod
    def matches(cls, expression: Node) -> bool:
        if expression.op != "flux" or expression.args[1].op != "species":
            return False
        coefficient, operand = expression.args
        return bool((as_monomial(coefficient) or {}).keys() - {operand.label[0]})

    @classmethod
    def candidates(cls, search: Search) -> Iterator[tuple[Node, int]]:
        for s, other in enumerate(search.fields):
            if s != search.s:
                yield laplace(other), 2
                yield flux(search.shifted[search.s], other), 2
