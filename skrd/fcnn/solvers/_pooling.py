"""Sums over all the data: the pilot's blocks, and the other pieces, which workers may read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit

from ..._progress import ProgressBar
from .._numbers import SMALL
from ..data._blocks import Piece
from ..families import Model
from ..stats._regression import curvature
from ._covariance import Moments, Rows, block_moments
from ._problem import Recipe, noises_of
from ._residual import Residual
from ._rounds import Fit
from ._selection import STENCIL_PRICE
from ._weak_form import WeakForm


def pooled(fit: Fit, residuals: Sequence[Residual]) -> tuple[Fit, Moments, Sequence[Rows]]:
    """Return the fit with the order in space that the sums show, those, and the pilot's rows."""
    problem, model, pieces = fit.problem, fit.model, fit.problem.other_pieces
    with_space = bool(pieces) and fit.selection.other_odds > SMALL**2
    moments, rows = zip(
        *(block_moments(own, model, problem.is_rough, with_space) for own in residuals), strict=True
    )
    if pieces:
        recipe, settings = problem.recipe(fit.edges, model), problem.settings
        others = Parallel(settings.n_jobs, return_as="generator")(
            delayed(_piece_moments)(recipe, piece, model, with_space) for piece in pieces
        )
        moments += tuple(ProgressBar(others, total=len(pieces), disable=not settings.verbose))
    total = Moments._make(map(sum, zip(*moments, strict=True)))
    return (*(_with_order_in_space(fit, total) if with_space else (fit, total)), rows)


def _piece_moments(recipe: Recipe, piece: Piece, model: Model, with_space: bool) -> Moments:
    block = piece.read(recipe.mask)
    if recipe.kind is WeakForm:  # the error of the pilot's noise would not shrink with the data
        recipe = recipe._replace(noises=noises_of(block, [own.least for own in recipe.noises]))
    return block_moments(recipe.residual(block), model, recipe.is_rough, with_space)[0]


def _with_order_in_space(fit: Fit, total: Moments) -> tuple[Fit, Moments]:
    """Choose between the two orders, given sums whose last parameter a is the error in space.

    With the values profiled out, its equation is ``g = h a``, with the variance v. The other order
    has a = ±1, and so scores ``((g - h a)² - g²) / v`` more.
    """
    gram, noise, gradient = total.gram[:-1, :-1], total.noise[:-1, :-1], total.gradient[:-1]
    across = (total.gram - total.noise)[-1, :-1]
    shift = curvature(gram, noise)[1] @ across
    alone = np.append(-shift, 1)
    h, v = (alone @ (total.gram + share * total.noise) @ alone for share in (-1, 2))
    g, h, a = alone @ total.gradient, max(h, 0), -1 if fit.model.scheme.space_order == 2 else 1
    model, gap = fit.model, ((g - h * a) ** 2 - g**2) / v + a * STENCIL_PRICE
    if gap < 0:
        model = model.solved_with(space_order=2 if a > 0 else "spectral")
        gradient = gradient - a * across
    odds = expit(-abs(gap) / 2)
    shifts = fit.selection.shifts | {"space": shift * np.sqrt(odds * (1 - odds))}
    selection = replace(fit.selection, model=model, shifts=shifts, other_odds=odds)
    return replace(fit, selection=selection), Moments(gram, noise, gradient)
