"""The chosen law's final values and covariance, from all the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._numbers import MISFIT_FREEDOM, PRICE, TIE
from ..families import Library
from ..stats._regression import curvature, misfit
from ..stats._whitening import Whitening
from ._covariance import gradient_variance
from ._newton import whitened_rows
from ._pooling import pooled
from ._problem import Problem
from ._residual import Residual
from ._rounds import Fit
from ._shooting import Shooting
from ._source import fixed_source


@dataclass(frozen=True)
class Result:
    fit: Fit  # at the final values
    covariance: np.ndarray
    tangled: np.ndarray  # the parameters that the data cannot separate
    shares: np.ndarray  # the size of what each parameter explains, beside the whole change
    source: np.ndarray | None
    misfit: float  # by the test of fit
    unexplained: float  # at most this share of the squared change is neither the law nor noise
    residuals: Sequence[Residual]
    movie: Problem  # in the weak form, with all its frames

    def without_needless_term(self) -> Fit | None:
        """Return the fit less its weakest term, if all the data and exact errors disown that."""
        model, selection = self.fit.model, self.fit.selection
        library, errors = model.family, np.sqrt(np.diag(self.covariance))
        if not (isinstance(library, Library) and library.settings.sparse and len(errors)):
            return None
        weakest = int(np.argmin(sizes := np.abs(model.values) / errors))
        if (
            self.misfit > selection.tolerance
            or self.fit.problem.is_rough
            or not sizes[weakest] ** 2 < TIE
        ):
            return None
        kept = np.delete(np.arange(len(errors)), weakest)
        shorter = replace(model, family=library.subset(kept)).at(model.values[kept])
        s, term = library.terms[weakest]
        return replace(
            self.fit,
            selection=replace(
                selection,
                model=shorter,
                rivals=[
                    own for own in selection.rivals if own[0].family.text != shorter.family.text
                ],
                unseen=[*selection.unseen, (s, term.text, float(errors[weakest]))],
                shifts={name: shift[kept] for name, shift in selection.shifts.items()},
            ),
        )


def conclude(fit: Fit, movie: Problem) -> Result:
    """A law that blows up under a draw of the noise keeps its values, and has no covariance."""
    if fit.problem.kind is Shooting:
        fit = fit.improved()  # one step of Newton's is exact only for what is linear
    residuals, n = fit.problem.residuals(fit.edges, fit.model), len(fit.model.values)
    try:
        return _conclude(fit, residuals, movie)
    except FloatingPointError:
        fit = replace(
            fit, selection=replace(fit.selection, model=replace(fit.model, has_source=False))
        )
        unknown = np.full((n, n), np.nan)
        return Result(
            fit,
            unknown,
            np.zeros(n, bool),
            np.zeros(n),
            None,
            np.inf,
            min(max(fit.selection.share_left, 0), 1),
            residuals,
            movie,
        )


def _conclude(fit: Fit, residuals: Sequence[Residual], movie: Problem) -> Result:
    fit, total, rows = pooled(fit, residuals)
    problem, model = fit.problem, fit.model
    _, inverse, tangled = curvature(total.gram, total.noise)
    values = np.clip(model.values + inverse @ total.gradient, *model.family.bounds)
    whitening = Whitening([own.weights for own in rows], model.has_source)
    if problem.kind is Shooting or not isinstance(model.family, Library):
        old, new = (
            np.sum(whitened_rows(residuals, model.at(x), whitening) ** 2)
            for x in (model.values, values)
        )
        if not new < 2 * old + PRICE:  # a step can leave a curved valley
            values = model.values

    columns = np.concatenate([own.columns for own in rows], axis=-1)
    left = np.hstack([own.residual for own in rows]) - np.tensordot(
        values - model.values, columns, 1
    )
    excess = misfit(left, whitening)
    scale = (np.sum(left**2) - excess) / max(whitening.expected.sum() - len(values), 1)
    # A misfit does not average out as noise does, so it counts as a few independent errors.
    share = excess / MISFIT_FREEDOM * np.trace(total.gram) / (np.sum(columns**2) + 1e-300)
    variance = gradient_variance(residuals, rows, model, total)
    covariance = inverse @ (scale * variance + share * total.gram) @ inverse
    covariance += sum(np.outer(shift, shift) for shift in fit.selection.shifts.values())

    covariance[tangled, tangled] = np.inf

    change = np.hstack([own.own_change.numpy() for own in residuals])
    explained = np.sum((change * whitening.weights - left) ** 2)
    model = model.at(values)
    return Result(
        replace(fit, selection=replace(fit.selection, model=model)),
        covariance,
        tangled,
        np.abs(values) * np.sqrt(np.sum(columns**2, axis=(1, 2)) / (explained + PRICE)),
        fixed_source(residuals, model) if model.has_source else None,
        excess,
        (excess + PRICE) / (excess + PRICE + explained),
        residuals,
        movie,
    )
