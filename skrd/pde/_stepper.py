"""Time stepping for a batch of fields that fits in cache, and in bands for one that does not."""

import time
from collections import defaultdict
from functools import partial

import torch

from .._compile import compile_seconds
from .._torch import zeros_like
from ._eager import Call, bind_step
from ._fused import FusedSteps
from ._grid import flat_grid
from ._scheme import Scheme
from ._step import Step

_PROBE_SECONDS = 0.2
# Time spent in eager mode for want of each kernel, so that many short jobs also get one.
_eager_seconds: dict[str, float] = defaultdict(float)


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
    ) -> None:
        self._step = Step(scheme)
        self._grid = grid = flat_grid((shape[0], *shape[2:]), scheme.boundary)
        self._buffers = zeros_like(like, 2, shape[1], grid.size)
        strides = (grid.strides[0], grid.size, *grid.strides[1:])
        self._fields = [
            buffer.as_strided(shape, strides, buffer.storage_offset() + grid.start)
            for buffer in self._buffers
        ]
        self._targets, self._sources, self._frozen = (
            torch.from_numpy(index).to(like.device)
            for index in (grid.targets, grid.sources, grid.frozen)
        )
        self._current = 0
        self._calls: list[list[Call]] = []
        self._steps_left = job_steps
        self._timed_steps, self._timed_seconds = 0, 0.0
        self._fused = FusedSteps(self._step, grid, self._buffers) if compile else None
        self._compiled = False
        if self._fused and (compile is True or self._fused.is_built()):
            self._switch_to_compiled()

    @property
    def fields(self) -> torch.Tensor:
        """A view of the present state."""
        return self._fields[self._current]

    def load(self, fields: torch.Tensor) -> None:
        """Replace the state; a smaller batch fills the first places."""
        self.fields[: len(fields)] = fields
        buffer = self._buffers[self._current]
        if len(self._frozen):
            store = self._grid.start + self._grid.length + self._grid.strides[1]
            self._buffers[..., store : store + len(self._frozen)] = buffer[:, self._frozen]
        for row in buffer:
            row.index_copy_(0, self._targets, row.index_select(0, self._sources))

    def advance(self, n_steps: int) -> None:
        while n_steps and self._fused and not self._compiled:
            n_steps -= self._advance_and_weigh_compiling(self._fused, n_steps)
        if self._fused and self._compiled:
            self._fused.advance(self._current, n_steps)
            self._current ^= n_steps % 2
        else:
            self._advance_eagerly(n_steps)

    def _advance_and_weigh_compiling(self, fused: FusedSteps, n_steps: int) -> int:
        n_steps = min(n_steps, 4 + self._timed_steps)
        began = time.perf_counter()
        self._advance_eagerly(n_steps)
        seconds = time.perf_counter() - began
        self._steps_left -= n_steps
        self._timed_steps += n_steps
        self._timed_seconds += seconds
        _eager_seconds[fused.name] += seconds
        ahead = self._steps_left * self._timed_seconds / self._timed_steps
        earlier_jobs = _eager_seconds[fused.name] - self._timed_seconds
        # A compiled step takes about a fifth of the time, so it saves the other four.
        saving = max(earlier_jobs, 0.8 * ahead * (self._timed_seconds > _PROBE_SECONDS))
        if saving > _PROBE_SECONDS and saving > compile_seconds():
            self._switch_to_compiled()
        return n_steps

    def _switch_to_compiled(self) -> None:
        assert self._fused is not None
        self._compiled = self._fused.load()
        if not self._compiled:
            self._fused = None

    def _advance_eagerly(self, n_steps: int) -> None:
        if n_steps and not self._calls:
            spare: list[torch.Tensor] = []
            ghosts = self._buffers.new_empty(len(self._targets))
            for old, new in (self._buffers, self._buffers.unbind()[::-1]):
                calls = bind_step(self._step, self._grid, old, new, spare)
                for row in new:
                    calls.append(partial(torch.index_select, row, 0, self._sources, out=ghosts))
                    calls.append(partial(row.scatter_, 0, self._targets, ghosts))
                self._calls.append(calls)
        for _ in range(n_steps):
            for call in self._calls[self._current]:
                call()
            self._current ^= 1


class BandedStepper:
    """Advances one large field in overlapping bands along its first axis.

    A band is stepped as if it were a whole field. That is wrong at its cut ends, but the error
    moves one row a step, so after `halo` steps all but `halo` rows at each end are right.
    """

    def __init__(
        self,
        scheme: Scheme,
        shape: tuple[int, ...],
        like: torch.Tensor,
        compile: bool | str,
        job_steps: float,
        n_bands: int,
        halo: int,
    ) -> None:
        n_rows = shape[2]
        self._halo, self._height = halo, -(-n_rows // n_bands)
        self._periodic = scheme.boundary[0] == "periodic"
        band_shape = (*shape[:2], self._height + 2 * halo, *shape[3:])
        self._band = Stepper(scheme, band_shape, like, compile, job_steps * n_bands)
        self.fields, self._next = zeros_like(like, 2, *shape)

    def load(self, fields: torch.Tensor) -> None:
        self.fields.copy_(fields)

    def advance(self, n_steps: int) -> None:
        n_rows, width = self.fields.shape[2], self._height + 2 * self._halo
        for done in range(0, n_steps, self._halo):
            for first in range(0, n_rows, self._height):
                top = first - self._halo
                if not self._periodic:
                    top = min(max(top, 0), n_rows - width)
                if 0 <= top <= n_rows - width:
                    self._band.load(self.fields[:, :, top : top + width])
                else:
                    rows = torch.arange(top, top + width, device=self.fields.device) % n_rows
                    self._band.load(self.fields.index_select(2, rows))
                self._band.advance(min(self._halo, n_steps - done))
                height = min(self._height, n_rows - first)
                kept = self._band.fields.narrow(2, first - top, height)
                self._next[:, :, first : first + height] = kept
            self.fields, self._next = self._next, self.fields
