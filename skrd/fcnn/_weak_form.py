"""The fit under local averages: a first estimate by the trapezoid rule, and the window's width."""

import math
from dataclasses import replace

import numpy as np
import torch

from ._basis import Basis
from ._linalg import least_squares, triangular_factor
from ._movie import Movie, second_difference
from ._noise import Noise, species_rms
from ._selection import Model, System, select
from ._settings import Settings
from ._windows import WIDTHS, Windows, independent_samples

START_WIDTH = 3
MAX_TABLE_VALUES = 5e6
# Shares of the squared change. Below the first a term must be decisive; below the second it goes.
RELEVANT_SHARE = 2e-3**2
NEGLIGIBLE_SHARE = 1e-5**2
FEW_SAMPLES = 100  # too few to tell noise from misfit
ROUGH_SHARE = 0.05  # left unexplained, above which a law only approximates the data


def reduce(
    basis: Basis,
    columns: torch.Tensor,
    target: torch.Tensor,
    change: torch.Tensor,
    noise: torch.Tensor | None = None,
) -> tuple[System, torch.Tensor]:
    """Return the small form of ``columns ≈ target``, and the unit of each species in it.

    All are averaged fields, and `columns` has one more axis in front. `noise` is the residual
    that noise alone would leave.
    """

    def factorise() -> np.ndarray:
        return triangular_factor(torch.cat([columns, target[None]]).div_(units).flatten(1))

    units = species_rms(change)
    units = torch.maximum(units, 1e-9 * torch.tensor(basis.scale).reshape_as(units))
    factor = factorise()
    best, rank = least_squares(factor[:, :-1], factor[:, -1], 1e-8)
    residual = target - torch.tensordot(torch.from_numpy(best), columns, 1)
    if basis.n_species > 1:  # each species counts in units of its own residual
        shares = (species_rms(residual) / units).clamp(min=1e-6)
        units = units * (shares / shares.max()).clamp(min=0.01)
        factor = factorise()
    totals = (species_rms(change) / units).square() * change[:, 0].numel()
    total = float(totals[totals >= 1e-6 * totals.max()].min())
    excess = (
        0.0
        if noise is None
        else (residual / units).square().sum() - 4 * (noise / units).square().sum()
    )
    n_samples = min(independent_samples(residual / units) + rank, residual.numel())
    is_poor = float((residual / units).square().sum()) > ROUGH_SHARE * total
    system = System(
        basis,
        factor[:, :-1],
        factor[:, -1],
        n_rows=residual.numel(),
        n_samples=n_samples,
        floor=NEGLIGIBLE_SHARE * total,
        relevant=RELEVANT_SHARE * total,
        rank_tolerance=1e-9,
        misfit=max(float(excess), 0.0),
        is_rough=is_poor and (excess > 0 or n_samples < FEW_SAMPLES),
    )
    return system, units


def usable_widths(movie: Movie, basis: Basis) -> list[float]:
    """Return the widths that leave enough windows to fit `basis`, and few enough to store."""
    widths = [width for width in WIDTHS if width <= max(movie.grid) / 10]
    sizes = {width: movie.windows(width, [1] * basis.ndim).size for width in widths}
    most = MAX_TABLE_VALUES / (basis.n_species * math.prod(basis.shape))
    widths = [width for width in widths if sizes[width] <= most] or widths[-1:]
    return [width for width in widths if sizes[width] >= 5 * basis.shape[1]] or widths[:1]


def first_estimate(
    movie: Movie, basis: Basis, settings: Settings, width: float
) -> tuple[Model, int, list[str]]:
    """Return a simple law to start from, the degree to search, and what is undetermined."""
    windows = movie.windows(width, [1] * basis.ndim)
    diffusion, monomials = _terms(movie, basis, windows)
    change = windows(movie.after - movie.before)
    columns = change.new_zeros(*basis.shape, *change.shape)
    for s in range(basis.n_species):
        columns[s, :, :, s] = torch.cat([diffusion[:, :, s], monomials])
    system, _ = reduce(basis, columns.flatten(0, 1), change, change)
    # The trapezoid rule is itself inexact, so only large terms are worth starting from.
    system.floor = system.relevant
    full, undetermined = select(system, settings)
    simple = basis.with_degree(min(basis.degree, 3))
    system = replace(system, basis=simple, matrix=system.matrix @ simple.conversion(basis))
    start, _ = select(system, replace(settings, degree=None, sparse=True))
    return start, full.degree, undetermined


def choose_width(
    movie: Movie,
    basis: Basis,
    weights: np.ndarray,
    residual: torch.Tensor,
    noise: Noise,
    widths: list[float],
) -> float:
    """Return the width at which the diffusion is least biased by noise, yet still well seen.

    Noise biases the fit because it is in the Laplacian as well as in the residual.
    """
    rates = torch.tensor(np.abs(basis.split(weights)[0]).sum(axis=2).mean(axis=1))
    simple = replace(basis, degree=min(basis.degree, 3), diffusion_degree=0)
    curvature = torch.stack(
        [second_difference(noise.before, a + 2) for a in range(basis.ndim)]
    ).sum(0)
    scores: list[float] = []
    for width in widths:
        windows = movie.windows(width, [1] * basis.ndim)
        diffusion, monomials = _terms(movie, simple, windows)
        signal, reaction = _by_species(diffusion.sum(0)), monomials.flatten(1).T
        signal = signal - reaction @ torch.linalg.lstsq(reaction, signal, driver="gelsd").solution
        information = signal.square().sum(0)
        left, false_signal = windows(residual), _by_species(windows(curvature))
        overlap = (false_signal * _by_species(windows(noise.residual))).sum(0).abs()
        attenuation = false_signal.square().sum(0) / information
        variance = _by_species(left).square().sum(0) / independent_samples(
            left / species_rms(left).clamp(min=1e-300)
        )
        error = (overlap / information + 0.1 * (variance / information).sqrt()) / rates.clamp(
            min=1e-2
        )
        scores.append(float((error + attenuation).nan_to_num(0.0, 0.0).sum()))
        if scores[-1] < 1e-3 or scores[-1] > 2 * min(scores):
            break
    return widths[int(np.argmin(scores))]


def _by_species(field: torch.Tensor) -> torch.Tensor:
    return field.transpose(0, 1).flatten(1).T


def _terms(movie: Movie, basis: Basis, windows: Windows) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the diffusion terms and the monomials, averaged over both ends of each interval."""
    ends = [frames.transpose(0, 1) for frames in (movie.before, movie.after)]
    diffusion = []
    for axis, power in np.ndindex(basis.ndim, basis.diffusion_degree + 1):
        potentials = [
            basis.potential(early, s, power) + basis.potential(late, s, power)
            for s, (early, late) in enumerate(zip(*ends, strict=True))
        ]
        diffusion.append(windows(second_difference(torch.stack(potentials, 1), axis + 2)))
    pairs = zip(*map(basis.each_monomial, ends), strict=True)
    monomials = [windows(early + late) for early, late in pairs]
    return torch.stack(diffusion) / 2, torch.stack(monomials) / 2
