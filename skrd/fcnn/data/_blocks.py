"""Movies cut into blocks that fit in memory. The noise of two blocks counts as independent."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch

from ._mending import mend
from ._series import Series

MAX_LENGTH = 1024  # frames, or cells along an axis, since the windows are dense matrices


@dataclass(frozen=True)
class Block:
    """Runs of frames with the same intervals, as ``(n_runs, n_frames, n_species, *grid)``."""

    frames: torch.Tensor  # with the gaps filled
    times: np.ndarray  # (n_runs, n_frames)
    gain: torch.Tensor  # on the noise of each value: 0 if it was not seen, and more next to a gap
    mask: np.ndarray | None
    cells: tuple[slice, ...]  # its place in the whole grid
    whole_grid: tuple[int, ...]
    number: int  # of its piece
    weight: torch.Tensor | None = None  # of each cell and interval: 0 in holes and outside the mask
    doubt: torch.Tensor | None = None  # the likely error of each filled value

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
            return None if values is None else torch.cat([values[:, i : i + n] for i in starts])

        return replace(
            self,
            times=runs(torch.from_numpy(self.times)).numpy(),
            weight=runs(self.weight, length - 1),
            **{name: runs(getattr(self, name)) for name in ("frames", "gain", "doubt")},
        )


@dataclass(frozen=True)
class Piece:
    """Where a block lies in the data. It is read only when needed, perhaps by another process."""

    runs: tuple[Series, ...]
    cells: tuple[slice, ...]
    number: int = 0

    @property
    def n_values(self) -> int:
        n_cells = math.prod(cut.stop - cut.start for cut in self.cells)
        return len(self.runs) * len(self.runs[0]) * self.runs[0].n_species * n_cells

    def activity(self) -> float:
        """Return the squared change from the first frame of its first run to the last."""
        first, last = (self.runs[0].read(end, self.cells) for end in (slice(1), slice(-1, None)))
        return float(np.nansum((last - first) ** 2))

    def read(self, mask: np.ndarray | None) -> Block:
        """Fill the gaps, and give no weight to those too wide to fill well."""
        runs = [series.read(cells=self.cells) for series in self.runs]
        values = np.stack(runs) if runs[1:] else runs[0][None]
        times = np.array([series.times for series in self.runs])
        frames, mask = torch.from_numpy(values), None if mask is None else mask[self.cells]
        ones = frames.new_ones(*values.shape[:3], *[1] * len(self.cells))
        block = Block(frames, times, ones, mask, self.cells, self.runs[0].grid, self.number)
        if not np.isnan(values.sum()):
            return block
        bounds = (series.bounds(self.cells) for series in self.runs)
        mended = [mend(run, own, mask) for run, own in zip(values, bounds, strict=True)]
        frames, gain, weight, doubt = map(
            torch.from_numpy, map(np.stack, zip(*mended, strict=True))
        )
        return replace(
            block,
            frames=frames,
            gain=gain,
            weight=None if (weight == 1).all() else weight,
            doubt=doubt if doubt.any() else None,
        )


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
    return [replace(piece, number=i) for i, piece in enumerate(pieces)]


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
