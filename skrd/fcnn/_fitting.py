"""The least-squares fit: one explicit step if that explains the data, and else sub-steps."""

from dataclasses import replace

import numpy as np
import torch

from ._boundary import choose_boundary
from ._movie import Movie
from ._noise import species_rms
from ._one_step import Regression, is_white, residual_fields
from ._pairs import Pairs, busiest_crop
from ._settings import Estimate, Settings
from ._shooting import fit_through_substeps
from ._trial import Trial

LOW_DEGREE = 5  # tried first, since it is enough for most laws and far quicker
HIGH_DEGREE = {1: 25, 2: 7}  # by the number of species
PILOT_VALUES = 2**18
SMALL_ERROR = 0.01  # of one step, as a share of the change
DECISIVE = 16  # twice the log of a likelihood ratio: four standard errors


def fit_least_squares(pairs: Pairs, settings: Settings) -> tuple[Estimate, Regression | None]:
    """Return the law, and for a one-step law the regression that more data can be added to."""
    if settings.substeps in (None, 1):
        pilot = pairs.sample(PILOT_VALUES)
        regression, estimate, is_exact = _search_one_step(pilot, settings)
        if estimate.unexplained < 1e-6 and _may_be_flow_map(estimate, pairs, settings):
            for degree in (3, LOW_DEGREE):
                shorter = fit_through_substeps(pairs, replace(settings, degree=degree))
                if shorter.unexplained < 1e-6 and shorter.substeps > 1:
                    return shorter, None
        is_certain = pairs.is_patches or is_exact
        is_noisy_step = not is_certain and _is_one_noisy_step(estimate, pilot)
        if is_noisy_step and (finer := _finer_fit(estimate, pairs, pilot, settings)):
            return finer, None
        if is_certain or is_noisy_step:
            if pilot is not pairs:
                degree = min(max(estimate.degree + 2, LOW_DEGREE), regression.basis.degree)
                regression = Regression.of(pairs, regression.basis.with_degree(degree))
                expected = 100 * estimate.unexplained + 1e-20
                estimate, _ = regression.solve(settings)
                if estimate.unexplained > expected and not pairs.is_patches:  # a misleading pilot
                    return fit_through_substeps(pairs, settings), None
            return with_boundary(estimate, pilot, settings), regression
        if (parts := _without_seam(estimate, pairs)) is not None:
            regression, estimate, is_exact = _search_one_step(parts, settings)
            if is_exact:
                return with_boundary(estimate, pairs, settings), regression
    return fit_through_substeps(pairs, settings), None


def fit_more(
    pairs: Pairs, settings: Settings, earlier: Regression | None, boundary: tuple[str, ...] | None
) -> tuple[Estimate, Regression]:
    """Add `pairs` to the one-step regression over earlier data."""
    if earlier is None:
        n_species = pairs.before.shape[1]
        regression = Regression.of(pairs, settings.basis(pairs.span, HIGH_DEGREE.get(n_species, 3)))
    else:
        span = np.array(
            [np.minimum(pairs.span[0], earlier.span[0]), np.maximum(pairs.span[1], earlier.span[1])]
        )
        basis = settings.basis(span, 0).with_degree(earlier.basis.degree)
        regression = earlier.merged(replace(Regression.of(pairs, basis), span=span))
    estimate, is_exact = regression.solve(settings)
    pilot = pairs.sample(PILOT_VALUES)
    if not (pairs.is_patches or is_exact or is_white(residual_fields(estimate, pilot))):
        estimate.complaint = (
            "partial_fit fits one explicit step for each interval, and these snapshots do not look "
            "like that: they may be noisy or far apart. Use fit, which takes memory maps."
        )
    return with_boundary(estimate, pilot, settings, boundary), regression


def with_boundary(
    estimate: Estimate, pairs: Pairs, settings: Settings, default: tuple[str, ...] | None = None
) -> Estimate:
    """Complete a one-step law that came from interior cells."""
    boundary = settings.default_boundary
    if "auto" in settings.boundary and not pairs.is_patches:
        movie = Movie.of(pairs, settings.device)
        if pairs.survey[1]:  # filled values would hide the small differences between the kinds
            movie.mask = torch.from_numpy(~_touches_nan(pairs)).double()
        trial = Trial(movie, estimate.basis, estimate.weights, 1, boundary)
        boundary, _ = choose_boundary(trial, settings.boundary, default=default)
    return replace(estimate, boundary=boundary)


def _search_one_step(pairs: Pairs, settings: Settings) -> tuple[Regression, Estimate, bool]:
    n_species = pairs.before.shape[1]
    degrees = [LOW_DEGREE if n_species == 1 else 3, HIGH_DEGREE.get(n_species)]
    for degree in filter(None, degrees):
        regression = Regression.of(pairs, settings.basis(pairs.span, degree))
        if regression.n_cells == 0 and pairs.is_patches:
            raise ValueError("Every patch holds a NaN, so there is nothing to fit.")
        estimate, is_exact = regression.solve(settings)
        if is_exact or settings.degree is not None or estimate.degree < degree - 1:
            break
    return regression, estimate, is_exact and regression.n_cells > 2 * estimate.weights.size


