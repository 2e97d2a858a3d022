"""The solver for a known equation."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._torch import as_array
from .._validation import check_integer
from ._equation import Equation
from ._fields import as_fields, likely_ndim, squeeze_frames
from ._forecast import forecast_fields
from ._grid import Grid
from ._options import RTOL
from ._posedness import check_law
from .integrators._system import System


def simulate(
    equation: Equation | str,
    u0: ArrayLike,
    n_steps: int = 1,
    *,
    dx: float | Sequence[float] = 1.0,
    dt: float = 1.0,
    times: ArrayLike | None = None,
    boundary: str | Sequence[str] | Mapping[str, str] = "neumann",
    mask: ArrayLike | None = None,
    substeps: int | str = "auto",
    rtol: float = RTOL,
    space_order: int | str = 2,
    save_every: int | None = None,
    ndim: int | None = None,
    device: str | torch.device | None = None,
    compile: bool | str = "auto",
    verbose: bool = False,
) -> np.ndarray:
    """Solve an equation on a grid, from `u0` at time 0.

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
    dt : float or timedelta, default=1.0
        The length of an interval. A duration is read in seconds.
    times : array-like of shape (n_frames,), optional
        Return a movie with frames at these rising times, in place of `n_steps`, `dt` and
        `save_every`. Durations are read in seconds, and dates count from the first.
    boundary : str, sequence or dict, default="neumann"
        One condition, one for each axis, or a dict with keys such as "x", "x-" and "x+", in which
        sides that are left out have no flux. A condition is "neumann", "reflect", "periodic",
        "dirichlet", or holds on the wall half a cell out: "u = 2", "u_n = -3 (u - 20)" or
        "u = sin(t); v_n = 0", where ``u_n`` is the outward derivative.
    mask : array-like of bool of shape grid, optional
        True inside the domain. Its walls have no flux, and cells outside come back as NaN.
    substeps : int or "auto", default="auto"
        "auto" solves in continuous time, under error control. An integer is that many Euler steps
        in each interval, as in the FCNN paper, with an error that falls as ``1 / substeps``.
    rtol : float, default=1e-5
        The error that "auto" allows in one step, as a share of each species' range of values.
    space_order : {2, "spectral"}, default=2
        Central differences, or Fourier series on periodic and no-flux axes.
    save_every : int, optional
        Return a movie: `u0`, every `save_every`-th step, and the last step.
    ndim : int, optional
        Space dimensions. By default those of `dx`, `boundary`, `mask` or the law's arrays; else 1
        if `u0` has only one grid axis, 3 if z is named, and otherwise 2.
    device : str or torch.device, optional
        By default CUDA when present, and else the CPU.
    compile : bool or "auto", default="auto"
        Whether to compile a reaction-diffusion step. "auto" does so when the job repays it.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    u : ndarray
        The final state, shaped like `u0`. With `save_every` or `times` there is also a time axis:
        first for one field, and second for a batch.

    Examples
    --------
    >>> from skrd import simulate
    >>> simulate("u_t = 0.25 Δu", [0.0, 0.0, 1.0, 0.0, 0.0]).round(3)
    array([0.021, 0.157, 0.645, 0.157, 0.021])
    >>> simulate("u_t = 0.25 Δu", [0.0, 0.0, 1.0, 0.0, 0.0], substeps=1)
    array([0.  , 0.25, 0.5 , 0.25, 0.  ])
    """
    law = equation if isinstance(equation, Equation) else _read(str(equation))
    array = as_array(u0, "u0")
    if ndim is None:
        ndim = likely_ndim(law._trees, array.ndim - (law.n_species > 1), dx, boundary, mask)
    fields, is_batch = as_fields(array, law.n_species, check_integer(ndim, "ndim", maximum=3), "u0")
    if times is not None and (n_steps, dt, save_every) != (1, 1.0, None):
        raise ValueError("times takes the place of n_steps, dt and save_every. Pass one or other.")
    grid = Grid(fields.shape[2:], dx, boundary, mask, space_order)
    if not np.isfinite(fields if grid.mask is None else fields[..., grid.mask]).all():
        raise ValueError(
            "u0 holds NaN or infinity. Fill those cells, for example with 0, or mask them."
        )
    check_law(law.terms, System(law._parts, law._scope, grid), fields)
    frames = forecast_fields(
        fields,
        law,
        dx=dx,
        dt=dt,
        n_steps=n_steps,
        times=times,
        boundary=boundary,
        mask=mask,
        substeps=substeps,
        rtol=rtol,
        space_order=space_order,
        save_every=save_every,
        device=device,
        compile=compile,
        verbose=verbose,
    )
    return squeeze_frames(frames, is_batch, save_every is not None or times is not None)


@lru_cache(maxsize=32)
def _read(text: str) -> Equation:
    return Equation(text)
