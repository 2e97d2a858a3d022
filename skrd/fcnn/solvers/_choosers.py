"""The two things that a round can choose among: the library's terms, or a user's equations."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Protocol

import numpy as np

from .._contract import Settings
from .._numbers import FIRST_REACH, PLAIN_DEGREE, SMALL
from ..data import Snapshots
from ..families import Library, Model, Written
from ..stats._regression import misfit
from ..stats._whitening import Whitening
from ._newton import Refined, Table, linearize, refine, whitened_rows
from ._one_step import degrees_for
from ._problem import Problem
from ._residual import Residual, whitening_for
from ._selection import Errors, Selection, select_rival, select_terms
from ._shooting import Shooting
from ._sides import unknown_edges
from ._start import data_scales, first_values
from ._weak_form import WeakForm

# The degrees that are tried in turn, for one, two and more species.
MOVIE_DEGREES = (5, 11), (3, 5), (3,)


class Chooser(Protocol):
    needs_edges: bool  # whether a parameter acts only on the boundary

    def choose(
        self,
        problem: Problem,
        residuals: Sequence[Residual],
        whitening: Whitening,
        model: Model | None,
    ) -> Selection:
        """Return the best law under these weights, which are those of `model`."""

    def first_forecast(self, problem: Problem, model: Model) -> Model:
        """Return a model that the solver can start from, given the weak form's."""

    def widen(self, model: Model) -> bool:
        """Offer more laws if `model` seems to want them, and return whether there are any."""

    def narrow(self) -> None:
        """Offer only the plainest laws."""

    def keeping(self, model: Model) -> "Chooser":
        """Return a chooser that adds nothing to `model`."""


class TermSearch:
    needs_edges = False

    def __init__(self, snapshots: Snapshots, settings: Settings) -> None:
        self._snapshots, self._settings = snapshots, settings
        self._degree, *self._higher = degrees_for(snapshots, settings, MOVIE_DEGREES)
        self._is_narrow = False
        # Third and fourth derivatives make every trial stiff, so only the weak form proposes them.
        self._most_order = 2
        self._weak: tuple[Sequence[Residual], dict[Library, list[Table]]] | None = None

    def widen(self, model: Model) -> bool:
        assert isinstance(model.family, Library)
        if not self._higher or model.family.degree < self._degree - 1 or model.has_source:
            return False
        self._degree = self._higher.pop()
        return True

    def narrow(self) -> None:
        self._is_narrow = True

    def keeping(self, model: Model) -> "TermSearch":
        other = copy(self)
        other._most_order = -1
        return other

    def choose(
        self,
        problem: Problem,
        residuals: Sequence[Residual],
        whitening: Whitening,
        model: Model | None,
    ) -> Selection:
        errors = Errors.of(problem, residuals, model)
        if problem.kind is WeakForm:
            # This form is linear in the weights, so its tables serve every round.
            if self._weak is None or self._weak[0] is not residuals:
                blank = [
                    Model(own, np.zeros(len(own.terms)), errors.base) for own in self._libraries()
                ]
                self._weak = residuals, {own.family: linearize(residuals, own) for own in blank}  # type: ignore[misc]
            return select_terms(self._weak[1], whitening, errors, problem.may_have_source)
        assert model is not None
        library, chosen = self._library_like(model), _weights(model)
        library = library.subset(
            [
                i
                for i, own in enumerate(library.terms)
                if own[1].order <= self._most_order or own in chosen
            ]
        )
        try:
            tables = {library: linearize(residuals, _rewritten(model, library))}
        except FloatingPointError:
            return Selection(model, np.inf, has_converged=False)
        selection = select_terms(tables, whitening, errors, problem.may_have_source)
        # Far from the answer the linear problem overshoots, so part of its step may do better.
        new = selection.model
        old = _rewritten(model, new.family).values
        tries = [new.at(old + share * (new.values - old)) for share in (1, 1 / 2, 0)]
        losses = [np.sum(whitened_rows(residuals, own, whitening) ** 2) for own in tries]
        if np.isinf(min(losses)):
            return replace(selection, model=model, shifts={}, has_converged=False)
        return replace(selection, model=tries[int(np.argmin(losses))])

    def first_forecast(self, problem: Problem, model: Model) -> Model:
        """Keep the law if it forecasts well, or else try a plain one grown from nothing."""
        settings, library = problem.settings, self._library_like(model)
        edges = unknown_edges(settings.boundary, problem.snapshots.ndim)
        residuals = problem.residuals(edges)
        # Frames far apart can pass for noise, so these steps go on below the noise's level.
        quiet = problem.with_noise_within(np.zeros(len(problem.noises))).residuals(edges)
        whitening, fine = whitening_for(residuals, None), whitening_for(quiet, None)
        scheme = problem.scheme_from(model.scheme)
        kept = library.subset([i for i, own in enumerate(library.terms) if own in _weights(model)])
        model = _rewritten(replace(model, scheme=scheme), kept)
        still, left = (
            whitened_rows(residuals, own, whitening) for own in (model.at(0 * model.values), model)
        )
        first = Refined(model, np.inf, False)
        if left @ left < still @ still / 2:
            first = refine(quiet, model, fine, settings, FIRST_REACH)
            left = whitened_rows(residuals, first.model, whitening)
        intervals = residuals[0].block.intervals
        if (
            np.isfinite(first.loss)
            and len(intervals) > 1
            and misfit(left, whitening) <= SMALL * still @ still
        ):
            return first.model

        # The linear terms go first, or high powers would imitate the growth that those make.
        linear = library.plain(1)
        slow = FIRST_REACH * linear.dx.min() ** 2 / intervals.max() * (linear.degrees < 0)
        grown = Refined(
            Model(linear, slow, replace(scheme, substeps=settings.substeps or "auto")),
            np.inf,
            False,
        )
        for plain in (linear, library.plain(PLAIN_DEGREE)):
            grown = refine(quiet, _rewritten(grown.model, plain), fine, settings, FIRST_REACH)
        # It has more terms, so it must do far better.
        return grown.model if grown.loss < first.loss / 2 or problem.is_rough else first.model

    def _libraries(self) -> list[Library]:
        libraries = Library.around(
            self._snapshots.span, self._snapshots.dx, self._settings, self._degree
        )
        return [libraries[-1].for_forecasts()] if self._is_narrow else libraries

    def _library_like(self, model: Model) -> Library:
        assert isinstance(model.family, Library)
        libraries = {library.center: library for library in self._libraries()}
        return libraries.get(model.family.center, next(iter(libraries.values())))


