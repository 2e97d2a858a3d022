"""The one pass over a recording, tile by tile, from which the screen decides."""

import math
from dataclasses import replace
from itertools import islice, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from ._frames import Frames, spans_of
from ._outliers import CACHED_VALUES, find_spikes
from ._snapshots import Recording
from ._yardsticks import ENOUGH, N_SAMPLED, NEARBY

TILE_CELLS, TILE_VALUES = 2**18, 2**23
THUMBNAIL_VALUES = 2**19  # a very long movie gets fewer blocks, to stay near this
SHARED_VALUES = 2**24  # fewer take less time than sending them to workers

Box = tuple[slice, ...]


class Steps(NamedTuple):
    """The change d from each frame to the next, over the cells that both show."""

    sums: np.ndarray  # (n, 4, n_species): of 1, d², d⁴, and the squared differences of d in a row
    thumbnails: np.ndarray  # (n, n_species, n_blocks): the mean of d in each block of cells

    @property
    def sizes(self) -> np.ndarray:
        """The root mean squares ``(n, 3, n_species)`` in cells, between neighbours and in blocks.

        Neighbours show noise that a fast change hides, and blocks show a change that noise hides.
        """
        means = self.sums[:, 1::2] / np.where(self.sums[:, :1], self.sums[:, :1], np.nan)
        blocks = np.ma.masked_invalid(self.thumbnails**2).mean(axis=2).filled(np.nan)
        return np.sqrt(np.concatenate([means, blocks[:, None]], axis=1))

    @property
    def is_widespread(self) -> np.ndarray:
        """Whether enough cells share the change, by Satterthwaite's 3 (Σ d²)² / Σ d⁴."""
        return 3 * self.sums[:, 1] ** 2 > ENOUGH * self.sums[:, 2]


class Profile(NamedTuple):
    """What the pass learns. The frames' own figures leave out their wild values."""

    spikes: np.ndarray  # the flat places among the frames that are wild in space alone
    outliers: np.ndarray  # those that are wild in space and time
    spans: np.ndarray  # (n, 2, n_species): each frame's lowest and highest value
    piles: np.ndarray  # (n, 2, n_species): how many values equal each
    sums: np.ndarray  # the n - 1 `Steps`
    thumbnails: np.ndarray


def profile_of(recording: Recording, n_jobs: int | None = None) -> Profile:
    """Read the recording once. The tiles, and so the result, do not depend on `n_jobs`."""
    frames = recording.frames
    n, n_species, *grid = frames.shape
    patches = _boxes(grid, TILE_CELLS / n_species)
    stretches = _boxes([n], TILE_VALUES * len(patches) * n / frames.size)
    jobs = (
        (_cut(frames, _with_halo(tile)), recording.follows[_with_halo(tile)[0]], tile, frames.shape)
        for tile in (stretch + patch for stretch in stretches for patch in patches)
    )
    results = (
        Parallel(n_jobs, return_as="generator")(delayed(_profile)(*job) for job in jobs)
        if frames.size > SHARED_VALUES
        else (_profile(*job) for job in jobs)
    )
    parts = []
    for _ in stretches:
        spikes, outliers, spans, piles, sums, thumbnails = zip(
            *islice(results, len(patches)), strict=True
        )
        ends = extremes(np.array(spans), np.array(piles))
        parts.append(
            (np.hstack(spikes), np.hstack(outliers), *ends, sum(sums), np.dstack(thumbnails))
        )
    return Profile._make(map(np.concatenate, zip(*parts, strict=True)))


