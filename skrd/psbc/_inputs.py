"""From features to the initial state: the grid that they lie on, their scale, and the mesh."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from .._torch import to_tensor
from .._validation import check_shape, is_keyword

MARGIN = 0.01  # 0 and 1 are fixed points, from which no reaction could move a feature
MAX_MESH = 16  # cells along an image's axis, with coarsen="auto"
MIN_NEIGHBOUR_CORRELATION = 0.03
N_PLACEMENTS = 64


def find_image_shape(
    X: np.ndarray, image_shape: Any, given: tuple[int, ...]
) -> tuple[int, ...] | None:
    """Return ``(height, width[, colours])``, or `None` if the features are a plain row."""
    if image_shape is None:
        return None
    if not is_keyword(image_shape):
        shape = check_shape(image_shape, "image_shape")
        if len(shape) < 2 or math.prod(shape) != X.shape[1] or given not in (shape, X.shape[1:]):
            raise ValueError(
                f"image_shape must be (height, width) or (height, width, colours) and match the "
                f"samples, which have shape {given}; got {image_shape!r}."
            )
        return shape
    if len(given) > 1:
        return given
    side = math.isqrt(X.shape[1])
    return (side, side) if side**2 == X.shape[1] and side > 4 and _is_smooth(X, side) else None


def _is_smooth(X: np.ndarray, side: int) -> bool:
    """Whether neighbours along both axes correlate more than cells half a row apart.

    Pixels do. The columns of a table do not, and those of a time series only along one axis.
    """
    images = X[:: max(len(X) // 1000, 1)].reshape(-1, side, side).astype(float)
    images = (images - images.mean(axis=0)) / (images.std(axis=0) + 1e-300)
    shifts = [(1, 0), (0, 1), (0, side // 2)]
    down, across, far = (np.sum(images * np.roll(images, shift, (1, 2))) for shift in shifts)
    return bool(min(down, across) - max(far, 0) > MIN_NEIGHBOUR_CORRELATION * np.sum(images**2))


class Scaling(NamedTuple):
    """``clip((x - low) / span, 0, 1) * gain + offset``."""

    low: np.ndarray
    span: np.ndarray
    gain: float
    offset: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, is_image: bool, center: bool) -> "Scaling":
        low, high = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
        spans, whole = (high - low)[high > low], high.max() - low.min()
        # Pixels share one scale, unless something like StandardScaler has given each its own.
        if (is_image or center) and len(spans) and np.median(spans) > 0.5 * whole:
            low, high = np.full_like(low, low.min()), np.full_like(high, high.max())
        # A feature that is constant so far may yet vary in a later chunk of `partial_fit`.
        span = np.where(high > low, high - low, np.maximum(np.abs(low), 1))
        if center:
            return cls(low, span, 0.5, 0.5 - 0.5 * (X.mean(axis=0, dtype=float) - low) / span)
        return cls(low, span, 1 - 2 * MARGIN, np.full_like(low, MARGIN))

    def __call__(self, X: np.ndarray, device: torch.device) -> torch.Tensor:
        # Single precision would lose the digits of values like 1e9 ± 1 before they are shifted.
        dtype = np.float32 if X.dtype.itemsize <= 2 or X.dtype == np.float32 else np.float64
        low, span = (to_tensor(array, dtype, device) for array in (self.low, self.span))
        unit = (to_tensor(X, dtype, device) - low).div_(span).clamp_(0, 1).float()
        return unit.mul_(self.gain).add_(to_tensor(self.offset, np.float32, device))


class Mesh(NamedTuple):
    """The cells that U lives on: the features, or blocks of pixels that are averaged."""

    image: tuple[int, ...]  # (height, width, colours); a plain row is (n_features, 1, 1)
    grid: tuple[int, ...]  # (height, width)

    @classmethod
    def of(
        cls, image_shape: tuple[int, ...] | None, n_features: int, coarsen: int | None
    ) -> "Mesh":
        image = (*(image_shape or (n_features,)), 1, 1)[:3]
        if coarsen is None:
            limit = max(image[:2]) if image_shape is None else MAX_MESH
            return cls(image, tuple(-(-n // -(-n // limit)) for n in image[:2]))
        return cls(image, tuple(-(-n // coarsen) for n in image[:2]))

    @property
    def n_cells(self) -> int:
        return math.prod(self.grid)

    def restrict(
        self, features: torch.Tensor, placements: list[torch.Tensor] | None = None
    ) -> torch.Tensor:
        """Average rows of features onto the mesh, as ``(colours, height, width, n_samples)``.

        `placements` are each sample's averaging matrices for the two axes, to move its image.
        """
        images = features.view(-1, *self.image).permute(0, 3, 1, 2)
        if placements is not None:
            images = placements[0][:, None] @ images @ placements[1][:, None].mT
        elif self.grid != self.image[:2]:
            rows, columns = (
                _overlaps(n, np.linspace(0, n, m + 1)[None]).to(features)
                for n, m in zip(self.image, self.grid, strict=False)
            )
            images = rows[0] @ images @ columns[0].T
        return images.permute(1, 2, 3, 0)

    def random_placements(self, max_shift: float, rng: np.random.RandomState) -> list[torch.Tensor]:
        """Return, for each axis, averaging matrices whose two ends are moved at random."""
        placements = []
        for n, m in zip(self.image, self.grid, strict=False):
            shift, stretch = rng.uniform(-max_shift * n, max_shift * n, (2, N_PLACEMENTS, 1))
            edges = np.linspace(0, n, m + 1) + shift + stretch * np.linspace(-1, 1, m + 1)
            placements.append(_overlaps(n, edges).float())
        return placements

    def cell_of_feature(self) -> np.ndarray:
        rows, columns = (
            ((np.arange(n) + 0.5) * m / n).astype(int)
            for n, m in zip(self.image, self.grid, strict=False)
        )
        return np.repeat((rows[:, None] * self.grid[1] + columns).ravel(), self.image[2])


def spread_channels(colours: torch.Tensor, n_channels: int) -> torch.Tensor:
    """Start each channel from a copy of the features, taking the colours in turn."""
    if n_channels == 1:
        return colours
    colours = colours.contiguous()
    if len(colours) == 1:
        return colours.expand(n_channels, -1, -1, -1)
    return colours[torch.arange(n_channels) % len(colours)]


def _overlaps(n: int, edges: np.ndarray) -> torch.Tensor:
    """Return the share of each of `n` pixels in the cells between `edges`; end pixels run on."""
    bounds = np.r_[-np.inf, np.arange(1, n), np.inf]
    lengths = np.diff(np.clip(bounds, edges[:, :-1, None], edges[:, 1:, None]))
    return torch.from_numpy(lengths / lengths.sum(axis=-1, keepdims=True))
