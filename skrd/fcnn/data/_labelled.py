"""xarray movies, read by the names of their dimensions and by their coordinates."""

from typing import Any, NamedTuple

import numpy as np

from ._times import as_times, is_interval

TIME_NAMES = ("time", "t", "times", "frame", "frames")
SPECIES_NAMES = ("species", "channel", "c", "component", "variable", "field")
MOVIE_NAMES = ("movie", "replicate", "experiment", "series", "sample", "well", "run")
EVEN_SPACING = 0.01  # of a cell: how far a rounded coordinate may lie from an even grid


class Labels(NamedTuple):
    """How the grid axes of the user's movie lie in those of the law; built-in types only."""

    names: tuple[str, ...] = ()  # of the law's axes
    order: tuple[int, ...] = ()  # the place of each among the user's grid axes
    falling: tuple[int, ...] = ()  # the law's axes whose coordinate fell
    spacing: tuple[float, ...] = ()  # of the coordinates, and 0 where there was none

    def orient(self, array: Any) -> Any:
        """Return a view of an array, whose last axes are the user's grid, in the law's order."""
        if not self.order:
            return array
        lead = array.ndim - len(self.order)
        array = array.transpose(*range(lead), *(lead + axis for axis in self.order))
        return self._flip(array)

    def restore(self, array: np.ndarray) -> np.ndarray:
        """Undo `orient`."""
        lead = array.ndim - len(self.order)
        return self._flip(array).transpose(
            *range(lead), *(lead + np.argsort(self.order).astype(int))
        )

    def _flip(self, array: Any) -> Any:
        steps = (-1 if axis in self.falling else 1 for axis in range(len(self.order)))
        return array[..., *(slice(None, None, step) for step in steps)]


def is_labelled(data: Any) -> bool:
    return hasattr(data, "dims") and hasattr(data, "coords") and hasattr(data, "dtype")


def time_dimension(data: Any) -> Any:
    """Return the name of the dimension that is time, or `None` if no label says so."""
    if not is_labelled(data):
        return None
    dated = (name for name in data.dims if data[name].dtype.kind in "mM")
    return _named(data, TIME_NAMES) or next(dated, None)


def split_movies(data: Any) -> list[Any]:
    """Return the movies that lie along a dimension of replicates, or else the one movie."""
    name = _named(data, MOVIE_NAMES) if time_dimension(data) else None
    return [data.isel({name: i}) for i in range(data.sizes[name])] if name else [data]


def read_labelled(movie: Any) -> tuple[Any, Any, int, Labels]:
    """Return ``(n_frames, [n_species,] *grid)``, any times, the number of species and labels.

    The grid is still in the user's order.
    """
    time, species = time_dimension(movie), _named(movie, SPECIES_NAMES)
    if species and movie.sizes[species] == 1:
        movie, species = movie.isel({species: 0}), None
    movie = movie.transpose(time, *[species] * bool(species), ...)
    space = [str(name) for name in movie.dims[1 + bool(species) :]]
    lettered = [name for name in space if name.lower() in ("x", "y", "z")]
    if not 1 <= len(space) <= 3 or 0 < len(lettered) < len(space):
        raise ValueError(
            f"The dimensions {movie.dims} cannot be told apart. Rename them to 'time', 1 to 3 of "
            "'x', 'y' and 'z', and 'species' or 'replicate' for any other."
        )
    # A coordinate that only counts the frames says nothing about time.
    is_timed = time in movie.coords and not (
        str(time).lower().startswith("frame") and movie[time].dtype.kind in "iu"
    )
    labels = labels_of(movie, tuple(sorted(space, key=str.lower) if lettered else space))
    times = movie[time].values if is_timed else None
    return movie.data, times, movie.sizes[species] if species else 1, labels


def grid_last(data: Any, names: tuple[str, ...]) -> Any:
    """Move any species dimension, and then those of the grid, to the end."""
    species = _named(data, SPECIES_NAMES)
    return data.transpose(..., *[species] * bool(species), *(d for d in data.dims if d in names))


def refuse_uneven_coordinate(X: Any, y: Any) -> None:
    """Refuse pairs, which are read by position, if their labels show that `dt` cannot be one."""
    time = time_dimension(X)
    if time and time == time_dimension(y) and X.shape == y.shape and time in X.coords:
        intervals = np.abs(np.diff(as_times(np.c_[X[time].values, y[time].values])))
        if intervals.size and not is_interval(intervals, intervals.flat[0]).all():
            raise ValueError(
                f"The coordinate {time!r} shows uneven intervals from X to y. Pass the whole movie "
                "without y, so that its coordinates are read, or pass times."
            )


def labels_of(data: Any, names: tuple[str, ...]) -> Labels:
    """Return the labels of an array that has the dimensions `names`."""
    given = [name for name in data.dims if name in names]
    steps = [_step(data[name]) if name in data.coords else 0.0 for name in names]
    falling = tuple(axis for axis, step in enumerate(steps) if step < 0)
    return Labels(names, tuple(map(given.index, names)), falling, tuple(map(abs, steps)))


def _named(data: Any, names: tuple[str, ...]) -> Any:
    return next((dim for name in names for dim in data.dims if str(dim).lower() == name), None)


def _step(coordinate: Any) -> float:
    places = as_times(coordinate.values, f"The coordinate {coordinate.name!r}")
    even, step = np.linspace(places[0], places[-1], max(len(places), 2), retstep=True)
    if np.abs(places - even).max() > EVEN_SPACING * abs(step):
        raise ValueError(
            f"The coordinate {coordinate.name!r} is not evenly spaced, and a grid must be. "
            "Interpolate the movie onto an even grid."
        )
    return float(step)
