"""Several steps as one compiled kernel.

The kernel is shaped so that Inductor emits two plain loops a step, over buffers that swap roles:

- It writes through an `arange` index, which becomes a direct in-place store. Assigning to a
  slice would become a masked copy into a new buffer.
- Offsets arrive as the axis lengths of an empty tensor, so they are known not to be negative.
- Weights arrive as the bits of integers, which are passed by value. As a float tensor they would
  be loaded again for every vector of cells.
- The boundary's indices are unsigned, which keeps its copy a scalar loop: the faster kind here.
- Each buffer arrives twice, and the boundary is copied from one name to the other. Within one
  tensor it would go through a temporary, at the cost of a third wait for all threads.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache
from typing import Any

import numpy as np
import torch

from ..._compile import Kernel, get_kernel, is_ahead_of_time, kernel_name, start_up_seconds
from ..._threads import GRAIN
from .._pointwise import Pointwise
from ._eager import bind_copies, bind_step
from ._flat_grid import BLOCK, FlatGrid, flat_grid
from ._step import Cell, Result, Step, Weight, torch_function

MAX_STEPS_PER_CALL = 16  # and twice that on a short line, where the call itself is the cost
STEPS_PER_FULL_CALL = 4
MAX_OPERATIONS_PER_CALL = 160  # compile time grows with these


class FusedSteps:
    """Runs a step, compiled, on the pair of buffers ``(2, n_species, size)``."""

    def __init__(self, step: Step, grid: FlatGrid, buffers: torch.Tensor) -> None:
        self._step, self._grid, self._buffers = step, grid, buffers
        self._threaded, ndim = grid.length > GRAIN, len(grid.strides)
        most = MAX_STEPS_PER_CALL * (1 if self._threaded or ndim > 1 else 2)
        # `torch.compile` would build again for each count of steps, so it gets only full calls.
        self._takes_any_count = is_ahead_of_time(buffers)
        most = most if self._takes_any_count else STEPS_PER_FULL_CALL
        # An even number, so that a full call ends in the buffer that it began in.
        n_pairs = MAX_OPERATIONS_PER_CALL // (2 * len(step.operations))
        self._n_fused = min(max(2 * n_pairs, 2), most)
        details = step.operations, step.outputs, ndim, self._n_fused, buffers.dtype, buffers.device
        self.name = kernel_name([_kernel_function, Step, Pointwise], *details, self._threaded)

    def build_seconds(self) -> float:
        """Return about how long compiling takes."""
        return start_up_seconds() + self._n_fused * (0.5 + 0.08 * len(self._step.operations))

    def load(self) -> bool:
        """Get the kernel, compiling it if need be, and return whether that worked."""
        self._arguments = _arguments(self._grid, self._buffers, self._step.weights)
        function = _kernel_function(self._step, self._n_fused)
        example = [*self._arguments[0], _count(0)]
        self._kernel = get_kernel(self.name, function, example, self._threaded, self._check)
        return self._kernel is not None

    def advance(self, first: int, n_steps: int) -> int:
        """Take up to `n_steps` steps from buffer number `first`, and return how many."""
        assert self._kernel is not None
        n_calls, rest = divmod(n_steps, self._n_fused)
        arguments = [*self._arguments[first], _count(self._n_fused)]
        for _ in range(n_calls):
            self._kernel(arguments)
        if not (rest and self._takes_any_count):
            return n_steps - rest
        self._kernel([*self._arguments[first], _count(rest)])
        return n_steps

    def _check(self, kernel: Kernel) -> None:
        """Raise unless a new kernel agrees with eager mode.

        The compiler cannot see that two names share a buffer, so might copy a boundary too early.
        """
        ndim, step = len(self._grid.strides), copy(self._step)
        step.weights = sample_weights(step)
        grid = flat_grid((2, *[5] * ndim), ("periodic",) * ndim)
        start = sample_values((2, len(step.outputs), grid.size), self._buffers)
        eager, compiled = start.clone(), start.clone()
        arguments = _arguments(grid, compiled, step.weights)[0]
        for n_steps in range(1, self._n_fused + 1):
            new, old = eager[n_steps % 2], eager[1 - n_steps % 2]
            for call in bind_step(step, grid, old, new, []) + bind_copies(grid, new):
                call()
            if n_steps < self._n_fused and not self._takes_any_count:
                continue
            compiled.copy_(start)
            kernel([*arguments, _count(n_steps)])
            for region in [grid.cells, *(ghosts for ghosts, _ in grid.copies)]:
                torch.testing.assert_close(region.of(compiled[n_steps % 2]), region.of(new))


def sample_values(shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
    """Return uneven values at which any function of a law is finite."""
    return like.new_tensor(np.random.default_rng(0).uniform(0.4, 0.6, shape))


def sample_weights(step: Step) -> list[float]:
    """Return unequal weights with which a step is stable."""
    return np.linspace(0.01, 0.03, len(step.weights)).tolist()


@cache
def _count(n_steps: int) -> torch.Tensor:
    return torch.tensor(n_steps)


def _arguments(
    grid: FlatGrid, buffers: torch.Tensor, weights: list[float]
) -> list[list[torch.Tensor]]:
    """Return all but the count of steps, for a start from each of the two buffers."""
    sizes = [0, grid.length // BLOCK, grid.start]
    sizes += [grid.start + side * stride for stride in grid.strides for side in (-1, 1)]
    layout = torch.empty_strided(sizes, [0] * len(sizes))
    indices, bits = copy_indices(grid, buffers), weight_bits(weights, buffers.dtype)
    return [
        [*buffers[first], *buffers[1 - first]] * 2 + [*indices, layout, *bits] for first in (0, 1)
    ]


def copy_indices(grid: FlatGrid, like: torch.Tensor) -> list[torch.Tensor]:
    """Return the targets and the sources of the boundary's copies."""
    index_type = torch.uint32 if like.is_cpu else torch.int64
    return [torch.from_numpy(i).to(like.device, index_type) for i in grid.copy_indices]


