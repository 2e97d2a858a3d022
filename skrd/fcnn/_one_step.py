"""The paper's model, one explicit step for each interval, which is linear in its weights.

The regression is reduced to the triangular factor of its QR decomposition a chunk at a time, so
its memory does not depend on the amount of data and later data can be added to it.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import torch
from scipy.linalg import block_diag

from .._torch import CPU, to_tensor
from ._basis import Basis
from ._linalg import merge_factors, r_factor, triangular_factor
from ._pairs import Pairs
from ._selection import System, select
from ._settings import Estimate, Settings

TABLE_VALUES = 2**18  # of a chunk's regression table, so that it is factorised in cache


def regression_table(basis: Basis, before: np.ndarray, after: np.ndarray) -> torch.Tensor:
    """Return the monomials, each species' diffusion terms and each one's change, as rows.

    There is a column for each interior cell of a field, or for the centre of each patch.
    """
    old, new = (to_tensor(array, np.float64, CPU).transpose(0, 1) for array in (before, after))
    grid = old.shape[2:]
    is_patches = new.ndim == 2

    def cells(field: torch.Tensor, axis: int = 0, side: int = 0) -> torch.Tensor:
        for other, n in enumerate(grid):
            shift = side * (other == axis and n >= 3)  # a narrower patch shows no diffusion
            start, length = (n // 2, 1) if is_patches else (1, n - 2)
            field = field.narrow(other - len(grid), start + shift, length)
        return field

    new = new.reshape(*new.shape, *[1] * len(grid)) if is_patches else cells(new)
    n_terms = len(basis.powers)
    table = old.new_empty(n_terms + basis.n_species * (basis.n_diffusion + 1), *new.shape[1:])
    torch.stack(list(basis.each_monomial(cells(old))), out=table[:n_terms])
    diffusion = table[n_terms : -basis.n_species].unflatten(0, (basis.n_species, basis.ndim, -1))
    for s, power in np.ndindex(basis.n_species, basis.diffusion_degree + 1):
        potential = basis.potential(old[s], s, power)
        for axis, out in enumerate(diffusion[s, :, power]):
            torch.add(cells(potential, axis, -1), cells(potential, axis, 1), out=out)
            out.add_(cells(potential), alpha=-2)
    torch.sub(new, cells(old), out=table[-basis.n_species :])
    return table


def species_columns(basis: Basis, s: int) -> list[int]:
    """Return the rows of the table that species `s` has weights for, in their order."""
    first = len(basis.powers) + s * basis.n_diffusion
    return [*range(first, first + basis.n_diffusion), *range(len(basis.powers))]


@dataclass
class Regression:
    """All that the one-step fit needs to know about the data seen so far."""

    basis: Basis
    factor: np.ndarray
    n_cells: int
    rounding: np.ndarray
    span: np.ndarray

    @classmethod
    def of(cls, pairs: Pairs, basis: Basis) -> Self:
        n_rows = len(basis.powers) + basis.n_species * (basis.n_diffusion + 1)
        n_values = max(TABLE_VALUES // n_rows, 20 * n_rows) * basis.n_species
        if pairs.is_patches:
            n_values *= math.prod(pairs.grid)
        counts = []

        def factors() -> Iterator[np.ndarray]:
            for before, after in pairs.chunks(n_values):
                table = regression_table(basis, before, after).flatten(1)
                if pairs.survey[1]:
                    table = table[:, ~table.sum(dim=0).isnan()]
                counts.append(table.shape[1])
                yield triangular_factor(table)

        factor = merge_factors(factors())
        return cls(basis, factor, sum(counts), pairs.rounding, pairs.span)

    def to_state(self) -> dict[str, Any]:
        """Return the regression as NumPy arrays and built-in types, to be saved."""
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{**state, "basis": Basis(**state["basis"])})

    def merged(self, later: Self) -> Self:
        """Return the regression over both sets of data, in the basis of `later`."""
        conversion = later.basis.conversion(self.basis).reshape(*self.basis.shape * 2)
        factor = self.factor.copy()
        for s in range(self.basis.n_species):
            columns = species_columns(self.basis, s)
            factor[:, columns] = self.factor[:, columns] @ conversion[s, :, s]
        factor = merge_factors([factor, later.factor])
        rounding = np.maximum(self.rounding, later.rounding)
        return type(self)(later.basis, factor, self.n_cells + later.n_cells, rounding, later.span)

    def least_residuals(self) -> np.ndarray:
        """Return each species' sum of squares that is left with all terms."""
        n_species = self.basis.n_species
        columns = ([*species_columns(self.basis, s), s - n_species] for s in range(n_species))
        return np.array([r_factor(self.factor[:, chosen])[-1, -1] ** 2 for chosen in columns])

    def solve(self, settings: Settings) -> tuple[Estimate, bool]:
        """Return the law, and whether it reproduces the data to rounding error."""
        basis, n_species = self.basis, self.basis.n_species
        blocks = [self.factor[:, species_columns(basis, s)] for s in range(n_species)]
        changes = self.factor[:, -n_species:].T
        floors = self.n_cells * self.rounding**2 + 1e-300
        # Each species counts in units of its own noise.
        noise = np.sqrt(floors + self.least_residuals())
        matrix = block_diag(*(block / size for block, size in zip(blocks, noise, strict=True)))
        target = (changes / noise[:, None]).ravel()
        floor = float(np.max(floors / noise**2))
        n_rows = self.n_cells * n_species
        system = System(basis, matrix, target, n_rows, n_rows, floor)
        model, undetermined = select(system, settings)

        columns = matrix @ model.basis.conversion(basis) @ model.support
        variance = model.rss / max(system.n_samples - columns.shape[1], 1)
        error_factor = model.support @ np.linalg.inv(r_factor(columns)) * variance**0.5
        residuals = (target - columns @ model.coef).reshape(n_species, -1) * noise[:, None]
        left, total = (residuals**2).sum(axis=1), (changes**2).sum(axis=1)
        is_exact = left <= 30 * floors
        if (total <= floors).all():
            undetermined = ["every rate, since the snapshots do not change"]
        unexplained = float(np.max(np.where(total > 30 * floors, left / (total + floors), 0)))
        estimate = Estimate(model.basis, model.weights, error_factor, unexplained, undetermined)
        return estimate, bool(is_exact.all())


