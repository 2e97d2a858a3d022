"""A step as a fixed list of in-place torch calls, which allocate and slice nothing."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ._flat_grid import FlatGrid
from ._step import Cell, Result, Step, Weight, torch_function

Call = Callable[[], Any]


def bind_step(
    step: Step, grid: FlatGrid, old: torch.Tensor, new: torch.Tensor, spare: list[torch.Tensor]
) -> list[Call]:
    """Return the calls that fill the cells of `new` from `old`; `spare` keeps scratch buffers."""
    last_use = {
        operand.number: position
        for position, operation in enumerate(step.operations)
        for operand in operation.operands
        if isinstance(operand, Result)
    }
    homes = _homes(step, last_use)
    read: dict[Cell, torch.Tensor] = {}
    results: list[torch.Tensor] = []

    def stretch(buffer: torch.Tensor, cell: Cell) -> torch.Tensor:
        offset = cell.species * grid.size + grid.start + cell.side * grid.strides[cell.axis]
        return _run(buffer, offset, grid.length)

    def scratch() -> torch.Tensor:
        # With room beyond its end for the longer run of `_bind_mean`.
        return spare.pop() if spare else old.new_empty(grid.length + 2 * grid.start)[: grid.length]

    def look_up(operand: Any) -> Any:
        if isinstance(operand, Cell):
            if operand not in read:
                read[operand] = stretch(old, operand)
            return read[operand]
        if isinstance(operand, Result):
            return results[operand.number]
        return step.weights[operand.number] if isinstance(operand, Weight) else operand

    calls = []
    for position, (function, operands) in enumerate(step.operations):
        work = [scratch(), scratch()] if function == "diffuse" else []
        used = {operand.number for operand in operands if isinstance(operand, Result)}
        spare += [results[n] for n in used if last_use[n] == position and n not in homes]
        out = stretch(new, Cell(homes[position])) if position in homes else scratch()
        results.append(out)
        spare += work
        values = [look_up(operand) for operand in operands]
        if function == "fma":
            calls.append(_bind_multiply_add(out, *values))
        elif function == "diffuse":
            calls += _bind_diffuse(out, work, *values)
        else:
            calls.append(partial(_store, out, torch_function(function), *values))
    return calls


def bind_copies(grid: FlatGrid, buffer: torch.Tensor) -> list[Call]:
    return [partial(target.of(buffer).copy_, source.of(buffer)) for target, source in grid.copies]


def _homes(step: Step, last_use: dict[int, int]) -> dict[int, int]:
    """Return the species in whose new buffer each running sum is kept, which spares the cache."""
    homes = {}
    for species, (position,) in enumerate(step.outputs):
        while True:
            homes[position] = species
            function, operands = step.operations[position]
            total = operands[2] if function in ("fma", "diffuse") else None
            if not (isinstance(total, Result) and last_use[total.number] == position):
                break
            position = total.number
    return homes


def _bind_multiply_add(out: torch.Tensor, a: torch.Tensor, b: Any, c: Any, scale: Any) -> Call:
    if c is None:
        return partial(torch.mul, a, out.new_full((), b) if isinstance(b, float) else b, out=out)
    c = out.new_full((), c) if isinstance(c, float) else c
    if not isinstance(b, torch.Tensor):
        return partial(torch.add, c, a, alpha=1 if b is None else b, out=out)
    if c.data_ptr() == out.data_ptr() and scale is None:  # a method parses its arguments faster
        return partial(out.addcmul_, a, b)
    return partial(torch.addcmul, c, a, b, value=1 if scale is None else scale, out=out)


def _bind_diffuse(
    out: torch.Tensor,
    work: list[torch.Tensor],
    cell: torch.Tensor,
    weight: float,
    total: torch.Tensor,
    *neighbours: torch.Tensor,
) -> list[Call]:
    """Move the cell towards the mean of its neighbours, which takes fewer calls than their sum."""
    rate = len(neighbours) * weight
    if total.data_ptr() == cell.data_ptr():
        return [*_bind_mean(out, work[1], neighbours), _bind_lerp(out, cell, out, rate)]
    gap = work[0]
    return [
        *_bind_mean(gap, work[1], neighbours),
        partial(gap.sub_, cell),
        partial(torch.add, total, gap, alpha=rate, out=out),
    ]


def _bind_mean(
    out: torch.Tensor, work: torch.Tensor, neighbours: Sequence[torch.Tensor]
) -> list[Call]:
    """Average the two neighbours along each of one, two or three axes."""
    if len(neighbours) == 2:
        return [_bind_lerp(out, neighbours[0], neighbours[1], 0.5)]
    # A cell's neighbours below and to the right are those left of and above its diagonal one.
    above, below, left, _, *others = neighbours
    diagonal = int(below.storage_offset() - left.storage_offset())
    n = out.numel()
    means, above, left = (_run(tensor, 0, n + diagonal) for tensor in (work, above, left))
    calls = [
        _bind_lerp(means, above, left, 0.5),
        _bind_lerp(out, work, _run(work, diagonal, n), 0.5),
    ]
    if others:
        calls += [*_bind_mean(work, work, others), _bind_lerp(out, out, work, 1 / 3)]
    return calls


def _bind_lerp(out: torch.Tensor, start: torch.Tensor, end: torch.Tensor, weight: float) -> Call:
    return partial(torch.lerp, start, end, out.new_full((), weight), out=out)


def _run(tensor: torch.Tensor, offset: int, length: int) -> torch.Tensor:
    """Return consecutive values of the memory behind `tensor`, counted from its first."""
    return tensor.as_strided((length,), (1,), int(tensor.storage_offset()) + offset)


def _store(out: torch.Tensor, function: Callable[..., torch.Tensor], *values: Any) -> None:
    out.copy_(function(*values))
