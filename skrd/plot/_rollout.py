"""A forecast beside a true law or a measured movie, and their difference."""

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
    panel_shape,
    plane,
    read_fields,
    signed_colors,
    value_colors,
)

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
    ) -> None:
        self.forecast, self.truth, self.times = forecast, truth, times
        self.dx, self.name, self.units = dx, name, Units(*units)
        self.is_observed = is_observed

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
            The true law, run on the estimator's scheme, or an observed movie of
            ``n_steps + 1`` frames.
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
        movie = estimator.rollout(X, n_steps, every).reshape(shape)
        forecast = movie[:, species]
        steps = np.array([*range(0, n_steps, every), n_steps])
        frames, unseen = None, np.isnan(fields[0, species])
        if isinstance(truth, Equation):
            frames = _solve_like(estimator, truth, movie[0], n_steps, every).reshape(shape)[
                :, species
            ]
        elif truth is not None:
            observed = read_fields(estimator, truth, "truth", species)
            if observed.shape != (expected := (n_steps + 1, *fields.shape[1:])):
                raise ValueError(
                    f"Expected truth with {expected[0]} frames like X; got {np.shape(truth)}."
                )
            frames = observed[steps, species]
            unseen &= np.isnan(frames).all(axis=0)
        outside = unseen | np.isnan(forecast[0])
        return cls(
            np.where(outside, np.nan, forecast),
            None if frames is None else np.where(outside, np.nan, frames),
            steps * estimator.dt_,
            estimator.dx_,
            estimator.equation_.species[species],
            units,
            is_observed=not isinstance(truth, Equation),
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
                artist = draw_field(ax, frame, self.dx, colors, self.units)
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
            artists.append(draw_field(ax, frames[0], self.dx, colors, self.units))
            label_values([ax], artists[-1], is_line, title)

        def show(index: int) -> list[Any]:
            figure.suptitle(self._time_label(index))
            for artist, (_, frames, _) in zip(artists, rows, strict=True):
                if is_line:
                    artist.set_ydata(frames[index])
                else:
                    artist.set_data(plane(frames[index]))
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
        stretch = panel_shape(self.forecast.shape[1:], self.dx) ** 0.5
        return PANEL / stretch, PANEL * max(stretch, 1)

    def _time_label(self, index: int) -> str:
        return label(f"t = {self.times[index]:.3g} {self.units.time}".strip(), "")


def _solve_like(
    estimator: FCNNRegressor, law: Equation, start: np.ndarray, n_steps: int, save_every: int
) -> np.ndarray:
    """Run another law as the estimator runs its own, from the first frame of its forecast."""
    outside = np.isnan(start[0])  # a forecast fills the gaps in X, and is NaN outside the mask
    return simulate(
        law,
        start[0] if len(start) == 1 else start,
        n_steps,
        dx=estimator.dx_.tolist(),
        dt=estimator.dt_,
        boundary=estimator.boundary_,
        mask=~outside if outside.any() else None,
        substeps=estimator.substeps_,
        space_order=estimator.space_order_,
        save_every=save_every,
        device=estimator.device,
        compile=estimator.compile,
    )
