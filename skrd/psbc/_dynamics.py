"""The equations: the state U, the phase P, and the overlap S through which U is read.

Both U and P follow the Allen-Cahn reaction ``u (1 - u) (u - w)``. For U the threshold w is α plus
a coupling to the other channels, and for P it is β.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch

from ._mesh import mix, over_cells
from ._schemes import Reaction, Scheme

Map = Callable[[torch.Tensor], torch.Tensor]


@dataclass
class Dynamics:
    transports: Sequence[Map]  # one for each step, as are the reactions
    reactions: Sequence[Map]
    beta: torch.Tensor  # (n_steps, n_outputs, n_channels, n_phases)
    dt_u: float
    dt_p: float
    scheme: Scheme

    def states(self, state: torch.Tensor) -> Iterator[torch.Tensor]:
        """Yield U after each step."""
        for move, react in zip(self.transports, self.reactions, strict=True):
            state = move(react(state)) if self.scheme.reacts_first else react(move(state))
            yield state

    def final(self, initial: torch.Tensor) -> torch.Tensor:
        """Return the last U as a row for each sample, in the order of `readout`."""
        for state in self.states(initial):  # noqa: B007
            pass
        return state.permute(0, 2, 3, 1).flatten(1)

    def phase(self) -> torch.Tensor:
        """Return the final P, ``(n_outputs, n_channels, n_phases)``; without a phase it is 0."""
        if not self.beta.numel():
            return self.beta.new_zeros(*self.beta.shape[1:3], 1)
        phase = self.beta.new_full(self.beta.shape[1:], 0.5)
        for offset in self.beta * -self.dt_p:
            phase = self.scheme.react(phase, torch.add(offset, phase, alpha=self.dt_p))
        return phase

    def readout(self, grid: tuple[int, ...]) -> torch.Tensor:
        """Return W with ``S - 1/2 = W @ (U - 1/2)``, where S is the mean of U (1-P) + (1-U) P."""
        size = self.beta.shape[2] * math.prod(grid)
        return over_cells(torch.rsub(self.phase(), 1 / size, alpha=2 / size), grid).mT.flatten(1)


def react(
    advance: Reaction,
    slope: torch.Tensor | float,
    offset: torch.Tensor,
    state: torch.Tensor,
) -> torch.Tensor:
    """Let U react, where ``dt (u - w) = slope @ u + offset`` at each cell."""
    if isinstance(slope, float):
        push = torch.add(offset, state, alpha=slope)
    elif offset.numel() == len(slope):
        push = mix(slope, offset.flatten(), state)
    else:
        push = mix(slope, None, state) + offset
    return advance(state, push)
