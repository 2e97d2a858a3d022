"""How the averaged forecast over one interval depends on a law's weights."""

from collections.abc import Callable

import numpy as np
import torch

from ._basis import Basis
from ._movie import second_difference
from ._windows import Windows

NUDGE = 1e-6


def derivatives(
    forecast: Callable[[np.ndarray], torch.Tensor],
    basis: Basis,
    weights: np.ndarray,
    windows: Windows,
) -> torch.Tensor:
    """Return the derivative by each weight, and then by each species' error in space.

    Finite differences reuse the stepper as it is, and need no memory for each sub-step.
    """
    base = forecast(weights)
    columns, grid_errors = [], []
    for s in range(basis.n_species):
        grid_error = torch.zeros_like(base)
        for j in range(basis.shape[1]):
            nudge = NUDGE * (1 if j < basis.n_diffusion else basis.scale[s])
            nudged = weights.copy()
            nudged[s, j] += nudge
            difference = forecast(nudged).sub_(base)
            columns.append(windows(difference) / nudge)
            if j < basis.n_diffusion:
                axis = 2 + j // (basis.diffusion_degree + 1)
                grid_error.add_(second_difference(difference, axis), alpha=weights[s, j] / nudge)
        grid_errors.append(windows(grid_error))
    return torch.stack(columns + grid_errors)
