"""A lazy view of frames in the user's arrays, which shows NaN for each value that is left out."""

import math
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..._torch import float_type

CHUNK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Frames:
    """Some of the frames in `sources`, arrays ``(n, n_species, *grid)`` that lie end to end.

    It indexes like an array, and reads only the frames that are asked for.
    """

    sources: tuple[Any, ...]  # arrays, memory maps or Dask arrays
    numbers: np.ndarray  # the place of each frame in the sources
    hidden: np.ndarray | None = None  # ([n_species,] *grid): cells left out of every frame
    limits: np.ndarray | None = None  # (2, n_species): values at or beyond these are left out
    # The flat places in the sources of single values that are left out, in rising order.
    outliers: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def of(cls, *sources: Any, mask: np.ndarray | None = None) -> Self:
        return cls(sources, np.arange(sum(map(len, sources))), None if mask is None else ~mask)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.sources[0].shape[1:])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(*map(float_type, self.sources))

    @property
    def working_type(self) -> np.dtype:
        """The smallest float type, from single precision up, that holds the values exactly."""
        return np.result_type(np.float32, *(source.dtype for source in self.sources))

    def take(self, frames: Any) -> Self:
        """Return a view of some of the frames."""
        return replace(self, numbers=self.numbers[frames])

    def read(
        self, frames: Any = slice(None), cells: tuple[slice, ...] = (), dtype: Any = None
    ) -> np.ndarray:
        """Return a new array ``(n, n_species, *cells)``."""
        numbers, (_, n_species, *grid) = self.numbers[frames], self.shape
        cells = (*cells, *[slice(None)] * (len(grid) - len(cells)))
        kept = [np.arange(n)[part] for n, part in zip(grid, cells, strict=True)]
        values = np.empty((len(numbers), n_species, *map(len, kept)), dtype or self.dtype)
        first = 0
        for source in self.sources:
            places = np.flatnonzero((numbers >= first) & (numbers < first + len(source)))
            if len(places):
                rows = _as_slice(numbers[places] - first)
                values[_as_slice(places)] = np.asarray(source[rows, :, *cells])
            first += len(source)
        if self.hidden is not None:
            inside: Any = (..., *cells)
            np.copyto(values, np.nan, where=self.hidden[inside])
        if self.limits is not None:
            low, high = self.limits.reshape(2, -1, *[1] * len(grid))
            np.copyto(values, np.nan, where=(values <= low) | (values >= high))
        if len(self.outliers):
            values[self._outliers_within(numbers, kept)] = np.nan
        return values

    def compact(self) -> Any:
        """Return the frames in the quickest form that copies no more than one chunk."""
        rows = _as_slice(self.numbers)
        is_whole = self.hidden is None and self.limits is None and not len(self.outliers)
        if is_whole and isinstance(rows, slice) and len(self.sources) == 1:
            return self.sources[0][rows]
        return self.read() if self.size <= CHUNK_VALUES else self

    def __getitem__(self, key: Any) -> np.ndarray:
        frames, *rest = key if isinstance(key, tuple) else (key,)
        if frames is Ellipsis:
            return self.read()[key]
        if isinstance(frames, int | np.integer):
            return self[[frames], *rest][0]
        if rest and all(isinstance(part, slice) for part in rest):
            return self.read(frames, tuple(rest[1:]))[:, rest[0]]
        return self.read(frames)[:, *rest]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.read(dtype=dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a worker only the stretch of each source that is in use, and a map by its file."""
        size = math.prod(self.shape[1:])
        sources, outliers, numbers = [], [], self.numbers.copy()
        first = n_sent = 0
        for source in self.sources:
            is_here = (self.numbers >= first) & (self.numbers < first + len(source))
            low, high = first, first
            if is_here.any():
                low, high = self.numbers[is_here].min(), self.numbers[is_here].max() + 1
            sources.append(_by_reference(source[low - first : high - first]))
            start, stop = np.searchsorted(self.outliers, [low * size, high * size])
            outliers.append(self.outliers[start:stop] - (low - n_sent) * size)
            numbers[is_here] -= low - n_sent
            first, n_sent = first + len(source), n_sent + high - low
        return type(self), (tuple(sources), numbers, self.hidden, self.limits, np.hstack(outliers))

    def _outliers_within(
        self, numbers: np.ndarray, kept: list[np.ndarray]
    ) -> tuple[np.ndarray, ...]:
        size = math.prod(self.shape[1:])
        starts, stops = np.searchsorted(self.outliers, [numbers * size, (numbers + 1) * size])
        counts = stops - starts
        chosen = np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)
        species, *cells = np.unravel_index(self.outliers[chosen] % size, self.shape[1:])
        places = [np.repeat(np.arange(len(numbers)), counts), species]
        for n, indices, cell in zip(self.shape[2:], kept, cells, strict=True):
            place = np.full(n, -1)
            place[indices] = np.arange(len(indices))
            places.append(place[cell])
        return tuple(np.compress(np.min(places, axis=0) >= 0, places, axis=1))


def spans_of(shape: tuple[int, ...], n_values: int = CHUNK_VALUES) -> Iterator[slice]:
    """Yield slices of the first axis that each hold about `n_values` values, or else one entry."""
    step = max(n_values // math.prod(shape[1:]), 1)
    for first in range(0, shape[0], step):
        yield slice(first, min(first + step, shape[0]))


def survey(*arrays: Any) -> tuple[np.ndarray, bool]:
    """Return each species' lowest and highest value, and whether any value is NaN."""
    span = np.full((2, arrays[0].shape[1]), np.nan)
    has_nan = False
    for array in arrays:
        axes = (0, *range(2, array.ndim))
        for part in spans_of(array.shape):
            chunk = np.asarray(array[part])
            low, high = chunk.min(axes), chunk.max(axes)
            if np.isnan(low).any():
                has_nan = True
                low, high = np.fmin.reduce(chunk, axes), np.fmax.reduce(chunk, axes)
            span = np.array([np.fmin(span[0], low), np.fmax(span[1], high)], float)
    return span, has_nan


def rounding_error(dtypes: list[np.dtype], span: np.ndarray) -> np.ndarray:
    """Return each species' rounding error, from the float types that the snapshots came in."""
    steps = [np.finfo(dtype).eps / 4 for dtype in dtypes if dtype.kind == "f"]
    return float(max([np.finfo(float).eps, *steps])) * np.maximum(np.abs(span).max(axis=0), 1e-100)


def _as_slice(indices: np.ndarray) -> slice | np.ndarray:
    is_run = len(indices) and (indices[1:] - indices[:-1] == 1).all()
    return slice(int(indices[0]), int(indices[-1]) + 1) if is_run else indices


class _Mapped:
    """Pickles as the order to map part of a file again."""

    def __init__(self, view: np.ndarray, whole: np.memmap) -> None:
        start = whole.offset + view.ctypes.data - whole.ctypes.data
        self.arguments = whole.filename, view.shape, view.dtype, start, view.strides

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_again, self.arguments


def _map_again(path: str, shape: Any, dtype: Any, start: int, strides: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), start, strides)


def _by_reference(array: Any) -> Any:
    whole = array
    while isinstance(getattr(whole, "base", None), np.ndarray):
        whole = whole.base
    is_mapped = isinstance(whole, np.memmap) and isinstance(whole.base, mmap.mmap)
    # The changes to a copy-on-write map are not in its file.
    is_on_disk = is_mapped and whole.filename and whole.mode != "c" and array.size
    return _Mapped(array, whole) if is_on_disk else array
