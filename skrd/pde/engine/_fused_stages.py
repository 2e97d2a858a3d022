"""Several stages of a Runge-Kutta method as one compiled kernel, shaped as in `_fused`.

All registers lie in one buffer, and each stage is told the offsets of the three that it uses.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch

from ..._compile import Kernel, get_kernel, kernel_name, start_up_seconds
from ..._threads import GRAIN
from .._pointwise import Pointwise
from ..integrators._rock_tableau import N_REGISTERS
from ._flat_grid import BLOCK, FlatGrid
from ._fused import apply_step, as_scalars, copy_indices, weight_bits
from ._scheme import Walls
from ._step import Step

MAX_STAGES_PER_CALL = 8
MAX_OPERATIONS_PER_CALL = 120  # compile time grows with these

Places = tuple[tuple[int, int, int], ...]  # for each stage, the registers out, x and y


class FusedStages:
    """Sets ``out = lerp(lerp(y, x, α), step(x), κ)`` in ``(n_registers, n_species, size)``."""

    def __init__(self, step: Step, grid: FlatGrid, buffers: torch.Tensor, walls: Walls) -> None:
        self._step, self._grid, self._buffers, self._walls = step, grid, buffers, walls
        self._threaded = grid.length > GRAIN
        n_fused = MAX_OPERATIONS_PER_CALL // len(step.operations)
        self._n_fused = min(max(n_fused, 1), MAX_STAGES_PER_CALL)
        details = step.operations, step.outputs, len(grid.strides), self._n_fused, self._threaded
        self.name = kernel_name([_kernel_function, apply_step, Step, Pointwise], *details)

    def build_seconds(self) -> float:
        """Return about how long compiling takes."""
        return start_up_seconds() + self._n_fused * (0.7 + 0.08 * len(self._step.operations))

    def load(self, check: Callable[[Kernel], None]) -> bool:
        """Get the kernel, compiling it if need be, and return whether that worked."""
        # Distinct lengths, so that the compiler takes none of them to be equal.
        sizes = [0, *range(2, 6 + 2 * len(self._grid.strides) + 4 * self._n_fused)]
        example = [
            *self._fixed,
            torch.empty_strided(sizes, [0] * len(sizes)),
            self._buffers.new_zeros(2 * self._n_fused),
            self._buffers.new_zeros(2 * N_REGISTERS),
            *(self._buffers[:2].flatten(0, 1)),
        ]
        function = _kernel_function(self._step, len(self._grid.strides), self._n_fused)
        kernel = get_kernel(self.name, function, example, self._threaded, check)
        if kernel is not None:
            self.use(kernel)
        return kernel is not None

    def use(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def run(
        self, places: Places, weights: torch.Tensor, mix: torch.Tensor, out: Sequence[torch.Tensor]
    ) -> None:
        """Take the stages, and write the two mixes of the registers to `out`.

        `weights` holds α and κ for each stage, and then room for a whole call.
        """
        grid, n = self._grid, self._n_fused
        layouts = _layouts(
            places, n, self._buffers.stride(0), grid.size, grid.start, grid.length, grid.strides
        )
        ending = [mix.flatten(), *out[0].unbind(), *out[1].unbind()]
        for i, layout in enumerate(layouts):
            self._kernel([*self._fixed, layout, weights[2 * n * i : 2 * n * (i + 1)], *ending])

    @cached_property
    def _fixed(self) -> list[torch.Tensor]:
        """The arguments that are the same in every call."""
        flat, (_, n_species, size) = self._buffers.flatten(), self._buffers.shape
        species = [
            flat.narrow(0, s * size, len(flat) - (n_species - 1) * size) for s in range(n_species)
        ]
        indices = copy_indices(self._grid, flat)
        targets = self._grid.copy_indices[0]  # in rising order
        lines = np.tile([1.0, 0.0], (n_species, len(targets), 1))
        for s, axis, end, *line in self._walls:
            lines[s, np.searchsorted(targets, self._grid.ghosts(axis, end).indices())] = line
        return [
            *species,
            *species,
            *torch.from_numpy(lines).flatten(1),
            *indices,
            *weight_bits(self._step.weights, flat.dtype),
        ]


@lru_cache(maxsize=256)
def _layouts(
    places: Places,
    n_fused: int,
    stride: int,
    size: int,
    start: int,
    length: int,
    strides: tuple[int, ...],
) -> Sequence[torch.Tensor]:
    """Return for each call the empty tensor whose axis lengths are its counts and offsets.

    Those that may be 0 or 1 are 2 more, since the compiler takes no length to be so small.
    """
    shared = [length // BLOCK, start, *(start + side * s for s in strides for side in (-1, 1))]
    rows = [[1, *(register * stride for register in row)] for row in places]
    rows += [[0] * 4] * (-len(rows) % n_fused)
    layouts = []
    for first in range(0, len(rows), n_fused):
        is_last = first + n_fused == len(rows)
        sizes = [0, stride, 2 + is_last * size // BLOCK, *shared]
        sizes += [2 + offset for row in rows[first : first + n_fused] for offset in row]
        layouts.append(torch.empty_strided(sizes, [0] * len(sizes)))
    return layouts


def _kernel_function(step: Step, ndim: int, n_fused: int) -> Callable[..., None]:
    n = len(step.outputs)

    def kernel(*arguments: torch.Tensor) -> None:
        buffers, aliases, lines = (arguments[i * n : (i + 1) * n] for i in range(3))
        targets, sources, *bits, layout, mixes, mix = arguments[3 * n : -2 * n]
        results, errors = arguments[-2 * n : -n], arguments[-n:]
        _, stride, n_mixed, n_blocks, start, *sizes = layout.shape
        weights, offsets = as_scalars(bits, buffers[0]), sizes[: 2 * ndim]
        for number in range(n_fused):
            active, out, x, y = (size - 2 for size in sizes[2 * ndim + 4 * number :][:4])
            cells = torch.arange(active * n_blocks * BLOCK, device=mixes.device)
            stepped = apply_step(step, aliases, cells + x, start, offsets, weights)
            alpha, kappa = mixes[2 * number], mixes[2 * number + 1]
            values = []
            for alias, new in zip(aliases, stepped, strict=True):
                older = alias[cells + (start + y)]
                mixed = older + alpha * (alias[cells + (start + x)] - older)
                values.append(mixed + kappa * (new - mixed))
            for buffer, value in zip(buffers, values, strict=True):
                buffer[cells + (start + out)] = value
            copies = torch.arange(active * targets.shape[0], device=mixes.device)
            for buffer, alias, line in zip(buffers, aliases, lines, strict=True):
                ghosts = (
                    alias[sources[copies].long() + out] * line[2 * copies] + line[2 * copies + 1]
                )
                buffer[targets[copies].long() + out] = ghosts
        cells = torch.arange((n_mixed - 2) * BLOCK, device=mixes.device)
        for alias, result, error in zip(aliases, results, errors, strict=True):
            *others, last = (alias[cells + i * stride] for i in range(N_REGISTERS))
            gaps = [other - last for other in others]
            result[cells] = last + sum(gap * mix[i] for i, gap in enumerate(gaps))
            error[cells] = sum(gap * mix[N_REGISTERS + i] for i, gap in enumerate(gaps))

    return kernel
