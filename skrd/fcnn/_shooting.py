"""The fit for real data: Gauss-Newton through the sub-steps, under local averages.

Each round linearises the forecast over one interval in all candidate terms and chooses the terms
anew, so the choice is not misled by the error of a first estimate.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np
from tqdm import trange

from .._validation import check_memory
from ._basis import Basis
from ._boundary import choose_boundary
from ._diagnosis import NEAR_BLOW_UP, bootstrap_shifts, complaint, unexplained_share
from ._linalg import least_squares
from ._linearize import Jacobian, Linearization
from ._movie import Movie
from ._pairs import Pairs
from ._selection import Model, select
from ._settings import Estimate, Settings
from ._substeps import choose_substeps, euler_bias
from ._trial import MAX_WORK, Trial
from ._warm_start import warm_start
from ._weak_form import START_WIDTH, choose_width, first_estimate, usable_widths

AUTO_DEGREE = {1: 11, 2: 5}  # by the number of species; 3 for more
MAX_VALUES = 4e6  # held in memory; a larger stack is sampled
RUN_LENGTH = 32  # consecutive pairs in such a sample
MAX_ROUNDS = 30
MAX_PASSES = 150  # over a movie of full size; only a fit that does not settle gets this far
BYTES_PER_VALUE = 300
MAX_REVIEWS = 2
MAX_DRIFT = 0.2  # of the law, before its derivatives are taken again
MAX_LAG = 4
LONG_MOVIE = 32  # pairs
FAST_REACTION = 1.0  # its rate times the interval
GOOD_START = 1e-3  # the share of the squared change that it leaves

T = TypeVar("T")


def fit_through_substeps(pairs: Pairs, settings: Settings) -> Estimate:
    pairs = pairs.sample(MAX_VALUES, RUN_LENGTH)
    check_memory(
        BYTES_PER_VALUE * pairs.before.size,
        f"A fit through sub-steps on fields of shape {pairs.grid}",
        "Fit on a crop, which gives the same law.",
    )
    fit = _Fit(pairs, settings)
    lag = min(MAX_LAG, (max(pairs.chain_lengths) + 1) // 2)
    if not fit.is_rough or lag == 1:
        return fit.result()
    # In an experiment, fluctuations hide the law from one frame to the next, but not over several.
    longer = replace(settings, substeps=settings.substeps and settings.substeps * lag)
    estimate = _Fit(pairs.lagged(lag), longer, rough_fit=fit).result()
    return replace(
        estimate,
        weights=estimate.weights / lag,
        error_factor=estimate.error_factor / lag,
        substeps=math.ceil(estimate.substeps / lag),
    )


class _Fit:
    """Runs the iteration. `rough_fit` is an earlier one, which found that no law is exact.

    `law` is the present law in the terms that were chosen, and `trial` the same in all candidates.
    """

    law: Model
    trial: Trial

    def __init__(self, pairs: Pairs, settings: Settings, rough_fit: "_Fit | None" = None) -> None:
        self.settings, self.rough_fit, self.is_rough = settings, rough_fit, rough_fit is not None
        self.jacobian: Jacobian | None = None
        self.has_settled = self.is_continuous = self.is_at_warm_start = False
        self._start(pairs)
        self._place_windows()
        n_reviews = 0
        for round_ in trange(1, MAX_ROUNDS + 1, disable=not settings.verbose):
            self.n_rounds = round_
            # Until the law has settled once, its residual is more misfit than noise.
            if self._carefully(self._improve) or (round_ == MAX_ROUNDS * 2 // 3 and not n_reviews):
                n_reviews += 1
                if n_reviews > MAX_REVIEWS or not self._carefully(self._review):
                    break
            movie = self.trial.movie
            if movie.work > MAX_PASSES * max(
                MAX_WORK, movie.before.numel() * (self.trial.substeps + 4)
            ):
                break

    def result(self) -> Estimate:
        if self.jacobian is None:
            self._carefully(self._linearize)
        assert self.jacobian is not None
        trial, support = self.trial, self.law.support
        # Fluctuations average out under a wide window, and a wrong law does not.
        widest = trial.movie.windows(self.widths[-1], self.margins)
        unexplained = min(unexplained_share(trial, windows) for windows in (self.windows, widest))
        directions = self.law.basis.conversion(trial.basis) @ support
        flaw = complaint(trial, self.windows, self.linear, unexplained)
        if self.is_at_warm_start:
            flaw = "The fit could not choose its terms. Fit on snapshots closer in time."
        try:
            shifts = bootstrap_shifts(
                trial, self.noise, self.windows, self.jacobian, self.linear.units, directions
            )
        except FloatingPointError:
            shifts = np.full((directions.shape[1], 1), np.nan)
            flaw = NEAR_BLOW_UP
        if self.is_continuous:
            shifts = np.c_[shifts, euler_bias(self.linear, directions, trial.substeps)]
        return Estimate(
            self.law.basis,
            self.law.weights,
            support @ shifts,
            unexplained,
            self.undetermined,
            trial.boundary,
            trial.substeps,
            self.n_rounds,
            flaw,
        )

    def _start(self, pairs: Pairs) -> None:
        settings, movie = self.settings, Movie.of(pairs, self.settings.device)
        auto_degree = AUTO_DEGREE.get(pairs.before.shape[1], 3)
        basis = settings.basis(
            pairs.span, max(self.rough_fit.law.degree, 2) if self.rough_fit else auto_degree
        )
        self.widest = basis.with_origin(basis.round_origin())
        self.widths = usable_widths(movie, self.widest)
        self.width = min(self.widths, key=lambda width: abs(width - START_WIDTH))
        self.law, degree, self.undetermined = first_estimate(
            movie, self.widest, settings, self.width
        )
        trial = Trial(movie, self.law.basis, self.law.weights, 1, settings.default_boundary)
        trial = trial.in_basis(self._library(degree))
        if (
            n_values := MAX_WORK / (settings.substeps or trial.safe_substeps)
        ) < movie.before.numel():
            trial = replace(
                trial, movie=Movie.of(pairs.sample(n_values, RUN_LENGTH), settings.device)
            )
            self.widths = usable_widths(trial.movie, self.widest)
        self.trial = trial

        def forecast() -> None:
            self.trial = replace(self.trial, substeps=settings.substeps or self.trial.safe_substeps)
            if self.trial.residual.abs().max() >= 100 * basis.scale.max():
                raise FloatingPointError

        self._carefully(forecast)
        if self.rough_fit is None and trial.stiffness[1] > FAST_REACTION:
            self._improve_start()

    def _improve_start(self) -> None:
        first = self.trial
        windows = first.movie.windows(self.width, [1] * first.basis.ndim)
        if (left := unexplained_share(first, windows)) < GOOD_START:
            return
        warm = warm_start(first, self.width, self.settings.substeps)
        with suppress(FloatingPointError):
            if unexplained_share(warm, windows) < left:
                self.trial, self.is_at_warm_start = warm.in_basis(first.basis), True
                terms = np.eye(warm.weights.size)
                self.law = self.law._replace(
                    basis=warm.basis, directions=terms, coef=warm.weights.ravel()
                )

    def _carefully(self, action: Callable[[], T]) -> T:
        """Call `action`, and halve the law for as long as that makes it blow up."""
        while True:
            with suppress(FloatingPointError):
                return action()
            self.trial = replace(self.trial, weights=self.trial.weights / 2, noise=None)
            self.law, self.jacobian = self.law._replace(coef=self.law.coef / 2), None

    def _review(self) -> bool:
        """Suit the windows and the boundary to the law and the noise; say if any changed."""
        old = self.width, self.trial.boundary, self.margins, self.trial.noise is None
        jacobian, self.has_settled = self.jacobian, True
        was_corrected = self.trial.noise is not None
        self.trial, noise = self.trial.with_noise(self.has_settled and not self.is_rough)
        trial = self.trial
        # With the noise corrected for, another width would cost new derivatives and gain nothing.
        if self.rough_fit is None and not was_corrected:
            width = choose_width(
                trial.movie, trial.basis, trial.weights, trial.residual, noise, self.widths
            )
            # A wide window also hides the grid's error, so a long movie keeps one that fits well.
            is_long = max(trial.movie.chain_lengths) >= LONG_MOVIE
            if is_long and unexplained_share(trial, self.windows) < 1e-3:
                width = max(width, self.width)
            self.width = self.width if self.width / 1.3 <= width <= self.width * 1.3 else width
        self._place_windows()
        is_same = old == (self.width, self.trial.boundary, self.margins, self.trial.noise is None)
        self.jacobian = jacobian if is_same else None
        return not is_same

    def _place_windows(self) -> None:
        self.margins = [1] * self.trial.basis.ndim
        with suppress(FloatingPointError):
            boundary, self.margins = choose_boundary(
                self.trial.quick(), self.settings.boundary, self.width
            )
            if boundary != self.trial.boundary:
                self.trial = replace(self.trial, boundary=boundary)
        self.windows = self.trial.movie.windows(self.width, self.margins)

    def _linearize(self) -> None:
        for _ in range(0 if self.trial.movie.filled is None else 2):
            self.trial.movie.refill(self.trial.residual)
            self.trial = replace(self.trial)  # which forgets the residual
        self.trial, self.noise = self.trial.with_noise(self.has_settled and not self.is_rough)
        self.jacobian = self.jacobian or Jacobian.of(self.trial, self.windows)
        # Pairs that overlap in time no longer tell noise from misfit.
        noise = self.windows(self.noise.residual) * (self.rough_fit is None)
        self.linear = Linearization.of(self.trial, self.jacobian, self.windows, noise)
        self.is_rough = self.linear.system.is_rough or self.rough_fit is not None
        self.linear.system.is_rough = self.is_rough

    def _improve(self) -> bool:
        """Take one Gauss-Newton step, and return whether the law has settled."""
        self._linearize()
        assert self.jacobian is not None
        linear, old = self.linear, self.trial
        chosen, _ = select(linear.system, self.settings)
        # Far from the answer, the terms that the linear problem picks can lead astray.
        present = self.law._replace(
            directions=np.pad(self.law.support, [(0, linear.extras.shape[1]), (0, 0)]),
            rss=chosen.rss,
        )
        if not (self._step(chosen) or self._step_without_euler(chosen) or self._step(present)):
            is_stale = self.jacobian.drift > 0
            self.jacobian = None if is_stale else self.jacobian
            return not is_stale

        step = linear.terms * (self.trial.weights - old.weights).ravel()
        size = np.linalg.norm(linear.terms * self.trial.weights.ravel())
        self.jacobian.drift += float(np.linalg.norm(step) / (size + 1e-150))
        library = self._library(self.law.degree)
        if self.jacobian.drift > MAX_DRIFT or library.degree > old.basis.degree:
            self.trial, self.jacobian = self.trial.in_basis(library), None
            return False
        negligible = max(
            0.1 * self._loss(self.trial) / linear.system.n_samples, 1e-22 * linear.total
        )
        return self.trial.substeps == old.substeps and np.sum(step.sum(axis=1) ** 2) <= negligible

    def _step(self, model: Model) -> bool:
        """Move towards the best law with the terms of `model`, and return whether that helped."""
        linear, old, fixed = self.linear, self.trial, self.settings.substeps
        directions = model.basis.conversion(old.basis) @ model.support
        terms, euler = linear.terms @ directions, linear.extras[:, 0]
        coef, drift = least_squares(terms, np.c_[linear.system.target, euler], 1e-14)[0].T
        continuous = replace(old, weights=(directions @ coef).reshape(old.basis.shape))
        substeps, self.is_continuous = (
            (fixed, False) if fixed else choose_substeps(continuous, model, linear, terms)
        )
        law = model._replace(
            directions=model.support, coef=coef - drift / substeps
        ).with_positive_diffusion()
        foreseen = linear.system.target + linear.pull - euler / substeps - terms @ law.coef
        # A change of sub-steps is made up for to first order, and the next round does the rest.
        leeway = 0.05 * np.sum((euler * (1 / substeps - 1 / old.substeps)) ** 2)
        expected = 1.2 * foreseen @ foreseen + linear.system.floor + leeway
        loss, start = self._loss(old), self.law.basis.convert(self.law.weights, law.basis)

        for share in (1, 0.5, 0.25, 0.1):
            weights = law.weights if share == 1 else start + share * (law.weights - start)
            trial = replace(old, weights=law.basis.convert(weights, old.basis), substeps=substeps)
            if share < 1:
                trial = replace(trial, substeps=fixed or max(old.substeps, trial.safe_substeps))
            # A shorter law may fit a little worse, as long as the linear problem foresaw it.
            allowed = max(loss, expected * (share == 1))
            with suppress(FloatingPointError):
                if trial.substeps <= 4 * old.affordable_substeps and self._loss(trial) <= allowed:
                    if share < 1:
                        used = weights.ravel() != 0
                        law = law._replace(
                            directions=np.eye(weights.size)[:, used], coef=weights.ravel()[used]
                        )
                    self.trial, self.law, self.is_at_warm_start = trial, law, False
                    return True
        return False

    def _step_without_euler(self, failed: Model) -> bool:
        """Choose again: Euler's error can have the shape of a term, and be taken in its place."""
        if not failed.extras[0]:
            return False
        system = self.linear.system
        without = replace(system, extra_limits=(0.0, *system.extra_limits[1:]))
        return self._step(select(without, self.settings)[0])

    def _loss(self, trial: Trial) -> float:
        return float((self.windows(trial.residual) / self.linear.units).square().sum())

    def _library(self, degree: int) -> Basis:
        """Return the terms to try next, around a law of this degree."""
        if self.settings.degree is not None:
            return self.widest
        wanted = max(degree + 2, 5) if self.widest.n_species == 1 else max(degree, 3)
        return self.widest.with_degree(min(wanted, self.widest.degree))
