"""The fit for real data: Gauss-Newton through the sub-steps, under local averages.

Each round linearises the forecast over one interval in all candidate terms, and chooses the terms
anew. Two errors of the scheme are offered beside them, so that no false term stands in for these:

- The error of Euler's method, which is proportional to 1 / substeps. Its weight tells how many
  steps made the data; zero means that time was continuous.
- The error of the second difference, for data that is smoother than the grid.
"""

import contextlib
import math
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import torch
from tqdm import trange

from ._basis import Basis
from ._boundary import choose_boundary
from ._linearize import derivatives
from ._movie import Movie
from ._noise import Noise, roughness, species_rms
from ._pairs import Pairs
from ._selection import Model, System, select
from ._settings import Estimate, Settings
from ._weak_form import START_WIDTH, choose_width, first_estimate, reduce, usable_widths
from ._windows import Windows

AUTO_DEGREE = {1: 11, 2: 5}  # by the number of species; 3 for more
MAX_VALUES = 4e6  # held in memory; a larger stack is sampled
MAX_WORK = 6e7  # cell updates in one pass over the sample
MAX_TOTAL_WORK = 100 * MAX_WORK  # only a fit that does not settle gets this far
MAX_ROUNDS = 20
MAX_LAG = 4
MAX_SUBSTEPS = 20_000
ACCURATE_SUBSTEPS = 64  # the most that are taken for accuracy rather than for stability
EULER_TOLERANCE = 2e-3  # relative bias of a coefficient
PULL_ERROR = 0.2  # how far off the estimate of that pull may be
NOISY_STRENGTH = 0.015  # of the half range; weaker noise shifts a cubic by under 0.1%


