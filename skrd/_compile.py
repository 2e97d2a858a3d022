"""Kernels compiled by torch's Inductor, kept on disk so that a machine builds each just once.

`torch.compile` takes seconds to start and tens of microseconds a call, even with a warm cache.
On the CPU the same compiler is therefore run ahead of time: its package loads in milliseconds.
"""

import hashlib
import inspect
import logging
import os
import platform
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

Kernel = Callable[[list[torch.Tensor]], Any]

COMPILE_OPTIONS = ("auto", True, False)

_kernels: dict[str, Kernel | None] = {}
_lock = threading.Lock()


def kernel_name(functions: Sequence[Callable[..., Any]], *details: Any) -> str:
    """Return a name that changes whenever a stored build of `functions` would be out of date."""
    # The host is part of the name because builds are tuned to its processor.
    identity = ([*map(_source_digest, functions)], torch.__version__, platform.node(), details)
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


def is_built(name: str) -> bool:
    """Whether getting this kernel takes no compiling."""
    return name in _kernels or _package_path(name).exists()


def start_up_seconds() -> float:
    """Return about how long the smallest build takes. A machine's first precompiles headers."""
    return 8.0 if any(_package_path("").parent.glob("*.pt2")) else 23.0


def get_kernel(
    name: str,
    function: Callable[..., Any],
    example: list[torch.Tensor],
    threaded: bool,
    check: Callable[[Kernel], None],
) -> Kernel | None:
    """Return `function` compiled for tensors of any size, or `None` if that cannot be done.

    A call on `example` must change nothing. `check` raises if a kernel is not fit for use.
    """
    with _lock:
        if name not in _kernels:
            try:
                _kernels[name] = _build(name, function, example, threaded, check)
            except Exception:  # no compiler, no cache folder, ...: eager mode needs neither
                _log_fallback()
                _kernels[name] = None
        return _kernels[name]


@cache
def compiled_or_eager(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function` under `torch.compile`, which autograd needs, or itself if that fails."""
    present = [torch.compile(function, dynamic=True)]

    def call(*arguments: Any) -> Any:
        try:
            return present[0](*arguments)
        except torch._dynamo.exc.TorchDynamoException:
            _log_fallback()
            present[0] = function
            return function(*arguments)

    return call


def _log_fallback() -> None:
    logging.getLogger("skrd").info("Cannot compile; using eager mode.", exc_info=True)


@cache
def _source_digest(function: Callable[..., Any]) -> str:
    return hashlib.sha256(Path(inspect.getfile(function)).read_bytes()).hexdigest()


def _package_path(name: str) -> Path:
    return Path(os.environ.get("SKRD_CACHE", "~/.cache/skrd")).expanduser() / f"{name}.pt2"


def _build(
    name: str,
    function: Callable[..., Any],
    example: list[torch.Tensor],
    threaded: bool,
    check: Callable[[Kernel], None],
) -> Kernel:
    if example[0].device.type != "cpu":
        return _just_in_time(function, example)
    path = _package_path(name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():  # another worker may have built it meanwhile
                _ahead_of_time(function, example, threaded, new := path.with_suffix(".new.pt2"))
                check(_load(new))
                new.replace(path)
    return _load(path)


def _load(path: Path) -> Kernel:
    # The public wrapper of this loader imports the whole compiler, which takes seconds.
    return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", False, 1, -1).run


def _just_in_time(function: Callable[..., Any], example: list[torch.Tensor]) -> Kernel:
    compiled = torch.compile(function, dynamic=True, fullgraph=True)
    compiled(*example)  # so that a failure shows here
    return lambda tensors: compiled(*tensors)


def _ahead_of_time(
    function: Callable[..., Any], example: Sequence[torch.Tensor], threaded: bool, path: Path
) -> None:
    from torch._inductor import aoti_compile_and_package

    class Wrapper(torch.nn.Module):
        def forward(self, tensors: tuple[torch.Tensor, ...]) -> Any:
            return function(*tensors)

    options = {
        "assert_indirect_indexing": False,
        "cpp.enable_floating_point_contract_flag": "fast",
        # Threaded kernels read the thread count when they run, and so follow joblib's limits.
        **({"cpp.dynamic_threads": True} if threaded else {"cpp.threads": 1}),
    }
    with warnings.catch_warnings(action="ignore"), torch.inference_mode(False):
        tensors = tuple(tensor.clone() for tensor in example)
        shapes = tuple(
            {axis: torch.export.Dim.AUTO for axis, size in enumerate(tensor.shape) if size > 1}
            for tensor in tensors
        )
        program = torch.export.export(Wrapper(), (tensors,), dynamic_shapes=(shapes,))
        aoti_compile_and_package(program, package_path=str(path), inductor_configs=options)
