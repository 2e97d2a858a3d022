"""Time stepping for a batch of fields that fits in cache, eagerly or compiled."""

import time

import torch

from ..._compile import is_built, note_eager_seconds
from ..._torch import zeros_like
from ._eager import Call, bind_copies, bind_step
from ._flat_grid import flat_grid
from ._fused import FusedSteps
from ._scheme import Scheme
from ._step import Step

_PROBE_SECONDS = 0.2


class Stepper:
    """Holds fields of shape ``(n_fields, n_species, *grid)`` and advances them.

    `job_steps` is how many steps the caller will ask for in all. With `compile="auto"` the
    stepper times its first steps, and compiles if the job would outlast the compiler.
    """

    def __init__(
        self,
        scheme: Scheme,
        shape: tuple[int, ...],
        like: torch.Tensor,
        compile: bool | str,
        job_steps: float,
        n_lanes: int = 1,
    ) -> None:
        self._step, self._n_fields = Step(scheme), shape[0]
        self._grid = grid = flat_grid((shape[0], *shape[2:]), scheme.boundary, n_lanes)
        self._buffers = zeros_like(like, 2, shape[1], grid.size)
        # Shaped (n_groups, n_lanes, n_species, *grid).
        self._groups = grid.cells.of(self._buffers).movedim((2, -1), (1, 2)).unbind()
        self._current = 0
        self._calls: dict[int, list[Call]] = {}  # for a step from each buffer
        self._spare: list[torch.Tensor] = []
        self._steps_left = job_steps
        self._timed_steps, self._timed_seconds = 0, 0.0
        self._fused = FusedSteps(self._step, grid, self._buffers) if compile else None
        self.is_compiled = False
        if self._fused and (compile is True or is_built(self._fused.name)):
            self._switch_to_compiled()

    @property
    def fields(self) -> torch.Tensor:
        """The present state, valid until the next step."""
        return self._groups[self._current].flatten(0, 1)[: self._n_fields]

    def load(self, fields: torch.Tensor) -> None:
        groups, buffer = self._groups[self._current], self._buffers[self._current]
        n_full, rest = divmod(len(fields), groups.shape[1])
        groups[:n_full] = fields[: len(fields) - rest].unflatten(0, (n_full, groups.shape[1]))
        if rest:
            groups[n_full, :rest] = fields[-rest:]
        for edges, store in self._grid.frozen:
            store.of(self._buffers).copy_(edges.of(buffer))
        for copy in bind_copies(self._grid, buffer):
            copy()

    def advance(self, n_steps: int) -> None:
        while n_steps and self._fused and not self.is_compiled:
            n_steps -= self._advance_and_weigh_compiling(self._fused, n_steps)
        if self._fused and self.is_compiled:
            n_taken = self._fused.advance(self._current, n_steps)
            self._current, n_steps = self._current ^ n_taken % 2, n_steps - n_taken
        self._advance_eagerly(n_steps)

    def _advance_and_weigh_compiling(self, fused: FusedSteps, n_steps: int) -> int:
        n_steps = min(n_steps, 4 + self._timed_steps)
        began = time.perf_counter()
        self._advance_eagerly(n_steps)
        seconds = time.perf_counter() - began
        self._steps_left -= n_steps
        self._timed_steps += n_steps
        self._timed_seconds += seconds
        ahead = self._steps_left * self._timed_seconds / self._timed_steps
        earlier_jobs = note_eager_seconds(fused.name, seconds) - self._timed_seconds
        # A compiled step takes about a fifth of the time, so it saves the other four.
        saving = max(earlier_jobs, 0.8 * ahead * (self._timed_seconds > _PROBE_SECONDS))
        if saving > _PROBE_SECONDS and saving > fused.build_seconds():
            self._switch_to_compiled()
        return n_steps

    def _switch_to_compiled(self) -> None:
        assert self._fused is not None
        self.is_compiled = self._fused.load()
        if not self.is_compiled:
            self._fused = None

    def _advance_eagerly(self, n_steps: int) -> None:
        for _ in range(n_steps):
            if (current := self._current) not in self._calls:
                old, new = self._buffers[current], self._buffers[1 - current]
                cells = bind_step(self._step, self._grid, old, new, self._spare)
                self._calls[current] = cells + bind_copies(self._grid, new)
            for call in self._calls[current]:
                call()
            self._current ^= 1
