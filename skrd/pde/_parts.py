"""A law sorted into each species' own diffusion, its polynomial reaction, and the rest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ._expression import ONE, Node, add, flux, multiply, power, species
from .terms import Term
from .text._printing import weighted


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

    def diffusion_array(self, n_axes: int) -> np.ndarray:
        """Return the weights of the diffusion along the first `n_axes`, by species and power."""
        entries = [
            (s, axis, p, weight)
            for s, by_axis in enumerate(self.diffusion)
            for axis, terms in by_axis.items()
            for p, weight in terms
        ]
        array = np.zeros((len(self.fields), n_axes, 1 + max((e[2] for e in entries), default=0)))
        for s, axis, p, weight in entries:
            array[s, slice(None) if axis is None else slice(axis, axis + 1), p] += weight
        return array

    def printed_rates(self) -> list[Node]:
        """Return each rate in the order of printing: diffusion, transport, then reaction."""
        trees = []
        for s, u in enumerate(self.fields):
            diffusion = []
            for axis, terms in self.diffusion[s].items():
                ordered = [(p, weight) for p, weight in sorted(terms) if weight]
                if any(p for p, _ in ordered):
                    inner = [weighted(weight, power(self.shifted[s], p)) for p, weight in ordered]
                    diffusion.append(flux(Node("add", tuple(inner)), u, axis))
                else:
                    diffusion.append(weighted(sum(w for _, w in ordered), flux(ONE, u, axis)))
            reaction = [
                weighted(weight, multiply(*map(power, self.shifted, powers)))
                for powers, weight in sorted(self.reaction[s], key=lambda t: by_degree(t[0]))
            ]
            transport, others = (
                [weighted(w, t.expression) for w, t in self.rest[s] if bool(t.order) == moves]
                for moves in (True, False)
            )
            trees.append(add(*diffusion, *transport, *reaction, *others))
        return trees


def by_degree(powers: Sequence[int]) -> tuple[int, list[int]]:
    return sum(powers), [-p for p in powers]
