"""ROCK4: an explicit fourth-order method whose stable step grows as the square of its stages.

It needs only the rate, so it serves any law on any domain, and it keeps cells that nothing has
reached exactly at rest.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch

from ._rock_tableau import N_REGISTERS, Stage, reach, stages_for, tableau
from ._system import System

MAX_STAGES = 80  # the last four stages magnify rounding errors by the fourth power of the reach


class Registers(Protocol):
    """`N_REGISTERS` arrays of the size of the state."""

    def run(
        self, state: torch.Tensor, stages: Sequence[Stage], mix: np.ndarray, time: float, h: float
    ) -> Sequence[torch.Tensor]:
        """Put `state` in register 0, take the stages, and mix the registers as `tableau` says."""


class Rock:
    order = 4  # the power of the step to which the estimate of the error is proportional
    max_growth, min_growth = 5.0, 1.0
    reach = reach(MAX_STAGES)  # the largest product of step and spectral radius

    def __init__(self, system: System, registers: Registers | None = None) -> None:
        self._system, self._registers = system, registers or PlainRegisters(system)

    def step(
        self, state: torch.Tensor, time: float, h: float, radius: float
    ) -> Sequence[torch.Tensor]:
        """Return the state a time `h` later, and its difference from a third-order one."""
        self._system.charge(n_stages := stages_for(h * radius))
        return self._registers.run(state, *tableau(n_stages), time, h)

    def slope(self, state: torch.Tensor, h: float) -> torch.Tensor:
        """Return the rate at time 0, from the change in an Euler step."""
        change = np.zeros((2, N_REGISTERS))
        change[1, :2] = -1, 1
        return self._registers.run(state, [Stage(1, 0, 0, 0.0, 1.0, 0.0)], change, 0.0, h)[1] / h


class PlainRegisters:
    """Tensors shaped like the state, for any system."""

    def __init__(self, system: System) -> None:
        self._rate = system.rate

    def run(
        self, state: torch.Tensor, stages: Sequence[Stage], mix: np.ndarray, time: float, h: float
    ) -> Sequence[torch.Tensor]:
        registers = [state] * N_REGISTERS
        for out, x, y, b, mu, c in stages:
            slope = self._rate(registers[x], time + c * h)
            is_end = b in (0, 1)
            base = registers[y if b else x] if is_end else registers[x].lerp(registers[y], b)
            registers[out] = torch.add(base, slope, alpha=mu * h)
        rows = torch.stack(registers).flatten(1)
        rows[:-1].sub_(registers[-1].flatten())
        mixed = torch.from_numpy(mix).to(state.device) @ rows
        return mixed.view(len(mix), *state.shape).unbind()
