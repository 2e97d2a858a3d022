"""Euler rollouts on the engine: it saves frames, and watches for a blow-up."""

from collections.abc import Iterator

import numpy as np
import torch

from ..._progress import ProgressBar
from ..._torch import to_tensor
from ..integrators._euler import blow_up, is_finite
from ._batches import BandedStepper, batches
from ._scheme import Scheme
from ._stepper import Stepper

# The time steps, and the cell updates, that must both pass between looks for a blow-up.
CHECK_EVERY, CHECK_CELLS = 1024, 2**23


def roll_out(
    scheme: Scheme,
    fields: np.ndarray,
    saved: list[int],
    substeps: int,
    frames: np.ndarray,
    device: torch.device,
    compile: bool | str,
    bar: ProgressBar,
) -> None:
    """Fill `frames` with `fields` after each number of intervals in `saved`."""
    precision = np.float32 if frames.itemsize <= 4 and scheme.fits_float32() else np.float64
    n_fields, n_species, *grid = fields.shape
    center = scheme.center.reshape(-1, *[1] * len(grid))
    like, shape = to_tensor([], precision, device), (n_fields, n_species + len(scheme.maps), *grid)
    for part, stepper in batches(scheme, shape, like, compile, saved[-1] * substeps, len(saved)):
        batch, out = fields[part], frames[part]
        start = to_tensor(batch - center if center.any() else batch, precision, device)
        states = _states(stepper, scheme.with_maps(start), saved, substeps, bar)
        for frame, (step, state) in enumerate(zip(saved, states, strict=True)):
            if step == 0:
                out[:, frame] = batch
            elif center.any():
                out[:, frame] = state[:, :n_species].numpy(force=True) + center
            else:
                out[:, frame] = state[:, :n_species].numpy(force=True)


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
                if not is_finite(state):
                    raise _blow_up(stepper, start, substeps, checked, step)
                checked = step
        yield state


def _blow_up(
    stepper: Stepper | BandedStepper, start: torch.Tensor, substeps: int, good: int, bad: int
) -> FloatingPointError:
    """Replay the run to find the first step that is not finite."""
    stepper.load(start)
    stepper.advance(good * substeps)
    while good < bad and is_finite(stepper.fields):
        stepper.advance(substeps)
        good += 1
    return blow_up(good)
