"""A forecast beside the truth and the error."""

from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from numpy.typing import ArrayLike

from .._validation import check_integer
from ..fcnn import FCNNRegressor
from ..pde import Equation, simulate
from ._common import (
    Units,
    draw_field,
    label,
    label_values,
    plane,
    read_fields,
    signed_colors,
    value_colors,
)


class RolloutDisplay:
    """Frames of a forecast and, if the truth is given, of that and of the error.

    Attributes
    ----------
    forecast, truth : ndarray of shape (n_frames, *grid)
        What is drawn; `truth` may be `None`. Of a 3-D field, the middle slice along z is shown.
    times : ndarray of shape (n_frames,)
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
    ) -> None:
        self.forecast, self.truth, self.times = forecast, truth, times
        self.dx, self.name, self.units = dx, name, Units(*units)

    @classmethod
    def from_estimator(
        cls,
        estimator: FCNNRegressor,
        X: ArrayLike,
        n_steps: int,
        *,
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
        n_steps : int
            Intervals to forecast.
        truth : Equation or array-like, optional
            The true law, run on the estimator's scheme, or a movie of ``n_steps + 1`` frames.
        save_every : int, optional
            Steps between the frames that are kept. By default about 40 frames are.
        species : int, default=0
            Which one to show.
        units : tuple of str
            The units of length, time and value, for the labels.
        """
        fields = read_fields(estimator, X, "X", species)
        if len(fields) > 1:
            raise ValueError(f"Expected one initial condition; got {len(fields)}. Pass X[0].")
        every = (
            max(check_integer(n_steps, "n_steps") // 40, 1) if save_every is None else save_every
        )
        shape = (-1, *fields.shape[1:])
        forecast = estimator.rollout(X, n_steps, every).reshape(shape)[:, species]
        steps = np.array([*range(0, n_steps, every), n_steps])
        frames = None
        if isinstance(truth, Equation):
            scheme: dict[str, Any] = {
                "dx": estimator.dx_,
                "dt": estimator.dt_,
                "boundary": estimator.boundary_,
            }
            movie = simulate(
                truth, X, n_steps, substeps=estimator.substeps_, save_every=every, **scheme
            )
            frames = movie.reshape(shape)[:, species]
        elif truth is not None:
            movie = read_fields(estimator, truth, "truth", species)
            if movie.shape != (expected := (n_steps + 1, *fields.shape[1:])):
                raise ValueError(
                    f"Expected truth with {expected[0]} frames like X; got {np.shape(truth)}."
                )
            frames = movie[steps, species]
        name = estimator.equation_.species[species]
        return cls(forecast, frames, steps * estimator.dt_, estimator.dx_, name, units).plot()

    def plot(self, n_columns: int = 5) -> Self:
        """Draw evenly spaced frames as a strip."""
        rows, is_line = self._rows(), self.forecast.ndim == 2
        chosen = np.unique(
            np.linspace(0, len(self.times) - 1, check_integer(n_columns, "n_columns"))
            .round()
            .astype(int)
        )
        size = (1.9 * len(chosen) + 1.6, 1.9 * len(rows) + 0.8)
        self.figure_, self.axes_ = plt.subplots(
            len(rows),
            len(chosen),
            figsize=size,
            sharex=True,
            sharey="row",
            squeeze=False,
            layout="compressed",
        )
        for axes, (title, frames, colors) in zip(self.axes_, rows, strict=True):
            for ax, frame in zip(axes, frames[chosen], strict=True):
                artist = draw_field(ax, frame, self.dx, colors, self.units)
                ax.label_outer()
            label_values(axes, artist, is_line, title)
        for ax, index in zip(self.axes_[0], chosen, strict=True):
            ax.set_title(self._time_label(index))
        return self

    def animate(self, interval: float = 80) -> FuncAnimation:
        """Return all the frames as an animation, `interval` milliseconds apart."""
        rows, is_line = self._rows(), self.forecast.ndim == 2
        figure, axes = plt.subplots(
            1, len(rows), figsize=(4 * len(rows), 3.4), squeeze=False, layout="constrained"
        )
        artists = []
        for ax, (title, frames, colors) in zip(axes[0], rows, strict=True):
            artists.append(draw_field(ax, frames[0], self.dx, colors, self.units))
            label_values([ax], artists[-1], is_line, title)

        def show(index: int) -> list[Any]:
            figure.suptitle(self._time_label(index))
            for artist, (_, frames, _) in zip(artists, rows, strict=True):
                if is_line:
                    artist.set_ydata(frames[index])
                else:
                    artist.set_data(plane(frames[index]).T)
            return artists

        return FuncAnimation(figure, show, len(self.times), interval=interval)

    def _rows(self) -> list[tuple[str, np.ndarray, dict[str, Any]]]:
        def title(text: str) -> str:
            return label(text, self.units.value)

        if self.truth is None:
            return [(title(f"forecast {self.name}"), self.forecast, value_colors(self.forecast))]
        colors, error = (
            value_colors(np.stack([self.forecast, self.truth])),
            self.forecast - self.truth,
        )
        return [
            (title(f"forecast {self.name}"), self.forecast, colors),
            (title(f"true {self.name}"), self.truth, colors),
            (title("error"), error, signed_colors(error)),
        ]

    def _time_label(self, index: int) -> str:
        return label(f"t = {self.times[index]:.3g} {self.units.time}".strip(), "")
