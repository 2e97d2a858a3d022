"""The one pass over a recording, tile by tile, from which the screen decides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from ._bad_frames import energies
from ._frames import Frames
from ._outliers import find_spikes
from ._snapshots import Recording
from ._yardsticks import NEARBY, USUAL

TILE_CELLS, TILE_VALUES = 2**15, 2**20  # of one species
SHARED_VALUES = 2**24  # fewer take less time than sending them to workers


class Tile(NamedTuple):
    """Some frames and cells of a recording. It is read with a halo, for their neighbours."""

    own: tuple[slice, ...]  # (frames, *cells)

    @property
    def padded(self) -> tuple[slice, ...]:
        return tuple(slice(max(own.start - NEARBY, 0), own.stop + NEARBY) for own in self.own)

    def cut(self, frames: Frames) -> Frames:
        """Return a view that pickles as the tile alone."""
        block, *cells = self.padded
        inside: Any = (..., *cells)
        return replace(
            frames.take(block),
            sources=tuple(source[inside] for source in frames.sources),
            hidden=None if frames.hidden is None else frames.hidden[inside],
        )


@dataclass
class Profile:
    """What the pass learns. All that it says of frames is said without their wild values."""

    outliers: np.ndarray  # the flat places of single wild values among the frames
    defective: np.ndarray  # (n_species, *grid): the pixels that are usually wild in space
    spans: np.ndarray  # (n, 2, n_species): each frame's lowest and highest value
    piles: np.ndarray  # (n, 2, n_species): how many values equal each
    steps: np.ndarray  # (n - 1, n_scales, n_species): its distances to the next


def profile_of(recording: Recording, n_jobs: int | None = None) -> Profile:
    """Read the recording once. The tiles, and so the result, do not depend on `n_jobs`."""
    frames = recording.frames
    tiles = list(_tiles(frames.shape))
    jobs = ((tile.cut(frames), recording.follows[tile.padded[0]], tile) for tile in tiles)
    results = (
        Parallel(n_jobs, return_as="generator")(delayed(_survey)(*job) for job in jobs)
        if frames.size > SHARED_VALUES
        else (_survey(*job) for job in jobs)
    )
    n, n_species = frames.shape[:2]
    outliers, times_wild = [], np.zeros(frames.shape[1:], np.int32)
    spans, piles = np.full((n, 2, n_species), np.nan), np.zeros((n, 2, n_species), int)
    sums: dict[int, np.ndarray] = {}
    for tile, (in_space, in_both, span, pile, energy) in zip(tiles, results, strict=True):
        block = tile.own[0]
        np.add.at(times_wild, tuple(in_space.T[1:]), 1)
        outliers.append(np.ravel_multi_index(tuple(in_both.T), frames.shape))
        old = spans[block].copy()
        spans[block, 0], spans[block, 1] = (
            np.fmin(old[:, 0], span[:, 0]),
            np.fmax(old[:, 1], span[:, 1]),
        )
        piles[block] = piles[block] * (old == spans[block]) + pile * (span == spans[block])
        earlier = sums.get(block.start, 0 * energy)
        n_scales = min(earlier.shape[1], energy.shape[1])
        sums[block.start] = earlier[:, :n_scales] + energy[:, :n_scales]
    total = np.concatenate(list(sums.values()))
    defective = times_wild >= max((1 - USUAL) * n, 2)
    places = np.sort(np.concatenate(outliers))
    places = places[~defective.ravel()[places % defective.size]]
    steps = np.sqrt(total[:, 1:] / np.where(total[:, :1], total[:, :1], np.nan))
    return Profile(places, defective, spans, piles, steps)


def _tiles(shape: tuple[int, ...]) -> Iterator[Tile]:
    n_frames, _, *grid = shape
    counts = [1] * len(grid)
    while math.prod(sides := np.divide(grid, counts)) > TILE_CELLS:
        counts[np.argmax(sides)] += 1
    counts.insert(0, math.ceil(n_frames * math.prod(sides) / TILE_VALUES))
    cuts = [
        [slice(*ends) for ends in pairwise(np.linspace(0, n, count + 1).astype(int).tolist())]
        for n, count in zip((n_frames, *grid), counts, strict=True)
    ]
    return map(Tile, product(*cuts))


def _survey(frames: Frames, follows: np.ndarray, tile: Tile) -> tuple[np.ndarray, ...]:
    values = frames.read(dtype=frames.working_type)
    corner = np.array([part.start for part in tile.padded])
    low, high = np.array([(own.start, own.stop) for own in tile.own]).T - corner
    found: tuple[list[np.ndarray], ...] = [], []
    for s in range(values.shape[1]):
        for kind, places in zip(found, find_spikes(values[:, s], follows), strict=True):
            values[:, s][tuple(places.T)] = np.nan
            is_own = ((places >= low) & (places < high)).all(axis=1)
            kind.append(np.insert(places[is_own] + corner, 1, s, axis=1))
    movie = values[low[0] : high[0] + 1, :, *map(slice, low[1:], high[1:])]
    own, axes = movie[: high[0] - low[0]], tuple(range(2, movie.ndim))
    extremes = [side.reduce(own, axes, keepdims=True) for side in (np.fmin, np.fmax)]
    piles = [(own == extreme).sum(axes, np.int32) for extreme in extremes]
    return (
        *map(np.concatenate, found),
        np.stack(extremes, 1).reshape(len(own), 2, -1),
        np.stack(piles, 1),
        energies(np.subtract(movie[1:], movie[:-1], dtype=float)),
    )
