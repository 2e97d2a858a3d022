"""The paper's model, ``u' = u + dt (D Δu + f(u))`` on five points, which is linear in its weights.

The regression is reduced to the triangular factor of its QR decomposition a chunk at a time, so
its memory does not depend on the amount of data and later data can be added to it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.linalg import block_diag

from .._contract import Settings
from .._numbers import PLAIN_DEGREE, PRECISION, ROUNDING_GAIN
from ..data import Pairs, Snapshots
from ..families import Library, Model, Scheme
from ..stats._qr import stacked_factor
from ..stats._search import System
from ._basis import Basis
from ._factors import merge_factors, triangular_factor
from ._selection import Selection, best_of, gather

TABLE_VALUES = 2**18  # of a chunk's regression table, so that it is factorised in cache

ONE_STEP = Scheme(space_order=2, substeps=1)


class StepFit(NamedTuple):
    selection: Selection
    covariance: np.ndarray


@dataclass(frozen=True)
class Regression:
    """All that the one-step fit needs to know about the data seen so far."""

    basis: Basis
    factor: np.ndarray
    n_cells: int
    rounding: np.ndarray
    span: np.ndarray

    @classmethod
    def of(cls, stacks: list[Pairs], span: np.ndarray, degree: int, settings: Settings) -> Self:
        basis = Basis.spanning(span, degree, len(stacks[0].grid), settings.diffusion_degree or 0)
        counts = []

        def factors(pairs: Pairs) -> Iterator[np.ndarray]:
            n_values = max(TABLE_VALUES // basis.n_rows, 20 * basis.n_rows) * basis.n_species
            for chunk in pairs.chunks(
                n_values * (math.prod(pairs.grid) if pairs.is_patches else 1)
            ):
                table = basis.table(*chunk).flatten(1)
                if pairs.survey[1]:
                    table = table[:, ~table.sum(dim=0).isnan()]
                counts.append(table.shape[1])
                yield triangular_factor(table)

        factor = merge_factors(factor for pairs in stacks for factor in factors(pairs))
        return cls(basis, factor, sum(counts), np.max([p.rounding for p in stacks], axis=0), span)

    def to_state(self) -> dict[str, Any]:
        """Return the regression as NumPy arrays and built-in types, to be saved."""
        basis = {
            name: getattr(self.basis, name)
            for name in ("origin", "scale", "degree", "diffusion_degree")
        }
        return basis | {
            name: getattr(self, name) for name in ("factor", "n_cells", "rounding", "span")
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], ndim: int) -> Self:
        basis = Basis(
            state["origin"], state["scale"], state["degree"], ndim, state["diffusion_degree"]
        )
        return cls(basis, state["factor"], state["n_cells"], state["rounding"], state["span"])

    def merged(self, later: Self) -> Self:
        """Return the regression over both sets of data, in the basis of `later`."""
        factor = self.factor.copy()
        for s in range(self.basis.n_species):
            rows = self.basis.rows_of(s)
            factor[:, rows] = self.factor[:, rows] @ self.basis.expansion(later.basis, s)
        factor = merge_factors([factor, later.factor])
        rounding = np.maximum(self.rounding, later.rounding)
        return type(self)(later.basis, factor, self.n_cells + later.n_cells, rounding, later.span)

    @cached_property
    def dense(self) -> list[Any]:
        """Each species' least squares on all the columns."""
        return [
            System(self.factor[:, self.basis.rows_of(s)], change).solve()
            for s, change in enumerate(self.factor[:, -self.basis.n_species :].T)
        ]

    @cached_property
    def left(self) -> np.ndarray:
        """Each species' least sum of squares."""
        return np.array([solution.rss for solution in self.dense])

    @property
    def floor(self) -> np.ndarray:
        """The sum of squares that rounding could leave."""
        return ROUNDING_GAIN * self.n_cells * self.rounding**2 + 1e-290

    @property
    def is_exact(self) -> bool:
        return bool((self.left <= self.floor).all()) and self.n_cells > 2 * self.basis.n_rows

    @property
    def std(self) -> np.ndarray:
        """Of each species' residual."""
        freedom = max(self.n_cells - self.basis.n_rows, self.n_cells / 2, 1)
        return np.sqrt((self.left + self.floor / ROUNDING_GAIN) / freedom)

    def left_by(self, model: Model, dt: float) -> float:
        """Return the largest share of a species' squared change that a law leaves."""
        library, shares = model.family, []
        assert isinstance(library, Library)
        for s, places in enumerate(library.by_species()):
            change = self.factor[:, s - self.basis.n_species]
            fitted = self._columns(s, library.subset(places), dt) @ model.values[places]
            shares.append(np.sum((change - fitted) ** 2) / (change @ change + self.floor[s]))
        return float(max(shares))

    def residual(self, pairs: Pairs) -> torch.Tensor:
        """Return what the columns leave of the interior, ``(n_species, n_pairs, *interior)``."""
        table = self.basis.table(pairs.before, pairs.after)
        fitted = [
            torch.tensordot(torch.from_numpy(solution.values), table[self.basis.rows_of(s)], 1)
            for s, solution in enumerate(self.dense)
        ]
        return table[-self.basis.n_species :] - torch.stack(fitted)

    def solve(self, snapshots: Snapshots, settings: Settings) -> StepFit:
        """Choose the terms, among those of reaction and diffusion."""
        basis, fits = self.basis, []
        degree = basis.degree if settings.degree is None else min(settings.degree, basis.degree)
        narrow = replace(
            settings, terms="reaction-diffusion", diffusion_degree=basis.diffusion_degree
        )
        narrow = replace(narrow, degree=None if settings.degree is None else degree)
        for library in Library.around(self.span, snapshots.dx, narrow, degree):
            parts = library.by_species()
            systems = [
                self._system(s, library.subset(own), snapshots.dt) for s, own in enumerate(parts)
            ]
            selection, subsets = gather(library, parts, systems, ONE_STEP, has_source=False)
            blocks = [
                system.solve(own).covariance for system, own in zip(systems, subsets, strict=True)
            ]
            fits.append(
                StepFit(selection, block_diag(*(b if b.size else np.zeros((0, 0)) for b in blocks)))
            )
        best = best_of([fit.selection for fit in fits])
        return next(fit for fit in fits if fit.selection is best)

    def undetermined(self, settings: Settings) -> list[str]:
        """Name the columns, up to a cubic's, that those before them span."""
        basis, n = self.basis, self.basis.n_diffusion
        if ((self.factor[:, -basis.n_species :] ** 2).sum(axis=0) <= self.floor).all():
            return ["every rate, since the snapshots do not change"]
        degrees, spanned = np.r_[[-1] * n, basis.powers.sum(axis=1)], set()
        for s in range(basis.n_species):
            spanned |= set(degrees[_spanned(self.factor[:, basis.rows_of(s)])].tolist())
        reaction = [
            d
            for d in sorted(spanned)
            if 0 <= d <= (PLAIN_DEGREE if settings.degree is None else settings.degree)
        ]
        return ["the diffusion"] * (-1 in spanned) + [
            f"reaction terms of degree {d} and above" for d in reaction[:1]
        ]

    def _columns(self, s: int, library: Library, dt: float) -> np.ndarray:
        return self.factor[:, self.basis.rows_of(s)] @ self.basis.columns_of(library, s, dt)

    def _system(self, s: int, library: Library, dt: float) -> System:
        # The data's rounding is mostly noise, but that of this arithmetic follows the terms.
        std, own = self.std[s], np.finfo(float).eps * np.abs(self.span[:, s]).max()
        floor = self.n_cells * (self.rounding[s] ** 2 + ROUNDING_GAIN * own**2)
        return System(
            self._columns(s, library, dt) / std,
            self.factor[:, s - self.basis.n_species] / std,
            -self.left[s] / std**2 - len(self.basis.rows_of(s)),
            floor / std**2,
        )


def _spanned(columns: np.ndarray) -> list[int]:
    """Return the columns that the ones before them span."""
    kept, norms = list(range(columns.shape[1])), np.linalg.norm(columns, axis=0)
    while True:
        diagonal = np.abs(np.diag(stacked_factor(columns[:, kept])))
        if not len(weak := np.flatnonzero(diagonal <= PRECISION**2 * norms[kept])):
            return sorted(set(range(len(norms))) - set(kept))
        del kept[weak[0]]
