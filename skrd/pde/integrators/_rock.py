"""ROCK4: an explicit fourth-order method whose stable step grows as the square of its stages.

It needs only the rate, so it serves any law on any domain, and it keeps cells that nothing has
reached exactly at rest.
"""

import torch

from ._rock_tableau import reach, stages_for, tableau
from ._system import System

MAX_STAGES = 80  # the last four stages magnify rounding errors by the fourth power of the reach


class Rock:
    reach = reach(MAX_STAGES)  # the largest product of step and spectral radius

    def __init__(self, system: System) -> None:
        self._system = system

    @staticmethod
    def cost(stiffness: float) -> int:
        """Return the evaluations in a step that has this product with the spectral radius."""
        return stages_for(stiffness)

    def step(
        self, state: torch.Tensor, time: float, h: float, radius: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the state a time `h` later, and its difference from a third-order one."""
        method, rate = tableau(stages_for(h * radius)), self._system.rate
        older = old = state
        for mu, b, c in method.recurrence:
            slope = rate(old, time + c * h)
            older, old = old, torch.lerp(old, older, b).add_(slope, alpha=mu * h)
        error = torch.sub(old, older).mul_(method.error[4])
        stages = [old] * 5
        for i, c in enumerate(method.times):
            slope = rate(stages[i], time + c * h)
            error.add_(slope, alpha=h * method.error[i])
            for j, row in enumerate(method.finish[i:], i + 1):
                if row[i] and stages[j] is old:
                    stages[j] = torch.add(old, slope, alpha=h * row[i])
                elif row[i]:
                    stages[j].add_(slope, alpha=h * row[i])
        return stages[4], error
