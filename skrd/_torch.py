"""Arrays in and out of torch, the choice of device, and torch's global modes."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from scipy.sparse import issparse

CPU = torch.device("cpu")


def resolve_device(device: Any) -> torch.device:
    """Return the named device, or for `None` CUDA when it works and else the CPU."""
    if device is None:
        return torch.device("cuda") if _cuda_works() else CPU
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device must be None, 'cpu' or 'cuda'; got {device!r}.") from error
    if resolved.type not in ("cpu", "cuda") or (resolved.type == "cuda" and not _cuda_works()):
        raise ValueError(f"device={device!r} is not available to skrd here. Use device=None.")
    return resolved


@cache
def _cuda_works() -> bool:
    """`is_available` is also true of a card for which this build of torch has no kernels."""
    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda").add(1).item())
    except RuntimeError:
        return False


@contextmanager
def default_modes() -> Iterator[None]:
    """Compute as if the caller had set no autocast, default device or deterministic mode."""
    with ExitStack() as stack:
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        if torch.get_default_device() != CPU:
            stack.enter_context(CPU)
        if mode := torch.get_deterministic_debug_mode():
            stack.callback(torch.set_deterministic_debug_mode, mode)
            torch.set_deterministic_debug_mode(0)
        yield


def unwrap(data: Any) -> Any:
    """Turn tensors and masked arrays, alone or in lists, into NumPy, and leave the rest alone."""
    if isinstance(data, torch.Tensor):
        return (data.float() if data.dtype == torch.bfloat16 else data).numpy(force=True)
    if np.ma.isMaskedArray(data):
        return np.ma.filled(data.astype(float_type(data)), np.nan)
    if isinstance(data, list | tuple) and any(
        issubclass(kind, torch.Tensor | np.ma.MaskedArray | list | tuple)
        for kind in set(map(type, data))
    ):
        return [unwrap(item) for item in data]
    return data


def as_array(data: Any, name: str) -> np.ndarray:
    """Return real numbers as an array, without copying or reading a memory map.

    Masked values, `None` and `pandas.NA` become NaN.
    """
    if issparse(data):
        raise TypeError(f"{name} is sparse, but dense data is required. Use {name}.toarray().")
    array = np.asarray(unwrap(data))
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported in {name}. Use two species: real and imaginary part."
        )
    if array.dtype == object and (pandas := sys.modules.get("pandas")):
        array = np.where(pandas.isna(array), np.nan, array)
    return array if array.dtype.kind in "biuf" else array.astype(np.float64)


def float_type(array: np.ndarray) -> np.dtype:
    """Return the float type of results computed from `array`."""
    return np.dtype(array.dtype.type if array.dtype.kind == "f" else np.float64)


def zeros_like(like: torch.Tensor, *shape: int) -> torch.Tensor:
    """Return zeros of the type and on the device of `like`, starting on a cache line."""
    if like.device.type != "cpu":
        return like.new_zeros(shape)
    # NumPy asks for huge pages, which makes the first touch of a large buffer far quicker. That
    # touch must be a write: a page that is read first is copied later, while all threads wait.
    size = math.prod(shape)
    memory = torch.from_numpy(np.full(size + 64, 0, like.numpy().dtype))
    start = -memory.data_ptr() % 64 // memory.element_size()
    return memory[start : start + size].view(shape)


def to_tensor(array: Any, dtype: DTypeLike, device: torch.device) -> torch.Tensor:
    """Return `array` as a tensor that may share its memory, so must not be written to."""
    array = np.require(array, dtype, ["C", "W", "A"])
    # NumPy calls an array contiguous even if an axis of length 1 has a negative stride.
    if min(array.strides, default=0) < 0:
        array = array.copy()
    return torch.from_numpy(array).to(device)


def to_array(tensor: torch.Tensor) -> np.ndarray:
    """Return a copy that later changes to `tensor` do not reach."""
    return tensor.numpy(force=True).copy()
