"""The fixed source field that a fit has projected out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ..families import Model
from ..stats._windows import Side
from ._residual import Residual
from ._weak_form import WeakForm


def fixed_source(residuals: Sequence[Residual], model: Model) -> np.ndarray:
    """Return ``(u(T) - u(0) - ∫ rate dt) / T`` for each species, within the band of the signal."""
    total, duration = 0.0, 0.0
    for residual in residuals:
        block = residual.block
        form = WeakForm(block, residual.noises, residual.windows)
        rates = model.law.rate(block.frames.flatten(0, 1), form.grid(model)).view(
            block.frames.shape
        )
        explained = torch.tensordot(
            torch.from_numpy(form.quadrature.sum(axis=0)), rates, ([0], [1])
        )
        total += (block.frames[:, -1] - block.frames[:, 0] - explained).sum(dim=0)
        duration += len(block.times) * block.intervals.sum()
    source = torch.as_tensor(total / duration)
    if block.mask is not None:
        return (source * torch.from_numpy(block.mask)).numpy()
    windows = replace(residual.windows, ends=((Side(0, False),) * 2,) * len(block.grid))
    return windows.to_cells(windows.in_space(source), block.grid).numpy()
