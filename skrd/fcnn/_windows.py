"""Local averages in space and time: the weak form of the fit.

Averaging both sides of an equation leaves it true, while the noise that a second difference
amplifies is averaged away. Along a movie, the noise of inner frames nearly cancels as well.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

WIDTHS = (0, 0.7, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # standard deviations, in cells
FRAMES_PER_WIDTH = 12


@dataclass(frozen=True)
class _Band:
    """Weighted sums along one axis: one for each row of the matrix."""

    matrix: torch.Tensor

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, n: int) -> "_Band":
        keep = (columns >= 0) & (columns < n) & (weights > 0)
        indices = torch.from_numpy(np.stack([rows[keep], columns[keep]]))
        size = (int(rows.max()) + 1, n)
        matrix = torch.sparse_coo_tensor(
            indices, torch.from_numpy(weights[keep]), size, check_invariants=False
        )
        return cls(matrix.to_dense() if n <= 512 else matrix.coalesce())

    def apply(self, field: torch.Tensor, axis: int) -> torch.Tensor:
        moved = field.movedim(axis, 0)
        result = self.matrix @ moved.reshape(len(moved), -1)
        return result.reshape(-1, *moved.shape[1:]).movedim(0, axis)


class Windows:
    """Averages fields ``(n_pairs, ..., *grid)`` under overlapping windows.

    `margins` are the cells to leave out at both ends of each axis, and `mask` is 0 at any others.
    """

    def __init__(
        self,
        chain_lengths: Sequence[int],
        grid: Sequence[int],
        width: float,
        margins: Sequence[int],
        mask: torch.Tensor | None = None,
        taper: bool = True,
    ) -> None:
        self.width, self._mask = width, mask
        self._time = _time_band(chain_lengths, width)
        self._space = [
            _space_band(n, width, margin, taper) for n, margin in zip(grid, margins, strict=True)
        ]
        n_times = sum(chain_lengths) if self._time is None else len(self._time.matrix)
        self.size = n_times * math.prod(len(band.matrix) for band in self._space)

    def __call__(self, field: torch.Tensor) -> torch.Tensor:
        if self._mask is not None:
            field = field * (self._mask if field.ndim == self._mask.ndim else self._mask[:, 0])
        for axis, band in enumerate(self._space[::-1], 1):
            field = band.apply(field, -axis)
        return field if self._time is None else self._time.apply(field, 0)


def independent_samples(residual: torch.Tensor) -> float:
    """Return how many independent values an averaged residual ``(n_times, n_species, ...)`` has."""
    squares = residual**2
    total = float(squares.sum())
    if total == 0:
        return residual.numel()
    # A residual that lives on a few fronts says nothing about the cells between them.
    count = min(3 * total**2 / float((squares**2).sum()), residual.numel())
    for axis in (0, *range(2, residual.ndim)):
        n, length = residual.shape[axis], 1.0
        for lag in range(1, min(n, 50)):
            pairs = residual.narrow(axis, 0, n - lag) * residual.narrow(axis, lag, n - lag)
            if (correlation := float(pairs.sum()) / total) < 0.05:
                break
            length += 2 * correlation
        count /= length
    return max(count, 1.0)


def _space_band(n: int, width: float, margin: int, taper: bool) -> _Band:
    inner = n - 2 * margin
    width = min(width, inner / 6)
    n_windows = min(math.ceil(inner / max(1.5 * width, 1)), inner)
    centers = margin + (np.arange(n_windows)[:, None] + 0.5) * inner / n_windows - 0.5
    reach = math.ceil(4 * width)
    columns = centers.round().astype(int) + np.arange(-reach, reach + 1)
    weights = np.exp(-0.5 * ((columns - centers) / max(width, 1e-3)) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    # A window that is cut off would leave a second difference of the noise unaveraged.
    depth = np.minimum(columns - margin, n - margin - 1 - columns) + 1
    ramp = 1 + 2 * width * taper
    weights *= np.sin(np.pi / 2 * np.clip(depth / ramp, 0, 1)) ** 2
    return _Band.of(np.indices(columns.shape)[0], columns, weights, n)


def _time_band(chain_lengths: Sequence[int], width: float) -> _Band | None:
    windows: list[tuple[np.ndarray, ...]] = []
    first = 0
    for n in chain_lengths:
        length = max(min(round(FRAMES_PER_WIDTH * width), n // 2), 1)
        n_windows = math.ceil((n - length) / max(length / 4, 1)) + 1
        weights = np.sin(np.pi * np.arange(1, length + 1) / (length + 1)) ** 2
        for start in np.linspace(first, first + n - length, n_windows).round().astype(int):
            rows = np.full(length, len(windows))
            windows.append((rows, start + np.arange(length), weights / weights.sum()))
        first += n
    if all(len(rows) == 1 for rows, _, _ in windows):
        return None
    rows, columns, weights = map(np.concatenate, zip(*windows, strict=True))
    return _Band.of(rows, columns, weights, first)
