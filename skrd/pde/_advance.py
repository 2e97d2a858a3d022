"""One interval on tensors, with little set-up and no checks: what a fit calls many times."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from .._threads import GRAIN, one_thread_if
from ._equation import Equation
from ._grid import Grid
from ._options import RTOL
from ._solve import solve
from .engine._registers import flat_registers
from .integrators._control import MakeRegisters, no_registers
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
    if is_even and not system.is_plain and not is_small:
        registers = partial(flat_registers, equation, grid, state.double(), False)
    with one_thread_if(is_small):
        return solve(system, state, longest, substeps, rtol, schedule, registers)


def _per_field(values: Any, state: torch.Tensor) -> Any:
    if np.ndim(values) == 0:
        return float(values)
    return torch.as_tensor(values, dtype=torch.float64, device=state.device)
