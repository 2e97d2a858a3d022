"""How many time steps to take inside one snapshot interval."""

import math

import numpy as np

from ._linalg import solver_matrix
from ._linearize import Linearization
from ._selection import Model
from ._trial import Trial

MANY = 64  # steps; beyond this, each is taken only to keep the bias under five tolerances
MOST = 256  # that are taken for anything but stability
EULER_TOLERANCE = 2e-3  # the relative bias of a coefficient that is accepted


def choose_substeps(
    trial: Trial, model: Model, linear: Linearization, terms: np.ndarray
) -> tuple[int, bool]:
    """Return the steps that made the data if it shows them, and else enough to be accurate.

    The flag says which: it is set if time is taken to be continuous.
    `trial` holds the law `model`, whose columns in the linear problem are `terms`.
    """
    safe, affordable = trial.safe_substeps, trial.affordable_substeps
    noise = math.sqrt(model.rss / linear.system.n_samples)
    # The grid's error looks much like Euler's, so the two are always weighed together.
    solver = solver_matrix(np.c_[linear.extras, terms])[0]
    step = float(solver @ linear.system.target)
    if step > 0 and (model.extras[0] > 0 or 3 * noise * np.linalg.norm(solver) < step < 1.5):
        seen = max(round(1 / step), 1)
        if seen <= max(4 * safe, min(affordable, MOST)):
            return (seen if seen >= 0.49 * sum(trial.stiffness) else safe), False

    solver = solver_matrix(terms)
    errors = noise * np.linalg.norm(solver, axis=1)
    tolerance = np.maximum(EULER_TOLERANCE * np.abs(solver @ linear.system.target), 0.05 * errors)
    accurate = np.max(np.abs(solver @ linear.extras[:, 0]) / (tolerance + 1e-300), initial=1)
    wanted = max(math.ceil(min(accurate, max(MANY, accurate / 5), MOST, affordable)), safe)
    # A number that is near enough stays, so that the fit can settle.
    is_near = max(safe, 0.8 * wanted) <= trial.substeps <= 2 * wanted
    return (trial.substeps if is_near else wanted), True


def euler_bias(linear: Linearization, directions: np.ndarray, substeps: int) -> np.ndarray:
    """Return how far the coefficients of `directions` are from those of continuous time."""
    return solver_matrix(linear.terms @ directions) @ linear.extras[:, 0] / substeps
