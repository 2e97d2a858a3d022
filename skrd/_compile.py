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
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from glob import glob
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from ._torch import default_modes

Kernel = Callable[[list[torch.Tensor]], Any]

COMPILE_OPTIONS = ("auto", True, False)

_kernels: dict[str, Kernel | None] = {}
_eager_seconds: dict[str, float] = defaultdict(float)
_lock = threading.Lock()


def kernel_name(functions: Sequence[Callable[..., Any]], *details: Any) -> str:
    """Return a name that changes whenever a stored build of `functions` would be out of date."""
    identity = ([*map(_source_digest, functions)], _machine(), details)
    return _digest(repr(identity).encode())[:32]


def is_ahead_of_time(like: torch.Tensor) -> bool:
    """Whether kernels for such tensors are built once, or else by `torch.compile` as needed."""
    return like.is_cpu


def is_built(name: str) -> bool:
    """Whether getting this kernel takes no compiling, unless its file is damaged."""
    return name in _kernels or os.path.exists(_package_path(name))  # false if it cannot be read


def start_up_seconds() -> float:
    """Return about how long the smallest build takes. A machine's first precompiles headers."""
    return 8.0 if glob("*.pt2", root_dir=_package_path("").parent) else 23.0


def note_eager_seconds(name: str, seconds: float) -> float:
    """Add to the time spent for want of a kernel, and return the total over all jobs."""
    _eager_seconds[name] += seconds
    return _eager_seconds[name]


def get_kernel(
    name: str,
    function: Callable[..., Any],
    example: list[torch.Tensor],
    threaded: bool,
    check: Callable[[Kernel], None],
) -> Kernel | None:
    """Return `function` compiled for tensors of any size, or `None` if that cannot be done.

    `check` raises if a new kernel is not fit for use.
    """
    with _lock, default_modes():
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
    return _with_fallback(torch.compile(function, dynamic=True), function)


def _with_fallback(
    compiled: Callable[..., Any], function: Callable[..., Any]
) -> Callable[..., Any]:
    present = [compiled]

    def call(*arguments: Any) -> Any:
        try:
            return present[0](*arguments)
        except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit):
            _log_fallback()
            present[0] = function
            return function(*arguments)

    return call


def _log_fallback() -> None:
    logging.getLogger("skrd").info("Cannot compile; using eager mode.", exc_info=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def _source_digest(function: Callable[..., Any]) -> str:
    return _digest(Path(inspect.getfile(function)).read_bytes())


@cache
def _machine() -> str:
    """Describe all that a build depends on: torch, the C library and the processor's features."""
    features = sorted(name for name, has in torch.cpu.get_capabilities().items() if has is True)
    return repr((torch.__version__, platform.machine(), platform.libc_ver(), features))


def _package_path(name: str) -> Path:
    """Return where a kernel is kept. If there is no home folder, that starts with a literal ~."""
    return Path(os.path.expanduser(os.environ.get("SKRD_CACHE", "~/.cache/skrd")), f"{name}.pt2")


def _build(
    name: str,
    function: Callable[..., Any],
    example: list[torch.Tensor],
    threaded: bool,
    check: Callable[[Kernel], None],
) -> Kernel:
    if not is_ahead_of_time(example[0]):
        return _just_in_time(function, check)
    path = _package_path(name).expanduser()  # which raises if there is no home folder
    if not _is_intact(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not _is_intact(path):  # another worker may have built it meanwhile
                path.unlink(missing_ok=True)
                _ahead_of_time(function, example, threaded, new := path.with_suffix(".new.pt2"))
                check(_load(new))
                path.with_suffix(".sha256").write_text(_digest(new.read_bytes()))
                new.replace(path)
    return _load(path)


def _is_intact(path: Path) -> bool:
    """A damaged package may well load, and then crash the process."""
    try:
        return path.with_suffix(".sha256").read_bytes() == _digest(path.read_bytes()).encode()
    except OSError:
        return False


def _load(path: Path) -> Kernel:
    # The public wrapper of this loader imports the whole compiler, which takes seconds.
    return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", False, 1, -1).run


def _just_in_time(function: Callable[..., Any], check: Callable[[Kernel], None]) -> Kernel:
    # Dynamo limits the builds of each code object, which all closures of a function share.
    function.__code__ = function.__code__.replace()
    compiled = torch.compile(function, dynamic=True, fullgraph=True)
    check(lambda tensors: compiled(*tensors))
    call = _with_fallback(compiled, function)
    return lambda tensors: call(*tensors)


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
