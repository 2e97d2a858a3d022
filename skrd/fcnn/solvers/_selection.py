"""One round of choosing by the score: the terms or the rival, a fixed source, and the scheme."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product, repeat
from typing import NamedTuple, cast

import numpy as np
from scipy.special import expit

from .._numbers import HIGHER_ORDERS, NEGLIGIBLE, PRICE, SMALL, TIE, WORTHWHILE
from ..families import Library, Model, Scheme
from ..stats._regression import Measured, misfit
from ..stats._score import badness
from ..stats._search import Choice, Subset, System
from ..stats._whitening import Whitening
from ._newton import Table, across_blocks
from ._problem import Problem
from ._residual import Residual
from ._shooting import MAX_COUNT, Shooting

SOURCE_PRICE = 4 * PRICE  # a free field is one step rarer than the rarest term
STENCIL_PRICE = TIE / 2  # the continuous law is meant unless the data shows otherwise
N_RIVALS = 5  # that are reported


@dataclass
class Selection:
    model: Model
    score: float
    floor: float = 0.0  # the sum of squares that errors of the scheme could leave
    rivals: list[tuple[Model, float]] = field(default_factory=list)  # and how much worse they score
    unseen: list[tuple[int, str, float]] = field(default_factory=list)
    # How far the values would move under each scheme that the data does not rule out.
    shifts: dict[str, np.ndarray] = field(default_factory=dict)
    other_odds: float = 0.0  # the chance that the other order in space made the data
    is_backwards: bool = False
    has_converged: bool = True
    share_left: float = 0.0  # of the squared change, beyond noise
    tolerance: float = 0.0  # the misfit that errors of the scheme could account for
    fits: bool = True  # whether the misfit is within that
    is_biased: bool = False  # whether the error of the quadrature shows above the noise
    is_coarse: bool = False  # whether it could even pass for a term, or be the misfit


class Errors(NamedTuple):
    """Errors of the scheme `base`. They compete with the terms, so no false term replaces one."""

    base: Scheme
    columns: dict[str, Measured]
    has_law: bool = True  # until there is one, the weights cannot tell a misfit from noise

    @classmethod
    def of(cls, problem: Problem, residuals: Sequence[Residual], model: Model | None) -> "Errors":
        if model is None:
            return cls(problem.first_scheme, {}, has_law=False)
        each = [{} if problem.is_rough else own.scheme_errors(model) for own in residuals]
        is_fixed = problem.kind is Shooting and problem.settings.substeps
        names = [] if is_fixed else dict.fromkeys(chain(*each))
        zeros = [Measured(*np.zeros((2, *own.own_change.shape))) for own in residuals]
        columns = {name: across_blocks(map(dict.get, each, repeat(name), zeros)) for name in names}
        return cls(model.scheme, columns)

    def systems(self, tables: list[Table], whitening: Whitening) -> list[System]:
        systems = [table.system(whitening, list(self.columns.values())) for table in tables]
        return [replace(s, misfit=s.misfit * self.has_law, floor=self._floor(s)) for s in systems]

    def assess(self, selection: Selection, systems: list[System], excess: float) -> None:
        """Compare the `excess` that a law leaves with the change and with these errors."""
        total, space, quadrature = np.sum([self._squares(system) for system in systems], axis=0)
        selection.share_left = excess / (total + sum(system.misfit for system in systems) + PRICE)
        selection.tolerance = (NEGLIGIBLE / HIGHER_ORDERS) ** 2 * total + space + quadrature
        selection.fits = excess <= selection.floor + 2 * PRICE
        selection.is_biased = quadrature > max(PRICE, NEGLIGIBLE**2 * total)
        is_large = quadrature > SMALL**2 * total or (selection.is_biased and not selection.fits)
        selection.is_coarse = is_large and quadrature > max(PRICE, WORTHWHILE * excess)

    def _floor(self, system: System) -> float:
        # Euler steps that some law follows exactly are a scheme's own data, and not a sample.
        if isinstance(self.base.substeps, int) and not system.misfit:
            return 0.0
        total, space, quadrature = self._squares(system)
        return NEGLIGIBLE**2 * total + min(
            HIGHER_ORDERS**2 * (space + quadrature), NEGLIGIBLE * total
        )

    def _squares(self, system: System) -> tuple[float, float, float]:
        """Return the sums of squares of the change, of errors in space, and of the quadrature's."""
        sizes = np.sum(system.matrix[:, ::-1] ** 2, axis=0)
        squares = defaultdict(float, zip(reversed(self.columns), sizes, strict=False))
        in_space = squares["space"] + squares["gaps"]
        return system.target @ system.target, in_space, squares["quadrature"]


