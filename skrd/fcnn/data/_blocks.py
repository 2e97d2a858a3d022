"""Movies cut into blocks that fit in memory. The noise of two blocks counts as independent."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt, uniform_filter

from ._gaps import fill_gaps, in_large_holes
from ._series import Series

MAX_LENGTH = 1024  # frames, or cells along an axis, since the windows are dense matrices
HOLE_RAMP = 4  # cells and frames over which the weight rises from a hole; a step would add noise


@dataclass(frozen=True)
class Block:
    """Runs of frames with the same intervals, as ``(n_runs, n_frames, n_species, *grid)``."""

    frames: torch.Tensor  # with the gaps filled
    times: np.ndarray  # (n_runs, n_frames)
    gain: torch.Tensor  # on the noise of each value: 0 if it was not seen, and more next to a gap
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

    @property
    def is_even(self) -> bool:
        return np.allclose(self.intervals, self.intervals[0], atol=0)

    def shortened(self, n_values: int, n_frames: int) -> "Block":
        """Return its first, middle and last `n_frames`, if it holds far more than `n_values`."""
        length = max(n_values // (3 * self.frames[:, 0].numel()), n_frames)
        if not self.is_even or 3 * length >= self.times.shape[1]:
            return self
        starts = np.linspace(0, self.times.shape[1] - length, 3).astype(int)

        def runs(values: Any, n: int = length) -> Any:
            return np.concatenate([values[:, start : start + n] for start in starts])

        weight = None if self.weight is None else torch.from_numpy(runs(self.weight, length - 1))
        frames, gain = (torch.from_numpy(runs(values)) for values in (self.frames, self.gain))
        return replace(self, frames=frames, times=runs(self.times), gain=gain, weight=weight)


@dataclass(frozen=True)
class Piece:
    """Where a block lies in the data. It is read only when needed, perhaps by another process."""

    runs: tuple[Series, ...]
    cells: tuple[slice, ...]

    @property
    def n_values(self) -> int:
        n_cells = math.prod(cut.stop - cut.start for cut in self.cells)
        return len(self.runs) * len(self.runs[0]) * self.runs[0].n_species * n_cells

    def activity(self) -> float:
        """Return the squared change from the first frame of its first run to the last."""
        first, last = (self.runs[0].read(end, self.cells) for end in (slice(1), slice(-1, None)))
        return float(np.nansum((last - first) ** 2))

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
    seen, frames = ~np.isnan(values), torch.from_numpy(values)
    if seen.all():
        ones = frames.new_ones(*values.shape[:3], *[1] * len(cells))
        return Block(frames, times, ones, None, mask, cells, whole_grid)
    inside = np.ones(values.shape[3:], bool) if mask is None else mask
    nearest = distance_transform_edt(~inside, return_distances=False, return_indices=True)
    weights, gains = np.empty((*times.shape, 1, *inside.shape)), seen.astype(float)
    for run, weight, gain in zip(values, weights, gains, strict=True):
        run[:] = run[(..., *nearest)]  # so that the outside brings no edge of its own
        holes = in_large_holes(np.isnan(run).any(axis=1))
        distance = distance_transform_edt(~holes) if holes.any() else np.inf
        weight[:, 0] = inside * np.sin(np.pi / 2 * np.minimum(distance / HOLE_RAMP, 1)) ** 2
        for s in range(run.shape[1]):
            # A filled value repeats the noise of its neighbours, so each of those counts for more.
            share = uniform_filter((np.isnan(run[:, s]) & ~holes) * 1.0, HOLE_RAMP + 1)
            gain[:, s] /= 1 - share.clip(max=0.5)
            run[:, s] = fill_gaps(run[:, s])
    weights = np.minimum(weights[:, 1:], weights[:, :-1])
    ramp = None if (weights == 1).all() else torch.from_numpy(weights)
    return Block(frames, times, torch.from_numpy(gains), ramp, mask, cells, whole_grid)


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


def pilot_of(pieces: list[Piece], n_values: int) -> list[Piece]:
    """Return pieces of about `n_values` values in all: the busiest, and others evenly spaced."""
    count = round(len(pieces) * n_values / sum(piece.n_values for piece in pieces))
    if count >= len(pieces):
        return pieces
    sample = pieces[:: len(pieces) // MAX_LENGTH + 1]
    busiest = max(sample, key=lambda piece: piece.activity())
    others = [piece for piece in pieces if piece is not busiest]
    places = ((np.arange(count - 1) + 0.5) * len(others) / max(count - 1, 1)).astype(int)
    return [busiest, *(others[i] for i in places)]


def _spans(n: int, n_parts: int) -> list[tuple[int, int]]:
    return list(pairwise(np.linspace(0, n, n_parts + 1).round().astype(int).tolist()))
