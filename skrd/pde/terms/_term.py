"""One unweighted term of a law: its text, its stencil and its weak form."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch

from .._calculus import Calculus
from .._expression import Node, derivative, multiply, number, species, split_number
from .._grid import Grid
from ..text._parsing import Scope
from ..text._printing import Text

Orders = tuple[int, ...]


class Search(NamedTuple):
    """What a search may put into the equation of species `s`."""

    fields: tuple[Node, ...]
    shifted: tuple[Node, ...]  # each less its centre
    s: int
    ndim: int
    degree: int
    diffusion_degree: int


@dataclass(frozen=True)
class Term:
    """Any expression in the species. A subclass is a kind, about which more is known.

    A kind says which expressions it `matches` and which are its `candidates`, and may rewrite
    them in `conservative` form. Stencil, Fourier symbol and weak form all follow from that form.
    """

    expression: Node
    species: tuple[str, ...] = field(compare=False)

    @staticmethod
    def of(expression: Node, species: Sequence[str]) -> "Term":
        """Return an expanded expression as a term of its kind."""
        kind = next((kind for kind in Term.__subclasses__() if kind.matches(expression)), Term)
        return kind(expression, tuple(species))

    @classmethod
    def matches(cls, expression: Node) -> bool:
        raise NotImplementedError

    @classmethod
    def candidates(cls, search: Search) -> Iterator[tuple[Node, int]]:
        """Yield expressions to search, each with its rarity: 0 for the commonest."""
        raise NotImplementedError

    @property
    def conservative(self) -> Node:
        """The same term with its derivatives outermost, where it can be so written."""
        return self.expression

    @property
    def powers(self) -> tuple[int, ...] | None:
        """The exponent of each species, if this is a monomial of the reaction."""
        return None

    def self_diffusion(self, s: int) -> tuple[int | None, int] | None:
        """Return the axis (None for all) and p, if this is ``∇·(u^p ∇u)`` of species `s`."""
        return None

    @property
    def centers(self) -> dict[int, float]:
        """For either of those, the value about which each species' power is taken."""
        return {}

    @cached_property
    def text(self) -> str:
        return Text()(self.expression)

    @cached_property
    def order(self) -> int:
        """The highest order of derivative."""
        return self.expression.order

    def evaluate(self, state: torch.Tensor, grid: Grid, t: Any = 0.0) -> torch.Tensor:
        """Return the term, ``(n_fields, *grid)``, at a state ``(n_fields, n_species, *grid)``."""
        return calculus(self.species, state, grid, t).field(self.conservative)

    def weak_form(self, grid: Grid) -> list[tuple[Orders, float, Node]]:
        """Return orders, factors and trees g, such that the term is ``Σ factor ∂^orders(g)``."""
        key = grid.ndim, grid.is_spectral
        if key not in self._weak_forms:
            parts = ((orders, *split_number(g)) for orders, g in pieces(self.conservative, grid))
            self._weak_forms[key] = [(orders, factor.label, g) for orders, factor, g in parts]
        return self._weak_forms[key]

    @cached_property
    def _weak_forms(self) -> dict[tuple[int, bool], list[tuple[Orders, float, Node]]]:
        return {}

    def __repr__(self) -> str:
        return self.text


def calculus(species: tuple[str, ...], state: torch.Tensor, grid: Grid, t: Any = 0.0) -> Calculus:
    """Return what evaluates the trees of terms in these species, sharing their common parts."""
    return Calculus(state, grid, t, Scope(species, {}, open=False))


def pieces(node: Node, grid: Grid) -> list[tuple[Orders, Node]]:
    """Take off the outer derivatives whose stencils are products of central differences."""
    axes = range(grid.ndim)
    if node.op == "laplace":
        outer = [(derivative(node, axis, 2).label, node.args[0]) for axis in axes]
    elif node.op == "derivative" and node.n_axes <= grid.ndim:
        outer = [(node.label, node.args[0])]
    elif node.op == "flux" and grid.is_spectral and node.n_axes <= grid.ndim:
        coefficient, operand = node.args
        outer = [
            (derivative(node, axis).label, multiply(coefficient, derivative(operand, axis)))
            for axis in (axes if node.label is None else [node.label])
        ]
    else:
        return [((0,) * grid.ndim, node)]
    counts: Counter[tuple[Orders, Node]] = Counter()
    for first, operand in outer:
        inner = pieces(operand, grid) if operand.op == "laplace" else [((0, 0, 0), operand)]
        if any(operand.args[0].op == "derivative" for operand in operand.find("laplace")):
            inner = [((0, 0, 0), operand)]  # two odd differences make no central one
        counts.update((tuple(first[i] + second[i] for i in axes), part) for second, part in inner)
    return [(orders, multiply(number(count), part)) for (orders, part), count in counts.items()]


def candidates(
    species_names: Sequence[str],
    s: int,
    ndim: int,
    degree: int,
    diffusion_degree: int,
    center: Sequence[float] | None = None,
) -> list[tuple[Term, int]]:
    """Return every kind's terms for the equation of species `s`, the commonest first."""
    centers = [0.0] * len(species_names) if center is None else center
    fields = tuple(species(i, name) for i, name in enumerate(species_names))
    shifted = tuple(species(i, name, center=centers[i]) for i, name in enumerate(species_names))
    search = Search(fields, shifted, s, ndim, degree, diffusion_degree)
    found = [
        (Term.of(expression, species_names), rarity)
        for kind in Term.__subclasses__()
        for expression, rarity in kind.candidates(search)
    ]
    return sorted(found, key=lambda pair: pair[1])