def weight_bits(weights: list[float], dtype: torch.dtype) -> list[torch.Tensor]:
    bit_type = torch.int32 if dtype == torch.float32 else torch.int64
    return [torch.tensor(weight, dtype=dtype).view(bit_type) for weight in weights]


def as_scalars(bits: Sequence[torch.Tensor], like: torch.Tensor) -> list[torch.Tensor]:
    """Undo `weight_bits`, inside a kernel."""
    return [
        torch.scalar_tensor(value.item(), dtype=value.dtype, device=like.device).view(like.dtype)
        for value in bits
    ]


def apply_step(
    step: Step,
    old: Sequence[torch.Tensor],
    cells: torch.Tensor,
    start: int,
    offsets: Sequence[int],
    weights: Sequence[torch.Tensor],
) -> list[torch.Tensor]:
    """Return each species' new value. A cell is at `start`, and its neighbours at `offsets`."""
    read: dict[Cell, torch.Tensor] = {}
    results: list[torch.Tensor] = []

    def look_up(operand: Any) -> Any:
        if isinstance(operand, Cell):
            if operand not in read:
                offset = offsets[2 * operand.axis + (operand.side > 0)] if operand.side else start
                read[operand] = old[operand.species][cells + offset]
            return read[operand]
        if isinstance(operand, Result | Weight):
            return (results if isinstance(operand, Result) else weights)[operand.number]
        return operand

    for function, operands in step.operations:
        results.append(torch_function(function)(*[look_up(operand) for operand in operands]))
    return [results[output.number] for output in step.outputs]


def _kernel_function(step: Step, n_fused: int) -> Callable[..., None]:
    n = len(step.outputs)

    def kernel(*arguments: torch.Tensor) -> None:
        old, new, old_alias, new_alias = (arguments[i * n : (i + 1) * n] for i in range(4))
        targets, sources, layout, *bits, n_steps = arguments[4 * n :]
        _, n_blocks, start, *offsets = layout.shape
        weights, device = as_scalars(bits, old[0]), old[0].device
        count: Any = n_steps.item()
        for number in range(n_fused):
            # Steps beyond the count are loops of length zero.
            active = torch.sym_min(torch.sym_max(count - number, 0), 1)
            cells = torch.arange(active * n_blocks * BLOCK, device=device)
            values = apply_step(step, old, cells, start, offsets, weights)
            for buffer, value in zip(new, values, strict=True):
                buffer[cells + start] = value
            copies = torch.arange(active * targets.shape[0], device=device)
            for buffer, alias in zip(new, new_alias, strict=True):
                buffer[targets[copies].long()] = alias[sources[copies].long()]
            old, new, old_alias, new_alias = new, old, new_alias, old_alias

    return kernel