def residual_fields(estimate: Estimate, pairs: Pairs) -> torch.Tensor:
    """Return the one-step residual in the interior, ``(n_pairs, n_species, *interior)``."""
    basis, pieces = estimate.basis, []
    weights = torch.tensor(estimate.weights)
    for before, after in pairs.chunks(TABLE_VALUES):
        table = regression_table(basis, before, after)
        fitted = [
            torch.tensordot(row, table[species_columns(basis, s)], 1)
            for s, row in enumerate(weights)
        ]
        pieces.append((table[-basis.n_species :] - torch.stack(fitted)).flatten(1, 2))
    residual = torch.cat(pieces, dim=1).unflatten(1, (len(pairs.before), -1))
    return residual.transpose(0, 1).nan_to_num_(0.0)


def is_white(residual: torch.Tensor) -> bool:
    """Whether no neighbours' residuals correlate, in space or from one pair to the next.

    Noise in the earlier snapshot and unresolved steps both leave such a correlation.
    """
    squares = residual.square().transpose(0, 1).flatten(1)
    energy = squares.sum(dim=1)
    if (3 * energy**2 < 1000 * squares.square().sum(dim=1)).any():  # in too few cells to tell
        return False
    for axis, lag in product((0, *range(2, residual.ndim)), (1, 2)):
        if (n := residual.shape[axis] - lag) < 1:
            continue
        products = (
            (residual.narrow(axis, 0, n) * residual.narrow(axis, lag, n)).transpose(0, 1).flatten(1)
        )
        bound = torch.minimum(4 * products.norm(dim=1), 0.15 * energy)
        if (products.sum(dim=1).abs() > bound).any():
            return False
    return True
