"""The terms that a law is made of, and the weights that combine them.

The weights of a law form an array ``(n_species, n_columns)``. Each row has first the diffusion
weights, by axis and then by power, in units of ``dx² / dt``, and then one weight for each
monomial, as the change of that species in one interval.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
import torch
from scipy.special import comb

from ..pde import Equation


@lru_cache
def monomial_powers(n_species: int, degree: int) -> np.ndarray:
    """Return exponents ``(n_terms, n_species)`` in the order of `PolynomialFeatures`."""
    products = (
        factors
        for total in range(degree + 1)
        for factors in combinations_with_replacement(range(n_species), total)
    )
    powers = np.array([[factors.count(s) for s in range(n_species)] for factors in products])
    powers.flags.writeable = False
    return powers


@dataclass(frozen=True)
class Basis:
    """Polynomials in ``(u - origin) / scale``, and the second differences for diffusion."""

    origin: np.ndarray
    scale: np.ndarray
    degree: int
    ndim: int
    diffusion_degree: int

    @classmethod
    def spanning(cls, span: np.ndarray, degree: int, ndim: int, diffusion_degree: int) -> Self:
        """Return the basis that maps `span`, the lowest and highest values, to [-1, 1]."""
        low, high = span
        scale = np.where(high > low, (high - low) / 2, np.where(high == 0, 1, np.abs(high)))
        return cls((low + high) / 2, scale, degree, ndim, diffusion_degree)

    @property
    def n_species(self) -> int:
        return len(self.origin)

    @cached_property
    def powers(self) -> np.ndarray:
        return monomial_powers(self.n_species, self.degree)

    @property
    def n_diffusion(self) -> int:
        return self.ndim * (self.diffusion_degree + 1)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of a law's weights."""
        return self.n_species, self.n_diffusion + math.comb(
            self.n_species + self.degree, self.degree
        )

    def each_monomial(self, values: torch.Tensor) -> Iterator[torch.Tensor]:
        """Evaluate the monomials in turn on `values`, which has the species on its first axis."""
        variables = [self._scaled(values[s], s) for s in range(self.n_species)]
        layer = [(0, values.new_ones(values.shape[1:]))]
        yield layer[0][1]
        for _ in range(self.degree):
            layer = [
                (s, product * variables[s])
                for last, product in layer
                for s in range(last, self.n_species)
            ]
            yield from (product for _, product in layer)

    def potential(self, values: torch.Tensor, s: int, power: int) -> torch.Tensor:
        """Return Φ, whose Laplacian is the diffusion of species `s` with D a single power."""
        if power == 0:
            return values
        return self._scaled(values, s) ** (power + 1) * (self.scale[s] / (power + 1))

    def conversion(self, other: "Basis") -> np.ndarray:
        """Return the matrix that turns flattened weights in this basis into those in `other`."""
        exponents = np.arange(max(self.degree, other.degree, self.diffusion_degree) + 1)
        low, high = exponents[:, None], exponents
        slope, shift = other.scale / self.scale, (other.origin - self.origin) / self.scale
        expansions = [
            comb(high, low) * a**low * b ** np.maximum(high - low, 0)
            for a, b in zip(slope, shift, strict=True)
        ]
        reaction = math.prod(
            expansion[np.ix_(other.powers[:, s], self.powers[:, s])]
            for s, expansion in enumerate(expansions)
        )
        matrix = np.zeros((*other.shape, *self.shape))
        size = self.diffusion_degree + 1
        for s, expansion in enumerate(expansions):
            matrix[s, self.n_diffusion :, s, self.n_diffusion :] = reaction
            for start in range(0, self.n_diffusion, size):
                matrix[s, start : start + size, s, start : start + size] = expansion[:size, :size]
        return matrix.reshape(math.prod(other.shape), -1)

    def convert(self, weights: np.ndarray, other: "Basis") -> np.ndarray:
        return (self.conversion(other) @ weights.ravel()).reshape(other.shape)

    @property
    def diffusion_constants(self) -> slice:
        """The places, in a species' weights, of each axis's constant part of D."""
        return slice(0, self.n_diffusion, self.diffusion_degree + 1)

    def split(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the diffusion weights ``(n_species, ndim, n_powers)`` and the reaction's."""
        diffusion = weights[:, : self.n_diffusion].reshape(self.n_species, self.ndim, -1)
        return diffusion, weights[:, self.n_diffusion :]

    def degree_of(self, weights: np.ndarray) -> int:
        """Return the highest degree of a reaction term that has weight."""
        return int(self.powers[self.split(weights)[1].any(axis=0)].sum(axis=1).max(initial=0))

    def equation(self, weights: np.ndarray) -> Equation:
        """Return the law for cells of size 1 and intervals of length 1."""
        diffusion, reaction = self.split(weights)
        diffusion = diffusion / self.scale[:, None, None] ** np.arange(self.diffusion_degree + 1)
        reaction = reaction / np.prod(self.scale**self.powers, axis=1)
        return Equation.from_coefficients(diffusion, self.powers, reaction, self.origin)

    def with_degree(self, degree: int) -> Self:
        return replace(self, degree=degree)

    def with_origin(self, origin: np.ndarray) -> Self:
        return replace(self, origin=origin)

    def round_origin(self) -> np.ndarray:
        """Return the origin rounded to as few digits as keep it near the middle of the data."""
        step = 10.0 ** np.floor(np.log10(self.scale / 2))
        return np.array([float(f"{x:.14g}") for x in np.round(self.origin / step) * step]) + 0.0

    def _scaled(self, values: torch.Tensor, s: int) -> torch.Tensor:
        return (values - self.origin[s]).div_(self.scale[s])
