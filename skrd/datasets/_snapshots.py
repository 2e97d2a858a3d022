"""The FCNN paper's initial conditions, and snapshot pairs simulated from them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from .._validation import (
    check_integer,
    check_memory,
    check_option,
    check_real,
    check_seed,
    check_shape,
)
from ..pde import MAX_SUBSTEPS, Equation, Grid, simulate, stable_substeps

INITIAL_CONDITIONS = ("random", "circle", "star", "circles", "torus", "maze")


def make_initial_condition(
    kind: str = "random",
    shape: Sequence[int] = (100, 100),
    *,
    interface_width: float = 0.012,
    random_state: int | np.random.RandomState | None = None,
) -> np.ndarray:
    """Return a field with values in [-1, 1] on the unit square (or line, or cube).

    Parameters
    ----------
    kind : {"random", "circle", "star", "circles", "torus", "maze"}, default="random"
        Uniform noise, or a shape that is 1 inside and -1 outside. Star and maze are 2-D only.
    shape : tuple of int, default=(100, 100)
        Cells along each axis.
    interface_width : float, default=0.012
        The width of a round shape's edge.
    random_state : int or RandomState, optional
        Seeds "random" and "circles".
    """
    check_option(kind, "kind", INITIAL_CONDITIONS)
    shape, rng = check_shape(shape, "shape"), check_seed(random_state)
    width = math.sqrt(2) * check_real(interface_width, "interface_width")
    check_memory(64 * math.prod(shape), f"A field of shape {shape}", "Use a smaller shape.")
    if kind == "random":
        return rng.uniform(-1, 1, shape)
    if kind in ("star", "maze") and len(shape) != 2:
        raise ValueError(f"kind={kind!r} needs a 2-D shape; got {shape}.")
    axes = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in shape), indexing="ij")
    points = np.stack(axes, axis=-1)

    def ball(radius: float | np.ndarray, center: float | np.ndarray = 0.0) -> np.ndarray:
        return np.tanh((radius - np.linalg.norm(points - center, axis=-1)) / width)

    if kind == "circle":
        return ball(0.25)
    if kind == "star":
        return ball(0.25 + 0.1 * np.cos(6 * np.arctan2(axes[1], axes[0])))
    if kind == "torus":
        return ball(0.4) - ball(0.3) - 1
    if kind == "circles":
        balls = [ball(rng.uniform(0.1, 0.17), rng.uniform(-0.3, 0.3, len(shape))) for _ in range(3)]
        return np.max(balls, axis=0)
    return _maze(points)


def _maze(points: np.ndarray) -> np.ndarray:
    """A square spiral whose wall and corridor are each 0.12 wide."""
    corners = 0.12 * np.array(
        [(-3, -3), (3, -3), (3, 3), (-3, 3), (-3, -1), (1, -1), (1, 1), (-1, 1)]
    )
    inside = np.zeros(points.shape[:-1], bool)
    for ends in np.stack([corners[:-1], corners[1:]], axis=1):
        inside |= ((points > ends.min(axis=0) - 0.06) & (points < ends.max(axis=0) + 0.06)).all(
            axis=-1
        )
    return np.where(inside, 1.0, -1.0)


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
