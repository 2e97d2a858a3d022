"""Two ways to take a step of the Allen-Cahn reaction ``u' = u (1 - u) (u - w)``.

Each is given the push ``dt (u - w)``.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._compile import compiled_or_eager

Reaction = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

EDGE = 1e-6  # how near to 0 and 1 the exponential scheme resolves a state
DT_FACTOR = 0.57  # the paper's bound, just under 1 / sqrt(3)


class Exponential:
    """``logit(u) += push``: exact while ``u - w`` is held fixed, and in [0, 1] for any dt."""

    # Moving the state first gives the coupling differences to work on.
    reacts_first = False
    beta_spread = 0.005

    def react(self, state: torch.Tensor, push: torch.Tensor) -> torch.Tensor:
        return torch.logit(state, EDGE).add_(push).sigmoid_()

    def react_compiled(self, state: torch.Tensor, push: torch.Tensor) -> torch.Tensor:
        return _FusedExponential.apply(state, push)

    def usual_dt(self, is_spatial: bool) -> float:
        return 4.0 if is_spatial else 1.0

    def first_alpha(self, level: float) -> tuple[float, float]:
        """Return the mean and the spread of α. Channels that start apart learn other things."""
        return level, 0.3

    def time_step(
        self, cap: float, thresholds: Sequence[torch.Tensor], coupling: Sequence[torch.Tensor]
    ) -> float:
        return cap


class Euler:
    """The paper's ``u += push u (1 - u)``, with a time step that keeps it in [0, 1]."""

    reacts_first = True
    beta_spread = 0.1

    def react(self, state: torch.Tensor, push: torch.Tensor) -> torch.Tensor:
        # This is push * u * (1 - u) in one call, with a derivative of half the calls.
        return state + torch.ops.aten.sigmoid_backward.default(push, state)

    def react_compiled(self, state: torch.Tensor, push: torch.Tensor) -> torch.Tensor:
        return compiled_or_eager(self.react)(state, push)

    def usual_dt(self, is_spatial: bool) -> float:
        return 0.2

    def first_alpha(self, level: float) -> tuple[float, float]:
        return 0.5, 0.1

    @torch.no_grad()
    def time_step(
        self, cap: float, thresholds: Sequence[torch.Tensor], coupling: Sequence[torch.Tensor]
    ) -> float:
        """Return ``DT_FACTOR / d²``, where an interval of length d holds 0, 1 and every w."""
        low, high = map(float, torch.stack(list(thresholds)).aminmax())
        if len(coupling):
            matrices = torch.stack(list(coupling))
            low += float(matrices.clamp(max=0).sum(dim=-1).min())
            high += float(matrices.clamp(min=0).sum(dim=-1).max())
        return min(cap, DT_FACTOR / (max(high, 1) - min(low, 0)) ** 2)


class _FusedExponential(torch.autograd.Function):
    """Only the step is compiled: torch's own derivatives are faster than compiled ones."""

    @staticmethod
    def forward(context: Any, state: torch.Tensor, push: torch.Tensor) -> torch.Tensor:
        cells = [tensor.permute(0, 2, 3, 1) for tensor in (state, push)]
        # On flat arrays, one kernel serves every shape.
        flat = compiled_or_eager(_without_a_logarithm)(*(x.flatten().detach() for x in cells))
        reacted = flat.view(cells[0].shape).permute(0, 3, 1, 2)
        context.save_for_backward(state, reacted)
        return reacted

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        state, reacted = context.saved_tensors
        of_push = torch.ops.aten.sigmoid_backward.default(gradient, reacted)
        return torch.ops.aten.logit_backward.default(of_push, state, EDGE), of_push


def _without_a_logarithm(state: torch.Tensor, push: torch.Tensor) -> torch.Tensor:
    state = state.clamp(EDGE, 1 - EDGE)
    return state / (state + (1 - state) * torch.exp(-push))


Scheme = Exponential | Euler
SCHEMES: dict[str, Scheme] = {"exponential": Exponential(), "euler": Euler()}
