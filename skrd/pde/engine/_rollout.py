"""The driver behind every forecast: it saves frames, and watches for a blow-up."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from ..._progress import ProgressBar
from ..._torch import float_type, to_tensor
from ..._validation import check_memory
from ._batches import BandedStepper, batches
from ._scheme import Scheme
from ._stepper import Stepper

# The time steps, and the cell updates, that must both pass between looks for a blow-up.
CHECK_EVERY, CHECK_CELLS = 1024, 2**23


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
    total_steps = n_steps * scheme.substeps

    with (
        torch.inference_mode(),
        ProgressBar(total=len(fields) * n_steps, disable=not verbose) as bar,
    ):
        like = to_tensor([], precision, device)
        for part, stepper in batches(scheme, fields.shape, like, compile, total_steps, n_frames):
            batch, out = fields[part], frames[part]
            start = to_tensor(batch - center if center.any() else batch, precision, device)
            states = _states(stepper, start, saved, scheme.substeps, bar)
            for frame, (step, state) in enumerate(zip(saved, states, strict=True)):
                if step == 0:
                    out[:, frame] = batch
                elif center.any():
                    out[:, frame] = state.numpy(force=True) + center
                else:
                    out[:, frame] = state.numpy(force=True)
    return frames


def _states(
    stepper: Stepper | BandedStepper,
    start: torch.Tensor,
    saved: list[int],
    substeps: int,
    bar: ProgressBar,
) -> Iterator[torch.Tensor]:
    """Yield the state after each number of intervals in `saved`."""
    stepper.load(start)
    check_every = max(CHECK_CELLS // start.numel(), CHECK_EVERY, substeps) // substeps
    state, step, checked = start, 0, 0
    for target in saved:
        while step < target:
            stride = min(target - step, check_every)
            stepper.advance(stride * substeps)
            state, step = stepper.fields, step + stride
            bar.update(stride * len(start))
            # Infinity and NaN never turn finite again, so an occasional look is enough.
            if step - checked >= check_every or step == saved[-1]:
                if not _is_finite(state):
                    raise _blow_up(stepper, start, substeps, checked, step)
                checked = step
        yield state


def _is_finite(fields: torch.Tensor) -> bool:
    return math.isfinite(fields.sum()) or bool(fields.isfinite().all())


def _blow_up(
    stepper: Stepper | BandedStepper, start: torch.Tensor, substeps: int, good: int, bad: int
) -> FloatingPointError:
    """Replay the run to find the first step that is not finite."""
    stepper.load(start)
    stepper.advance(good * substeps)
    while good < bad and _is_finite(stepper.fields):
        stepper.advance(substeps)
        good += 1
    return FloatingPointError(
        f"The solution blew up at step {good}: it is no longer finite. Either the law itself "
        "diverges from this initial condition, or the time step is too long: raise substeps."
    )