def extremes(spans: np.ndarray, piles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the span and the piles of a whole, from those of its parts along the first axis."""
    span = np.stack([np.fmin.reduce(spans[..., 0, :]), np.fmax.reduce(spans[..., 1, :])], -2)
    return span, np.sum(piles * (spans == span), axis=0)


def steps_of(movie: np.ndarray, n_blocks: float = N_SAMPLED) -> Steps:
    """Return the steps of frames ``(n, n_species, *grid)``."""
    n, n_species, *grid = movie.shape
    edges = _edges(grid, math.prod(grid) / n_blocks)

    def binned(field: np.ndarray) -> np.ndarray:
        for axis in reversed(range(len(grid))):
            field = np.add.reduceat(field, edges[axis][:-1], 2 + axis, float)
        return field.reshape(*field.shape[:2], -1)

    full, parts = binned(np.ones((1, 1, *grid), bool)), [*spans_of(movie[1:].shape, CACHED_VALUES)]
    steps = Steps(np.empty((n - 1, 4, n_species)), np.empty((n - 1, n_species, full.size)))
    buffers = np.zeros((3, *movie[parts[0] if parts else slice(0)].shape))
    for part in parts:
        change, squares, detail = fields = buffers[:, : part.stop - part.start]
        np.subtract(movie[1:][part], movie[part], change, dtype=float)
        np.subtract(change[..., 1:], change[..., :-1], detail[..., 1:])
        counts = full
        if np.isnan(change.max()):
            counts = full - binned(is_gap := np.isnan(change))
            change[is_gap] = detail[np.isnan(detail)] = 0
        np.square(change, squares)
        rows = fields.reshape(*fields.shape[:3], 1, -1)
        steps.sums[part, 0] = counts.sum(axis=2)
        steps.sums[part, 1:] = (rows @ rows.swapaxes(3, 4))[..., 0, 0].swapaxes(0, 1)
        steps.thumbnails[part] = binned(change) / np.where(counts, counts, np.nan)
    return steps


def _boxes(shape: list[int], size: float) -> list[Box]:
    return list(product(*([slice(*ends) for ends in pairwise(own)] for own in _edges(shape, size))))


def _edges(shape: list[int], size: float) -> list[list[int]]:
    """Return, for each axis, the cuts into boxes of equal sides and of at most `size` cells."""
    counts = [1] * len(shape)
    while math.prod(sides := [n / k for n, k in zip(shape, counts, strict=True)]) > max(size, 1):
        counts[sides.index(max(sides))] += 1
    return [[i * n // k for i in range(k + 1)] for n, k in zip(shape, counts, strict=True)]


def _with_halo(tile: Box) -> Box:
    return tuple(slice(max(own.start - NEARBY, 0), own.stop + NEARBY) for own in tile)


def _cut(frames: Frames, tile: Box) -> Frames:
    """Return a view that pickles as this tile alone."""
    cells: Any = (..., *tile[1:])
    return replace(
        frames.take(tile[0]),
        sources=tuple(source[cells] for source in frames.sources),
        hidden=None if frames.hidden is None else frames.hidden[cells],
    )


def _profile(frames: Frames, follows: np.ndarray, tile: Box, shape: tuple[int, ...]) -> Profile:
    """Return the profile of one tile of a movie of this shape, given its frames with their halo."""
    values = frames.read(dtype=frames.working_type)
    corner = np.array([part.start for part in _with_halo(tile)])
    low, high = np.array([(own.start, own.stop) for own in tile]).T - corner
    found: tuple[list[np.ndarray], ...] = [], []
    for s in range(shape[1]):
        for kind, places in zip(found, find_spikes(values[:, s], follows), strict=True):
            values[:, s][tuple(places.T)] = np.nan
            frame, *cell = (places[((places >= low) & (places < high)).all(axis=1)] + corner).T
            kind.append(np.ravel_multi_index((frame, s, *cell), shape))
    movie, n = values[low[0] : high[0] + 1, :, *map(slice, low[1:], high[1:])], high[0] - low[0]
    axes = tuple(range(2, movie.ndim))
    ends = [side.reduce(movie[:n], axes, keepdims=True) for side in (np.fmin, np.fmax)]
    spans = np.stack(ends, 1, dtype=float).reshape(n, 2, -1)
    bounds = np.arange(n * shape[1] + 1) * movie[0, 0].size
    ranks = [np.searchsorted(np.flatnonzero(movie[:n] == end), bounds) for end in ends]
    piles = np.diff(ranks).reshape(2, n, -1).swapaxes(0, 1)
    n_blocks = np.clip(THUMBNAIL_VALUES / shape[0] / shape[1], ENOUGH, N_SAMPLED)
    spikes, outliers = map(np.concatenate, found)
    return Profile(spikes, outliers, spans, piles, *steps_of(movie, n_blocks))
