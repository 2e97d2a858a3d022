"""How many Euler steps a reaction-diffusion law needs."""

import math

import numpy as np

from ._equation import Equation
from ._grid import Grid
from .engine._scheme import Scheme

RESOLVED = 0.15  # the most that a step may be of the reaction's time


def stable_substeps(law: Equation, grid: Grid, dt: float, fields: np.ndarray) -> int | None:
    """Return the fewest steps in `dt` that are stable and that resolve the reaction.

    That is judged in the box that the values of `fields` span. None for any other kind of law.
    """
    if (scheme := Scheme.of(law, grid, 1.0)) is None or scheme.maps or scheme.walls:
        return None
    axes = (0, *range(2, fields.ndim))
    low, high = fields.min(axes).astype(float), fields.max(axes).astype(float)
    spread = np.random.default_rng(0).random((len(low), 64))
    states = low[:, None] + (high - low)[:, None] * np.c_[spread, spread.round()]
    diffusion, reaction = _stiffness(law, scheme, states)
    return max(1, math.ceil(dt * max(diffusion / 2 + reaction, reaction / RESOLVED)))


def _stiffness(law: Equation, scheme: Scheme, states: np.ndarray) -> tuple[float, float]:
    """Return the fastest rates of diffusion and of reaction at `states`, (n_species, n).

    An Euler step is stable if its length times the sum of the two is at most 2.
    """
    shifted = states - law.center[:, None]
    powers = shifted[:, None] ** np.arange(law.diffusion.shape[2])[:, None]
    diffusivity = np.maximum(scheme.diffusion @ powers, 0)
    diffusion = 4 * diffusivity.sum(axis=1).max()

    nudges = 1e-6 * np.where(np.any(shifted, axis=1), np.abs(shifted).max(axis=1), 1)
    nudged = states[:, None] + np.c_[np.zeros(len(states)), np.diag(nudges)][..., None]
    with np.errstate(all="ignore"):
        rates = law.reaction(*nudged).reshape(nudged.shape)
        jacobian = ((rates[:, 1:] - rates[:, :1]) / nudges[:, None]).transpose(2, 0, 1)
    reaction = np.abs(np.linalg.eigvals(np.nan_to_num(jacobian, posinf=0, neginf=0))).max()
    return float(diffusion), float(reaction)
