"""A law on a grid, seen as a system of ordinary differential equations (the method of lines)."""

from collections.abc import Mapping
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch

from .._boundary import boundary_conditions
from .._calculus import Calculus
from .._expression import ONE, Node, as_float, multiply
from .._grid import Grid
from .._parts import Parts
from .._rates import total
from .._tape import Tape
from ..text._parsing import Scope
from ._split import largest_symbol, sorted_rates

NUDGE = 1e-5  # of a species' size, for derivatives by differences
N_POWER_ITERATIONS = 3
GOLDEN = 0.618  # no simple ratio, so that probes of different species do not cancel


class OverBudget(FloatingPointError):
    """A law needs more work than was allowed."""


class System:
    """``dy/dτ = rate(y, τ)`` for states ``(n_fields, n_species, *grid)``.

    A field's own time is ``start + pace τ``; either may be a tensor with a value for each field.
    If `is_plain`, autograd can follow every function. Else each is recorded at its first call,
    and its result is valid only until its next.
    """

    def __init__(
        self,
        parts: Parts,
        scope: Scope,
        grid: Grid,
        *,
        start: Any = 0.0,
        pace: torch.Tensor | None = None,
        tensors: Mapping[str, torch.Tensor] | None = None,
        is_plain: bool = False,
        max_evaluations: float = float("inf"),
    ) -> None:
        self.parts, self.grid, self.is_plain = parts, grid, is_plain
        self.summands, self.splits = sorted_rates(parts, grid)
        self.pace = None if pace is None else pace.reshape(-1, *[1] * grid.ndim)
        self.n_evaluations, self.max_evaluations = 0, max_evaluations
        self.scope, self._start, self._tensors = scope, start, {**(tensors or {})}
        self.factor = ONE if grid.moving is None else Node("moving")
        if self.pace is not None:
            self._tensors[" pace"] = self.pace
            self.factor = multiply(self.factor, Node("parameter", label=" pace"))
        self._recordings: dict[tuple[Node, ...], tuple[Any, ...]] = {}

    def rate(self, state: torch.Tensor, time: float) -> torch.Tensor:
        return self.evaluate(self._rates, state, time)

    def reaction(self, state: torch.Tensor, time: float) -> torch.Tensor:
        """Return the part of the rate that has no derivatives."""
        return self.evaluate(self._reactions, state, time)

    def evaluate(self, trees: tuple[Node, ...], state: torch.Tensor, time: float) -> torch.Tensor:
        """Return the values of `trees` along the second axis."""
        if self.is_plain:
            return self.calculus(state, time).fields(trees)
        if (recording := self._recordings.get(trees)) is None:
            own = state.clone(memory_format=torch.contiguous_format)
            tape = Tape(own, clock := state.new_zeros(len(state)) + self._time(time))
            calculus = Calculus(own, self.grid, clock, self.scope, self._tensors, tape)
            self._recordings[trees] = own, clock, tape, (result := calculus.fields(trees))
            return result
        own, clock, tape, result = recording
        own.copy_(state)
        if self.has_time:
            clock[:] = self._time(time)
        tape.replay()
        return result

    def calculus(self, state: torch.Tensor, time: float) -> Calculus:
        return Calculus(state, self.grid, self._time(time), self.scope, self._tensors)

    def charge(self, n_evaluations: int) -> None:
        self.n_evaluations += n_evaluations
        if self.n_evaluations > self.max_evaluations:
            raise OverBudget(f"The law needs more than {self.max_evaluations:,} evaluations.")

    @cached_property
    def linear_radius(self) -> float:
        """A bound on the fastest rate of the species' own linear derivatives."""
        return max(
            sum(abs(self.weight(w)) * largest_symbol(o, self.grid) for o, w in part.linear)
            for part in self.splits
        )

    def weight(self, node: Node) -> float:
        """Return the value of a tree of numbers and parameters."""
        return as_float(
            node, {p.label: self._tensors[p.label].item() for p in node.find("parameter")}
        )

    @cached_property
    def has_time(self) -> bool:
        """Whether the law or its boundary changes with time."""
        trees = [node for row in self.summands for _, node in row]
        trees += [c.expression for c in boundary_conditions(self.grid.sides, self.scope)]
        return any("time" in tree.ops for tree in trees)

    def cells(self, values: torch.Tensor) -> torch.Tensor:
        """Return the values inside the domain, on a grid or in a row for each field and species."""
        if self.grid.mask is None:
            return values
        return values.flatten(2).index_select(2, self._inside.to(values.device))

    @torch.no_grad()
    def spectral_radius(self, state: torch.Tensor, time: float, sizes: torch.Tensor) -> float:
        """Estimate the fastest rate in the system, by power iteration on its Jacobian.

        The start is the shortest wave, for which the maximum norm gives the rate of diffusion
        where it is fastest. `sizes` holds a typical size for each field and species.
        """
        nudges = NUDGE * sizes.reshape(*sizes.shape, *[1] * self.grid.ndim)
        base = self.rate(state, time).clone()
        probe, norm, gains = self._shortest_wave.to(state.device), 1.0, []
        for _ in range(N_POWER_ITERATIONS):
            nudged = torch.addcmul(state, probe, nudges, value=1 / norm)
            probe = torch.sub(self.rate(nudged, time), base).div_(nudges)
            gains.append(norm := float(probe.abs().max()))
            if not 0 < norm < float("inf"):
                return 0.0  # the error control will find any true singularity
        return (gains[-1] * gains[-2]) ** 0.5

    @torch.no_grad()
    def growth(self, state: torch.Tensor, time: float, sizes: torch.Tensor) -> torch.Tensor:
        """Return how fast the reaction makes a small excess of each species grow, in each cell."""
        base, slopes = self.reaction(state, time).clone(), torch.empty_like(state)
        for s, size in enumerate(sizes.unbind(1)):
            nudged, nudge = state.clone(), NUDGE * size.reshape(-1, *[1] * self.grid.ndim)
            nudged[:, s] += nudge
            slopes[:, s] = (self.reaction(nudged, time)[:, s] - base[:, s]) / nudge
        return slopes.nan_to_num_(0, 0, 0)

    @cached_property
    def _rates(self) -> tuple[Node, ...]:
        return tuple(multiply(total(row), self.factor) for row in self.summands)

    @cached_property
    def _reactions(self) -> tuple[Node, ...]:
        rows = ([pair for pair in row if not pair[1].order] for row in self.summands)
        return tuple(multiply(total(row), self.factor) for row in rows)

    @cached_property
    def _inside(self) -> torch.Tensor:
        assert self.grid.mask is not None
        return torch.from_numpy(self.grid.mask.ravel().nonzero()[0])

    @cached_property
    def _shortest_wave(self) -> torch.Tensor:
        # A spectral first derivative does not see the very shortest.
        k = np.pi * (0.95 if self.grid.is_spectral else 1)
        waves = (np.cos(k * np.arange(n)) for n in self.grid.shape)
        signs = (-1.0) ** np.arange(len(self.summands))
        factors = signs * (1 - np.arange(len(self.summands)) * GOLDEN % 1 / 2)
        return torch.from_numpy(reduce(np.multiply.outer, waves, factors))

    def _time(self, time: float) -> Any:
        return self._start + (time if self.pace is None else time * self.pace.flatten())
