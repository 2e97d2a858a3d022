"""A forecast beside a true law or a measured movie, and their difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from numpy.typing import ArrayLike

from .._validation import check_integer
from ..fcnn import FCNNRegressor
from ..fcnn._forecast import Forecaster
from ..fcnn.data._times import movie_times
from ..pde import Equation
from ._common import (
    Units,
    draw_field,
    label,
    label_values,
    panel_shape,
    plane,
    signed_colors,
    value_colors,
)
from ._data import as_shown, check_species, read_fields, read_snapshots, shown_axes

PANEL = 1.9  # inches along the side of a square panel, which a colour bar's label also needs


class RolloutDisplay:
    """Frames of a forecast and, if `truth` is given, of that and of their difference.

    Attributes
    ----------
    forecast, truth : ndarray of shape (n_frames, *grid)
        What is drawn; `truth` may be `None`. Of a 3-D field, the middle slice along z is shown.
        Cells outside the mask, or with no value in any frame that was given, are NaN and blank.
    times : ndarray of shape (n_frames,)
    is_observed : bool
        Whether `truth` is labelled as a measured movie, or as the solution of the true law.
    figure_, axes_
        The matplotlib objects, after `plot`.
    """

    def __init__(
        self,
        forecast: np.ndarray,
        truth: np.ndarray | None,
        times: np.ndarray,
        dx: np.ndarray,
        name: str = "u",
        units: tuple[str, str, str] = ("", "", ""),
        is_observed: bool = True,
        dims: Sequence[str] = "xyz",
    ) -> None:
        self.forecast, self.truth, self.times = forecast, truth, times
        self.dx, self.name, self.units = dx, name, Units(*units)
        self.is_observed, self.dims = is_observed, dims

    @classmethod
    def from_estimator(
        cls,
        estimator: FCNNRegressor,
        X: ArrayLike,
        n_steps: int | None = None,
        *,
        times: ArrayLike | None = None,
        truth: Equation | ArrayLike | None = None,
        save_every: int | None = None,
        species: int = 0,
        units: tuple[str, str, str] = ("", "", ""),
    ) -> Self:
        """Forecast one field `X` and plot the result.

        Parameters
        ----------
        estimator : FCNNRegressor
            A fitted regressor.
        X : array-like of shape ([n_species,] *grid)
            The initial condition.
        n_steps : int, optional
            Intervals to forecast.
        times : array-like, optional
            In place of `n_steps`, the time of each frame, of which `X` is the first. An observed
            movie needs neither if it is evenly spaced, or is xarray with a time coordinate.
        truth : Equation or array-like, optional
            The true law, run on the estimator's scheme, or an observed movie that starts at `X`.
        save_every : int, optional
            Steps between the frames that are kept. By default about 40 frames are.
        species : int, default=0
            Which one to show.
        units : tuple of str
            The units of length, time and value, for the labels.
        """
        name, fields = check_species(estimator, species), read_fields(estimator, X, "X")
        if len(fields) > 1:
            raise ValueError(f"Expected one initial condition; got {len(fields)}. Pass X[0].")
        is_observed = not isinstance(truth, Equation | None)
        instants, observed = _schedule(estimator, n_steps, times, truth if is_observed else None)
        if observed is not None and observed.shape[1:] != fields.shape[1:]:
            shapes = observed.shape[2:], fields.shape[2:]
            raise ValueError(f"Expected truth on the grid of X; got the grids {shapes}.")
        last = len(instants) - 1
        every = (
            max(last // 40, 1) if save_every is None else check_integer(save_every, "save_every")
        )
        steps = [*range(0, last, every), last]
        start, forecaster = estimator._start_from(fields)

        def run(forecaster: Forecaster) -> np.ndarray:
            later = instants[steps] - instants[0]
            return forecaster.run_to(start, later, instants[0])[0, :, species]

        forecast, frames, unseen = run(forecaster), None, np.isnan(fields[0, species])
        if observed is not None:
            frames = observed.take(steps).read()[:, species]
            unseen &= np.isnan(frames).all(axis=0)
        elif isinstance(truth, Equation):
            if truth.n_species != fields.shape[1]:
                raise ValueError(f"Expected a true law of {fields.shape[1]} species; got {truth}.")
            frames = run(_OtherLaw(forecaster.estimate, forecaster.options, truth))
        outside, (dx, dims) = unseen | np.isnan(forecast[0]), shown_axes(estimator)
        return cls(
            as_shown(estimator, np.where(outside, np.nan, forecast)),
            None if frames is None else as_shown(estimator, np.where(outside, np.nan, frames)),
            instants[steps],
            dx,
            name,
            units,
            is_observed,
            dims,
        ).plot()

    def plot(self, n_columns: int = 5) -> Self:
        """Draw evenly spaced frames as a strip."""
        spaced = np.linspace(0, len(self.times) - 1, check_integer(n_columns, "n_columns"))
        chosen = np.unique(spaced.round().astype(int))
        rows, is_line = self._rows(chosen), self.forecast.ndim == 2
        width, height = self._panel_size()
        self.figure_, self.axes_ = plt.subplots(
            len(rows),
            len(chosen),
            figsize=(width * len(chosen) + 2, height * len(rows) + 0.8),
            sharex=True,
            sharey="row",
            squeeze=False,
            layout="constrained",
        )
        for axes, (title, frames, colors) in zip(self.axes_, rows, strict=True):
            for ax, frame in zip(axes, frames, strict=True):
                artist = draw_field(ax, frame, self.dx, colors, self.units, self.dims)
                ax.label_outer()
            label_values(axes, artist, is_line, title)
        for ax, index in zip(self.axes_[0], chosen, strict=True):
            ax.set_title(self._time_label(index))
        return self

    def animate(self, interval: float = 80) -> FuncAnimation:
        """Return all the frames as an animation, `interval` milliseconds apart."""
        rows, is_line = self._rows(np.arange(len(self.times))), self.forecast.ndim == 2
        width, height = self._panel_size()
        size = ((1.3 * width + 1.8) * len(rows), 1.3 * height + 0.9)
        figure, axes = plt.subplots(1, len(rows), figsize=size, squeeze=False, layout="constrained")
        artists = []
        for ax, (title, frames, colors) in zip(axes[0], rows, strict=True):
            artists.append(draw_field(ax, frames[0], self.dx, colors, self.units, self.dims))
            label_values([ax], artists[-1], is_line, title)

        def show(index: int) -> list[Any]:
            figure.suptitle(self._time_label(index))
            for artist, (_, frames, _) in zip(artists, rows, strict=True):
                if is_line:
                    artist.set_ydata(frames[index])
                else:
                    artist.set_data(plane(frames[index], self.dims))
            return artists

        return FuncAnimation(figure, show, len(self.times), interval=interval)

    def _rows(self, chosen: np.ndarray) -> list[tuple[str, np.ndarray, dict[str, Any]]]:
        """Return the label, the chosen frames and the colours of each row."""

        def title(text: str) -> str:
            return label(text, self.units.value, "\n")

        forecast = self.forecast[chosen]
        if self.truth is None:
            return [(title(f"forecast {self.name}"), forecast, value_colors(forecast))]
        truth, source = self.truth[chosen], "observed" if self.is_observed else "true"
        colors = value_colors(np.stack([forecast, truth]))
        return [
            (title(f"forecast {self.name}"), forecast, colors),
            (title(f"{source} {self.name}"), truth, colors),
            (title(f"forecast - {source}"), forecast - truth, signed_colors(forecast - truth)),
        ]

    def _panel_size(self) -> tuple[float, float]:
        stretch = panel_shape(self.forecast.shape[1:], self.dx, self.dims) ** 0.5
        return PANEL / stretch, PANEL * max(stretch, 1)

    def _time_label(self, index: int) -> str:
        return label(f"t = {self.times[index]:.3g} {self.units.time}".strip(), "")


@dataclass(frozen=True)
class _OtherLaw(Forecaster):
    """Runs another law on an estimate's grid, with its scheme."""

    other: Equation

    @property
    def law(self) -> Equation:  # type: ignore[override]
        return self.other


def _schedule(
    estimator: FCNNRegressor, n_steps: int | None, times: Any, movie: Any
) -> tuple[np.ndarray, Any]:
    """Return the time of each frame, and the frames of any observed movie, not yet read."""
    if n_steps is not None and times is not None:
        raise ValueError("times takes the place of n_steps. Leave one of them out.")
    if n_steps is not None:
        times = estimator.dt_ * np.arange(check_integer(n_steps, "n_steps") + 1)
    if movie is None and times is None:
        raise ValueError("Say how far to forecast, with n_steps, times or an observed movie.")
    if movie is None:
        return movie_times(times, (np.size(times),)), None
    # With n_steps, a movie's own coordinate still says when its frames were taken.
    snapshots = read_snapshots(estimator, movie, None, times if n_steps is None else None)
    series, *others = snapshots.series
    if others:
        raise ValueError(f"Expected one movie as truth; got {len(snapshots.series)}.")
    if n_steps is not None and len(series) != n_steps + 1:
        raise ValueError(f"Expected truth with {n_steps + 1} frames; got {len(series)}.")
    return series.times, series.frames
