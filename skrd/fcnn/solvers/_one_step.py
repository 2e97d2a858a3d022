"""The fast path: whether the snapshots are one explicit step apart, and if so by what law."""

from itertools import product

import numpy as np
import torch

from ...pde import Grid, advance
from .._contract import Settings
from .._numbers import PRICE, SMALL
from ..data import Pairs, Snapshots
from ..families import Library
from ..stats._noise import roughness
from ._selection import Selection
from ._step_regression import Regression, StepFit

# The degrees that are tried in turn, for one, two and more species. The first is far quicker.
STEP_DEGREES = (5, 25), (3, 7), (3,)
PILOT_VALUES = 2**15  # on which the question is settled before all the data is read


def degrees_for(
    snapshots: Snapshots, settings: Settings, table: tuple[tuple[int, ...], ...]
) -> list[int]:
    """Return the degrees to try, lowered to what the limit on terms allows."""
    wanted = table[min(snapshots.n_species, len(table)) - 1][
        : None if settings.degree is None else 1
    ]
    return [Library.degree_within_limit(snapshots.n_species, settings.degree, d) for d in wanted]


def fit_one_step(snapshots: Snapshots, settings: Settings) -> tuple[Regression, StepFit] | None:
    """Return the fit if it is exact, or leaves only white noise in the later snapshots."""
    if not snapshots.pairs or settings.substeps not in (None, 1):
        return None
    stacks, pilot, span = snapshots.pairs, busy_sample(snapshots.pairs[0]), snapshots.span
    degrees = degrees_for(snapshots, settings, STEP_DEGREES)
    for degree in degrees:
        if (regression := Regression.of([pilot], span, degree, settings)).is_exact:
            break
    is_whole = len(stacks) == 1 and pilot is stacks[0]
    if not (snapshots.is_patches or regression.is_exact or is_noisy_step(regression, pilot)):
        if not is_whole or (trimmed := _trimmed(pilot, regression, settings)) is None:
            return None
        regression = trimmed
    if regression.n_cells == 0 and snapshots.is_patches:
        raise ValueError("Every patch holds a NaN, so there is nothing to fit.")
    fit = regression.solve(snapshots, settings)
    may_be_many = settings.substeps is None and not snapshots.is_patches
    if may_be_many and not _shows_one_step(
        regression, fit.selection, pilot, snapshots, degrees[0], settings
    ):
        return None
    if is_whole:
        return regression, fit
    library = fit.selection.model.family
    assert isinstance(library, Library)
    whole = Regression.of(
        stacks, span, min(max(library.degree + 2, degrees[0]), degrees[-1]), settings
    )
    if not (snapshots.is_patches or whole.is_exact or (whole.std <= 2 * regression.std).all()):
        return None  # the pilot was not typical
    return whole, whole.solve(snapshots, settings)


