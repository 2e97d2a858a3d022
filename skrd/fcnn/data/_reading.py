"""From what the user passes to `Snapshots`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from ..._torch import as_array
from ..._validation import check_integer, check_option, check_real, check_shape, check_spacing
from ...pde import check_mask
from ._frames import Frames, spans_of, survey
from ._labelled import (
    EVEN_SPACING,
    Labels,
    grid_last,
    is_labelled,
    labels_of,
    read_labelled,
    refuse_uneven_coordinate,
    split_movies,
    time_dimension,
)
from ._layout import Layout, detect_layout
from ._mistakes import refuse_colours, refuse_time_last
from ._snapshots import Recording, Snapshots, Stack
from ._times import is_interval, movie_times, pair_times


@dataclass
class Reader:
    """Reads data as the regressor's parameters describe it.

    The first data fixes `layout` and `labels`, and later data is read in the same way.
    """

    dx: Any = None
    dt: Any = None
    ndim: int | None = None
    grid_shape: Any = None
    n_species: int = 1
    mask: Any = None
    nan_policy: str = "raise"
    layout: Layout | None = None
    labels: Labels = Labels()  # noqa: RUF009 - it is immutable
    usual_dt: float = 1.0  # where neither `dt` nor any times give the interval

    def __post_init__(self) -> None:
        self.n_species = check_integer(self.n_species, "n_species")
        self.nan_policy = check_option(self.nan_policy, "nan_policy", ("raise", "omit"))
        if self.dt is not None:
            self.dt = check_real(self.dt, "dt")
        if self.ndim is not None:
            self.ndim = check_integer(self.ndim, "ndim", maximum=3)
        if self.grid_shape is not None:
            self.grid_shape = check_shape(self.grid_shape, "grid_shape")

    def read(self, X: Any, y: Any = None, times: Any = None) -> Snapshots:
        """Return the pairs `X` and `y`, or without `y` the movie or list of movies `X`."""
        snapshots = self._read_movies(X, times) if y is None else self._read_pairs(X, y, times)
        has_nan = snapshots.has_gaps
        if snapshots.mask is not None and self.nan_policy == "raise":
            has_nan = any(_has_nan_inside(part.recording.frames) for part in snapshots.parts)
        check_values(snapshots.span, has_nan, "X" if y is None else "X or y", self.nan_policy)
        if has_nan and y is not None:  # X alone would give a span
            _, after, _ = next(snapshots.hops())
            check_values(*survey(after), "y", self.nan_policy)
        return snapshots

    def arrange(
        self, data: Any, name: str, batch_first: bool = False
    ) -> tuple[Any, Callable[[np.ndarray], np.ndarray]]:
        """Return fields with their last axes in the law's order, and a function that undoes that.

        After a fit on an xarray movie, xarray is read by name, and a plain array is taken to lie
        as that movie did. The function takes arrays with further axes in front, and with
        `batch_first` leaves the axis of a batch before those of a field.
        """
        labels, order = self.labels, np.zeros(0, int)
        if labels.names and is_labelled(data) and set(labels.names) <= set(data.dims):
            labels = labels_of(data, labels.names)
            check_spacings_agree(labels, self.labels, self.dx)
            dims, data = data.dims, grid_last(data, labels.names)
            order = np.array([data.dims.index(dim) for dim in dims])
            if batch_first and self.layout:
                n_batch = len(order) - self.layout.ndim - (self.layout.n_species > 1)
                order = order[np.argsort(order >= n_batch, kind="stable")]
        array = as_lazy(data, name)
        if array.ndim < len(labels.order):
            labels = Labels()

        def undo(result: np.ndarray) -> np.ndarray:
            lead = result.ndim - len(order)
            return labels.restore(result).transpose(*range(lead), *(lead + order))

        return labels.orient(array), undo

    def on_grid(self, data: Any, name: str) -> np.ndarray:
        """Return a mask or a constant, with its axes in the law's order."""
        return np.asarray(self.arrange(data, name)[0])

    def _read_pairs(self, X: Any, y: Any, times: Any) -> Snapshots:
        if times is None:
            refuse_uneven_coordinate(X, y)
        before, after = self.arrange(X, "X")[0], self.arrange(y, "y")[0]
        if before.size == 0:
            check_array(before, allow_nd=True)  # scikit-learn's own words for this
        if after.shape == (*before.shape[:1], 1) != before.shape and self.n_species == 1:
            after = column_or_1d(after, warn=True)
        if self.layout is None:
            self.layout = detect_layout(before, after, self.ndim, self.grid_shape, self.n_species)
        before, after = self.layout.read_pairs(before, after)
        if self.layout.kind == "patches" and self.mask is not None:
            raise ValueError("Patches lie nowhere on the grid, so mask cannot apply. Pass fields.")
        mask = self._mask(before.shape[2:])
        bounds = (
            np.array([[0, self.dt or self.usual_dt]])
            if times is None
            else pair_times(times, len(before))
        )
        stack = Stack(before, after, bounds, mask)
        dtypes = [before.dtype, after.dtype]
        return self._snapshots([stack], np.diff(bounds).ravel(), mask, dtypes, times is not None)

    def _read_movies(self, X: Any, times: Any) -> Snapshots:
        movies = [part for movie in self._as_list(X) for part in split_movies(movie)]
        is_nested = np.iterable(times) and np.ndim(next(iter(times), 0)) == 1
        if is_nested and len(times) != len(movies):
            raise ValueError(
                f"Without y, expected times with one entry for each frame, or one such array for "
                f"each of the {len(movies)} movies; got {len(times)} arrays."
            )
        recordings, is_timed, mask = [], [], None
        for movie, given in zip(movies, times if is_nested else [times] * len(movies), strict=True):
            frames, instants = self._read_movie(movie, given)
            is_timed.append(instants is not None)
            if instants is None:
                instants = (self.dt or self.usual_dt) * np.arange(len(frames))
            mask, follows = self._mask(frames.shape[2:]), np.arange(len(frames)) > 0
            recordings.append(Recording(Frames.of(frames, mask=mask), instants, follows))
        if any(is_timed) and not all(is_timed):
            raise ValueError("Only some of the movies have a time coordinate. Pass times for all.")
        intervals = np.concatenate([np.diff(recording.times) for recording in recordings])
        dtypes = [recording.frames.sources[0].dtype for recording in recordings]
        return self._snapshots(recordings, intervals, mask, dtypes, all(is_timed))

    def _as_list(self, X: Any) -> list[Any]:
        """Tell a list of movies from one movie, which may be a list of frames."""
        if not (isinstance(X, list | tuple) and X):
            return [X]
        shapes = {item.shape if hasattr(item, "shape") else np.shape(item) for item in X}
        n_axes = len(self.grid_shape or range(self.ndim or 2)) + (self.n_species > 1)
        if self.layout:
            n_axes = self.layout.ndim + (self.layout.n_species > 1)
        is_many = len(shapes) > 1 or len(shapes.pop()) > n_axes or time_dimension(X[0])
        return list(X) if is_many else [X]

    def _read_movie(self, movie: Any, times: Any) -> tuple[Any, np.ndarray | None]:
        """Return the frames ``(n, n_species, *grid)``, and their times if those are known."""
        ndim, n_species, labels = self.ndim, self.n_species, self.labels
        if time_dimension(movie):
            movie, coordinate, n_species, labels = read_labelled(movie)
            times = coordinate if times is None and self.dt is None else times
            ndim = len(labels.names)
            self._adopt(labels, n_species)
        array = as_lazy(movie, "X")
        times = None if times is None else movie_times(times, array.shape)
        if self.layout is None:
            if ndim is None and self.grid_shape is None:
                refuse_colours(array.shape, n_species)
            self.layout = _movie_layout(array.shape, ndim, self.grid_shape, n_species)
            if times is None and not labels.names and self.layout.ndim == 2:
                refuse_time_last(array)
        layout = self.layout
        n_axes = 2 if layout.kind == "rows" else 1 + (layout.n_species > 1) + layout.ndim
        if array.ndim != n_axes or len(array) < 2 or layout.kind == "patches":
            species = f"{layout.n_species}, " * (layout.n_species > 1)
            raise ValueError(
                f"Unless X is a movie of at least 2 frames, in the layout (time, {species}"
                f"{', '.join('xyz'[: layout.ndim])}), FCNNRegressor requires y to be passed, but "
                f"the target y is None and X has shape {array.shape}. Set ndim and n_species to "
                "match, and pass several movies as a list."
            )
        return labels.orient(layout.read(array)), times

    def _adopt(self, labels: Labels, n_species: int) -> None:
        """Take the labels of the first movie, and hold the others to them."""
        ndim = len(labels.names)
        expected = (self.ndim or ndim, n_species if self.n_species == 1 else self.n_species)
        if (found := (ndim, n_species)) != (self.layout[1:3] if self.layout else expected):
            raise ValueError(
                f"The dimensions of the movie give (ndim, n_species) = {found}, which contradicts "
                "the parameters or another movie. Name the dimension of the species 'species'."
            )
        if self.layout is None:
            self.labels = labels
        elif self.labels.names:
            check_spacings_agree(labels, self.labels, self.dx)

    def _mask(self, grid: tuple[int, ...]) -> np.ndarray | None:
        if self.mask is None:
            return None
        if isinstance(self.mask, str):
            raise ValueError(f"mask must be an array of booleans; got {self.mask!r}.")
        return check_mask(self.on_grid(self.mask, "mask"), grid)

    def _snapshots(
        self, parts: list[Any], intervals: np.ndarray, mask: Any, dtypes: Any, has_times: bool
    ) -> Snapshots:
        assert self.layout is not None
        dt, is_even = self.dt or self.usual_dt, True
        if has_times:
            is_even = bool(is_interval(intervals, np.median(intervals)).all())
            dt = float(np.mean(intervals) if is_even else np.median(intervals))
        spacing = [step or 1.0 for step in self.labels.spacing] or 1.0
        dx = check_spacing(spacing if self.dx is None else self.dx, self.layout.ndim)
        if (is_patches := self.layout.kind == "patches") and not is_even:
            raise ValueError("Patches fit one step, so their times must be evenly spaced.")
        n_species = self.layout.n_species
        return Snapshots(
            tuple(parts), dx, dt, mask, n_species, dtypes, is_even, has_times, is_patches
        )


