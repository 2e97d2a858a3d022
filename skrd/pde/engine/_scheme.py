"""An equation discretised on a grid: the numbers that one explicit step needs."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._equation import Equation

MAX_SUBSTEPS = 10**7


@dataclass(frozen=True)
class Scheme:
    """A law in units of cells and time steps. Polynomials are in powers of ``u - center``."""

    law: Equation
    diffusion: np.ndarray  # (n_species, ndim, n_powers)
    coef: np.ndarray  # (n_species, n_terms)
    other_terms: tuple[tuple[int, float, Any], ...]
    boundary: tuple[str, ...]
    substeps: int

    @classmethod
    def discretize(
        cls, law: Equation, dx: np.ndarray, dt: float, boundary: tuple[str, ...], substeps: int
    ) -> Self:
        """Return the scheme that covers the time `dt` in `substeps` explicit Euler steps."""
        step = dt / substeps
        other_terms = tuple((s, step * weight, term) for s, weight, term in law.other_terms)
        diffusion = _per_axis(law, len(dx)) * step / dx[:, None] ** 2
        return cls(law, diffusion, law.coef * step, other_terms, boundary, substeps)

    def fits_float32(self) -> bool:
        """Whether no coefficient would overflow or lose its digits in single precision."""
        sizes = np.abs(np.concatenate([self.diffusion.ravel(), self.coef.ravel()]))
        return bool(((sizes == 0) | ((sizes > 1e-30) & (sizes < 1e30))).all())


def stiffness(law: Equation, dx: np.ndarray, states: np.ndarray) -> tuple[float, float]:
    """Return the fastest rates of diffusion and of reaction at `states`, (n_species, n).

    An Euler step is stable if its length times the sum of the two is at most 2.
    """
    shifted = states - law.center[:, None]
    powers = shifted[:, None] ** np.arange(law.diffusion.shape[2])[:, None]
    diffusivity = np.maximum(_per_axis(law, len(dx)) @ powers, 0)
    diffusion = 4 * (diffusivity / dx[:, None] ** 2).sum(axis=1).max()

    nudges = 1e-6 * np.where(np.any(shifted, axis=1), np.abs(shifted).max(axis=1), 1)
    nudged = states[:, None] + np.c_[np.zeros(len(states)), np.diag(nudges)][..., None]
    with np.errstate(all="ignore"):
        rates = law.reaction(*nudged).reshape(nudged.shape)
        jacobian = ((rates[:, 1:] - rates[:, :1]) / nudges[:, None]).transpose(2, 0, 1)
    reaction = np.abs(np.linalg.eigvals(np.nan_to_num(jacobian, posinf=0, neginf=0))).max()
    return float(diffusion), float(reaction)


def safe_substeps(law: Equation, dx: np.ndarray, dt: float, states: np.ndarray) -> int:
    """Return the fewest steps in `dt` that are stable and that resolve the reaction."""
    diffusion, reaction = stiffness(law, dx, states)
    needed = dt * max(diffusion / 2 + reaction, reaction / 0.15)
    if needed > MAX_SUBSTEPS:
        raise ValueError(
            f"A stable scheme needs {needed:.2g} sub-steps for each dt={dt:g}, and the limit is "
            f"{MAX_SUBSTEPS:.0e}. Check the units of dx and dt, or use a coarser grid."
        )
    return max(1, math.ceil(needed))


def _per_axis(law: Equation, ndim: int) -> np.ndarray:
    n_species, n_axes, n_powers = law.diffusion.shape
    if n_axes == 1 or (law.diffusion == law.diffusion[:, :1]).all():
        return np.broadcast_to(law.diffusion[:, :1], (n_species, ndim, n_powers))
    if law.diffusion[:, ndim:].any():
        raise ValueError(f"The equation diffuses along {n_axes} axes, but the grid has {ndim}.")
    return np.pad(law.diffusion[:, :ndim], [(0, 0), (0, max(ndim - n_axes, 0)), (0, 0)])