def busy_sample(pairs: Pairs) -> Pairs:
    """Return a few of the pairs or, of large ones, the part around the cell that changes most."""
    pilot = pairs.sample(PILOT_VALUES)
    if pilot.is_patches or pilot.before[0].size <= PILOT_VALUES:
        return pilot
    change = np.nansum(np.abs(np.subtract(pilot.after[0], pilot.before[0], dtype=float)), axis=0)
    sides = np.minimum(
        pilot.grid, round((PILOT_VALUES / len(pilot.before[0])) ** (1 / change.ndim))
    )
    busiest = np.unravel_index(change.argmax(), change.shape)
    corner = np.clip(busiest - sides // 2, 0, pilot.grid - sides)
    crop = (..., *map(slice, corner, corner + sides))
    cropped = Pairs(pilot.before[crop], pilot.after[crop])
    cropped.survey = pilot.survey
    return cropped


def is_noisy_step(regression: Regression, pairs: Pairs) -> bool:
    """Whether the residual is white noise, and the earlier snapshots have none of their own.

    Noise there, like an unresolved step, makes the residuals of neighbours correlate.
    """
    residual = regression.residual(pairs).nan_to_num_(0.0)
    squares = residual.square().flatten(1)
    energy = squares.sum(dim=1)
    if (
        3 * energy**2 < PRICE**3 / 2 * squares.square().sum(dim=1)
    ).any():  # in too few cells to tell
        return False
    for axis, lag in product(range(1, residual.ndim), (1, 2)):
        if (n := residual.shape[axis] - lag) > 0:
            products = (residual.narrow(axis, 0, n) * residual.narrow(axis, lag, n)).flatten(1)
            if (products.sum(dim=1).square() > 2 * PRICE * products.square().sum(dim=1)).any():
                return False
    earlier = np.array([roughness(field.astype(float)) for field in pairs.before.swapaxes(0, 1)])
    return bool((np.abs(np.log2(earlier / regression.std**2 + 1e-300)) > 2).all())


def _trimmed(pairs: Pairs, regression: Regression, settings: Settings) -> Regression | None:
    """Return an exact regression without the few cells that spoil it, if there is one.

    Those may be wild values, or the seam where cross-validation has cut rows out of a field.
    """
    interior = (slice(None), slice(None), *[slice(1, -1)] * len(pairs.grid))
    while not regression.is_exact:
        sizes = regression.residual(pairs).transpose(0, 1).abs().numpy()
        seen = sizes[np.isfinite(sizes)]
        wild = sizes > PRICE * np.median(seen) if seen.size else sizes > 0
        if np.sum(sizes[wild] ** 2) <= np.sum(seen**2) / 2 or seen.size < sizes.size / 2:
            return None
        pairs = Pairs(pairs.before, pairs.after.astype(np.result_type(pairs.after, np.float32)))
        pairs.after[interior][wild] = np.nan
        before, regression = (
            regression,
            Regression.of([pairs], regression.span, regression.basis.degree, settings),
        )
        if (regression.left > before.left / PRICE).all():
            return None
    return regression


def _shows_one_step(
    regression: Regression,
    selection: Selection,
    pairs: Pairs,
    snapshots: Snapshots,
    low: int,
    settings: Settings,
) -> bool:
    """Whether the data rules out continuous time, or that would give the same law.

    Under noise, a decay by exp(-k) looks just like one step at the rate 1 - exp(-k). And where
    nothing diffuses, any number of steps of a short polynomial is one step of a long one.
    """
    law, library = selection.model.law, selection.model.family
    assert isinstance(library, Library)
    if library.degree > low and not law.diffusion.any():
        return False
    if regression.is_exact:
        diffusion = np.abs(law.diffusion[..., 0] * snapshots.dt / snapshots.dx**2).sum(axis=1).max()
        if 0 < diffusion <= 1 / 2:
            return True
        # A single mode that decays is one unstable step of diffusion, and also a linear reaction.
        return regression.undetermined(settings)[:1] != ["reaction terms of degree 1 and above"]
    before = torch.from_numpy(np.nan_to_num(pairs.before.astype(float)))
    try:
        one, two = (
            advance(law, Grid(pairs.grid, snapshots.dx), before, snapshots.dt, n).numpy()
            for n in (1, 2)
        )
    except FloatingPointError:
        return False
    # The boundary is not known yet, and reaches two cells in two steps.
    inner = (..., *(slice(1, -1) if n >= 5 else slice(None) for n in pairs.grid))
    error, change = (2 * (two - one))[inner], (one - before.numpy())[inner]
    if np.linalg.norm(error) < SMALL * np.linalg.norm(change):
        return True
    degree = min(library.degree + 2, regression.basis.degree)
    stepped, continuous = (
        Regression.of(
            [Pairs(pairs.before[inner], pairs.after[inner] - shift)],
            regression.span,
            degree,
            settings,
        )
        for shift in (0, error)
    )
    return bool(stepped.n_cells * np.log(continuous.left / stepped.left).sum() > PRICE)
