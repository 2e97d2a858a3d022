"""The columns of the one-step regression: second differences, and monomials of the scaled values.

Each species has first the columns of diffusion, by axis and then by power, and then the monomials.
Scaled to [-1, 1], these stay independent to a far higher degree than a law's own terms do.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
import torch
from scipy.special import comb

from ..._torch import CPU, to_tensor
from ..families import Library


@dataclass(frozen=True)
class Basis:
    """Polynomials in ``(u - origin) / scale``."""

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
        """The monomials' exponents, in the order of `PolynomialFeatures`."""
        species = range(self.n_species)
        products = (
            p for n in range(self.degree + 1) for p in combinations_with_replacement(species, n)
        )
        return np.array([[factors.count(s) for s in species] for factors in products])

    @property
    def n_diffusion(self) -> int:
        return self.ndim * (self.diffusion_degree + 1)

    @property
    def n_rows(self) -> int:
        """Of a `table`."""
        return len(self.powers) + self.n_species * (self.n_diffusion + 1)

    def rows_of(self, s: int) -> list[int]:
        """Return the rows of a `table` that are the columns of species `s`."""
        first = len(self.powers) + s * self.n_diffusion
        return [*range(first, first + self.n_diffusion), *range(len(self.powers))]

    def table(self, before: np.ndarray, after: np.ndarray) -> torch.Tensor:
        """Return the monomials, each species' diffusion terms and each one's change, as rows.

        There is a column for each interior cell of a field, or for the centre of each patch.
        """
        old, new = (to_tensor(array, np.float64, CPU).transpose(0, 1) for array in (before, after))
        grid, is_patches = old.shape[2:], new.ndim == 2

        def cells(field: torch.Tensor, axis: int = 0, side: int = 0) -> torch.Tensor:
            for other, n in enumerate(grid):
                shift = side * (other == axis and n >= 3)  # a narrower patch shows no diffusion
                start, length = (n // 2, 1) if is_patches else (1, n - 2)
                field = field.narrow(other - len(grid), start + shift, length)
            return field

        new = new.reshape(*new.shape, *[1] * len(grid)) if is_patches else cells(new)
        table = old.new_empty(self.n_rows, *new.shape[1:])
        self._fill_monomials(cells(old), table)
        diffusion = table[len(self.powers) : -self.n_species].unflatten(
            0, (self.n_species, self.ndim, -1)
        )
        for s, power in np.ndindex(self.n_species, self.diffusion_degree + 1):
            # ∇·(vᵖ ∇u) = ΔΦ, with v the scaled u and Φ its integral over u.
            potential = old[s]
            if power:
                potential = self._scaled(old[s], s) ** (power + 1) * (self.scale[s] / (power + 1))
            for axis, out in enumerate(diffusion[s, :, power]):
                torch.add(cells(potential, axis, -1), cells(potential, axis, 1), out=out)
                out.add_(cells(potential), alpha=-2)
        torch.sub(new, cells(old), out=table[-self.n_species :])
        return table

    def expansion(self, other: "Basis", s: int) -> np.ndarray:
        """Return the columns of species `s` in `other` as sums of its columns here."""
        exponents = np.arange(max(self.degree, other.degree, self.diffusion_degree) + 1)
        low, high = exponents[:, None], exponents
        slope, shift = self.scale / other.scale, (self.origin - other.origin) / other.scale
        binomials = [
            comb(high, low) * a**low * b ** np.maximum(high - low, 0)
            for a, b in zip(slope, shift, strict=True)
        ]
        n, size = self.n_diffusion, self.diffusion_degree + 1
        matrix = np.zeros((n + len(self.powers), n + len(other.powers)))
        matrix[:n, :n] = np.kron(np.eye(self.ndim), binomials[s][:size, :size])
        matrix[n:, n:] = math.prod(
            binomial[np.ix_(self.powers[:, i], other.powers[:, i])]
            for i, binomial in enumerate(binomials)
        )
        return matrix

    def columns_of(self, library: Library, s: int, dt: float) -> np.ndarray:
        """Return one interval's change under each term of species `s`, as a sum of its columns."""
        center = np.array(library.center)
        plain = Basis(center, np.ones_like(center), self.degree, self.ndim, self.diffusion_degree)
        diffusion = np.zeros((self.ndim, self.diffusion_degree + 1, len(library.terms)))
        reaction = np.zeros((len(self.powers), len(library.terms)))
        for i, (_, term) in enumerate(library.terms):
            if (parts := term.self_diffusion(s)) is None:
                reaction[:, i] = (self.powers == term.powers).all(axis=1)
            else:
                axes = slice(None) if parts[0] is None else parts[0]
                diffusion[axes, parts[1], i] = library.dx[axes] ** -2.0
        return dt * self.expansion(plain, s) @ np.vstack([*diffusion, reaction])

    def _fill_monomials(self, values: torch.Tensor, table: torch.Tensor) -> None:
        variables = [self._scaled(values[s], s) for s in range(self.n_species)]
        rows = iter(table)
        layer = [(0, next(rows).fill_(1))]
        for _ in range(self.degree):
            layer = [
                (s, torch.mul(product, variables[s], out=next(rows)))
                for last, product in layer
                for s in range(last, self.n_species)
            ]

    def _scaled(self, values: torch.Tensor, s: int) -> torch.Tensor:
        return (values - self.origin[s]).div_(self.scale[s])
