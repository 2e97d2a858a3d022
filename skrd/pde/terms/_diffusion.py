"""Diffusion of one species, ``∇·(u^p ∇u)``, along all axes or one."""

from collections.abc import Iterator
from functools import cached_property

from .._expression import (
    Node,
    as_flux,
    as_monomial,
    flux,
    laplace,
    multiply,
    number,
    power,
    species,
)
from ._term import Search, Term


class Diffusion(Term):
    @classmethod
    def matches(cls, expression: Node) -> bool:
        return _read(expression) is not None

    @classmethod
    def candidates(cls, search: Search) -> Iterator[tuple[Node, int]]:
        u = search.fields[search.s]
        yield laplace(u), 0
        for axis in range(search.ndim if search.ndim > 1 else 0):
            yield laplace(u, axis), 1
        for p in range(1, search.diffusion_degree + 1):
            yield flux(power(search.shifted[search.s], p), u), 1

    @cached_property
    def conservative(self) -> Node:
        """``Δ(u^(p+1)) / (p + 1)``, by Kirchhoff's transform."""
        s, axis, p, center = self._parts
        shifted = species(s, self.species[s], center=center)
        return laplace(multiply(number(1 / (p + 1)), power(shifted, p + 1)), axis)

    def self_diffusion(self, s: int) -> tuple[int | None, int] | None:
        return self._parts[1:3] if self._parts[0] == s else None

    @cached_property
    def centers(self) -> dict[int, float]:
        s, _, p, center = self._parts
        return {s: center} if p else {}

    @cached_property
    def _parts(self) -> tuple[int, int | None, int, float]:
        parts = _read(self.expression)
        assert parts is not None
        return parts


def _read(expression: Node) -> tuple[int, int | None, int, float] | None:
    """Return the species, the axis, the power and the centre."""
    if (parts := as_flux(expression)) is None or parts[1].op != "species":
        return None
    s, factors = parts[1].label[0], as_monomial(parts[0])
    if factors is None or factors.keys() - {s}:
        return None
    return s, parts[2], *factors.get(s, (0, 0.0))
