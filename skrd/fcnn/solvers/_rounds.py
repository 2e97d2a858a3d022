"""The law sets the weights and the weights choose the law, so the two repeat until they agree."""

from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from ..._progress import ProgressBar
from .._numbers import PRICE
from ..families import Library, Model
from ._boundary import find_edges
from ._choosers import Chooser
from ._newton import refine, whitened_rows
from ._problem import Problem
from ._selection import Selection
from ._shooting import Shooting
from ._sides import Edges, unknown_edges

MAX_ROUNDS = 8  # nearly all fits settle in two or three


@dataclass(frozen=True)
class Fit:
    problem: Problem
    edges: Edges
    selection: Selection
    n_rounds: int
    has_converged: bool

    @property
    def model(self) -> Model:
        return self.selection.model

    def improved(self) -> "Fit":
        problem, model = _improved(self.problem, self.edges, self.model)
        return replace(self, problem=problem, selection=replace(self.selection, model=model))

    def with_edges(self) -> "Fit":
        """Return the fit with the boundary that suits its law."""
        edges = _edges(self.problem, self.model)
        model = self.model.solved_with(boundary=edges.boundary)
        return replace(self, edges=edges, selection=replace(self.selection, model=model))


def settle(problem: Problem, chooser: Chooser, model: Model | None = None) -> Fit:
    """Choose again until a choice repeats. The solver needs a `model` to start from."""
    settings = problem.settings
    edges = unknown_edges(settings.boundary, problem.snapshots.ndim)
    residuals, visited = problem.residuals(edges), [] if model is None else [model.form]
    contenders: list[Model] = []
    for n in ProgressBar(range(min(MAX_ROUNDS, settings.max_iter)), disable=not settings.verbose):
        if problem.kind is Shooting:
            assert model is not None
            edges = _edges(problem, model)
            problem, model = _improved(problem, edges, model.solved_with(boundary=edges.boundary))
            residuals = problem.residuals(edges, model)
        elif model is not None:  # the weak form only reads the scheme off its errors
            model = replace(model, scheme=problem.first_scheme)
        selection = chooser.choose(problem, residuals, problem.whitening(residuals, model), model)
        model = selection.model
        contenders += [model, *(rival for rival, gap in selection.rivals if gap < PRICE)]
        # Only the solver runs the scheme that was chosen, and rough weights do not follow the law.
        size = None if problem.kind is Shooting else 2
        if model.form[:size] in [form[:size] for form in visited] or problem.is_rough:
            if problem.kind is not Shooting and (rival := _unlike(model, contenders)):
                rival = replace(rival, scheme=problem.first_scheme)
                whitening = problem.whitening(residuals, rival)
                _hear(selection, rival, chooser.choose(problem, residuals, whitening, rival))
            return Fit(problem, edges, selection, n + 1, selection.has_converged)
        visited.append(model.form)
    return Fit(problem, edges, selection, n + 1, False)


def _unlike(model: Model, contenders: list[Model]) -> Model | None:
    """Return the first contender from the same library that has a term in place of the model's."""
    if not isinstance(library := model.family, Library):
        return None
    alike = (
        c for c in contenders if isinstance(c.family, Library) and c.family.center == library.center
    )
    return next((c for c in alike if not (c.terms <= model.terms or model.terms <= c.terms)), None)


def _hear(selection: Selection, rival: Model, on_own_terms: Selection) -> None:
    """Weights favour the law that they were made for, so give a rival its score under its own."""
    for model, gap in [(on_own_terms.model, 0.0), *on_own_terms.rivals]:
        if model.form[:2] == rival.form[:2]:
            same = [own for own in selection.rivals if own[0].form[:2] == rival.form[:2]]
            others = [own for own in selection.rivals if own[0].form[:2] != rival.form[:2]]
            best = min([(model, gap), *same], key=itemgetter(1))
            selection.rivals = sorted([best, *others], key=itemgetter(1))


def _edges(problem: Problem, model: Model) -> Edges:
    edges = find_edges(
        model, problem.edge_sample(), problem.settings.boundary, problem.snapshots.ndim
    )
    # How correlated noise behaves at an edge is unknown. And only the pilot tests a condition, so
    # an error that it cannot show would stand out from the rest of the data.
    is_unsafe = problem.other_pieces or any(len(noise.spectrum) for noise in problem.noises)
    if problem.kind is not Shooting and is_unsafe:
        return edges._replace(is_trusted=False)
    # A condition whose parameters are being fitted, or that a rough law is held to, is relied on.
    return edges._replace(open_sides=[]) if model.family.on_edges or problem.is_rough else edges


def _improved(problem: Problem, edges: Edges, model: Model) -> tuple[Problem, Model]:
    """Suit the values, and then the size of the noise, to the present terms."""
    residuals = problem.residuals(edges, model)
    whitening = problem.whitening(residuals, model)
    model = refine(residuals, model, whitening, problem.settings).model
    rows = whitened_rows(residuals, model, whitening).reshape(whitening.weights.shape)
    return problem.with_noise_within(np.mean(rows**2, axis=1)), model
