"""The finite-difference solver for a known equation."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._compile import COMPILE_OPTIONS
from .._torch import as_array, resolve_device
from .._validation import check_integer, check_option, check_real, check_spacing, is_keyword
from ._equation import Equation
from .engine._flat_grid import MIN_WIDTH, check_boundary
from .engine._rollout import run
from .engine._scheme import MAX_SUBSTEPS, Scheme, safe_substeps


def simulate(
    equation: Equation | str,
    u0: ArrayLike,
    n_steps: int = 1,
    *,
    dx: float | Sequence[float] = 1.0,
    dt: float = 1.0,
    boundary: str | Sequence[str] = "neumann",
    substeps: int | str = "auto",
    save_every: int | None = None,
    ndim: int | None = None,
    device: str | torch.device | None = None,
    compile: bool | str = "auto",
    verbose: bool = False,
) -> np.ndarray:
    """Solve a reaction-diffusion equation by explicit finite differences.

    Parameters
    ----------
    equation : Equation or str
        The law, such as a fitted ``equation_`` or its text.
    u0 : array-like of shape ([n_fields,] [n_species,] *grid)
        The initial condition, or a batch of them. One species needs no species axis.
    n_steps : int, default=1
        How many intervals of length `dt` to advance.
    dx : float or sequence of float, default=1.0
        The cell size, or one for each axis.
    dt : float, default=1.0
        The length of an interval.
    boundary : {"neumann", "reflect", "periodic", "dirichlet"} or sequence, default="neumann"
        The boundary condition, or one for each axis.
    substeps : int or "auto", default="auto"
        Euler steps in each interval. "auto" takes the fewest that are stable and that resolve
        the reaction at the values in `u0`. The error in time falls as ``1 / substeps``.
    save_every : int, optional
        Return a movie: `u0`, every `save_every`-th step, and the last step.
    ndim : int, optional
        Space dimensions. By default, the length of `dx` or `boundary` if either is a sequence,
        1 if `u0` has only one grid axis, and else 2.
    device : str or torch.device, optional
        By default CUDA when present, and else the CPU.
    compile : bool or "auto", default="auto"
        Whether to compile the step. "auto" does so when the job repays it.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    u : ndarray
        The final state, shaped like `u0`. With `save_every` there is also a time axis: first
        for one field, and second for a batch.

    Examples
    --------
    >>> from skrd import simulate
    >>> simulate("u_t = 0.25 Δu", [0.0, 0.0, 1.0, 0.0, 0.0])
    array([0.  , 0.25, 0.5 , 0.25, 0.  ])
    """
    law = equation if isinstance(equation, Equation) else Equation(equation)
    array = as_array(u0, "u0")
    if ndim is None:
        lengths = [len(np.atleast_1d(value)) for value in (dx, boundary) if np.ndim(value)]
        ndim = lengths[0] if lengths else 1 if array.ndim - (law.n_species > 1) == 1 else 2
    ndim = check_integer(ndim, "ndim", maximum=3)
    fields, is_batch = as_fields(array, law.n_species, ndim, "u0")
    if not np.isfinite(fields).all():
        raise ValueError("u0 holds NaN or infinity. Fill those cells, for example with 0.")
    spacing, dt = check_spacing(dx, ndim), check_real(dt, "dt")
    if is_keyword(substeps):
        substeps = safe_substeps(law, spacing, dt, _likely_states(fields))
    substeps = check_integer(substeps, "substeps", maximum=MAX_SUBSTEPS)
    scheme = Scheme.discretize(law, spacing, dt, check_boundary(boundary, ndim), substeps)
    return forecast(scheme, fields, is_batch, n_steps, save_every, device, compile, verbose)


def as_fields(array: np.ndarray, n_species: int, ndim: int, name: str) -> tuple[np.ndarray, bool]:
    """Return a view shaped ``(n_fields, n_species, *grid)``, and whether it was a batch."""
    n_axes = ndim + (n_species > 1)
    layout = f"([n,] {f'{n_species}, ' if n_species > 1 else ''}{', '.join('xyz'[:ndim])})"
    expected = f"Expected {name} in the layout {layout}; got shape {array.shape}."
    if array.ndim not in (n_axes, n_axes + 1) or array.size == 0:
        raise ValueError(
            f"{expected} Set ndim and n_species to match. Reshape your data if need be."
        )
    if n_species > 1 and array.shape[-n_axes] != n_species:
        raise ValueError(
            f"{expected} The species axis comes just before the grid axes: if it is last, "
            f"use np.moveaxis({name}, -1, {-n_axes})."
        )
    if min(array.shape[-ndim:]) < MIN_WIDTH:
        raise ValueError(
            f"{expected} A grid must be at least {MIN_WIDTH} cells wide. If the last axis holds "
            "species, move it before the grid axes and set n_species."
        )
    is_batch = array.ndim > n_axes
    fields = array if is_batch else array[None]
    return (fields if n_species > 1 else fields[:, None]), is_batch


def forecast(
    scheme: Scheme,
    fields: np.ndarray,
    is_batch: bool,
    n_steps: int,
    save_every: int | None,
    device: str | torch.device | None,
    compile: bool | str,
    verbose: bool,
) -> np.ndarray:
    """Run a scheme on the result of `as_fields`, and drop the axes that the user did not give."""
    frames = run(
        scheme,
        fields,
        check_integer(n_steps, "n_steps", minimum=0),
        None if save_every is None else check_integer(save_every, "save_every"),
        resolve_device(device),
        check_option(compile, "compile", COMPILE_OPTIONS),
        verbose,
    )
    unwanted = [not is_batch, save_every is None, scheme.law.n_species == 1]
    return frames.squeeze(tuple(np.flatnonzero(unwanted)))


def _likely_states(fields: np.ndarray) -> np.ndarray:
    """Return states from the box that the initial values span, (n_species, n)."""
    axes = (0, *range(2, fields.ndim))
    low, high = fields.min(axes).astype(float), fields.max(axes).astype(float)
    spread = np.random.default_rng(0).random((len(low), 64))
    return low[:, None] + (high - low)[:, None] * np.c_[spread, spread.round()]
