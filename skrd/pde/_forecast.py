"""The driver behind every forecast: it checks the options, picks a route and saves the frames."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._compile import COMPILE_OPTIONS
from .._progress import ProgressBar
from .._threads import GRAIN, one_thread_if
from .._torch import default_modes, float_type, resolve_device, to_tensor
from .._validation import (
    check_integer,
    check_memory,
    check_option,
    check_real,
)
from ._boundary import boundary_conditions
from ._equation import Equation
from ._grid import Grid, filled
from ._options import RTOL, check_rtol, check_substeps, check_times
from ._posedness import IllPosed, check_linear_part
from .engine._registers import flat_registers
from .engine._rollout import roll_out
from .engine._scheme import Scheme
from .integrators._control import Controller
from .integrators._euler import euler_states
from .integrators._system import OverBudget, System

BATCH_CELLS = {"cpu": GRAIN, "cuda": 2**23}  # small fields go together until calls are this long
WORK_COPIES = 40  # about how many arrays of a field's size an integrator holds


def forecast_fields(
    fields: np.ndarray,
    equation: Equation,
    *,
    dx: Any,
    dt: Any = 1.0,
    n_steps: int = 1,
    times: ArrayLike | None = None,
    start: float = 0.0,
    boundary: Any = "neumann",
    mask: ArrayLike | None = None,
    substeps: int | str = "auto",
    rtol: float = RTOL,
    space_order: int | str = 2,
    save_every: int | None = None,
    device: str | torch.device | None = None,
    compile: bool | str = "auto",
    verbose: bool = False,
) -> np.ndarray:
    """Solve from `fields`, ``(n_fields, n_species, *grid)``, with the options of `simulate`.

    Returns ``(n_fields, n_frames, n_species, *grid)``. The frames are at `times`; or else at step
    0, every `save_every`-th step and the last step, or without `save_every` only the last. They
    count from `start`, which is the value of ``t`` for `fields`.
    """
    grid = Grid(fields.shape[2:], dx, boundary, mask, space_order)
    device, compile = resolve_device(device), check_option(compile, "compile", COMPILE_OPTIONS)
    rtol, substeps = check_rtol(rtol), check_substeps(substeps)
    if times is None:
        dt, n_steps = check_real(dt, "dt"), check_integer(n_steps, "n_steps", minimum=0)
        every = None if save_every is None else check_integer(save_every, "save_every")
        frames = _empty_frames(fields, 1 if every is None else 1 + -(-n_steps // every))
        saved = [n_steps] if every is None else [*range(0, n_steps, every), n_steps]
        ends = [step * dt for step in saved]
    else:
        ends = check_times(times).tolist()
        frames = _empty_frames(fields, len(ends))

    is_stepped = times is None and not isinstance(substeps, str)
    scheme = Scheme.of(equation, grid, dt / int(substeps)) if is_stepped else None
    if scheme and not scheme.walls:
        with _running(fields.size, len(fields) * n_steps, verbose) as bar:
            roll_out(scheme, fields, saved, int(substeps), frames, device, compile, bar)
        return frames

    check_memory(8 * WORK_COPIES * fields[0].size, "Solving", "Use a coarser grid.")
    size = max(BATCH_CELLS[device.type] // fields[0].size, 1)
    with _running(fields[:size].size, len(fields) * len(ends), verbose) as bar:
        for first in range(0, len(fields), size):
            system = System(equation._parts, equation._scope, grid, start=float(start))
            state = filled(to_tensor(fields[first : first + size], float, device), grid)
            if isinstance(substeps, str):
                registers = partial(flat_registers, equation, grid, state, compile)
                states = _continuous_states(Controller(system, state, rtol, registers), ends)
            elif is_stepped:
                states = _stepped_states(system, state, saved, dt, substeps)
            else:
                states = euler_states(system, state, ends, substeps)
            for number, state in enumerate(states):
                frames[first : first + size, number] = state.numpy(force=True)
                bar.update(len(state))
    if grid.moving is not None:
        frames[..., ~grid.moving] = fields[:, None, :, ~grid.moving]  # to the last digit
    if grid.mask is not None:
        frames[..., ~grid.mask] = np.nan
    return frames


def depends_on_time(equation: Equation, boundary: Any) -> bool:
    """Whether a forecast depends on the time at which it starts."""
    trees = [condition.expression for condition in boundary_conditions(boundary, equation._scope)]
    return any("time" in tree.ops for tree in [*equation._trees, *trees])


@contextmanager
def _running(batch_values: int, total: int, verbose: bool) -> Iterator[ProgressBar]:
    with (
        default_modes(),
        torch.inference_mode(),
        one_thread_if(batch_values <= GRAIN),
        ProgressBar(total=total, disable=not verbose) as bar,
    ):
        yield bar


def _empty_frames(fields: np.ndarray, n_frames: int) -> np.ndarray:
    shape, dtype = (len(fields), n_frames, *fields.shape[1:]), float_type(fields)
    check_memory(
        math.prod(shape) * dtype.itemsize,
        f"{n_frames:,} frames of shape {fields.shape}",
        "Raise save_every, or pass fewer fields at a time.",
    )
    return np.empty(shape, dtype)


def _continuous_states(controller: Controller, times: Sequence[float]) -> Iterator[torch.Tensor]:
    try:
        check_linear_part(controller.system)
        yield from controller.states(times)
    except (IllPosed, OverBudget) as error:
        raise ValueError(str(error)) from None


def _stepped_states(
    system: System, state: torch.Tensor, saved: Sequence[int], dt: float, substeps: int
) -> Iterator[torch.Tensor]:
    """Yield the state after each number of intervals in `saved`."""
    states, done = euler_states(system, state, (i * dt for i in count(1)), substeps), 0
    for step in saved:
        if step:
            state = next(islice(states, step - done - 1, None))
        done = step
        yield state
