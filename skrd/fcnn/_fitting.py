"""The three ways in: a fit, more data for a one-step fit, and the paper's training."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from . import _diagnosis, _stages
from ._contract import Estimate, Settings
from ._numbers import PLAIN_DEGREE
from .data import Series, Snapshots, screen
from .data._edges import EdgeSample
from .families import Model
from .solvers._adam import train
from .solvers._boundary import find_edges
from .solvers._one_step import STEP_DEGREES, busy_sample, degrees_for, fit_one_step, is_noisy_step
from .solvers._step_regression import Regression, StepFit


def fit_law(snapshots: Snapshots, settings: Settings) -> Estimate:
    """Return the law of one explicit step if that is what the data is, and else the movie's."""
    if not settings.equations and (found := fit_one_step(snapshots, settings)):
        return _step_estimate(*found, snapshots, settings)
    snapshots, omissions = screen(snapshots, settings.n_jobs)
    result = _stages.fit_movie(snapshots, settings)
    selection, model = result.fit.selection, result.fit.problem.for_forecasts(result.fit.model)
    estimate = _estimate(model, result.covariance, snapshots.span)
    if result.source is not None:
        estimate = _with_source(estimate, result.source)
    noises = result.fit.problem.noises
    verdict = _diagnosis.judge(result)
    return replace(
        estimate,
        unseen=selection.unseen,
        alternatives=[(_diagnosis.describe(rival), gap) for rival, gap in selection.rivals],
        noise="; ".join(noise.describe() for noise in noises),
        noise_std=np.array([noise.std for noise in noises]),
        noise_model=[asdict(noise) for noise in noises],
        verdict=verdict.sentence,
        unexplained=verdict.unexplained,
        omissions=omissions.to_state(),
        complaints=verdict.complaints,
        open_sides=result.fit.edges.open_sides,
        n_iter=result.fit.n_rounds,
    )


def fit_more(
    snapshots: Snapshots, settings: Settings, state: dict[str, Any] | None, boundary: Any = None
) -> Estimate:
    """Add snapshots to the one-step regression in `state`, whose law had this `boundary`."""
    span, degree = snapshots.span, degrees_for(snapshots, settings, STEP_DEGREES)[-1]
    if state is None:
        regression = Regression.of(snapshots.pairs, span, degree, settings)
    else:
        earlier = Regression.from_state(state, snapshots.ndim)
        span = np.array([np.fmin(span[0], earlier.span[0]), np.fmax(span[1], earlier.span[1])])
        same = replace(settings, diffusion_degree=earlier.basis.diffusion_degree)
        regression = earlier.merged(
            Regression.of(snapshots.pairs, span, earlier.basis.degree, same)
        )
    fit = regression.solve(snapshots, settings)
    estimate = _step_estimate(regression, fit, snapshots, settings, boundary)
    pilot = busy_sample(snapshots.pairs[0])
    if not (snapshots.is_patches or regression.is_exact or is_noisy_step(regression, pilot)):
        cause = (
            "partial_fit fits one explicit step for each interval, and these snapshots do not look "
            "like that: they may be noisy or far apart. Use fit, which takes memory maps."
        )
        estimate.complaints.append(_diagnosis.poor_fit(estimate.unexplained, cause))
    return estimate


def fit_adam(
    snapshots: Snapshots,
    held: Snapshots | None,
    settings: Settings,
    rng: np.random.RandomState,
    learning_rate: float,
) -> Estimate:
    """Train the weights of one explicit step. Least squares only says which terms there are."""
    if settings.degree is None and not settings.sparse:
        settings = replace(settings, degree=PLAIN_DEGREE)
    (degree,) = degrees_for(snapshots, settings, ((PLAIN_DEGREE,),))
    regression = Regression.of(snapshots.pairs, snapshots.span, degree, settings)
    selection = regression.solve(snapshots, settings).selection
    model, n_epochs = train(
        selection.model, regression.basis, snapshots, held, settings, rng, learning_rate
    )
    unknown = np.full((len(model.values),) * 2, np.nan)
    fit = StepFit(replace(selection, model=model, rivals=[]), unknown)
    return replace(_step_estimate(regression, fit, snapshots, settings), n_iter=n_epochs, state={})


def _estimate(model: Model, covariance: np.ndarray, span: np.ndarray) -> Estimate:
    family, scheme = model.family, model.scheme
    return Estimate(
        text=family.text,
        symbols=list(family.symbols),
        names=list(family.names),
        values=model.values,
        covariance=covariance,
        span=span,
        constants=dict(family.constants),
        boundary=scheme.boundary,
        substeps=scheme.substeps,
        space_order=scheme.space_order,
    )


def _with_source(estimate: Estimate, source: np.ndarray) -> Estimate:
    names = ["s"] if len(source) == 1 else [f"s{i + 1}" for i in range(len(source))]
    lines = zip(estimate.text.splitlines(), names, strict=True)
    return replace(
        estimate,
        text="\n".join(f"{line} + {name}" for line, name in lines),
        constants=dict(zip(names, source, strict=True)),
        source=source[0] if len(source) == 1 else source,
    )


def _step_estimate(
    regression: Regression,
    fit: StepFit,
    snapshots: Snapshots,
    settings: Settings,
    usual: Any = None,
) -> Estimate:
    selection, std = fit.selection, regression.std
    model, sample = selection.model, None
    if not snapshots.is_patches:
        pairs = snapshots.pairs[0].sample(EdgeSample.N_VALUES)
        movies = [
            Series.of(np.stack(pair), [0, snapshots.dt])
            for pair in zip(pairs.before, pairs.after, strict=True)
        ]
        sample = EdgeSample.of(movies, 1, snapshots.dx, snapshots.mask, may_cut=True)
        sample = replace(sample, std=std.reshape(-1, *[1] * snapshots.ndim))
    edges = find_edges(model, sample, settings.boundary, snapshots.ndim, usual)
    unexplained = regression.left_by(model, snapshots.dt)
    undetermined = regression.undetermined(settings)
    return replace(
        _estimate(model.solved_with(boundary=edges.boundary), fit.covariance, regression.span),
        unseen=selection.unseen,
        alternatives=[(_diagnosis.describe(rival), gap) for rival, gap in selection.rivals],
        noise="none"
        if regression.is_exact
        else f"white, of size {std.max():.2g}, in the later snapshots",
        noise_std=0 * std,
        verdict=f"One explicit step leaves {unexplained:.1e} of the squared change.",
        unexplained=unexplained,
        complaints=_diagnosis.step_complaints(selection, undetermined, unexplained),
        open_sides=edges.open_sides,
        state=regression.to_state(),
    )
