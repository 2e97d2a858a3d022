"""One interval on tensors, with little set-up and no checks: what a fit calls many times."""

import math
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch

from .._threads import GRAIN, one_thread_if
from ._equation import Equation
from ._grid import Grid, filled
from ._posedness import check_linear_part
from .engine._registers import flat_registers
from .integrators._control import RTOL, Controller, MakeRegisters, no_registers, repeat
from .integrators._euler import euler_states, is_finite
from .integrators._system import System

SAME_DURATION = 1e-11  # relative: the rounding of a difference of two times


def advance(
    equation: Equation,
    grid: Grid,
    state: torch.Tensor,
    duration: Any,
    substeps: int | str = "auto",
    rtol: float = RTOL,
    start: Any = 0.0,
    compile: bool | str = False,
    *,
    max_evaluations: float | None = None,
    schedule: list[Any] | None = None,
) -> torch.Tensor:
    """Return `state`, ``(n_fields, n_species, *grid)``, a time `duration` after `start`.

    Each of those is a float, or one for each field. Cells outside a mask keep their values.
    Autograd follows the call if `state` requires it. An empty `schedule` is filled with the steps
    taken, and a full one is followed without error control, which makes the result smooth in the
    law. A blow-up, an ill-posed law or more than `max_evaluations` raises `FloatingPointError`.
    """
    durations = np.asarray(duration, float)
    longest = float(durations.max())
    is_even = durations.min() >= (1 - SAME_DURATION) * longest
    system = System(
        equation._parts,
        equation._scope,
        grid,
        start=_per_field(start, state),
        pace=None if is_even else _per_field(durations / longest, state),
        is_plain=state.requires_grad and torch.is_grad_enabled(),
        max_evaluations=max_evaluations or math.inf,
    )
    registers: MakeRegisters = no_registers
    is_small = state.numel() <= GRAIN
    # On a small state, setting up the engine costs what its eager steps then save.
    if is_even and not system.is_plain and (compile or not is_small):
        registers = partial(flat_registers, equation, grid, state.double(), compile)
    with one_thread_if(is_small):
        return solve(system, state, longest, substeps, rtol, schedule, registers)


def solve(
    system: System,
    state: torch.Tensor,
    duration: float,
    substeps: int | str,
    rtol: float,
    schedule: list[Any] | None = None,
    registers: MakeRegisters = no_registers,
) -> torch.Tensor:
    """Advance in float64, and return the result in the type of `state`."""
    if duration == 0:
        return state.clone()
    with nullcontext() if system.is_plain else torch.inference_mode():
        first = filled(state.double(), system.grid)
        if not isinstance(substeps, str):
            (last,) = euler_states(system, first, [duration], substeps)
        elif schedule:
            if not is_finite(last := repeat(system, first, schedule, registers)):
                raise FloatingPointError("The solution blew up on the steps of the schedule.")
        else:
            check_linear_part(system)
            controller = Controller(system, first, rtol, registers)
            controller.steps = []
            (last,) = controller.states([duration])
            if schedule is not None:
                schedule += controller.steps
    if system.grid.mask is None:
        return last.to(state.dtype, memory_format=torch.contiguous_format, copy=True)
    return torch.where(torch.from_numpy(system.grid.mask).to(state.device), last.to(state), state)


def _per_field(values: Any, state: torch.Tensor) -> Any:
    if np.ndim(values) == 0:
        return float(values)
    return torch.as_tensor(values, dtype=torch.float64, device=state.device)
