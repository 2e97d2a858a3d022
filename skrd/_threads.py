"""One thread for jobs that are too small to gain from more.

Threads wait for each other at the end of every call. That costs little on an idle machine, but a
whole time slice if another program holds one of the cores.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

GRAIN = 2**15  # values, up to which torch itself keeps a pointwise call on one thread

_blas_limits: list[Any] = []  # the same one, once for each block that is under it
_blas_lock = threading.Lock()


@contextmanager
def torch_threads_only() -> Iterator[None]:
    """Keep NumPy's and SciPy's BLAS to one thread, since their idle ones spin on torch's cores.

    That limit is the whole process's, so the first thread in sets it and the last one out lifts it.
    """
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _pools("blas").limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()


def one_thread_if(is_small: bool) -> AbstractContextManager[Any]:
    """Limit OpenMP, which MKL follows, for the calling thread alone.

    `torch.set_num_threads` would not do: it also sets the count that each new thread starts with,
    and pins MKL's.
    """
    # A thread's first look at its count resets it, so that must come before the limit.
    is_shared = is_small and torch.get_num_threads() > 1
    return _pools("openmp").limit(limits=1) if is_shared else nullcontext()


@cache
def _pools(kind: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=kind)
