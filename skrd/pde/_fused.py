"""Several steps as one compiled kernel.

The kernel is shaped so that Inductor emits plain loops over two buffers that swap roles:

- It writes through an `arange` index, which becomes a direct in-place store. Assigning to a
  slice would become a masked copy into a new buffer.
- Offsets arrive as the axis lengths of empty tensors, so they are known not to be negative.
- Weights arrive as the bits of integers, which are passed by value. As a float tensor they would
  be loaded again for every vector of cells.
- The boundary's indices are unsigned, which keeps its copy a scalar loop: the faster kind here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._compile import get_kernel, is_built, kernel_name
from ._grid import BLOCK, FlatGrid
from ._step import Cell, Result, Step, Weight, torch_function

MAX_STEPS_PER_CALL = 16
MAX_OPERATIONS_PER_CALL = 200  # compile time grows with these
THREADED_CELLS = 30_000  # with fewer, threads would spend their time waiting for each other


class FusedSteps:
    """Runs a step, compiled, on the pair of buffers ``(2, n_species, size)``."""

    def __init__(self, step: Step, grid: FlatGrid, buffers: torch.Tensor) -> None:
        self._step, self._grid, self._buffers = step, grid, buffers
        self._threaded = grid.length >= THREADED_CELLS
        # An even number, so that a full call ends in the buffer that it began in.
        n_pairs = MAX_OPERATIONS_PER_CALL // (2 * len(step.operations))
        self._n_fused = min(max(2 * n_pairs, 2), MAX_STEPS_PER_CALL)
        details = (
            step.operations,
            step.outputs,
            len(grid.strides),
            self._n_fused,
            buffers.dtype,
            buffers.device,
        )
        self.name = kernel_name([_kernel_function, Step], *details, self._threaded)

    def is_built(self) -> bool:
        return is_built(self.name)

    def load(self) -> bool:
        """Get the kernel, compiling it if need be, and return whether that worked."""
        grid, buffers = self._grid, self._buffers
        sizes = [(grid.length // BLOCK, grid.start)]
        sizes += [(grid.start - stride, grid.start + stride) for stride in grid.strides[1:-1]]
        layout = [torch.empty(0, *pair) for pair in sizes]
        index_type = torch.uint32 if buffers.is_cpu else torch.int64
        indices = [
            torch.from_numpy(index).to(buffers.device, index_type)
            for index in (grid.targets, grid.sources)
        ]
        weights = torch.tensor([*self._step.weights, 0.0], dtype=buffers.dtype)
        bits = weights.view(torch.int32 if buffers.dtype == torch.float32 else torch.int64)
        self._counts = [torch.tensor(n) for n in np.arange(self._n_fused + 1)]
        self._arguments = [
            [*buffers[first], *buffers[1 - first], *indices, *layout, bits] for first in (0, 1)
        ]
        function = _kernel_function(self._step, self._n_fused)
        example = [*self._arguments[0], self._counts[0]]
        self._kernel = get_kernel(self.name, function, example, self._threaded)
        return self._kernel is not None

    def advance(self, first: int, n_steps: int) -> None:
        """Take `n_steps` steps, starting from buffer number `first`."""
        assert self._kernel is not None
        n_calls, rest = divmod(n_steps, self._n_fused)
        arguments = [*self._arguments[first], self._counts[self._n_fused]]
        for _ in range(n_calls):
            self._kernel(arguments)
        if rest:
            self._kernel([*self._arguments[first], self._counts[rest]])


def _kernel_function(step: Step, n_fused: int) -> Callable[..., torch.Tensor]:
    n_species = len(step.outputs)
    functions = [torch_function(operation.function) for operation in step.operations]

    def kernel(*arguments: torch.Tensor) -> torch.Tensor:
        old, new = arguments[:n_species], arguments[n_species : 2 * n_species]
        targets, sources, *layout, bits, n_steps = arguments[2 * n_species :]
        dtype, device = old[0].dtype, old[0].device
        n_blocks, start, *sides = (size for pair in layout for size in pair.shape[1:])
        offsets = [*sides, start - 1, start + 1]
        weights = [
            torch.scalar_tensor(bits[i].item(), dtype=bits.dtype, device=device).view(dtype)
            for i in range(len(step.weights))
        ]
        count: Any = n_steps.item()
        for number in range(n_fused):
            # Steps beyond the count are loops of length zero.
            active = torch.sym_min(torch.sym_max(count - number, 0), 1)
            cells = torch.arange(active * n_blocks * BLOCK, device=device)
            results: list[torch.Tensor] = []
            for function, operation in zip(functions, step.operations, strict=True):
                values = []
                for operand in operation.operands:
                    if isinstance(operand, Cell):
                        side = 2 * operand.axis + (operand.side > 0)
                        offset = offsets[side] if operand.side else start
                        values.append(old[operand.species][cells + offset])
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
            for buffer in new:
                buffer[targets[copies].long()] = buffer[sources[copies].long()]
            old, new = new, old
        return n_steps + 0

    return kernel
