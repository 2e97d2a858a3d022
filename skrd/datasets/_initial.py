"""The FCNN paper's initial conditions."""

import math
from collections.abc import Sequence

import numpy as np

from .._validation import (
    check_memory,
    check_option,
    check_real,
    check_seed,
    check_shape,
)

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
