"""A law whose unknown names are parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._constants import as_nodes
from ._equation import Equation
from ._expression import Node, as_float, number
from ._reading import read_law
from .terms import Term


class Template:
    """The text of a law, read once so that its `parameters` can be given values many times.

    `terms` is like an equation's, but each weight is an expression tree.
    """

    def __init__(
        self, text: str | Sequence[str], constants: Mapping[str, Any] | None = None
    ) -> None:
        self._lines = (text,) if isinstance(text, str) else tuple(text)
        self._constants = as_nodes(constants or {})
        scope, self.terms = read_law(self._lines, self._constants, open=True)
        self.species, self.parameters = scope.species, tuple(scope.parameters)

    def bind(self, values: Mapping[str, float]) -> Equation:
        """Return the law at these values, or raise `FloatingPointError` if it is not finite."""
        numbers = {name: float(values[name]) for name in self.parameters}

        def value(parameter: Node) -> Node:
            return number(numbers[parameter.label])

        def bound(term: Term) -> Term:
            if "parameter" not in term.expression.ops:
                return term
            return Term(term.expression.replace("parameter", value), self.species)

        terms = [(s, as_float(weight, numbers), bound(term)) for s, weight, term in self.terms]
        law = Equation.from_terms(self.species, terms)
        law._lines, law._constants = self._lines, self._constants | numbers
        return law
