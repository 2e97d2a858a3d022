"""How good a fit through sub-steps is: what it leaves, why, and its standard errors."""

import numpy as np
import torch

from ._linearize import Jacobian, Linearization
from ._noise import Noise, roughness, species_rms
from ._trial import MAX_WORK, Trial
from ._windows import Windows

EXACT_SHARE = 1e-18
NEAR_BLOW_UP = "The law is on the edge of blowing up. Leave out the last snapshots before that."


def unexplained_share(trial: Trial, windows: Windows) -> float:
    """Return the share of the squared change that is left, for the worst species."""
    change = species_rms(windows(trial.movie.after - trial.movie.before)).flatten()
    shares = species_rms(windows(trial.residual)).flatten() / change
    return float(shares.where(change > 1e-9 * torch.tensor(trial.basis.scale), 0).max() ** 2)


def complaint(trial: Trial, windows: Windows, linear: Linearization, unexplained: float) -> str:
    """Name a flaw that is plain even when most of the change is explained."""
    movie, residual = trial.movie, trial.residual
    if trial.stiffness[0] > 2.01 * trial.substeps:
        return f"With substeps={trial.substeps} the scheme is unstable. Use substeps='auto'."
    if unexplained > 1e-6:  # short of an exact fit, a runaway magnifies the error of the steps
        try:
            trial.advance(movie.after)
        except FloatingPointError:
            return NEAR_BLOW_UP
    if unexplained < 1e-3:
        return ""
    slopes = torch.gradient(movie.before + movie.after, dim=tuple(range(2, residual.ndim)))
    design = torch.stack([(windows(slope) / linear.units).flatten() for slope in slopes], 1)
    left = (windows(residual) / linear.units).reshape(-1, 1)
    drift = design @ torch.linalg.lstsq(design, left, driver="gelsd").solution
    if len(left) > 50 and drift.square().sum() > 0.5 * left.square().sum():
        return "The pattern drifts, and a reaction-diffusion law has no advection."
    is_smooth = (roughness(movie.after) < species_rms(residual)).all()
    if unexplained > 0.01 and linear.system.misfit > 0 and is_smooth:
        return "The snapshots are too smooth for that to be noise, so the law lacks a term."
    return ""


def bootstrap_shifts(
    trial: Trial,
    noise: Noise,
    windows: Windows,
    jacobian: Jacobian,
    units: torch.Tensor,
    directions: np.ndarray,
) -> np.ndarray:
    """Return L, where L Lᵀ is the covariance of the coefficients of `directions` under noise."""
    terms = torch.tensordot(torch.tensor(directions.T.copy()), jacobian.columns, 1) / units
    work = trial.residual.numel() * (trial.quick().substeps + 2)
    # The errors of an exact fit are rounding, and only their order of magnitude matters.
    is_exact = unexplained_share(trial, windows) < EXACT_SHARE
    n_draws = 4 if is_exact else int(np.clip(MAX_WORK / work, 16, 64))
    rng = np.random.default_rng(1)
    draws = torch.stack([windows(noise.draw_residual(rng)) / units for _ in range(n_draws)])
    design, targets = terms.flatten(1).T, draws.flatten(1).T
    shifts = torch.linalg.lstsq(design, targets, driver="gelsd").solution
    # Scale the draws so that a fit to them would leave as much as the fit to the data did.
    scale = (windows(trial.residual) / units).norm() / (targets - design @ shifts).norm()
    return (shifts * scale.nan_to_num(0.0, 0.0)).numpy()
