"""Torch calls that can be recorded once and replayed in place."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch


class Calls:
    """Makes each call as it comes, so that autograd can follow."""

    def __call__(self, function: Callable[..., Any], *args: Any, **options: Any) -> torch.Tensor:
        return function(*args, **options)

    def release(self, tensor: Any) -> None:
        """Note that after the next call nothing reads `tensor`, so that call may overwrite it."""


class Tape(Calls):
    """Also records the calls that depend on `inputs`; a replay allocates and slices nothing.

    Write new values into the inputs and call `replay`: every result then holds its new value.
    """

    def __init__(self, *inputs: torch.Tensor) -> None:
        self._inputs = inputs  # alive, so that no other tensor gets their addresses
        self._varying = set(map(_memory, inputs))
        self._calls: list[Callable[[], Any]] = []
        self._free: dict[Any, list[torch.Tensor]] = defaultdict(list)

    def __call__(self, function: Callable[..., Any], *args: Any, **options: Any) -> torch.Tensor:
        result = function(*args, **options)
        if any(map(self._varies, args[0] if isinstance(args[0], list) else args)):
            if free := self._free[result.shape, result.dtype]:
                result = free.pop().copy_(result)
            self._varying.add(_memory(result))
            self._calls.append(partial(function, *args, **options, out=result))
        return result

    def release(self, tensor: Any) -> None:
        if self._varies(tensor):
            self._free[tensor.shape, tensor.dtype].append(tensor)

    def replay(self) -> None:
        for call in self._calls:
            call()

    def _varies(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and _memory(value) in self._varying


def _memory(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
