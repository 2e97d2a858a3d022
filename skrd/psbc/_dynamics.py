"""The equations: the state U, the phase P, and the overlap S through which U is read.

Both U and P follow the Allen-Cahn reaction ``u (1 - u) (u - w)``. For U the threshold w is α plus
a coupling to the other channels, and for P it is β.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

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

    def states(self, initial: torch.Tensor) -> Iterator[torch.Tensor]:
        """Yield U after each step, from ``(n_channels, height, width, n_samples)``."""
        state, shape = initial, initial.shape
        n_steps = len(self.alpha)
        solves = [[]] * n_steps if self.epsilon is None else diffusion_solves(self.epsilon, shape[1:3], self.boundary)
        couplings = [None] * n_steps if self.coupling is None else self.coupling.unbind()
        alphas = self.alpha.view(*self.alpha.shape[:2], *(shape[1:3] if self.alpha.shape[2] > 1 else (1, 1)), 1)
        for alpha, coupling, step_solves in zip(alphas, couplings, solves, strict=True):
            # The paper reacts first. Diffusing first gives the coupling differences to work on.
            if self.scheme == "euler":
                state = self._react(state, _excess(state, alpha, coupling), self.dt_u)
            for solve in step_solves:
                state = solve(state)
            if self.scheme != "euler":
                state = self._react(state, _excess(state, alpha, coupling), self.dt_u)
            yield state

    def phase(self) -> torch.Tensor:
        """Return the final P, ``(n_outputs, n_channels, n_phases)``; without a phase it is 0."""
        if self.beta is None:
            return self.alpha.new_zeros(1, self.alpha.shape[1], 1)
        phase = self.beta.new_full((), 0.5)
        for beta in self.beta:
            phase = self._react(phase, phase - beta, self.dt_p)
        return phase

    def _react(self, state: torch.Tensor, excess: torch.Tensor, dt: float) -> torch.Tensor:
        """Advance ``u' = u (1 - u) excess`` by `dt`, holding `excess` fixed."""
        if self.scheme == "euler":
            return torch.addcmul(state, torch.addcmul(state, state, state, value=-1), excess, value=dt)
        # The exact solution. It stays in [0, 1] for any threshold, so dt need not shrink.
        return torch.add(torch.logit(state, EDGE), excess, alpha=dt).sigmoid_()


def _excess(state: torch.Tensor, alpha: torch.Tensor, coupling: torch.Tensor | None) -> torch.Tensor:
    """Return ``u - w``."""
    if coupling is None:
        return state - alpha
    mixing = torch.eye(len(coupling), dtype=coupling.dtype, device=coupling.device) - coupling
    return (mixing @ state.flatten(1)).view(state.shape).sub_(alpha)


def readout(phase: torch.Tensor, cell_phase: torch.Tensor) -> torch.Tensor:
    """Return W with ``S - 1/2 = W @ (U - 1/2)``, where S is the mean of U (1 - P) + (1 - U) P.

    `cell_phase` holds the number of each cell's P.
    """
    size = phase.shape[1] * len(cell_phase)
    weights = torch.rsub(phase, 1 / size, alpha=2 / size)
    return (weights if phase.shape[2] == len(cell_phase) else weights.index_select(2, cell_phase)).flatten(1)


def stable_dt(thresholds: torch.Tensor, cap: float, coupling: torch.Tensor | None = None) -> float:
    """Return the paper's time step, which keeps an Euler step inside [0, 1]."""
    low, high = map(float, thresholds.detach().aminmax())
    if coupling is not None:
        low += float(coupling.detach().clamp(max=0).sum(dim=-1).min())
        high += float(coupling.detach().clamp(min=0).sum(dim=-1).max())
    return min(cap, DT_FACTOR / (max(high, 1) - min(low, 0)) ** 2)