def fit_through_substeps(pairs: Pairs, settings: Settings) -> Estimate:
    pairs = pairs.sample(MAX_VALUES, run_length=32)
    fit = _Fit(pairs, settings).run()
    lag = min(MAX_LAG, (max(fit.movie.chain_lengths) + 1) // 2)
    if not fit.is_rough or lag == 1:
        return fit.result()
    # In an experiment, fluctuations hide the law from one frame to the next, but not over several.
    longer = replace(settings, substeps=settings.substeps and settings.substeps * lag)
    estimate = _Fit(pairs.lagged(lag), longer, rough_fit=fit).run().result()
    return replace(
        estimate,
        weights=estimate.weights / lag,
        error_factor=estimate.error_factor / lag,
        substeps=math.ceil(estimate.substeps / lag),
    )


class _Fit:
    """The state of the iteration. `rough_fit` is an earlier one that found no exact law."""

    def __init__(self, pairs: Pairs, settings: Settings, rough_fit: "_Fit | None" = None) -> None:
        self.settings, self.rough_fit, self.is_rough = settings, rough_fit, rough_fit is not None
        self.work, self.is_noisy = 0, False
        self.movie = Movie.of(pairs, settings.device)
        degree = (
            max(rough_fit.law.degree, 2) if rough_fit else AUTO_DEGREE.get(pairs.before.shape[1], 3)
        )
        self.widest = settings.basis(pairs.span, degree)
        self.widths = usable_widths(self.movie, self.widest)
        self.width = min(self.widths, key=lambda width: abs(width - START_WIDTH))
        self.law, degree, self.undetermined = first_estimate(
            self.movie, self.widest, settings, self.width
        )
        self.basis = self._library(degree)
        self.weights = self.law.basis.convert(self.law.weights, self.basis)
        self.boundary = tuple("neumann" if kind == "auto" else kind for kind in settings.boundary)
        self._start_safely()
        if self.substeps * self.movie.before.numel() > MAX_WORK:
            self.movie = Movie.of(pairs.sample(MAX_WORK / self.substeps, 32), settings.device)
            self.widths = usable_widths(self.movie, self.widest)
        self.reviews_left = 3
        self.margins: list[int] = []
        self.review_windows()

    def run(self) -> Self:
        for self.n_rounds in trange(1, MAX_ROUNDS + 1, disable=not self.settings.verbose):  # noqa: B020
            if (self.improve() and not self.review_windows()) or self.work > MAX_TOTAL_WORK:
                break
        return self

    def _start_safely(self) -> None:
        """Shrink the first estimate until a forecast with it stays finite."""
        while True:
            self.substeps = self.settings.substeps or self._safe_substeps(self.weights)
            with contextlib.suppress(FloatingPointError):
                self.residual = self._residual(self.weights, self.substeps)
                if self.residual.abs().max() < 100 * self.basis.scale.max():
                    return
            self.weights = self.weights / 2
            self.law = self.law._replace(coef=self.law.coef / 2)

    def review_windows(self) -> bool:
        """Choose the width and the boundary for the present law; return whether they changed."""
        self.reviews_left -= 1
        if self.reviews_left < 0:
            return False
        old = self.width, self.boundary, self.margins
        with contextlib.suppress(FloatingPointError):
            self._measure_noise()
            width = choose_width(
                self.movie, self.basis, self.weights, self.residual, self.noise, self.widths
            )
            width = self.rough_fit.width if self.rough_fit else width
            if not self.margins or not self.width / 1.6 <= width <= self.width * 1.6:
                self.width = width
            self.boundary, self.margins = choose_boundary(
                self.movie,
                self.basis,
                self.weights,
                self._quick_substeps(),
                self.settings.boundary,
                self.width,
            )
        self.margins = self.margins or [1] * self.basis.ndim
        if (self.width, self.boundary, self.margins) == old:
            return False
        self.residual = self._residual(self.weights, self.substeps)
        self.windows = self.movie.windows(self.width, self.margins)
        self.change = self.windows(self.movie.after - self.movie.before)
        self.jacobian: torch.Tensor | None = None
        return True

    def improve(self) -> bool:
        """Take one Gauss-Newton step, and return whether the law has settled."""
        try:
            self._refill()
            system = self._linearize()
        except FloatingPointError:
            return True
        model, _ = select(system, self.settings)
        n_weights = self.weights.size
        terms = system.matrix[:, :n_weights] @ model.basis.conversion(self.basis) @ model.support
        euler = system.matrix[:, n_weights]
        continuous, drift = np.linalg.lstsq(terms, np.c_[system.target, euler], rcond=1e-14)[0].T
        substeps = self.settings.substeps or self._choose_substeps(
            model, system, terms, continuous, drift
        )
        law = model._replace(directions=model.support, coef=continuous - drift / substeps)
        weights = law.basis.convert(law.weights, self.basis)
        predicted = float(
            np.sum((system.target + self.pull - euler / substeps - terms @ law.coef) ** 2)
        )
        present = self._loss(self.residual)
        variance = predicted / system.n_samples

        for share in (1, 0.5, 0.25, 0.1):
            trial = self.weights + share * (weights - self.weights)
            if share < 1:
                substeps = self.settings.substeps or max(self.substeps, self._safe_substeps(trial))
            with contextlib.suppress(FloatingPointError):
                residual = self._residual(trial, substeps)
                # A shorter law may fit a little worse, as long as the linear model foresaw it.
                allowed = max(present, 1.2 * predicted + system.floor) if share == 1 else present
                if self._loss(residual) <= allowed:
                    break
        else:
            was_stale, self.jacobian = self.drift_since_jacobian > 0, None
            return not was_stale

        if share < 1:
            mixed = self.law.basis.convert(self.law.weights, law.basis)
            mixed = (mixed + share * (law.weights - mixed)).ravel()
            law = law._replace(directions=np.eye(mixed.size)[:, mixed != 0], coef=mixed[mixed != 0])
        step = system.matrix[:, :n_weights] * (trial - self.weights).ravel()
        moved = float(np.sum(step.sum(axis=1) ** 2))
        total = float((self.change / self.units).square().sum())
        self.drift_since_jacobian += math.sqrt(
            np.sum(step**2) / np.sum((system.matrix[:, :n_weights] * trial.ravel()) ** 2 + 1e-300)
        )
        settled = substeps == self.substeps and moved <= max(0.1 * variance, 1e-22 * total)
        self.law, self.weights, self.substeps, self.residual = law, trial, substeps, residual
        library = self._library(law.degree)
        if self.drift_since_jacobian > 0.2 or library.degree > self.basis.degree:
            self.weights, self.basis = self.basis.convert(trial, library), library
            self.jacobian, settled = None, False
        return settled

    def unexplained(self, windows: Windows) -> float:
        """Return the share of the squared change that is left, for the worst species."""
        change = species_rms(windows(self.movie.after - self.movie.before))
        shares = species_rms(windows(self.residual)) / change
        is_changing = change.flatten() > 1e-9 * torch.tensor(self.basis.scale)
        return float((shares.flatten().where(is_changing, 0) ** 2).max())

    def result(self) -> Estimate:
        # Fluctuations average out under a wide window, and a wrong law does not.
        widest = self.movie.windows(self.widths[-1], self.margins)
        unexplained = min(self.unexplained(self.windows), self.unexplained(widest))
        return Estimate(
            self.law.basis,
            self.law.weights,
            self._error_factor(),
            unexplained,
            self.undetermined,
            self.boundary,
            self.substeps,
            self.n_rounds,
            self._complaint(unexplained),
        )

    def _complaint(self, unexplained: float) -> str:
        """Name a flaw that is plain even when most of the change is explained."""
        diffusion, _ = self.movie.stiffness(self.basis, self.weights)
        if diffusion > 2.01 * self.substeps:
            return f"With substeps={self.substeps} the scheme is unstable. Use substeps='auto'."
        if unexplained < 1e-3:
            return ""
        axes = tuple(range(2, self.residual.ndim))
        slopes = torch.gradient(self.movie.before + self.movie.after, dim=axes)
        design = torch.stack([(self.windows(slope) / self.units).flatten() for slope in slopes], 1)
        left = (self.windows(self.residual) / self.units).reshape(-1, 1)
        drift = design @ torch.linalg.lstsq(design, left, driver="gelsd").solution
        if len(left) > 50 and drift.square().sum() > 0.5 * left.square().sum():
            return "The pattern drifts, and a reaction-diffusion law has no advection."
        is_smooth = (roughness(self.movie.after) < species_rms(self.residual)).all()
        if unexplained > 0.01 and self.has_misfit and is_smooth:
            return "The snapshots are too smooth for that to be noise, so the law lacks a term."
        return ""

    def _refill(self) -> None:
        for _ in range(0 if self.movie.filled is None else 2):
            self.movie.refill(self.residual)
            self.residual = self._residual(self.weights, self.substeps)

    def _library(self, degree: int) -> Basis:
        """Return the terms to try next, around a law of this degree."""
        if self.settings.degree is not None:
            return self.widest
        wanted = max(degree + 2, 5) if self.widest.n_species == 1 else max(degree, 3)
        return self.widest.with_degree(min(wanted, self.widest.degree))

    def _advance(self, weights: np.ndarray, substeps: int, start: torch.Tensor) -> torch.Tensor:
        self.work += (substeps + 4) * max(self.movie.before.numel(), 10_000)
        return self.movie.advance(self.basis, weights, self.boundary, substeps, start)

    def _forecast(self, weights: np.ndarray, substeps: int) -> torch.Tensor:
        advance = partial(self._advance, weights, substeps)
        return self.noise.effects(advance)[0] if self.is_noisy else advance(self.movie.before)

    def _residual(self, weights: np.ndarray, substeps: int) -> torch.Tensor:
        return self.movie.after - self._forecast(weights, substeps)

    def _loss(self, residual: torch.Tensor) -> float:
        return float((self.windows(residual) / self.units).square().sum())

    def _measure_noise(self) -> None:
        """Make a new stand-in for the noise, from the residual of the present law."""
        advance = partial(self._advance, self.weights, self._quick_substeps())
        try:
            self.noise = Noise(self.movie, self.residual, advance)
            strength = species_rms(self.noise.before).flatten().numpy() / self.basis.scale
            self.is_noisy = strength.max() > NOISY_STRENGTH and not self.is_rough
            self.residual = self._residual(self.weights, self.substeps)
        except FloatingPointError:
            self.noise, self.is_noisy = Noise(self.movie, 0 * self.residual, torch.clone), False

    def _safe_substeps(self, weights: np.ndarray) -> int:
        """Return enough steps to damp the finest mode, with room for the law to change."""
        diffusion, reaction = self.movie.stiffness(self.basis, weights)
        return min(max(math.ceil(0.75 * diffusion + reaction), 1), MAX_SUBSTEPS)

    def _quick_substeps(self) -> int:
        """Return fewer steps than the law takes, for derivatives, which need not be exact."""
        affordable = int(MAX_WORK / 10 / self.movie.before.numel())
        return min(self.substeps, max(self._safe_substeps(self.weights), affordable))

    def _linearize(self) -> System:
        """Return the linear problem for the new weights, with time taken as continuous."""
        self._measure_noise()
        if self.jacobian is None:
            self._differentiate()
        assert self.jacobian is not None
        finer = self._residual(self.weights, 2 * self.substeps)
        euler = 2 * self.substeps * self.windows(finer - self.residual)
        target = self.windows(self.residual) + euler / self.substeps
        target += torch.tensordot(torch.tensor(self.weights.ravel()), self.jacobian, 1)
        columns = torch.cat([self.jacobian, euler[None], self.grid_errors])
        # Pairs that overlap in time no longer tell noise from misfit.
        noise = self.windows(self.noise.residual) * (self.rough_fit is None)
        system, self.units = reduce(self.basis, columns, target, self.change, noise)
        system.extra_limits = (1.2, *[0.25] * self.basis.n_species)  # at most 1 and 1/12
        self.is_rough = system.is_rough = system.is_rough or self.rough_fit is not None
        self.has_misfit = system.misfit > 0
        self.pull = np.zeros_like(system.target)
        if self.jacobian_noise is not None and not self.is_rough:
            # The same noise is in the derivatives and in the residual, which pulls weights to 0.
            moments = (self.jacobian_noise * noise / self.units**2).flatten(1).sum(dim=1).numpy()
            terms = system.matrix[:, : self.weights.size]
            norms = np.linalg.norm(terms, axis=0) + 1e-300
            self.pull = np.linalg.lstsq((terms / norms).T, moments / norms, rcond=1e-7)[0]
            system.target = system.target - self.pull
            system.floor = max(system.floor, PULL_ERROR**2 * float(self.pull @ self.pull))
        return system

    def _differentiate(self) -> None:
        def at(start: torch.Tensor) -> torch.Tensor:
            forecast = partial(self._advance, substeps=substeps, start=start)
            return derivatives(forecast, self.basis, self.weights, self.windows)

        substeps, n = self._quick_substeps(), self.weights.size
        columns, noise = self.noise.effects(at) if self.is_noisy else (at(self.movie.before), None)
        self.jacobian, self.grid_errors = columns[:n], columns[n:]
        self.jacobian_noise = None if noise is None else noise[:n]
        self.drift_since_jacobian = 0.0

    def _choose_substeps(
        self, model: Model, system: System, terms: np.ndarray, coef: np.ndarray, drift: np.ndarray
    ) -> int:
        """Return the steps that made the data if it shows them, and else enough to be accurate."""
        weights = model.basis.convert(model.weights, self.basis)
        diffusion, reaction = self.movie.stiffness(self.basis, weights)
        safe = self._safe_substeps(weights)
        affordable = max(int(MAX_WORK / self.movie.before.numel()), safe)
        # The grid's error looks much like Euler's, so the two are always weighed together.
        columns = np.c_[system.matrix[:, self.weights.size :], terms]
        norms = np.linalg.norm(columns, axis=0) + 1e-300
        solver = np.linalg.pinv(columns / norms, rcond=1e-10)[0] / norms[0]
        noise = math.sqrt(model.rss / system.n_samples)
        step = float(solver @ system.target)
        is_shown = model.extras[0] > 0 or 3 * noise * np.linalg.norm(solver) < step < 1.5
        if (
            is_shown
            and step > 0
            and (seen := max(round(1 / step), 1)) <= max(4 * safe, min(affordable, 256))
        ):
            return seen if seen >= 0.49 * (diffusion + reaction) else safe
        errors = np.linalg.norm(np.linalg.pinv(terms), axis=1) * noise
        tolerance = np.maximum(EULER_TOLERANCE * np.abs(coef), 0.05 * errors) + 1e-300
        accurate = min(np.max(np.abs(drift) / tolerance, initial=1), ACCURATE_SUBSTEPS, affordable)
        wanted = max(math.ceil(accurate), safe)
        return self.substeps if max(safe, 0.8 * wanted) <= self.substeps <= 2 * wanted else wanted

    def _error_factor(self) -> np.ndarray:
        """Return the spread of the weights over fresh draws of noise: a parametric bootstrap."""
        support = self.law.support
        if self.jacobian is None:
            self._linearize()
        assert self.jacobian is not None
        directions = torch.tensor((self.law.basis.conversion(self.basis) @ support).T.copy())
        terms = torch.tensordot(directions, self.jacobian, 1) / self.units
        n_draws = int(
            np.clip(MAX_WORK / (self.residual.numel() * (self._quick_substeps() + 2)), 16, 64)
        )
        rng = np.random.default_rng(1)
        draws = [self.windows(self.noise.draw_residual(rng)) / self.units for _ in range(n_draws)]
        noise, design = torch.stack(draws), terms.flatten(1).T
        shifts = torch.linalg.lstsq(design, noise.flatten(1).T, driver="gelsd").solution
        # Scale the draws so that a fit to them would leave as much as the fit to the data did.
        left = noise - (design @ shifts).T.reshape_as(noise)
        observed = (self.windows(self.residual) / self.units).norm()
        return support @ (shifts * (observed / left.norm()).nan_to_num(0.0, 0.0)).numpy()
