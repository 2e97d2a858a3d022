"""The averaged forecast over one interval, as a linear function of a law's weights.

Two errors of the scheme are offered beside the terms, so that no false term stands in for them:

- The error of Euler's method, which is proportional to 1 / substeps. Its weight tells how many
  steps made the data; zero means that time was continuous.
- Each species' error of the second difference, for data that is smoother than the grid.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from ._linalg import solver_matrix
from ._movie import second_difference
from ._selection import System
from ._trial import Trial
from ._weak_form import reduce
from ._windows import Windows

NUDGE = 1e-6
EXTRA_LIMITS = 1.2, 0.25  # the two errors have weights of at most 1 and 1/12
PULL_ERROR = 0.2  # how far off the estimate of the noise's pull may be


@dataclass
class Jacobian:
    """Averaged derivatives by each weight, their noise, and the errors in space."""

    columns: torch.Tensor
    noise: torch.Tensor | None
    grid_errors: torch.Tensor
    drift: float = 0.0  # how far the law has moved since, relative to its size

    @classmethod
    def of(cls, trial: Trial, windows: Windows) -> Self:
        quick, n = trial.quick(), trial.weights.size
        if trial.noise is None:
            columns = _derivatives(quick, trial.movie.before, windows)
            return cls(columns[:n], None, columns[n:])
        columns, noise = trial.noise.effects(lambda start: _derivatives(quick, start, windows))
        return cls(columns[:n], noise[:n], columns[n:])


@dataclass
class Linearization:
    """The problem for the new weights, with time taken as continuous."""

    system: System
    units: torch.Tensor  # of each species in the loss
    pull: np.ndarray  # what was taken off the target to undo the pull of noise
    total: float  # the loss of no change at all

    @classmethod
    def of(cls, trial: Trial, jacobian: Jacobian, windows: Windows, noise: torch.Tensor) -> Self:
        """`noise` is the averaged residual that noise alone would leave."""
        finer = replace(trial, substeps=trial.substeps + 1)
        euler = finer.substeps * trial.substeps * windows(finer.residual - trial.residual)
        target = windows(trial.residual) + euler / trial.substeps
        target += torch.tensordot(torch.tensor(trial.weights.ravel()), jacobian.columns, 1)
        columns = torch.cat([jacobian.columns, euler[None], jacobian.grid_errors])
        change = windows(trial.movie.after - trial.movie.before)
        system, units = reduce(trial.basis, columns, target, change, noise)
        total = float((change / units).square().sum())
        # An error as large as the change itself would stand in for the law.
        euler_limit = min(EXTRA_LIMITS[0], total**0.5 / (float((euler / units).norm()) + 1e-300))
        system.extra_limits = (euler_limit, *[EXTRA_LIMITS[1]] * trial.basis.n_species)

        pull = np.zeros_like(system.target)
        if jacobian.noise is not None and not system.is_rough:
            # The same noise is in the derivatives and in the residual, which pulls weights to 0.
            moments = (jacobian.noise * noise / units**2).flatten(1).sum(dim=1).numpy()
            pull = moments @ solver_matrix(system.matrix[:, : len(moments)], 1e-7)
            system.target = system.target - pull
            system.floor = max(system.floor, PULL_ERROR**2 * float(pull @ pull))
        return cls(system, units, pull, total)

    @property
    def terms(self) -> np.ndarray:
        return self.system.matrix[:, : -len(self.system.extra_limits)]

    @property
    def extras(self) -> np.ndarray:
        """Euler's error, and then the errors in space."""
        return self.system.matrix[:, -len(self.system.extra_limits) :]


def _derivatives(trial: Trial, start: torch.Tensor, windows: Windows) -> torch.Tensor:
    """Finite differences reuse the stepper as it is, and need no memory for each sub-step."""
    basis, base = trial.basis, trial.advance(start)
    columns, grid_errors = [], []
    for s in range(basis.n_species):
        grid_error = torch.zeros_like(base)
        for j in range(basis.shape[1]):
            nudge = NUDGE * (1 if j < basis.n_diffusion else basis.scale[s])
            nudged = trial.weights.copy()
            nudged[s, j] += nudge
            difference = replace(trial, weights=nudged).advance(start).sub_(base)
            columns.append(windows(difference) / nudge)
            if j < basis.n_diffusion:
                curvature = second_difference(difference, 2 + j // (basis.diffusion_degree + 1))
                grid_error.add_(curvature, alpha=trial.weights[s, j] / nudge)
        grid_errors.append(windows(grid_error))
    return torch.stack(columns + grid_errors)
