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

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from ..._compile import Kernel, get_kernel, is_built, kernel_name, start_up_seconds
from .._pointwise import Pointwise
from ._flat_grid import BLOCK, FlatGrid, flat_grid
from ._step import Cell, Result, Step, Weight, torch_function

MAX_STEPS_PER_CALL = 16  # and twice that on a short line, where the call itself is the cost
MAX_OPERATIONS_PER_CALL = 160  # compile time grows with these
THREADED_CELLS = 30_000  # with fewer, threads would spend their time waiting for each other


class FusedSteps:
    """Runs a step, compiled, on the pair of buffers ``(2, n_species, size)``."""

    def __init__(self, step: Step, grid: FlatGrid, buffers: torch.Tensor) -> None:
        self._step, self._grid, self._buffers = step, grid, buffers
        self._threaded, ndim = grid.length >= THREADED_CELLS, len(grid.strides)
        most = MAX_STEPS_PER_CALL * (1 if self._threaded or ndim > 1 else 2)
        # An even number, so that a full call ends in the buffer that it began in.
        n_pairs = MAX_OPERATIONS_PER_CALL // (2 * len(step.operations))
        self._n_fused = min(max(2 * n_pairs, 2), most)
        details = step.operations, step.outputs, ndim, self._n_fused, buffers.dtype, buffers.device
        self.name = kernel_name([_kernel_function, Step, Pointwise], *details, self._threaded)

    def is_built(self) -> bool:
        return is_built(self.name)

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

    def advance(self, first: int, n_steps: int) -> None:
        """Take `n_steps` steps, starting from buffer number `first`."""
        assert self._kernel is not None
        n_calls, rest = divmod(n_steps, self._n_fused)
        arguments = [*self._arguments[first], _count(self._n_fused)]
        for _ in range(n_calls):
            self._kernel(arguments)
        if rest:
            self._kernel([*self._arguments[first], _count(rest)])

    def _check(self, kernel: Kernel) -> None:
        """The compiler cannot see that two names share a buffer, so might copy too early."""
        ndim = len(self._grid.strides)
        grid = flat_grid((1, *[5] * ndim), ("periodic",) * ndim)
        buffers = self._buffers.new_empty(2, len(self._step.outputs), grid.size)
        arguments = _arguments(grid, buffers, [0.01] * len(self._step.weights))[0]
        for n_steps in range(1, self._n_fused + 1):
            buffers.copy_(torch.linspace(0.4, 0.6, buffers.numel()).view_as(buffers))
            kernel([*arguments, _count(n_steps)])
            for copy in grid.copies:
                ghosts, cells = (region.of(buffers[n_steps % 2]) for region in copy)
                if not torch.allclose(ghosts, cells, rtol=0, atol=0, equal_nan=True):
                    raise RuntimeError("The compiled step has a wrong boundary.")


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
    index_type = torch.uint32 if buffers.is_cpu else torch.int64
    indices = [torch.from_numpy(i).to(buffers.device, index_type) for i in grid.copy_indices]
    bit_type = torch.int32 if buffers.dtype == torch.float32 else torch.int64
    bits = [torch.tensor(weight, dtype=buffers.dtype).view(bit_type) for weight in weights]
    return [
        [*buffers[first], *buffers[1 - first]] * 2 + [*indices, layout, *bits] for first in (0, 1)
    ]


def _kernel_function(step: Step, n_fused: int) -> Callable[..., None]:
    n = len(step.outputs)
    functions = [torch_function(operation.function) for operation in step.operations]

    def kernel(*arguments: torch.Tensor) -> None:
        old, new, old_alias, new_alias = (arguments[i * n : (i + 1) * n] for i in range(4))
        targets, sources, layout, *bits, n_steps = arguments[4 * n :]
        dtype, device = old[0].dtype, old[0].device
        _, n_blocks, start, *offsets = layout.shape
        weights = [
            torch.scalar_tensor(value.item(), dtype=value.dtype, device=device).view(dtype)
            for value in bits
        ]
        count: Any = n_steps.item()
        for number in range(n_fused):
            # Steps beyond the count are loops of length zero.
            active = torch.sym_min(torch.sym_max(count - number, 0), 1)
            cells = torch.arange(active * n_blocks * BLOCK, device=device)
            read: dict[Cell, torch.Tensor] = {}
            results: list[torch.Tensor] = []
            for function, operation in zip(functions, step.operations, strict=True):
                values = []
                for operand in operation.operands:
                    if isinstance(operand, Cell):
                        if operand not in read:
                            side = 2 * operand.axis + (operand.side > 0)
                            offset = offsets[side] if operand.side else start
                            read[operand] = old[operand.species][cells + offset]
                        values.append(read[operand])
                    elif isinstance(operand, Result | Weight):
                        values.append(
                            (results if isinstance(operand, Result) else weights)[operand.number]
                        )
                    else:
                        values.append(operand)
                results.append(function(*values))
            for buffer, output in zip(new, step.outputs, strict=True):
                buffer[cells + start] = results[output.number]
            copies = torch.arange(active * targets.shape[0], device=device)
            for buffer, alias in zip(new, new_alias, strict=True):
                buffer[targets[copies].long()] = alias[sources[copies].long()]
            old, new, old_alias, new_alias = new, old, new_alias, old_alias

    return kernel