def _weights(model: Model) -> dict[object, float]:
    assert isinstance(model.family, Library)
    return dict(zip(model.family.terms, model.values, strict=True))


def _rewritten(model: Model, library: object) -> Model:
    """Return the model in another library's terms, of which those that it lacks get 0."""
    assert isinstance(library, Library)
    weights = _weights(model)
    return replace(model, family=library).at(
        np.array([weights.get(own, 0.0) for own in library.terms])
    )


class Rivals:
    """Each of the user's equations is kept at its best values."""

    def __init__(self, snapshots: Snapshots, settings: Settings) -> None:
        self._families = Written.rivals(settings, snapshots.n_species)
        self._models: list[Model] = []
        self._starts: list[np.ndarray] = []
        self.needs_edges = any(family.on_edges for family in self._families)

    def widen(self, model: Model) -> bool:
        return False

    def narrow(self) -> None:
        """Values that were bent to a misfit are worse to start from than the first ones."""
        self._models = list(map(Model.at, self._models, self._starts))

    def keeping(self, model: Model) -> "Rivals":
        return self

    def choose(
        self,
        problem: Problem,
        residuals: Sequence[Residual],
        whitening: Whitening,
        model: Model | None,
    ) -> Selection:
        if model is None:
            self._models = [
                _started(
                    problem,
                    residuals,
                    Model(family, family.start, problem.first_scheme),
                    range(family.n_inside),
                )
                for family in self._families
            ]
            self._starts = [own.values for own in self._models]
        else:
            others = (replace(own, scheme=model.scheme) for own in self._models)
            self._models = [model if own.family is model.family else own for own in others]
        results = [refine(residuals, own, whitening, problem.settings) for own in self._models]
        self._models = [result.model for result in results]
        leader = min(results, key=lambda own: own.loss)
        if model is None and np.isfinite(leader.loss):  # these weights only lead to better ones
            return Selection(leader.model, leader.loss, has_converged=False)
        tables = []
        for result in (result for result in results if np.isfinite(result.loss)):
            with suppress(FloatingPointError):
                tables.append((result.model, linearize(residuals, result.model)[0]))
        if not tables:
            raise ValueError(
                "At no values that were tried does the equation run on these snapshots without "
                "blowing up. Check its signs, or give start."
            )
        errors = Errors.of(problem, residuals, leader.model)
        selection = select_rival(tables, whitening, errors)
        is_done = all(
            own.has_converged for own in results if own.model.family is selection.model.family
        )
        return replace(selection, has_converged=is_done)

    def first_forecast(self, problem: Problem, model: Model) -> Model:
        edges = unknown_edges(problem.settings.boundary, problem.snapshots.ndim)
        scheme = replace(problem.scheme_from(model.scheme), boundary=edges.boundary)
        is_closed = self.needs_edges or problem.is_rough
        residuals = problem.residuals(edges._replace(open_sides=[]) if is_closed else edges)
        whitening = whitening_for(residuals, None)
        for i, (family, own) in enumerate(zip(self._families, self._models, strict=True)):
            own = _started(
                problem,
                residuals,
                replace(own, scheme=scheme),
                range(family.n_inside, len(own.values)),
            )
            if np.isinf(whitened_rows(residuals, own, whitening)).any() or problem.is_rough:
                own = _within_reach(problem, residuals, whitening, own)
            self._models[i] = own
        return next(own for own in self._models if own.family is model.family)


def _started(problem: Problem, residuals: Sequence[Residual], model: Model, places: range) -> Model:
    """Find first values for those of these parameters that the user gave none for."""
    family, snapshots = model.family, problem.snapshots
    assert isinstance(family, Written)
    model = model.at(np.where(np.isnan(model.values), np.clip(1.0, *family.bounds), model.values))
    if not (unknown := [i for i in places if np.isnan(family.start[i])]):
        return model
    block = residuals[0].block
    if problem.kind is WeakForm:
        residuals = problem.shortened(Shooting.n_values).residuals(
            unknown_edges("auto", snapshots.ndim)
        )
    whitening = whitening_for(residuals, None)
    scales = data_scales(
        snapshots.span, max(block.whole_grid * snapshots.dx), block.intervals.sum()
    )

    def rows(values: np.ndarray) -> np.ndarray:
        return whitened_rows(residuals, model.at(values).solved_with(rtol=SMALL), whitening)

    return model.at(first_values(rows, family, model.values, unknown, scales))


def _within_reach(
    problem: Problem, residuals: Sequence[Residual], whitening: Whitening, model: Model
) -> Model:
    """The weak form can give a rate the wrong sign where it hardly shows, so try the other too."""
    flips = [
        np.abs(model.values),
        *(model.values * (1 - 2 * row) for row in np.eye(len(model.values))),
    ]
    tries = [model, *(model.at(np.clip(values, *model.family.bounds)) for values in flips)]
    return min(tries, key=lambda own: np.sum(whitened_rows(residuals, own, whitening) ** 2))
