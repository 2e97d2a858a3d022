"""A step as a fixed list of in-place torch calls, which allocate and slice nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ._grid import FlatGrid
from ._step import Cell, Result, Step, Weight, torch_function

Call = Callable[[], Any]


def bind_step(
    step: Step, grid: FlatGrid, old: torch.Tensor, new: torch.Tensor, spare: list[torch.Tensor]
) -> list[Call]:
    """Return the calls that fill `new` from `old`; `spare` keeps their scratch buffers."""
    last_use = {
        operand.number: position
        for position, operation in enumerate(step.operations)
        for operand in operation.operands
        if isinstance(operand, Result)
    }
    outputs = {result.number: s for s, result in enumerate(step.outputs)}
    results: list[torch.Tensor] = []

    def stretch(buffer: torch.Tensor, cell: Cell) -> torch.Tensor:
        start = grid.start + cell.side * grid.strides[cell.axis + 1]
        return buffer[cell.species, start : start + grid.length]

    def look_up(operand: Any) -> Any:
        if isinstance(operand, Cell):
            return stretch(old, operand)
        if isinstance(operand, Result):
            return results[operand.number]
        return step.weights[operand.number] if isinstance(operand, Weight) else operand

    calls = []
    for position, (function, operands) in enumerate(step.operations):
        used = {operand.number for operand in operands if isinstance(operand, Result)}
        spare += [results[number] for number in used if last_use[number] == position]
        if position in outputs:
            out = stretch(new, Cell(outputs[position]))
        else:
            out = spare.pop() if spare else old.new_empty(grid.length)
        results.append(out)
        values = [look_up(operand) for operand in operands]
        if function == "fma":
            calls.append(_bind_multiply_add(out, *values))
        else:
            calls.append(partial(_store, out, torch_function(function), *values))
    return calls


def _bind_multiply_add(out: torch.Tensor, a: torch.Tensor, b: Any, c: Any) -> Call:
    if c is None:
        return partial(torch.mul, a, out.new_tensor(b) if isinstance(b, float) else b, out=out)
    c = out.new_tensor(c) if isinstance(c, float) else c
    if b is None and a is out:  # a method parses its arguments faster, which small grids feel
        return partial(out.add_, c)
    if isinstance(b, torch.Tensor):
        return partial(torch.addcmul, c, a, b, out=out)
    return partial(torch.add, c, a, alpha=1 if b is None else b, out=out)


def _store(out: torch.Tensor, function: Callable[..., torch.Tensor], *values: Any) -> None:
    out.copy_(function(*values))
