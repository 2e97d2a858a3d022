"""The fit of a movie, from top to bottom.

1. Measure the noise, and choose the windows.
2. Choose the law in the weak form, on cells that no edge affects.
3. If the frames are too far apart for that, or are Euler steps, go on through the solver.
4. Find the condition on each side.
5. If no law comes near, as in many experiments, choose the one that forecasts best.
6. Take the values and their covariance from all the data, up to the edges that are known.
"""

import math
from dataclasses import replace

import numpy as np

from .._threads import torch_threads_only
from ._contract import Settings
from ._numbers import DIFFERENCE_ORDER, LAG, MAX_GAIN, SMALL, WORTHWHILE
from .data import Series, Snapshots
from .solvers._choosers import Chooser, Rivals, TermSearch
from .solvers._conclusion import Result, conclude
from .solvers._problem import Problem
from .solvers._rounds import Fit, settle
from .solvers._weak_form import SPLINE_DEGREE, WeakForm

TRANSIENT = SPLINE_DEGREE // 2  # frames on each side that a piece of the spline leans on
REPEATED_VALUES = 2**17  # in the pilot for a user's parameters, which may take many passes
MAX_ROUGH_CELLS = 2**16  # in a frame that is still forecast over the whole movie, many times


@torch_threads_only()
def fit_movie(snapshots: Snapshots, settings: Settings) -> Result:
    chooser: Chooser = (Rivals if settings.equations else TermSearch)(snapshots, settings)
    problem = Problem.of(_without_scraps(snapshots.series), snapshots, settings, WeakForm)
    fit = _choose(problem, chooser)
    if not fit.selection.fits and chooser.widen(fit.model):
        is_weak = fit.problem.kind is WeakForm
        fit = _choose(problem, chooser) if is_weak else settle(fit.problem, chooser, fit.model)
    fit = fit.with_edges()
    if _is_rough(fit, fit.selection.share_left):
        fit = _aim_at_forecasts(fit, chooser)
    result = conclude(fit, problem)
    if (
        result.misfit > fit.selection.tolerance
        and fit.selection.fits
        and fit.problem.kind is WeakForm
    ):
        # Windows that reach the edges have shown a condition to be wrong that nothing else could.
        result = conclude(fit := replace(fit, edges=fit.edges._replace(is_trusted=False)), problem)
    has_misfit = result.misfit > fit.selection.tolerance and not fit.problem.is_rough
    # The edges and all the data may show more misfit, to which a search has then bent its terms.
    if has_misfit and not settings.equations and _is_rough(fit, result.unexplained):
        result = conclude(_aim_at_forecasts(fit, chooser), problem)
    while (shorter := result.without_needless_term()) is not None:
        result = conclude(shorter, problem)
    return result


def _without_scraps(movies: list[Series]) -> list[Series]:
    """Leave out runs too short for a good quadrature, if others hold most of the frames."""
    long = [series for series in movies if len(series) >= LAG]
    return long if 2 * sum(map(len, long)) > sum(map(len, movies)) else movies


def _choose(problem: Problem, chooser: Chooser) -> Fit:
    fit = _in_weak_form(problem, chooser)
    # One interval shows no error of the quadrature, and very unequal ones get poor weights.
    is_unsure = fit.selection.is_coarse or any(
        len(gaps) == 1 or gaps.max() > MAX_GAIN * gaps.min()
        for gaps in (np.diff(own.times) for own in problem.series)
    )
    needs_solver = is_unsure or bool(problem.settings.substeps or chooser.needs_edges)
    if not needs_solver and fit.model.scheme.substeps == "auto":
        return fit

    problem = problem.through_solver(problem.series)
    continuous = fit.model.solved_with(substeps="auto")
    # A count of steps is read off small errors, which large ones swamp.
    model = continuous if is_unsure else fit.model
    if needs_solver:
        model = chooser.first_forecast(problem, model)
    # The terms found so far are nearly always right, and trying all the others is slow.
    solved = settle(problem, chooser.keeping(model), model)
    if not needs_solver and solved.model.scheme.substeps == "auto":
        return replace(fit, selection=replace(fit.selection, model=continuous))
    has_terms = problem.settings.equations or (
        fit.selection.fits and min(map(len, problem.series)) > 2
    )
    if solved.selection.fits and has_terms:
        return solved
    return settle(solved.problem, chooser, solved.model)


def _in_weak_form(problem: Problem, chooser: Chooser) -> Fit:
    n_values = REPEATED_VALUES if problem.settings.equations else WeakForm.n_values
    fit = replace(settle(problem.shortened(n_values), chooser), problem=problem)
    first = fit.selection
    is_nearly_right = (first.is_biased or not first.fits) and first.share_left < WORTHWHILE
    if is_nearly_right and (later := _without_transient(problem)):
        second = replace(settle(later.shortened(n_values), chooser, fit.model), problem=later)
        # The more data is kept unless the less fits where it does not, or else is free of bias.
        return max(fit, second, key=lambda own: (own.selection.fits, not own.selection.is_biased))
    return fit


def _without_transient(problem: Problem) -> Problem | None:
    """A spline cannot follow what decays within one interval, so try without the first frames."""
    if min(map(len, problem.series)) <= TRANSIENT + DIFFERENCE_ORDER + 1:
        return None
    later = [series.part(slice(TRANSIENT, None)) for series in problem.series]
    return Problem.of(later, problem.snapshots, problem.settings, WeakForm, problem.noises)


def _is_rough(fit: Fit, share_left: float) -> bool:
    is_small = all(math.prod(series.grid) <= MAX_ROUGH_CELLS for series in fit.problem.series)
    is_poor = share_left > WORTHWHILE and not fit.selection.is_backwards
    # Waves and chaos cannot be forecast so far by a law that is only approximate.
    is_plain = (
        all(term.order in (0, 2) for *_, term in fit.model.law.terms)
        or fit.problem.settings.equations
    )
    return is_poor and is_small and bool(is_plain) and not fit.edges.open_sides


def _aim_at_forecasts(fit: Fit, chooser: Chooser) -> Fit:
    """Compare forecasts from the first frame with the middle one and the last.

    In an experiment, lasting fluctuations hide the law from one frame to the next. They do not
    grow with time as the law's effect does.
    """
    pairs = [
        Series(series.frames.take([0, end]), series.times[[0, end]])
        for series in fit.problem.snapshots.series
        for end in sorted({len(series) // 2, len(series) - 1})
    ]
    settings = replace(fit.problem.settings, boundary=fit.edges.boundary)
    problem = replace(fit.problem, settings=settings).through_solver(pairs, is_rough=True)
    chooser.narrow()
    model = replace(fit.model, has_source=False).solved_with(
        space_order=2, substeps="auto", rtol=SMALL
    )
    return settle(problem, chooser, chooser.first_forecast(problem, model))
