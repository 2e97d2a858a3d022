"""A law sorted into each species' own diffusion, its polynomial reaction, and the rest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ._expression import Node, species
from .terms import Term


class Parts:
    """The terms of a law, by species. Weights are floats, or trees if they hold parameters.

    Polynomials are in powers of `shifted`. The first centre that a term gives to a species holds,
    and terms about another centre go with the rest.
    """

    def __init__(self, names: Sequence[str], terms: Iterable[tuple[int, Any, Term]]) -> None:
        self.diffusion: list[dict[int | None, list[tuple[int, Any]]]]  # axis: (power, weight)
        self.diffusion = [defaultdict(list) for _ in names]
        self.reaction: list[list[tuple[tuple[int, ...], Any]]] = [[] for _ in names]
        self.rest: list[list[tuple[Any, Term]]] = [[] for _ in names]
        centers: dict[int, float] = {}
        for s, weight, term in terms:
            fits = all(centers.setdefault(i, c) == c for i, c in term.centers.items())
            if fits and term.powers is not None:
                self.reaction[s].append((term.powers, weight))
            elif fits and (found := term.self_diffusion(s)):
                self.diffusion[s][found[0]].append((found[1], weight))
            else:
                self.rest[s].append((weight, term))
        self.center = [centers.get(s, 0.0) for s in range(len(names))]
        self.fields: list[Node] = [species(s, name) for s, name in enumerate(names)]
        self.shifted = [species(s, name, center=self.center[s]) for s, name in enumerate(names)]
