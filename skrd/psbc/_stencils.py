"""Explicit transport: each cell takes a weighted mean of its neighbours, onto a coarser mesh.

The weights are positive and sum to 1, so the state stays in [0, 1]. Their centre of mass is a
drift, and their spread a diffusion.
"""

import math
from typing import NamedTuple

import torch
from torch.nn.functional import conv2d, pad

from ._mesh import mix

FINAL_CELLS = 8  # at most, along each axis
PADDING = {"neumann": "replicate", "reflect": "reflect", "periodic": "circular"}


class Stage(NamedTuple):
    """The shape of one step."""

    n_channels: int  # that differ; the others are still copies of these
    grid: tuple[int, ...]  # after the transport
    stencil: tuple[int, ...]  # (sources, height, width); () for implicit diffusion
    stride: tuple[int, ...]


def plan_stages(image: tuple[int, ...], n_steps: int, n_channels: int) -> list[Stage]:
    """Share the halvings of the mesh among the steps, with the earlier ones taking more."""
    grid, colours = image[:2], image[2]
    halvings = [max(math.ceil(math.log2(n / FINAL_CELLS)), 0) for n in grid]
    # A stencil along a line can be longer for the same work.
    reach = 4 if min(grid) == 1 else 1
    stages = []
    for step in range(n_steps):
        stride = tuple(2 ** ((count + n_steps - 1 - step) // n_steps) for count in halvings)
        # Pixels are read more widely, since they have no neighbours mixed in yet.
        radii = [reach * (s if step == 0 else max(s // 2, 1)) for s in stride]
        size = [2 * min(radius, n - 1) + 1 for radius, n in zip(radii, grid, strict=True)]
        # The finest mesh costs the most, and a few pixels need only a few channels.
        saving = 1 if step or n_steps == 1 or grid == (1, 1) else 4 if colours == 1 else 2
        width = n_channels // saving if n_channels % (8 * saving) == 0 else n_channels
        grid = tuple(-(-n // s) for n, s in zip(grid, stride, strict=True))
        stages.append(Stage(width, grid, (1 if step else colours, *size), stride))
    return stages


def transport(
    stencils: torch.Tensor, stride: tuple[int, ...], boundary: str, state: torch.Tensor
) -> torch.Tensor:
    """Apply one stencil for each new channel, to all colours or to the channel that it copies."""
    if state.shape[2:] == (1, 1) == stencils.shape[2:]:  # a table, where a convolution is slow
        shares = stencils[..., 0, 0]
        return (
            mix(shares, None, state) if len(shares.T) == state.shape[1] else state * stencils[:, 0]
        )
    down, across = margin = stencils.shape[2] // 2, stencils.shape[3] // 2
    if boundary != "absorbing":
        state, margin = pad(state, (across, across, down, down), PADDING[boundary]), (0, 0)
    if stencils.shape[1] == state.shape[1]:
        return conv2d(state, stencils, None, stride, margin)
    # One stencil for each channel at a time is twice as fast as several.
    copies = [
        conv2d(state, group, None, stride, margin, groups=len(group))
        for group in stencils.split(state.shape[1])
    ]
    return torch.cat(copies, dim=1) if len(copies) > 1 else copies[0]
