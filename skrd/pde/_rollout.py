"""The driver behind every forecast: it cuts a job to fit the cache, and saves frames."""

import math

import numpy as np
import torch
from tqdm import tqdm

from .._torch import float_type, to_tensor
from .._validation import check_memory
from ._scheme import Scheme
from ._stepper import BandedStepper, Stepper

# Bytes of state to step at a time. A GPU has no such limit, but needs a bound on its memory.
BATCH_BYTES = {"cpu": 2**22, "cuda": 2**28}
BAND_BYTES = 6 * 2**20
MAX_HALO = 32
CHECK_EVERY = 1024  # time steps between looks for a blow-up


def run(
    scheme: Scheme,
    fields: np.ndarray,
    n_steps: int,
    save_every: int | None,
    device: torch.device,
    compile: bool | str,
    verbose: bool = False,
) -> np.ndarray:
    """Advance `fields`, shaped ``(n_fields, n_species, *grid)``, by `n_steps` intervals.

    Returns ``(n_fields, n_frames, n_species, *grid)``. The frames are step 0, every
    `save_every`-th step and the last step; without `save_every` there is only the last.
    """
    n_frames = 1 if save_every is None else 1 + -(-n_steps // save_every)
    shape, dtype = (len(fields), n_frames, *fields.shape[1:]), float_type(fields)
    check_memory(
        math.prod(shape) * dtype.itemsize,
        f"{n_frames:,} frames of shape {fields.shape}",
        "Raise save_every, or pass fewer fields at a time.",
    )
    frames = np.empty(shape, dtype)
    saved = [n_steps] if save_every is None else [*range(0, n_steps, save_every), n_steps]
    precision = np.float32 if dtype.itemsize <= 4 and scheme.fits_float32() else np.float64
    center = scheme.law.center.reshape(-1, *[1] * (fields.ndim - 2))
    check_every = max(CHECK_EVERY // scheme.substeps, 1)

    with torch.inference_mode(), tqdm(total=len(fields) * n_steps, disable=not verbose) as bar:
        like = to_tensor([], precision, device)
        stepper = make_stepper(scheme, fields.shape, like, compile, n_steps * scheme.substeps)
        batch_size = len(stepper.fields)
        for first in range(0, len(fields), batch_size):
            batch = fields[first : first + batch_size]
            start = to_tensor(batch - center if center.any() else batch, precision, device)
            out = frames[first : first + batch_size]
            stepper.load(start)
            step = checked = 0
            for frame, target in enumerate(saved):
                while step < target:
                    stride = min(target - step, check_every)
                    stepper.advance(stride * scheme.substeps)
                    step += stride
                    bar.update(stride * len(batch))
                    # Infinity and NaN never turn finite again, so an occasional look is enough.
                    if step - checked >= check_every or step == n_steps:
                        if not _is_finite(stepper.fields[: len(batch)]):
                            raise _blow_up(stepper, start, scheme.substeps, checked, step)
                        checked = step
                if step == 0:
                    out[:, frame] = batch
                elif center.any():
                    out[:, frame] = stepper.fields[: len(batch)].numpy(force=True) + center
                else:
                    out[:, frame] = stepper.fields[: len(batch)].numpy(force=True)
    return frames


def make_stepper(
    scheme: Scheme, shape: tuple[int, ...], like: torch.Tensor, compile: bool | str, n_steps: int
) -> Stepper | BandedStepper:
    """Return a stepper for as many of the fields in `shape` as are best taken together."""
    field_bytes = math.prod(shape[1:]) * like.element_size()
    if like.device.type == "cpu" and field_bytes > 2 * BAND_BYTES and n_steps > 2:
        n_bands = -(-field_bytes // BAND_BYTES)
        # The overlap is wasted work, so it must stay a small part of a band.
        halo = min(MAX_HALO, shape[2] // n_bands // 10, n_steps)
        if halo >= min(4, n_steps):
            total = n_steps * shape[0]
            return BandedStepper(scheme, (1, *shape[1:]), like, compile, total, n_bands, halo)
    n_batches = -(-shape[0] // max(BATCH_BYTES[like.device.type] // field_bytes, 1))
    batch_shape = (-(-shape[0] // n_batches), *shape[1:])
    return Stepper(scheme, batch_shape, like, compile, n_steps * n_batches)


def _is_finite(fields: torch.Tensor) -> bool:
    return math.isfinite(fields.sum()) or bool(fields.isfinite().all())


def _blow_up(
    stepper: Stepper | BandedStepper, start: torch.Tensor, substeps: int, good: int, bad: int
) -> FloatingPointError:
    """Replay the run to find the first step that is not finite."""
    stepper.load(start)
    stepper.advance(good * substeps)
    while good < bad and _is_finite(stepper.fields[: len(start)]):
        stepper.advance(substeps)
        good += 1
    return FloatingPointError(
        f"The solution blew up at step {good}: it is no longer finite. Either the law itself "
        "diverges from this initial condition, or the time step is too long: raise substeps."
    )