def select_terms(
    tables: dict[Library, list[Table]], whitening: Whitening, errors: Errors, may_have_source: bool
) -> Selection:
    """Search each library, with and without a fixed source."""
    selections = []
    sourceless: dict[Library, tuple[list[System], float]] = {}
    for has_source, (library, own) in product((False, True)[: 1 + may_have_source], tables.items()):
        systems = errors.systems(own, replace(whitening, has_source=has_source))
        marginal = [system.without_nuisance(len(errors.columns)) for system in systems]
        selection, subsets = gather(
            library, [t.places for t in own], marginal, errors.base, has_source
        )
        scheme, values, selection.shifts, selection.other_odds = _choose_scheme(
            systems, subsets, errors
        )
        selection.model = replace(selection.model, values=values, scheme=scheme)
        errors.assess(selection, systems, _excess(marginal, subsets))
        plain, tolerance = sourceless.setdefault(library, (marginal, selection.tolerance))
        # A free field soaks up any slow error of the scheme, so it must explain more than those.
        constants = (np.flatnonzero(library.degrees[t.places] == 0).tolist() for t in own)
        with_constants = [(*subset, *one) for subset, one in zip(subsets, constants, strict=True)]
        if has_source and _excess(plain, with_constants) <= tolerance + PRICE:
            continue
        # Each run of frames has a field of its own projected out.
        selection.score += (
            SOURCE_PRICE * has_source * sum(own.weight.shape[1] for own in whitening.blocks)
        )
        selections.append(selection)
    return best_of(selections)


def _excess(systems: list[System], subsets: list[Subset]) -> float:
    return sum(system.solve(own).excess for system, own in zip(systems, subsets, strict=True))


def best_of(selections: list[Selection]) -> Selection:
    """Return the best, with its nearest rivals."""
    libraries = [cast(Library, selection.model.family) for selection in selections]
    if len({library.center for library in libraries}) > 1:
        for selection, library in zip(selections, libraries, strict=True):
            selection.score += library.price_of_center(selection.model.values)
    best = min(selections, key=lambda selection: selection.score)
    # Another library holds the same laws written about another value, so they are no rivals.
    others = [s for s in selections if s.model.has_source != best.model.has_source]
    if other := min(others, key=lambda selection: selection.score, default=None):
        best.rivals.append((other.model, other.score - best.score))
    best.rivals = sorted(best.rivals, key=lambda rival: rival[1])[:N_RIVALS]
    return best


def select_rival(
    tables: list[tuple[Model, Table]], whitening: Whitening, errors: Errors
) -> Selection:
    """Score models that are at their best values, all under the same weights."""
    lefts = [table.whitened(whitening).left(model.values) for model, table in tables]
    losses = np.array([np.sum(left.value**2) - np.sum(left.noise**2) for left in lefts])
    systems = [errors.systems([table], whitening)[0] for _, table in tables]
    closest = int(losses.argmin())
    excess = losses - losses[closest] + misfit(lefts[closest].value, whitening)
    scores = badness(excess, systems[closest].floor) + [m.family.prices.sum() for m, _ in tables]
    best, *others = np.argsort(scores, kind="stable").tolist()
    model = tables[best][0]
    scheme, _, shifts, odds = _choose_scheme(
        [systems[best]], [tuple(range(len(model.values)))], errors
    )
    rivals = [(tables[i][0], float(scores[i] - scores[best])) for i in others]
    model = replace(model, scheme=scheme)
    selection = Selection(model, scores[best], systems[best].floor, rivals, [], shifts, odds)
    marginal = systems[best].without_nuisance(len(errors.columns))
    errors.assess(selection, [systems[best]], marginal.solve().excess)
    return selection


