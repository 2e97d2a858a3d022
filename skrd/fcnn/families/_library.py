"""Laws that are weighted sums of candidate terms."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import torch

from ...pde import Equation, Grid, Term, candidates
from .._contract import Settings
from .._numbers import DEGREE_PRICE, MAX_CANCELLATION, PLAIN_DEGREE, PRECISION, PRICE, SMALL, TIE
from ..stats._search import Choice, Subset, System, search
from ._family import Family

MAX_TERMS = 600  # the search takes time that grows with the cube of this
DIFFUSION_DEGREE = 2  # of D(u); phase separation needs the square

_candidates = lru_cache(candidates)


@lru_cache
def _species_names(n: int) -> tuple[str, ...]:
    return Equation.from_coefficients(
        np.zeros((n, 1, 1)), np.zeros((0, n)), np.zeros((n, 0))
    ).species


@dataclass(frozen=True, eq=False)
class Library(Family):
    """Each of `terms` is a species' index and a term, with powers taken of ``u - center``."""

    terms: tuple[tuple[int, Term], ...]
    rarities: tuple[int, ...]
    center: tuple[float, ...]
    span: np.ndarray
    dx: np.ndarray
    settings: Settings

    @classmethod
    def around(
        cls, span: np.ndarray, dx: np.ndarray, settings: Settings, degree: int
    ) -> list[Self]:
        """Return the library about zero, and about the data's middle if that is far from it."""
        middle, radius = span.mean(axis=0), np.ptp(span, axis=0) / 2
        step = 10.0 ** np.floor(np.log10(np.where(radius > 0, radius / 2, 1)))
        rounded = tuple(float(f"{x:.14g}") + 0.0 for x in np.round(middle / step) * step)
        zero = cls._of((0.0,) * len(middle), span, dx, settings, degree)
        # Written about zero, a polynomial's terms can exceed their sum by this factor.
        growth = (1 + 2 * np.abs(rounded) / np.where(radius > 0, radius, np.inf)) ** zero.degree
        if growth.max() <= MAX_CANCELLATION:
            return [zero]
        return [zero, cls._of(rounded, span, dx, settings, degree)]

    @classmethod
    def _of(
        cls,
        center: tuple[float, ...],
        span: np.ndarray,
        dx: np.ndarray,
        settings: Settings,
        degree: int,
    ) -> Self:
        names, is_wide = _species_names(len(center)), settings.terms == "auto"
        top = DIFFUSION_DEGREE if settings.diffusion_degree is None else settings.diffusion_degree
        found = [
            ((s, term), rarity)
            for s in range(len(names))
            for term, rarity in _candidates(names, s, len(dx), degree, top, center)
            if is_wide or term.powers is not None or term.self_diffusion(s) is not None
        ]
        terms, rarities = zip(*found, strict=True)
        return cls(terms, rarities, center, span, dx, settings)

    @staticmethod
    def degree_within_limit(n_species: int, asked: int | None, usual: int) -> int:
        """Return the degree that was `asked` for, or else as much of the `usual` one as fits."""
        for degree in range(usual, 0, -1) if asked is None else [asked]:
            if (n_terms := n_species * math.comb(n_species + degree, degree)) <= MAX_TERMS:
                return degree
        raise ValueError(
            f"degree={degree} with n_species={n_species} makes {n_terms:,} polynomial terms, and "
            f"the limit is {MAX_TERMS}. Lower degree."
        )

    @property
    def species(self) -> tuple[str, ...]:
        return _species_names(len(self.center))

    def by_species(self) -> list[np.ndarray]:
        """Return the places of each species' terms."""
        owners = np.array([s for s, _ in self.terms], int)
        return [np.flatnonzero(owners == s) for s in range(len(self.center))]

    @cached_property
    def degrees(self) -> np.ndarray:
        """Of each reaction term; -1 for any other."""
        return np.array([-1 if t.powers is None else sum(t.powers) for _, t in self.terms], int)

    @property
    def degree(self) -> int:
        return int(self.degrees.max(initial=0))

    @cached_property
    def prices(self) -> np.ndarray:  # type: ignore[override]
        """Each step of rarity costs as much as a parameter, since most of the library is rare."""
        steps = np.where(self.degrees < 0, 0, np.abs(self.degrees - 1) + 1)
        return PRICE * (1 + np.array(self.rarities)) + DEGREE_PRICE * steps

    @property
    def bounds(self) -> np.ndarray:  # type: ignore[override]
        """Diffusion is not negative, unless another term may damp what that would grow."""
        bounds = np.outer([-np.inf, np.inf], np.ones(len(self.terms)))
        for places in self.by_species():
            spatial = [i for i in places if self.terms[i][1].order in (2, 4)]
            if all(self._axis(i) is not None for i in spatial):
                bounds[0, spatial] = 0
        return bounds

    @property
    def constants(self) -> dict[str, Any]:  # type: ignore[override]
        return {}

    @cached_property
    def symbols(self) -> list[str]:  # type: ignore[override]
        return [f"c{i}" for i in range(len(self.terms))]

    @property
    def names(self) -> list[str]:  # type: ignore[override]
        species = self.species
        return [f"{species[s]}_t: " * (len(species) > 1) + term.text for s, term in self.terms]

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        sums: list[list[str]] = [[] for _ in self.center]
        for symbol, (s, term) in zip(self.symbols, self.terms, strict=True):
            sums[s].append(symbol if term.text == "1" else f"{symbol} ({term.text})")
        return "\n".join(
            f"{u}_t = {' + '.join(own) or 0}" for u, own in zip(self.species, sums, strict=True)
        )

    def law(self, values: np.ndarray) -> Equation:
        weighted = zip(self.terms, values.tolist(), strict=True)
        return Equation.from_terms(self.species, [(s, w, term) for (s, term), w in weighted if w])

    def sizes(
        self, values: np.ndarray, frames: torch.Tensor, grid: Grid, intervals: np.ndarray
    ) -> np.ndarray:
        """A weight's size is at least that at which its term alone crosses the data's range."""
        ends, ranges = frames[[0, -1]], np.ptp(self.span, axis=0) + 1e-100
        peaks = [float(term.evaluate(ends, grid).abs().max()) or 1.0 for _, term in self.terms]
        owners = [s for s, _ in self.terms]
        return np.maximum(np.abs(values), ranges[owners] / intervals.max() / peaks)

    def subset(self, places: Any) -> Self:
        rarities = tuple(self.rarities[i] for i in places)
        return replace(self, terms=tuple(self.terms[i] for i in places), rarities=rarities)

    def plain(self, degree: int) -> Self:
        """Return diffusion and the monomials up to `degree`."""
        return self.subset(
            np.flatnonzero((np.array(self.rarities) == 0) & (self.degrees <= degree))
        )

    def for_forecasts(self) -> Self:
        """Return the terms of a law that can only be rough, where more would bend to the misfit.

        That is the lowest degree that bounds the values, and no source that fills empty space.
        """
        degree = 2 if (self.span[0] >= 0).all() else PLAIN_DEGREE
        has_zero = (self.span[0] <= 0).all() and not any(self.center)
        degree = degree if self.settings.degree is None else self.settings.degree
        asked = self.settings.diffusion_degree or 0
        return self.subset(
            [
                i
                for i, (s, term) in enumerate(self.terms)
                if has_zero <= self.degrees[i] <= degree
                or ((parts := term.self_diffusion(s)) and parts[0] is None and parts[1] <= asked)
            ]
        )

    def price_of_center(self, values: np.ndarray) -> float:
        """Zero is the usual center, unless the reaction's terms then cancel."""
        if any(self.center):
            return TIE
        low, high = self.span
        states = torch.from_numpy(np.linspace(low, high, 2 * len(values) + 2).T[None].copy())
        grid, rates = Grid(states.shape[2:], (1.0,)), np.zeros((len(values) + 1, *states.shape[1:]))
        for i in np.flatnonzero(self.degrees >= 0):
            rates[i, self.terms[i][0]] = values[i] * self.terms[i][1].evaluate(states, grid)[0]
        cancels = np.abs(rates).max(axis=(0, 2)) > MAX_CANCELLATION * np.abs(rates.sum(axis=0)).max(
            axis=1
        )
        return PRICE * cancels.any()

    def search(self, system: System, has_source: bool = False) -> tuple[list[Choice], bool]:
        """Return well-posed choices, best first, and whether time seems to run backwards."""
        prices = np.where(has_source & (self.degrees == 0), np.inf, self.prices)
        choices = search(system, prices)
        first = choices[0]
        while (culprit := self._ill_posed(choices[0].subset, choices[0].values)) is not None:
            prices[culprit] = np.inf
            choices = search(system, prices)
        is_far_better = first.score < choices[0].score - 2 * PRICE
        is_backwards = is_far_better and self._ill_posed(first.subset, -first.values) is None
        distinct: dict[Subset, Choice] = {}
        for choice in choices[:1] if not self.settings.sparse else choices:
            if (subset := self._as_reported(choice.subset, has_source)) not in distinct:
                is_same = subset == choice.subset
                values = choice.values if is_same else system.solve(subset).values
                distinct[subset] = Choice(choice.score, subset, values)
        return list(distinct.values()), bool(is_backwards)

    def unseen(self, system: System, subset: Subset) -> list[tuple[int, str, float]]:
        """Return the plain terms that were dropped, with the error that each would have."""
        errors = system.solve(subset).errors_if_added() * np.sqrt(1 + system.slack / PRICE)
        diffuses = {self.terms[i][0] for i in subset if self._axis(i) is not None}
        return [
            (s, term.text, float(errors[i]))
            for i, (s, term) in enumerate(self.terms)
            if i not in subset
            and (term.powers is not None or (self._axis(i) == -1 and s not in diffuses))
        ]

    def _axis(self, i: int) -> int | None:
        """Return the axis of a term of constant diffusion, which is -1 for all axes alike."""
        s, term = self.terms[i]
        axis, power = term.self_diffusion(s) or (None, None)
        return None if power != 0 else -1 if axis is None else axis

    def _as_reported(self, subset: Subset, has_source: bool) -> Subset:
        """Write unequal diffusion axis by axis, and add the other plain terms to a dense law."""
        chosen, everything = set(subset), range(len(self.terms))
        if not self.settings.sparse:
            top = self.settings.degree
            top = self.degrees[list(subset)].max(initial=0) if top is None else top
            chosen |= {i for i in everything if has_source <= self.degrees[i] <= top}
            asked = self.settings.diffusion_degree or 0
            chosen |= {
                i
                for i, (s, t) in enumerate(self.terms)
                if (t.self_diffusion(s) or (0, np.inf))[1] <= asked
            }
        for s in {self.terms[i][0] for i in chosen}:
            own = {i: self._axis(i) for i in everything if self.terms[i][0] == s}
            together = {i for i, axis in own.items() if axis == -1}
            apart = {i for i, axis in own.items() if axis not in (None, -1)}
            if chosen & together and chosen & apart:
                chosen = chosen - together | apart
        return tuple(sorted(chosen))

    def _ill_posed(self, subset: Subset, values: np.ndarray) -> int | None:
        """Return the term most to blame if the finest ripples on the data's middle would grow.

        On a grid a hundred times finer, the highest derivative decides that.
        """
        ndim, spatial = (
            len(self.dx),
            [n for n, i in enumerate(subset) if self.terms[i][1].order in (2, 4)],
        )
        if all(values[n] > 0 and self._axis(subset[n]) is not None for n in spatial):
            return None
        grid = Grid((4,) * ndim, self.dx * SMALL, "periodic")
        shape = (1, -1, *[1] * ndim)
        ripples = torch.from_numpy((-1.0) ** np.indices(grid.shape))  # one along each axis
        middle = torch.from_numpy(self.span.mean(axis=0)).view(shape).expand(ndim, -1, *grid.shape)
        for s in {self.terms[subset[n]][0] for n in spatial}:
            own, state = [n for n in spatial if self.terms[subset[n]][0] == s], middle.clone()
            state[:, s] += ripples * np.ptp(self.span[:, s]) * SMALL
            effects = torch.stack([self.terms[subset[n]][1].evaluate(state, grid) for n in own])
            growth = values[own, None] * (effects * ripples).flatten(2).mean(dim=2).numpy()
            if (total := growth.sum(axis=0)).max() > PRECISION**2 * np.abs(growth).max():
                return subset[own[int(growth[:, total.argmax()].argmax())]]
        return None
