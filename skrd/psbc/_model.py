"""A classifier's structure, and how its coefficients make the equations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch

from ._diffusion import diffusions
from ._dynamics import Dynamics, Map, react
from ._mesh import Mesh, copy_channels, over_cells
from ._schemes import SCHEMES, Scheme
from ._stencils import Stage, transport

DT_P = 1.0


class Coefficients(NamedTuple):
    """A tensor for each step, for the channels that differ at that step; none if it is unused."""

    alpha: Sequence[torch.Tensor]  # (n_channels, n_alphas)
    beta: torch.Tensor  # (n_steps, n_outputs, n_channels, n_phases)
    coupling: Sequence[torch.Tensor]  # (n_channels, n_channels)
    stencils: Sequence[torch.Tensor] = ()  # (n_channels, sources, height, width)
    epsilon: torch.Tensor | None = None  # (n_steps, n_channels, 2)
    components: torch.Tensor | None = None  # (n_alphas, n_cells), with the PCA basis


@dataclass(frozen=True)
class Architecture:
    """Everything about a model but the values of its weights."""

    mesh: Mesh
    stages: Sequence[Stage]
    share_steps: int
    n_outputs: int
    n_alphas: int  # for each step and channel
    n_phases: int  # for each output and channel; 0 without a phase
    coupled: bool
    epsilon: float | None  # None if it is learned
    scheme: Scheme
    dt: float  # with Euler's scheme, only a cap
    boundary: str
    is_spatial: bool  # an image or a signal

    @classmethod
    def of(cls, structure: dict[str, Any]) -> "Architecture":
        """Build it from its saved form, which holds built-in types only."""
        objects: dict[str, Any] = {
            "mesh": Mesh(*structure["mesh"]),
            "stages": [Stage(*stage) for stage in structure["stages"]],
            "scheme": SCHEMES[structure["scheme"]],
        }
        return cls(**structure | objects)

    @property
    def n_channels(self) -> int:
        return self.stages[-1].n_channels

    @property
    def grid(self) -> tuple[int, ...]:
        """The final mesh, on which U is read."""
        return self.stages[-1].grid

    @property
    def state_size(self) -> int:
        return self.n_channels * math.prod(self.grid)

    @property
    def has_stencils(self) -> bool:
        return bool(self.stages[0].stencil)

    @property
    def sizes(self) -> list[int]:
        """The number of values in one sample's state, at each step."""
        return [stage.n_channels * math.prod(stage.grid) for stage in self.stages]

    @property
    def largest_size(self) -> int:
        """The most values that one sample has, as features or at any step."""
        return max(*self.sizes, math.prod(self.mesh.image))

    def initial_state(self, pictures: torch.Tensor) -> torch.Tensor:
        """A stencil reads the colours itself. Otherwise each channel starts from one of them."""
        state = self.mesh.restrict(pictures)
        return state if self.has_stencils else copy_channels(state, self.n_channels)

    def stencil_transports(self, stencils: Sequence[torch.Tensor]) -> list[Map]:
        return [
            partial(transport, weights, stage.stride, self.boundary)
            for weights, stage in zip(stencils, self.stages, strict=True)
        ]

    def dynamics(
        self,
        given: Coefficients,
        time_steps: tuple[float, float] | None = None,
        compile: bool = False,
    ) -> Dynamics:
        """Return the equations; by default with the scheme's own time steps."""
        alphas = [self._on_cells(alpha, given.components) for alpha in given.alpha]
        dt_u, dt_p = time_steps or (
            self.scheme.time_step(self.dt, alphas, given.coupling),
            self.scheme.time_step(DT_P, [given.beta], []) if self.n_phases else DT_P,
        )
        # Thresholds are scaled by dt here, where they are small, and not on every sample.
        slopes: list[Any] = [dt_u * identity_less(matrix) for matrix in given.coupling]
        advance = self.scheme.react_compiled if compile else self.scheme.react
        reactions = [
            partial(react, advance, slope, alpha * -dt_u)
            for slope, alpha in zip(slopes or [dt_u] * len(alphas), alphas, strict=True)
        ]
        if self.has_stencils:
            transports = self.stencil_transports(given.stencils)
        elif given.epsilon is None:
            transports = [_stay] * len(alphas)
        else:
            transports = diffusions(given.epsilon, self.grid, self.boundary)
        return Dynamics(transports, reactions, given.beta, dt_u, dt_p, self.scheme)

    def _on_cells(self, alpha: torch.Tensor, components: torch.Tensor | None) -> torch.Tensor:
        if components is not None:
            return (alpha @ components).view(-1, *self.grid)
        if self.n_alphas == 1:
            return alpha[..., None]
        return over_cells(alpha, self.grid).view(-1, *self.grid)


def identity_less(matrix: torch.Tensor) -> torch.Tensor:
    """Turn the coupling into the slope of ``u - w``, or that slope into the coupling."""
    return torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device) - matrix


def _stay(state: torch.Tensor) -> torch.Tensor:
    return state