def gather(
    library: Library,
    groups: list[np.ndarray],
    systems: list[System],
    scheme: Scheme,
    has_source: bool,
) -> tuple[Selection, list[Subset]]:
    """Search each group of the library's terms in its own system, and join the results."""
    parts = [library.subset(places) for places in groups]
    ranked, backwards = zip(*map(Library.search, parts, systems, repeat(has_source)), strict=True)
    best = [choices[0] for choices in ranked]

    def model_of(choices: list[Choice]) -> Model:
        places = [own[list(choice.subset)] for own, choice in zip(groups, choices, strict=True)]
        values = np.concatenate([choice.values for choice in choices])
        return Model(library.subset(np.concatenate(places)), values, scheme, has_source)

    model, subsets = model_of(best), [choice.subset for choice in best]
    selection = Selection(
        model,
        sum(choice.score for choice in best),
        sum(system.floor for system in systems),
        [
            (model_of([*best[:i], other, *best[i + 1 :]]), systems[i].lead(best[i], other))
            for i, choices in enumerate(ranked)
            for other in choices[1:N_RIVALS]
        ],
        list(chain(*map(Library.unseen, parts, systems, subsets))),
        is_backwards=any(backwards),
    )
    return selection, subsets


def _choose_scheme(
    systems: list[System], subsets: list[Subset], errors: Errors
) -> tuple[Scheme, np.ndarray, dict[str, np.ndarray], float]:
    """Return the scheme that made the data, the values under it, and what others would change.

    Relative to the continuous law, the five-point scheme has 1 of the error in space, and n Euler
    steps have 1 / n of the error in time. The residual is linear in those two amounts.
    """
    names, base = list(errors.columns), errors.base
    lefts, values = [], []
    for system, subset in zip(systems, subsets, strict=True):
        targets = np.c_[system.matrix[:, system.matrix.shape[1] - len(names) :], system.target]
        solutions = [replace(system, target=target).solve(subset) for target in targets.T]
        lefts.append(np.transpose([solution.residual for solution in solutions]))
        values.append(np.transpose([solution.values for solution in solutions]))
    left, value = np.vstack(lefts), np.vstack(values)
    offset = sum(system.offset + system.misfit for system in systems)

    def weights(space: float, time: float) -> np.ndarray:
        has = {
            "space": space - (base.space_order == 2),
            "time": time - (1 / base.substeps if isinstance(base.substeps, int) else 0),
        }
        amounts = np.array([-has.get(name, 0.0) for name in names] + [1.0])
        for i in (i for i, name in enumerate(names) if name not in has):
            own = left[:, i]  # of unknown size, under a standard normal prior
            amounts[i] = -own @ left @ amounts / (own @ own + 1)
        return amounts

    def score(space: float, time: float) -> float:
        return float(badness(np.sum((left @ weights(space, time)) ** 2) + offset))

    options: dict[tuple[int | str, int | str], float] = {(base.space_order, base.substeps): np.inf}
    if names:
        options[2 if "space" in names else base.space_order, "auto"] = score(1, 0) + STENCIL_PRICE
    if "space" in names:
        options["spectral", "auto"] = score(0, 0)
    if "time" in names:
        start, slope = left @ weights(1, 0), left @ (weights(1, 1) - weights(1, 0))
        if (amount := -start @ slope / (slope @ slope + 1e-300)) > 1 / MAX_COUNT:
            count = max(round(1 / amount), 1)
            options[2, count] = score(1, 1 / count) + 2 * PRICE
    order, steps = min(options, key=options.__getitem__)
    chosen = weights(order == 2, 0 if isinstance(steps, str) else 1 / steps)
    # The root mean square of each amount, given the data.
    sizes = dict(zip(names, np.sqrt(chosen**2 + 1 / (np.sum(left**2, axis=0) + 1)), strict=False))
    odds = 0.0
    if "space" in names and steps == "auto":
        odds = expit(-abs(options[2, "auto"] - options["spectral", "auto"]) / 2)
    sizes["space"] = math.sqrt(odds * (1 - odds))
    shifts = {name: sizes[name] * value[:, i] for i, name in enumerate(names) if name != "time"}
    return replace(base, space_order=order, substeps=steps), value @ chosen, shifts, odds
