"""Movies cut into blocks that fit in memory. The noise of two blocks counts as independent."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt

from ._gaps import fill_gaps, in_large_holes
from ._series import Series

MAX_LENGTH = 1024  # frames, or cells along an axis, since the windows are dense matrices
HOLE_RAMP = 4  # cells and frames over which the weight rises from a hole; a step would add noise


@dataclass(frozen=True)
class Block:
    """Runs of frames with the same intervals, as ``(n_runs, n_frames, n_species, *grid)``."""

    frames: torch.Tensor  # with the gaps filled
    times: np.ndarray  # (n_runs, n_frames)
    seen: np.ndarray | None  # None if every value was
    weight: torch.Tensor | None  # of each cell and interval: 0 in holes and outside the mask
    mask: np.ndarray | None
    cells: tuple[slice, ...]  # its place in the whole grid
    whole_grid: tuple[int, ...]

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.frames.shape[3:])

    @property
    def intervals(self) -> np.ndarray:
        return np.diff(self.times[0])

    def observed(self) -> np.ndarray:
        """Return the frames with NaN where nothing was seen."""
        return (
            self.frames.numpy() if self.seen is None else np.where(self.seen, self.frames, np.nan)
        )


@dataclass(frozen=True)
class Piece:
    """Where a block lies in the data. It is read only when needed, perhaps by another process."""

    runs: tuple[Series, ...]
    cells: tuple[slice, ...]

    @property
    def n_values(self) -> int:
        n_cells = math.prod(cut.stop - cut.start for cut in self.cells)
        return len(self.runs) * len(self.runs[0]) * self.runs[0].n_species * n_cells

    def read(self, mask: np.ndarray | None) -> Block:
        values = np.stack([series.read(cells=self.cells) for series in self.runs])
        times = np.array([series.times for series in self.runs])
        return block_of(
            values, times, None if mask is None else mask[self.cells], self.cells, self.runs[0].grid
        )


def block_of(
    values: np.ndarray,
    times: np.ndarray,
    mask: np.ndarray | None,
    cells: tuple[slice, ...],
    whole_grid: tuple[int, ...],
) -> Block:
    """Fill the gaps in `values`, and give no weight to those too wide to fill well."""
    seen = ~np.isnan(values)
    if seen.all():
        return Block(torch.from_numpy(values), times, None, None, mask, cells, whole_grid)
    inside = np.ones(values.shape[3:], bool) if mask is None else mask
    weights = np.empty((*times.shape, 1, *inside.shape))
    for run, weight, missing in zip(values, weights, ~seen.all(axis=2) & inside, strict=True):
        holes = in_large_holes(missing)
        distance = distance_transform_edt(~holes) if holes.any() else np.inf
        weight[:, 0] = inside * np.sin(np.pi / 2 * np.minimum(distance / HOLE_RAMP, 1)) ** 2
        for s in range(run.shape[1]):
            if missing.any():
                run[:, s] = fill_gaps(run[:, s])
            run[:, s, ~inside] = np.nanmean(run[:, s]) if inside.any() else 0
    weights = np.minimum(weights[:, 1:], weights[:, :-1])
    tensor = None if (weights == 1).all() else torch.from_numpy(weights)
    return Block(torch.from_numpy(values), times, seen, tensor, mask, cells, whole_grid)


def cut(movies: list[Series], tiled: bool, n_values: int, n_frames: int) -> list[Piece]:
    """Cover every interval of the movies with pieces of at most about `n_values` values.

    If `tiled`, frames are cut up so that a piece has room for `n_frames` of them.
    """
    alike = defaultdict(list)
    for series in movies:
        n_tiles = np.ones(len(series.grid), int)
        room = n_values / series.n_species
        while tiled and (
            (sides := series.grid / n_tiles).max() > MAX_LENGTH
            or sides.prod() * min(len(series), n_frames) > room
        ):
            n_tiles[sides.argmax()] += 1
        length = int(np.clip(room * n_tiles.prod() / math.prod(series.grid), 2, MAX_LENGTH))
        for first, last in _spans(len(series) - 1, math.ceil((len(series) - 1) / (length - 1))):
            intervals = np.diff(series.times[first : last + 1]).astype(np.float32).tobytes()
            for cells in product(*map(_spans, series.grid, n_tiles)):
                alike[cells, series.grid, intervals].append(series.part(slice(first, last + 1)))
    pieces = []
    for (spans, *_), runs in alike.items():
        tile = tuple(slice(*span) for span in spans)
        size = max(n_values // Piece(tuple(runs[:1]), tile).n_values, 1)
        pieces += [Piece(tuple(runs[i : i + size]), tile) for i in range(0, len(runs), size)]
    return pieces


def spread(pieces: list[Piece], n_values: int) -> list[Piece]:
    """Return evenly spaced pieces that hold about `n_values` values in all."""
    count = max(len(pieces) * n_values // sum(piece.n_values for piece in pieces), 1)
    if count >= len(pieces):
        return pieces
    return [pieces[i] for i in ((np.arange(count) + 0.5) * len(pieces) / count).astype(int)]


def _spans(n: int, n_parts: int) -> list[tuple[int, int]]:
    return list(pairwise(np.linspace(0, n, n_parts + 1).round().astype(int).tolist()))
