"""Simulated pairs of snapshots."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from .._validation import (
    check_integer,
    check_memory,
    check_real,
    check_seed,
    check_shape,
)
from ..pde import MAX_SUBSTEPS, Equation, Grid, simulate, stable_substeps
from ._initial import make_initial_condition


def make_snapshots(
    equation: Equation | str,
    n_pairs: int | None = None,
    *,
    shape: Sequence[int] = (100, 100),
    initial_condition: str = "random",
    dx: float | Sequence[float] = 0.01,
    dt: float = 0.1 / 101**2,
    boundary: str | Sequence[str] | Mapping[str, str] = "neumann",
    substeps: int | str | None = None,
    noise: float = 0.0,
    random_state: int | np.random.RandomState | None = None,
    device: str | torch.device | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate snapshots one interval apart. The defaults are the FCNN paper's set-up.

    Parameters
    ----------
    equation : Equation or str
        The law.
    n_pairs : int, optional
        Return a stack of this many unrelated pairs, rather than one pair.
    shape : tuple of int, default=(100, 100)
        Cells along each axis.
    initial_condition : str, default="random"
        A `kind` of `make_initial_condition`.
    dx, dt, boundary
        As in `simulate`.
    substeps : int or "auto", optional
        As in `simulate`. By default a reaction-diffusion law takes the fewest Euler steps that are
        stable and resolve the reaction, which in the paper's set-up is one. Others take "auto".
    noise : float, default=0.0
        The standard deviation of Gaussian noise on the later snapshot.
    random_state : int or RandomState, optional
        Seeds the initial conditions and the noise.
    device : str or torch.device, optional
        As in `simulate`.

    Returns
    -------
    u0, u1 : ndarray of shape ([n_pairs,] [n_species,] *shape)
    """
    law = equation if isinstance(equation, Equation) else Equation(equation)
    shape, rng = check_shape(shape, "shape"), check_seed(random_state)
    noise = check_real(noise, "noise", allow_zero=True)
    leading = [] if n_pairs is None else [check_integer(n_pairs, "n_pairs")]
    leading += [law.n_species] * (law.n_species > 1)
    check_memory(24 * math.prod([*leading, *shape]), "These snapshots", "Lower n_pairs or shape.")
    u0 = np.empty((*leading, *shape))
    for index in np.ndindex(*leading):
        u0[index] = make_initial_condition(initial_condition, shape, random_state=rng)
    if substeps is None:
        fields = u0.reshape(-1, law.n_species, *shape)
        grid, dt = Grid(shape, dx, boundary), check_real(dt, "dt")
        needed = stable_substeps(law, grid, dt, fields)
        substeps = needed if needed and needed <= MAX_SUBSTEPS else "auto"
    u1 = simulate(
        law, u0, dx=dx, dt=dt, boundary=boundary, substeps=substeps, ndim=len(shape), device=device
    )
    return u0, (u1 + rng.normal(0, noise, u1.shape) if noise else u1)
