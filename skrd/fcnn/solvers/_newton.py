"""A residual as a linear function of the parameters, and their best values by Gauss-Newton."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import least_squares

from .._contract import Settings
from .._numbers import NEGLIGIBLE, PRECISION
from ..families import Library, Model
from ..stats._regression import Measured, combine, curvature, reduce
from ..stats._search import System
from ..stats._whitening import Whitening
from ._residual import Residual
from ._weak_form import WeakForm

MAX_STEPS = 30  # of the trust region; a fit that needs more is lost

across_blocks = partial(combine, partial(np.concatenate, axis=-1))


@dataclass(frozen=True)
class Table:
    """``target ≈ values[places] @ columns`` for some species: ``(..., n_species, n_rows)``."""

    places: np.ndarray
    species: slice
    columns: Measured
    target: Measured

    def whitened(self, whitening: Whitening) -> "Table":
        own = replace(whitening, species=self.species)
        return replace(self, columns=self.columns.map(own), target=self.target.map(own))

    def left(self, values: np.ndarray) -> Measured:
        """Return the residual at these values of all the parameters."""
        explained = self.columns.map(lambda x: np.tensordot(values[self.places], x, 1))
        return combine(lambda pair: pair[0] - pair[1], [self.target, explained])

    def system(self, whitening: Whitening, extras: Sequence[Measured] = ()) -> System:
        """Return the reduced problem, with the `extras` as its last columns."""
        more = [extra.map(lambda x: x[None, self.species]) for extra in extras]
        table = replace(self, columns=combine(np.concatenate, [self.columns, *more]))
        table = table.whitened(whitening)
        return reduce(table.columns, table.target, replace(whitening, species=self.species))


class Refined(NamedTuple):
    model: Model
    loss: float  # the whitened sum of squares
    has_converged: bool


def linearize(residuals: Sequence[Residual], model: Model) -> list[Table]:
    """Return one table for all species, or one for each if their parameters are apart."""
    family, forms = model.family, [r for r in residuals if isinstance(r, WeakForm)]
    if forms and isinstance(family, Library):
        change = across_blocks(form.measured_change for form in forms)
        terms = list(dict.fromkeys(term for _, term in family.terms))
        columns = across_blocks(form.columns(terms, model) for form in forms)
        tables = []
        for s, places in enumerate(family.by_species()):
            own = [terms.index(family.terms[i][1]) for i in places]
            tables.append(
                Table(
                    places,
                    slice(s, s + 1),
                    Measured(columns.value[own, None], columns.noise[own, None]),
                    Measured(change.value[s : s + 1], change.noise[s : s + 1]),
                )
            )
        return tables

    def measured(model: Model) -> Measured:
        return across_blocks(r.measure(partial(r.rows, model)) for r in residuals)

    def noiseless(model: Model) -> Measured:
        rows = np.hstack([r.rows(model).numpy() for r in residuals])
        return Measured(rows, np.zeros_like(rows))

    try:
        return [_by_differences(measured, residuals[0], model)]
    except FloatingPointError:  # a draw of the noise can leave the range in which a law runs
        return [_by_differences(noiseless, residuals[0], model)]


def _by_differences(left: Callable[[Model], Measured], first: Residual, model: Model) -> Table:
    rough = model.for_derivatives()
    base, steps = left(rough), _steps(first, model)
    slopes = [
        combine(lambda pair, h=h: (pair[0] - pair[1]) / h, [base, left(nudged)])
        for h, nudged in zip(steps, _nudged(rough, steps), strict=True)
    ]
    shape = (len(steps), *base.value.shape)
    columns = Measured(*(np.reshape([slope[i] for slope in slopes], shape) for i in (0, 1)))
    table = Table(
        np.arange(len(steps)),
        slice(None),
        columns,
        base if isinstance(first, WeakForm) else left(model),
    )
    return replace(table, target=table.left(-model.values))


def refine(
    residuals: Sequence[Residual],
    model: Model,
    whitening: Whitening,
    settings: Settings,
    reach: float = 1.0,
) -> Refined:
    """Minimise ``|r|² - |n|²`` in a trust region, where a law that blows up is just a bad step.

    n is what a draw of the noise leaves. The solver damps it, so there it is left out until the
    last step. The first region admits a step that could remove the share `reach` of the residual.
    """
    model = model.at(np.clip(model.values, *model.family.bounds))
    origin, units = model.values, _steps(residuals[0], model) / PRECISION

    def rows(model: Model) -> Measured:
        if isinstance(residuals[0], WeakForm):
            return _measured_rows(residuals, model, whitening)
        return Measured(whitened_rows(residuals, model, whitening), np.zeros(0))

    start = rows(model)
    left, noise = (part @ part for part in start)
    if not (np.isfinite(left + noise) and len(origin) and left):
        return Refined(model, left - noise if np.isfinite(left + noise) else np.inf, True)
    share = left / max(noise, left)  # noise cannot exceed what is left
    unit = reach**2 * left
    latest = {np.zeros_like(origin).tobytes(): start}

    def loss(x: np.ndarray) -> np.ndarray:
        """SciPy wants a vector: its first entry is the root of the loss, which is kept above 0."""
        if (key := x.tobytes()) not in latest:
            latest.clear()
            latest[key] = rows(model.at(origin + x * units))
        r, n = latest[key]
        value = r @ r + share * (noise - n @ n) if np.isfinite(r).all() else np.inf
        return np.r_[np.sqrt(max(value, PRECISION * (r @ r)) / unit), np.zeros_like(x)]

    def jacobian(x: np.ndarray) -> np.ndarray:
        """Return a matrix that gives that vector the loss's own gradient and curvature."""
        root, here = loss(x)[0], model.at(origin + x * units).for_derivatives()
        steps, (r, n) = _steps(residuals[0], here), latest[x.tobytes()]
        base = Measured(r, n) if len(n) else rows(here)
        moved = combine(np.array, map(rows, _nudged(here, steps)))
        with np.errstate(invalid="ignore"):
            X, N = (
                np.nan_to_num(a - b, posinf=0, neginf=0) * (units / steps)[:, None]
                for a, b in zip(moved, base, strict=True)
            )
        gradient, (factor, inverse, _) = X @ r - share * N @ n, curvature(X @ X.T, share * N @ N.T)
        # A step that gains less than one row's variance is within the errors: the end is reached.
        if (gain := gradient @ inverse @ gradient) < max(
            1, settings.tol * left, NEGLIGIBLE * (r @ r - n @ n)
        ):
            return np.zeros((len(x) + 1, len(x)))
        direction = factor @ inverse @ gradient / np.sqrt(gain)
        shrink = 1 - np.sqrt(max(1 - gain / (unit * root**2), 0))
        rest = factor - shrink * np.outer(direction, direction @ factor)
        return np.vstack([gradient / (unit * root), rest / np.sqrt(unit)])

    result = least_squares(
        loss,
        np.zeros_like(origin),
        jacobian,
        (model.family.bounds - origin) / units,
        ftol=NEGLIGIBLE**2,
        xtol=PRECISION**2,
        gtol=np.finfo(float).eps,
        x_scale="jac",
        max_nfev=min(settings.max_iter + 1, MAX_STEPS),
    )
    best = 2 * result.cost * unit - share * noise
    return Refined(model.at(origin + result.x * units), best, result.status > 0)


