"""The equations: the state U, the phase P, and the overlap S through which U is read.

Both U and P follow the Allen-Cahn reaction ``u (1 - u) (u - w)``. For U the threshold w is α plus
a coupling to the other channels, and for P it is β.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch

from .._compile import compiled_or_eager
from ._diffusion import diffusion_solves

EDGE = 1e-6  # how near to 0 and 1 the exponential scheme resolves a state
DT_FACTOR = 0.57  # the paper's bound, just under 1 / sqrt(3)


@dataclass
class Dynamics:
    """The weights, spread over the cells of the grid; an axis of length 1 is shared."""

    alpha: torch.Tensor  # (n_steps, n_channels, n_cells)
    beta: torch.Tensor | None  # (n_steps, n_outputs, n_channels, n_phases)
    coupling: torch.Tensor | None  # (n_steps, n_channels, n_channels)
    epsilon: torch.Tensor | None  # (n_steps, n_channels, 2)
    dt_u: float
    dt_p: float
    scheme: str
    boundary: str

    def states(self, initial: torch.Tensor, compiled: bool = False) -> Iterator[torch.Tensor]:
        """Yield U after each step, from ``(n_channels, height, width, n_samples)``."""
        state, shape = initial, initial.shape
        n_steps = len(self.alpha)
        reaction = compiled_or_eager(react) if compiled else react
        solves = (
            [[]] * n_steps
            if self.epsilon is None
            else diffusion_solves(self.epsilon, shape[1:3], self.boundary)
        )
        # Thresholds are scaled by dt here, where they are small, and not on every sample.
        cells = shape[1:3] if self.alpha.shape[2] > 1 else (1, 1)
        offsets = (self.alpha * -self.dt_u).view(n_steps, shape[0], *cells, 1)
        slopes: Sequence[torch.Tensor | float] = [self.dt_u] * n_steps
        if self.coupling is not None:
            identity = torch.eye(shape[0], dtype=initial.dtype, device=initial.device)
            slopes = ((identity - self.coupling) * self.dt_u).unbind()
        for slope, offset, step_solves in zip(slopes, offsets, solves, strict=True):
            # The paper reacts first. Diffusing first gives the coupling differences to work on.
            if self.scheme == "euler":
                state = reaction(state, slope, offset, self.scheme)
            for solve in step_solves:
                state = solve(state)
            if self.scheme != "euler":
                state = reaction(state, slope, offset, self.scheme)
            yield state

    def phase(self) -> torch.Tensor:
        """Return the final P, ``(n_outputs, n_channels, n_phases)``; without a phase it is 0."""
        if self.beta is None:
            return self.alpha.new_zeros(1, self.alpha.shape[1], 1)
        phase = self.beta.new_full(self.beta.shape[1:], 0.5)
        for offset in self.beta * -self.dt_p:
            phase = react(phase, self.dt_p, offset, self.scheme)
        return phase


def react(
    state: torch.Tensor, slope: torch.Tensor | float, offset: torch.Tensor, scheme: str
) -> torch.Tensor:
    """Take one step of ``u' = u (1 - u) (u - w)``, given ``dt (u - w) = slope u + offset``."""
    if isinstance(slope, torch.Tensor):
        push = (slope @ state.flatten(1)).view(state.shape) + offset
    else:
        push = torch.add(offset, state, alpha=slope)
    if scheme == "euler":
        # This is push * u * (1 - u) in one call, with a derivative of half the calls.
        return state + torch.ops.aten.sigmoid_backward.default(push, state)
    # Exact while u - w is held fixed. It stays in [0, 1] for any w, so dt need not shrink.
    return push.add_(torch.logit(state, EDGE)).sigmoid_()


def readout(phase: torch.Tensor, n_cells: int) -> torch.Tensor:
    """Return W with ``S - 1/2 = W @ (U - 1/2)``, where S is the mean of U (1 - P) + (1 - U) P."""
    size = phase.shape[1] * n_cells
    return over_cells(torch.rsub(phase, 1 / size, alpha=2 / size), n_cells).flatten(1)


def over_cells(values: torch.Tensor, n_cells: int) -> torch.Tensor:
    """Repeat each value of the last axis over its run of cells, cut as by `np.array_split`."""
    if values.shape[-1] == n_cells:
        return values
    return values.gather(-1, _part_of_cell(values.shape, n_cells, values.device))


@lru_cache
@torch.inference_mode(False)
def _part_of_cell(shape: torch.Size, n_cells: int, device: torch.device) -> torch.Tensor:
    size, n_longer = divmod(n_cells, shape[-1])
    sizes = size + (torch.arange(shape[-1]) < n_longer)
    return torch.repeat_interleave(sizes).to(device).expand(*shape[:-1], -1)


def stable_dt(thresholds: torch.Tensor, cap: float, coupling: torch.Tensor | None = None) -> float:
    """Return the paper's time step, which keeps an Euler step inside [0, 1]."""
    low, high = map(float, thresholds.detach().aminmax())
    if coupling is not None:
        low += float(coupling.detach().clamp(max=0).sum(dim=-1).min())
        high += float(coupling.detach().clamp(min=0).sum(dim=-1).max())
    return min(cap, DT_FACTOR / (max(high, 1) - min(low, 0)) ** 2)
