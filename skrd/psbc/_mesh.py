"""From rows of features to a state, which is ``(n_samples, channels, height, width)``.

In memory the channels come last, where torch's convolutions are fastest.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import conv2d, grid_sample, linear

TILT = 3.0  # the largest shear of an image, in units of its largest shift


class Mesh(NamedTuple):
    """The cells that U starts on: the features, or blocks of pixels that are averaged."""

    image: tuple[int, ...]  # (height, width, colours)
    grid: tuple[int, ...]  # (height, width)
    colours_first: bool  # the order of the features in a row

    def pictures(self, features: torch.Tensor) -> torch.Tensor:
        height, width, colours = self.image
        if self.colours_first:
            return features.reshape(-1, colours, height, width)
        return features.reshape(-1, height, width, colours).permute(0, 3, 1, 2)

    def restrict(self, pictures: torch.Tensor) -> torch.Tensor:
        if self.grid != self.image[:2]:
            rows, columns = (
                _overlaps(n, m).to(pictures) for n, m in zip(self.image, self.grid, strict=False)
            )
            pictures = rows @ pictures @ columns.T
        return channels_last(pictures)

    def cell_of_feature(self, grid: tuple[int, ...]) -> np.ndarray:
        """Return the cell of `grid` that each feature lies in."""
        rows, columns = (
            ((np.arange(n) + 0.5) * m / n).astype(int)
            for n, m in zip(self.image, grid, strict=False)
        )
        cells = (rows[:, None] * grid[1] + columns).ravel()
        return (np.tile if self.colours_first else np.repeat)(cells, self.image[2])


def channels_last(state: torch.Tensor) -> torch.Tensor:
    # Unlike `contiguous`, this also marks a state of one channel.
    cells = state.permute(0, 2, 3, 1)
    return cells.flatten().view(cells.shape).permute(0, 3, 1, 2)


def distort(pictures: torch.Tensor, max_shift: float, rng: np.random.RandomState) -> torch.Tensor:
    """Move each picture by a random affine map, taking the nearest pixel so that none is blurred.

    A signal is only shifted, since a stretch would change its frequencies.
    """
    n, _, height, width = pictures.shape
    limits = np.r_[np.array([[2, TILT], [TILT, 2]]) * (min(height, width) > 1), [[2, 2]]]
    maps = np.eye(3, 2) + rng.uniform(-max_shift, max_shift, (n, 3, 2)) * limits
    sources = torch.from_numpy(maps).to(pictures).mT.flatten(0, 1) @ _centres(height, width).to(
        pictures
    )
    sources = sources.view(n, 2, height, width).permute(0, 2, 3, 1)
    return grid_sample(pictures, sources, "nearest", "border", False)


@lru_cache(maxsize=1)
def _centres(height: int, width: int) -> torch.Tensor:
    """Return x, y and 1 for each pixel of a picture that spans [-1, 1]."""
    y, x = np.meshgrid(*((2 * np.arange(n) + 1) / n - 1 for n in (height, width)), indexing="ij")
    return torch.from_numpy(np.array([x.ravel(), y.ravel(), np.ones(x.size)], np.float32))


def copy_channels(state: torch.Tensor, n_channels: int) -> torch.Tensor:
    """Return `n_channels` channels, which copy those of `state` in turn."""
    if state.shape[1] == n_channels:
        return state
    return channels_last(state[:, torch.arange(n_channels, device=state.device) % state.shape[1]])


def mix(matrix: torch.Tensor, offset: torch.Tensor | None, state: torch.Tensor) -> torch.Tensor:
    """Return ``matrix @ channels + offset`` at each cell."""
    if state.shape[2:] == (1, 1):
        return linear(state.flatten(1), matrix, offset)[..., None, None]
    return conv2d(state, matrix[..., None, None], offset)


def over_cells(values: torch.Tensor, grid: tuple[int, ...]) -> torch.Tensor:
    """Repeat each value of the last axis over its run of cells, cut as by `np.array_split`."""
    if values.shape[-1] == (n_cells := math.prod(grid)):
        return values
    return values.gather(-1, _part_of_cell(values.shape, n_cells, values.device))


@lru_cache
@torch.inference_mode(False)
def _part_of_cell(shape: torch.Size, n_cells: int, device: torch.device) -> torch.Tensor:
    size, n_longer = divmod(n_cells, shape[-1])
    sizes = size + (torch.arange(shape[-1]) < n_longer)
    return torch.repeat_interleave(sizes).to(device).expand(*shape[:-1], -1)


def _overlaps(n: int, m: int) -> torch.Tensor:
    """Return the share of each of `n` pixels in each of `m` cells."""
    edges = np.linspace(0, n, m + 1)[:, None]
    return torch.from_numpy(np.diff(np.clip(np.arange(n + 1), edges[:-1], edges[1:])) * m / n)