def _measured_rows(residuals: Sequence[Residual], model: Model, whitening: Whitening) -> Measured:
    with suppress(FloatingPointError), np.errstate(all="ignore"):
        rows = across_blocks(own.measure(partial(own.rows, model)) for own in residuals)
        r, n = rows.map(lambda x: whitening(x).ravel())
        if np.isfinite(r @ r + n @ n):
            return Measured(r, n)
    return Measured(*np.full((2, whitening.weights.size), np.inf))


@torch.no_grad()
def whitened_rows(residuals: Sequence[Residual], model: Model, whitening: Whitening) -> np.ndarray:
    """Return the residual as a vector, which is infinite if the law blows up."""
    try:
        rows = np.hstack([residual.rows(model).numpy() for residual in residuals])
    except FloatingPointError:
        return np.full(whitening.weights.size, np.inf)
    with np.errstate(all="ignore"):
        rows = whitening(rows).ravel()
        return rows if np.isfinite(rows @ rows) else np.full(len(rows), np.inf)


def _steps(residual: Residual, model: Model) -> np.ndarray:
    """Return each parameter's step."""
    block = residual.block
    sizes = model.family.sizes(model.values, block.frames[0], residual.grid(model), block.intervals)
    return PRECISION * sizes


def _nudged(model: Model, steps: np.ndarray) -> list[Model]:
    return [replace(model, values=model.values + step) for step in np.diag(steps)]
