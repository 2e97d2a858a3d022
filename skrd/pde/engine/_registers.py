"""The stages of ROCK4 on flat padded buffers, eagerly or compiled."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np
import torch

from ..._compile import Kernel, is_ahead_of_time, is_built, note_eager_seconds
from ..._torch import zeros_like
from .._equation import Equation
from .._grid import Grid
from ..integrators._rock_tableau import N_REGISTERS, Stage, tableau
from ._eager import Call, bind_copies, bind_step
from ._flat_grid import flat_grid
from ._fused import sample_values, sample_weights
from ._fused_stages import MAX_STAGES_PER_CALL, FusedStages, Places
from ._scheme import Scheme
from ._step import Step

SPAN = 4  # the scheme's Euler step is this many times the longest step, which keeps κ below 1


def flat_registers(
    law: Equation, grid: Grid, like: torch.Tensor, compile: bool | str, longest_step: float
) -> "FlatRegisters | None":
    """Return registers for states like this one, unless law or grid is beyond the engine."""
    scheme = Scheme.of(law, grid, span := SPAN * longest_step)
    if scheme is None or (not compile and scheme.diffusion[..., 1:].any()):
        return None  # eagerly, the engine finds each face's flux twice
    return FlatRegisters(scheme, span, like, compile)


class FlatRegisters:
    """Registers for a reaction-diffusion law, whose `scheme` has an Euler step of length `span`.

    That step gives ``g = x + span f(x)``, and so a stage is ``lerp(lerp(y, x, α), g, κ)`` with
    ``κ = μ h / span`` and ``α = 1 - b / (1 - κ)``.
    """

    def __init__(
        self, scheme: Scheme, span: float, like: torch.Tensor, compile: bool | str
    ) -> None:
        self._scheme, self._span, self._step = scheme, span, Step(scheme)
        self._n_species, n_rows = len(scheme.center), len(self._step.outputs)
        self._grid = grid = flat_grid((len(like), *like.shape[2:]), scheme.boundary)
        # After the registers come g, and the results and errors of two steps.
        self._buffers = zeros_like(like, N_REGISTERS + 5, n_rows, grid.size)
        self._rows, self._cells = (
            self._buffers.unbind(),
            grid.cells.of(self._buffers)[..., 0].movedim(2, 1),
        )
        self._by_species = [row.unbind() for row in self._buffers.unbind(1)]
        self._results = [N_REGISTERS + 1, N_REGISTERS + 3]
        self._views = self._cells[:, :, : self._n_species].unbind()
        self._center = like.new_tensor(scheme.center).reshape(-1, *[1] * (like.ndim - 2))
        self._last: dict[int, torch.Tensor] = {}
        self._steps: dict[int, list[Call]] = {}
        self._copies: dict[int, list[Call]] = {}
        self._spare: list[torch.Tensor] = []
        self._fused = (
            FusedStages(self._step, grid, self._buffers, scheme.walls)
            if compile and is_ahead_of_time(like)
            else None
        )
        self.is_compiled = False
        if self._fused and (compile is True or is_built(self._fused.name)):
            self._switch_to_compiled()

    def run(
        self, state: torch.Tensor, stages: Sequence[Stage], mix: np.ndarray, _: float, h: float
    ) -> Sequence[torch.Tensor]:
        row = self._load(state)
        places, b, mu = _columns(tuple(stages))
        kappa = mu * (h / self._span)
        weights = np.column_stack([1 - b / (1 - kappa), kappa])
        mixing, results = torch.from_numpy(mix).to(state.device), self._rows[row : row + 2]
        if self._fused and self.is_compiled:
            self._fused.run(places, torch.from_numpy(weights.ravel()), mixing, results)
        else:
            began = time.perf_counter()
            self._run_eagerly(places, weights.tolist())
            flat = self._buffers.flatten(1)
            flat[: N_REGISTERS - 1].sub_(flat[N_REGISTERS - 1])
            torch.mm(mixing, flat[:N_REGISTERS], out=flat[row : row + 2])
            spent = time.perf_counter() - began
            if self._fused and note_eager_seconds(self._fused.name, spent) > self._build_seconds:
                self._switch_to_compiled()
        result = self._views[row]
        self._last[row] = result + self._center if self._scheme.center.any() else result
        return self._last[row], self._views[row + 1]

    @cached_property
    def _build_seconds(self) -> float:
        assert self._fused is not None
        return self._fused.build_seconds()

    def _load(self, state: torch.Tensor) -> int:
        """Put `state` in register 0, and return the row for a result that spares it."""
        row, other = (
            self._results if state is self._last.get(self._results[0]) else self._results[::-1]
        )
        if state is self._last.get(row):
            self._rows[0].copy_(self._rows[row])  # its ghosts are the same mix as its cells
        else:
            self._cells[0] = self._scheme.with_maps(state - self._center)
        for edges, store in self._grid.frozen:
            store.of(self._buffers).copy_(edges.of(self._rows[0]))
        if state is not self._last.get(row):
            self._copy_boundary(0)
        return other

    def _run_eagerly(self, places: Places, weights: list[list[float]]) -> None:
        rows, stepped = self._rows, self._rows[N_REGISTERS]
        for (out, x, y), (alpha, kappa) in zip(places, weights, strict=False):
            if x not in self._steps:
                self._steps[x] = bind_step(self._step, self._grid, rows[x], stepped, self._spare)
            for call in self._steps[x]:
                call()
            for row in self._by_species:  # split between threads as in the step itself
                mixed = row[x] if x == y else torch.lerp(row[y], row[x], alpha, out=row[out])
                torch.lerp(mixed, row[N_REGISTERS], kappa, out=row[out])
            self._copy_boundary(out)

    def _copy_boundary(self, register: int) -> None:
        if register not in self._copies:
            calls = self._copies[register] = bind_copies(self._grid, row := self._rows[register])
            for s, axis, end, alpha, beta in self._scheme.walls:
                ghosts, shift = self._grid.ghosts(axis, end).of(row[s]), row.new_tensor(beta)
                calls.append(partial(torch.add, shift, ghosts, alpha=alpha, out=ghosts))
        for call in self._copies[register]:
            call()

    def _switch_to_compiled(self) -> None:
        assert self._fused is not None
        self.is_compiled = self._fused.load(self._check)
        if not self.is_compiled:
            self._fused = None

    def _check(self, kernel: Kernel) -> None:
        """Raise unless a new kernel agrees with eager mode."""
        shape = (2, self._n_species, *[5] * len(self._grid.strides))
        state = sample_values(shape, self._buffers)
        scheme = replace(
            self._scheme,
            maps=dict.fromkeys(self._scheme.maps, np.array(0.5)),
            boundary=("neumann",) * len(self._grid.strides),
            walls=[(0, 0, 1, 0.9, 0.04)],
        )
        eager, compiled = (FlatRegisters(scheme, 1.0, state, False) for _ in range(2))
        for one in (eager, compiled):
            one._step.weights = sample_weights(self._step)
            one._center.zero_()
        compiled._fused = FusedStages(
            compiled._step, compiled._grid, compiled._buffers, scheme.walls
        )
        compiled._fused.use(kernel)
        compiled.is_compiled = True
        for n_stages in (5, MAX_STAGES_PER_CALL + 2):
            results = (one.run(state, *tableau(n_stages), 0.0, 0.1) for one in (eager, compiled))
            torch.testing.assert_close(*results)


@lru_cache
def _columns(stages: tuple[Stage, ...]) -> tuple[Places, np.ndarray, np.ndarray]:
    """Return the registers of each stage, and its b and μ followed by zeros for a whole call."""
    b, mu = np.pad([stage[3:5] for stage in stages], [(0, MAX_STAGES_PER_CALL), (0, 0)]).T
    return tuple(stage[:3] for stage in stages), b, mu
