"""Whether a fit can be trusted and, if not, the likely cause in words."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from ..pde import advance
from ._numbers import LOOSE, NEGLIGIBLE, SMALL, TIE
from .families import Library, Model
from .solvers._causes import has_wall, likely_cause
from .solvers._choosers import MOVIE_DEGREES
from .solvers._conclusion import Result
from .solvers._selection import Selection
from .solvers._shooting import MAX_EVALUATIONS

Complaint = tuple[str, str]


class Verdict(NamedTuple):
    sentence: str
    unexplained: float
    complaints: list[Complaint]


def describe(model: Model) -> str:
    """Return a law with its values, or a user's text as it was written."""
    if not isinstance(model.family, Library):
        return model.family.text
    return f"{model.law:.3g}".replace("\n", "; ") + " + a fixed source" * model.has_source


def poor_fit(unexplained: float, cause: str) -> Complaint:
    return "PoorFitWarning", f"{_percent(unexplained)} of the change is left unexplained. {cause}"


def step_complaints(
    selection: Selection, undetermined: list[str], unexplained: float
) -> list[Complaint]:
    complaints = [] if _imitates(selection.model) else _ties(selection)
    if undetermined:
        message = (
            f"The snapshots leave part of the law undetermined: {'; '.join(undetermined)}. That "
            "part is set to zero. Add snapshots that vary more in space and in value."
        )
        complaints = [("UndeterminedWarning", message)]
    if selection.is_backwards or unexplained > 1 / 2:
        complaints.append(poor_fit(unexplained, _BACKWARDS if selection.is_backwards else _NO_LAW))
    return complaints


def judge(result: Result) -> Verdict:
    fit, unexplained = result.fit, result.unexplained
    selection, model = fit.selection, fit.model
    has_blown_up = np.isinf(result.misfit) or (unexplained > NEGLIGIBLE**2 and _blows_up(result))
    if selection.is_backwards:
        cause = _BACKWARDS
    elif isinstance(model.family, Library) and has_wall(result.movie):
        cause = _WALL
    else:
        cause = " ".join([_BLOW_UP] * bool(has_blown_up) + [*_misfits(result)])
    complaints = [poor_fit(unexplained, cause)] if cause else []
    if not cause or not isinstance(model.family, Library):
        complaints += _loose(result) or _ties(selection)
    if not (fit.has_converged or has_blown_up or selection.is_backwards):
        message = (
            f"The fit did not converge in {fit.n_rounds} rounds, so its law may not be the best. "
            "Raise max_iter if you have lowered it, give start, or fit on frames closer in time."
        )
        complaints.append(("ConvergenceWarning", message))
    sentence = (
        f"Failed. {cause}" if cause else "Passed: noise and the grid account for the residual."
    )
    return Verdict(sentence, unexplained, complaints)


_BACKWARDS = "The movie seems to run backwards: its law has negative diffusion. Reverse the frames."
_BLOW_UP = "The law is on the edge of blowing up. Leave out the last snapshots before that."
_WALL = (
    "A sharp edge stands still in every frame, so the law varies from place to place: that may be "
    "the wall of a cell. Give mask, which is True inside the domain."
)
_NO_LAW = (
    "No law explains most of the change. Check that y follows X, and that ndim and "
    "n_species match the layout."
)
_NOT_POLYNOMIAL = (
    "The reaction needs so many powers that it is probably no polynomial; it may saturate, as "
    "V u/(K + u) does. Give its form with equation=."
)


def _misfits(result: Result) -> Iterator[str]:
    """A long polynomial may be the cause of a misfit or only its symptom, so all are named."""
    if _imitates(result.fit.model):
        yield _NOT_POLYNOMIAL
    if result.misfit > result.fit.selection.tolerance or result.fit.problem.is_rough:
        yield likely_cause(result.movie, result.fit.model)
    if result.unexplained > 1 / 2:
        yield _NO_LAW


def _percent(share: float) -> str:
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"


def _ties(selection: Selection) -> list[Complaint]:
    # A rival that only adds terms beside a species' own says that those are too weak to show.
    model, rivals = selection.model, [rival for rival, gap in selection.rivals if gap < TIE]
    ties = [describe(r) for r in rivals if not model.terms < r.terms or _moved(model) < _moved(r)]
    if not ties:
        return []
    message = (
        f"The snapshots cannot tell {describe(selection.model)} from {' or from '.join(ties)}, "
        "which would forecast other fields differently. Add snapshots that vary more in space "
        "and in value."
    )
    return [("UndeterminedWarning", message)]


def _moved(model: Model) -> set[int]:
    return {s for s, *_ in model.law.terms}


def _loose(result: Result) -> list[Complaint]:
    model = result.fit.model
    names, errors = np.array(model.family.names), np.sqrt(np.diag(result.covariance))
    is_loose = (errors > LOOSE * np.abs(model.values)) & (result.shares > SMALL)
    if result.tangled.any():
        message = (
            f"The snapshots cannot separate {' and '.join(names[result.tangled])}: other values "
            "fit just as well. Fix one with constants, or write their combination as one name."
        )
    # A constant depends on where the scale has its zero, so its relative error means little.
    elif (
        isinstance(model.family, Library)
        and (is_loose := is_loose & (model.family.degrees != 0)).any()
    ):
        shares = errors / np.abs(model.values)
        listed = ", ".join(
            f"{name} (±{2 * share:.0%})"
            for name, share in zip(names[is_loose], shares[is_loose], strict=True)
        )
        message = (
            f"The noise leaves these coefficients loose: {listed}. Weaker terms may be missing. "
            "Add snapshots."
        )
    else:
        return []
    return [("UndeterminedWarning", message)]


def _imitates(model: Model) -> bool:
    """Whether a reaction needs as many powers of one species as a search starts with, or higher."""
    if not isinstance(model.family, Library) or not model.family.settings.sparse:
        return False
    powers = [(s, term.powers) for s, term in model.family.terms if term.powers is not None]
    species = range(len(model.family.center))
    counts = [
        len({p[i] for owner, p in powers if owner == s}) for s, i in product(species, species)
    ]
    return max(*counts, model.family.degree - 1) >= MOVIE_DEGREES[0][0]


def _blows_up(result: Result) -> bool:
    """Whether the law cannot take the last frame one interval on."""
    residual, model = result.residuals[-1], result.fit.model
    last, time = residual.block.frames[-1, -1:], residual.block.times[-1, -1]
    try:
        advance(
            model.law,
            residual.grid(model),
            last,
            result.movie.snapshots.dt,
            model.scheme.substeps,
            SMALL,
            time,
            max_evaluations=10 * MAX_EVALUATIONS,
        )
    except FloatingPointError:
        return True
    return False
