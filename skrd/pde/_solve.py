"""A system taken through one interval, by Euler's steps or under error control."""

from contextlib import nullcontext
from typing import Any

import torch

from ._grid import filled
from ._posedness import check_linear_part
from .integrators._control import Controller, MakeRegisters, no_registers, repeat
from .integrators._euler import euler_states, is_finite
from .integrators._system import System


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