def _may_be_flow_map(estimate: Estimate, pairs: Pairs, settings: Settings) -> bool:
    """Without diffusion, any number of steps of a short law equals one step of a long one."""
    diffusion = np.abs(estimate.basis.split(estimate.weights)[0]).max()
    is_free = settings.substeps is None and settings.degree is None and not pairs.is_patches
    return bool(is_free and estimate.degree > LOW_DEGREE and diffusion < 1e-9)


def _is_one_noisy_step(estimate: Estimate, pairs: Pairs) -> bool:
    """Whether the data is one stable step, with noise in the later snapshot only."""
    diffusion = np.abs(estimate.basis.split(estimate.weights)[0])
    # A long polynomial may only be mimicking many steps of a short one.
    is_plain = estimate.degree <= 3 or estimate.unexplained < 1e-6
    return bool(
        is_plain
        and diffusion[..., 0].sum(axis=1).max() <= 0.5
        and estimate.unexplained < 0.05
        and is_white(residual_fields(estimate, pairs))
    )


def _finer_fit(
    estimate: Estimate, pairs: Pairs, pilot: Pairs, settings: Settings
) -> Estimate | None:
    """Return a fit through sub-steps, unless the data shows that it is one noisy step."""
    if settings.substeps:
        return None
    if pilot.before[0].size > PILOT_VALUES:
        change = np.subtract(pilot.after, pilot.before, dtype=float)
        crop = (slice(None), slice(None), *busiest_crop(change, PILOT_VALUES // change.shape[1]))
        pilot = Pairs(pilot.before[crop], pilot.after[crop])
    if not _may_be_continuous(estimate, pilot, settings):
        return None
    finer = fit_through_substeps(pilot, settings)
    if finer.substeps > 1 and pilot is not pairs:
        finer = fit_through_substeps(pairs, settings)
    return finer if finer.substeps > 1 else None


def _may_be_continuous(estimate: Estimate, pairs: Pairs, settings: Settings) -> bool:
    """Whether continuous time would give another law, and the data does not rule it out.

    Under noise, a decay by exp(-k) looks just like one step at the rate 1 - exp(-k).
    """
    basis, movie = estimate.basis, Movie.of(pairs, settings.device)
    try:
        one, two = (
            movie.advance(basis, estimate.weights, settings.default_boundary, n, movie.before)
            for n in (1, 2)
        )
    except FloatingPointError:
        return True
    # The boundary is not known yet, and reaches two cells in two steps.
    inner = (..., *(slice(1, -1) if n >= 5 else slice(None) for n in pairs.grid))
    error, change = (2 * (two - one))[inner], (one - movie.before)[inner]
    if (species_rms(error) <= SMALL_ERROR * species_rms(change)).all():
        return False
    before, after = pairs.before[inner], pairs.after[inner]
    fits = [Regression.of(Pairs(before, end), basis) for end in (after, after - error.numpy())]
    stepped, continuous = (np.log(fit.least_residuals() + 1e-300).sum() for fit in fits)
    # Noise in the earlier snapshot is in `error` too, with about this gain, and proves nothing.
    diffusion, reaction = movie.stiffness(basis, estimate.weights)
    gain = (diffusion / 2 + reaction) ** 2 / 2
    # Diffusion spreads such noise to the neighbours, so a white residual holds little of it.
    share = 1 / max(diffusion * fits[0].n_cells ** 0.5 / (8 * basis.ndim), 1)
    evidence = continuous - stepped - 2 * share * np.log1p(gain)
    return bool(fits[0].n_cells * evidence < DECISIVE)


def _without_seam(estimate: Estimate, pairs: Pairs) -> Pairs | None:
    """Mask the two rows where cross-validation has cut a block out of a single pair."""
    if len(pairs.before) > 1 or pairs.grid[0] < 8:
        return None
    errors = residual_fields(estimate, pairs).transpose(0, 2).flatten(1).square().sum(dim=1)
    both = errors[:-1] + errors[1:]
    if both.max() < 10 * both.median():
        return None
    after = pairs.after.astype(np.result_type(pairs.after, np.float32))
    after[:, :, int(both.argmax()) + 1 :][:, :, :2] = np.nan
    return Pairs(pairs.before, after)


def _touches_nan(pairs: Pairs) -> np.ndarray:
    gaps = np.isnan(pairs.before).any(axis=1, keepdims=True)
    near = [np.roll(gaps, side, axis) for axis in range(2, gaps.ndim) for side in (-1, 1)]
    return np.logical_or.reduce([gaps, np.isnan(pairs.after).any(axis=1, keepdims=True), *near])