def as_lazy(data: Any, name: str) -> Any:
    """Return real numbers as an array, but leave a Dask array unread."""
    data = data.data if is_labelled(data) else data
    if hasattr(data, "__dask_graph__") and getattr(data, "dtype", np.dtype("O")).kind in "biuf":
        return data
    return as_array(data, name)


def check_values(span: np.ndarray, has_nan: bool, name: str, nan_policy: str) -> None:
    """Refuse the result of a `survey` if it shows values that cannot be used."""
    if has_nan and nan_policy != "omit":
        raise ValueError(
            f"{name} holds NaN. If those cells were not observed, set nan_policy='omit'. If NaN "
            "means that nothing is there, fill them with 0: np.nan_to_num(u)."
        )
    if not np.isfinite(span).all():
        raise ValueError(f"{name} holds infinity, is empty, or has a species that is all NaN.")


def check_spacings_agree(labels: Labels, first: Labels, dx: Any) -> None:
    """Refuse coordinates that differ from the first movie's, unless `dx` overrides them both."""
    steps = np.array([labels.spacing, first.spacing])
    if dx is None and (steps.all(axis=0) & (np.ptp(steps, axis=0) > EVEN_SPACING * steps[1])).any():
        raise ValueError(
            f"The coordinates of X are {labels.spacing} apart, but the law's grid has "
            f"{first.spacing}. Interpolate onto one spacing, or forecast with skrd.simulate."
        )


def _movie_layout(
    shape: tuple[int, ...], ndim: int | None, grid_shape: Any, n_species: int
) -> Layout:
    if grid_shape is None:
        return Layout("fields", ndim or 2, n_species, ())
    blank = np.broadcast_to(0.0, shape)
    return detect_layout(blank, blank, ndim, grid_shape, n_species)


def _has_nan_inside(frames: Frames) -> bool:
    assert frames.hidden is not None
    chunks = (frames.read(part) for part in spans_of(frames.shape))
    return any((np.isnan(chunk) & ~frames.hidden).any() for chunk in chunks)
