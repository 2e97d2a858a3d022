"""From the text of a law to its terms."""

from collections.abc import Mapping, Sequence

from ._expression import Node
from .terms import Term
from .text._expansion import expand
from .text._parsing import Scope, split_law


def read_law(
    lines: Sequence[str], constants: Mapping[str, Node], open: bool
) -> tuple[Scope, list[tuple[int, Node, Term]]]:
    """Return the names in a law, and its terms with weights that may hold parameters."""
    names, texts = split_law(lines)
    scope = Scope(names, constants, open)
    terms = expand([scope.parse(text) for text in texts])
    return scope, [(s, weight, Term.of(expression, names)) for s, weight, expression in terms]
