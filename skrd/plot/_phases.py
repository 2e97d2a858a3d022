"""A classifier's thresholds, and a sample separating into phases."""

import math
from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._torch import as_array
from .._validation import check_integer
from ..psbc import PSBCClassifier
from ._common import label, signed_colors

N_STENCILS = 16


class WeightsDisplay:
    """The thresholds α and β at each step, as distances from 1/2, and an image's stencils.

    Attributes
    ----------
    alpha, beta : ndarray of shape (n_steps, rows, columns)
        What is drawn: one channel's image if there is a weight for each cell of an image, and
        else all channels against the partitions. One weight for each channel is drawn as bars.
    stencils : list of ndarray of shape (n, height, width)
        The first stencils of each step, summed over colours; empty unless images are moved by them.
    figure_, axes_
        The matplotlib objects, after `plot`.
    """

    def __init__(
        self,
        alpha: np.ndarray,
        beta: np.ndarray,
        axis_names: Sequence[tuple[str, str]],
        stencils: Sequence[np.ndarray] = (),
    ) -> None:
        self.alpha, self.beta, self.axis_names, self.stencils = alpha, beta, axis_names, stencils

    @classmethod
    def from_estimator(
        cls, estimator: PSBCClassifier, *, channel: int = 0, output: int = 0
    ) -> Self:
        """Plot a fitted classifier; with more than two classes, `output` is the class's number."""
        check_is_fitted(estimator)
        check_integer(channel, "channel", 0, estimator.alpha_.shape[1] - 1)
        check_integer(output, "output", 0, estimator.beta_.shape[1] - 1)
        maps, names, grid = [], [], estimator.mesh_shape_
        for weights in (estimator.alpha_, estimator.beta_[:, output]):
            if min(grid) > 1 and weights.shape[2] == math.prod(grid):
                maps.append(weights[:, channel].reshape(-1, *grid))
                names.append(("column", f"row (channel {channel})"))
            else:
                maps.append(weights)
                names.append(("partition", "channel"))
        stencils = [stencil[:N_STENCILS].sum(axis=1) for stencil in estimator.stencils_]
        return cls(maps[0], maps[1], names, stencils if min(grid) > 1 else ()).plot()

    def plot(self) -> Self:
        """Draw α above β and the stencils, with a column for each step."""
        rows = [
            row
            for row in zip("αβ", (self.alpha, self.beta), self.axis_names, strict=True)
            if row[1].size
        ]
        n_rows, n_steps = len(rows) + bool(self.stencils), len(self.alpha)
        size = (2.8 * n_steps + 1.4, 2.6 * n_rows)
        self.figure_, self.axes_ = plt.subplots(
            n_rows, n_steps, figsize=size, squeeze=False, layout="constrained"
        )
        for axes, row in zip(self.axes_, rows, strict=False):
            _draw_thresholds(axes, *row)
        if self.stencils:
            _draw_stencils(self.axes_[-1], self.stencils)
        return self


def _draw_thresholds(axes: Any, symbol: str, maps: np.ndarray, names: tuple[str, str]) -> None:
    are_bars, colors = maps.shape[2] == 1, signed_colors(maps, center=0.5)
    across, down = ("channel", f"threshold {symbol}") if are_bars else names
    for step, (ax, values) in enumerate(zip(axes, maps, strict=True), 1):
        if are_bars:
            ax.bar(np.arange(len(values)), values[:, 0] - 0.5, bottom=0.5)
            ax.axhline(0.5, color="black", linewidth=0.6)
        else:
            ax.imshow(values, aspect="auto", interpolation="nearest", **colors)
            _whole_ticks(ax.yaxis)
        ax.set(title=f"{symbol}, step {step}", xlabel=across)
        _whole_ticks(ax.xaxis)
    axes[0].set_ylabel(down)
    if not are_bars:
        axes[0].figure.colorbar(axes[0].images[0], ax=list(axes), label=f"threshold {symbol}")


def _draw_stencils(axes: Any, stencils: Sequence[np.ndarray]) -> None:
    for step, (ax, weights) in enumerate(zip(axes, stencils, strict=True), 1):
        side = math.ceil(math.sqrt(len(weights)))
        gaps = (0, side**2 - len(weights)), (0, 1), (0, 1)
        tiles = np.pad(weights, gaps, constant_values=np.nan)
        sheet = np.block([list(row) for row in np.split(tiles, side)])[:-1, :-1]
        image = ax.imshow(sheet, cmap="magma", vmin=0, vmax=1, interpolation="nearest")
        ax.set_title(f"first {len(weights)} stencils, step {step}")
        ax.set_axis_off()
    axes[0].figure.colorbar(image, ax=list(axes), label="share of a neighbour")


def _whole_ticks(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


class PhaseSeparationDisplay:
    """One sample's state U, step by step, under the class that is predicted for it.

    Attributes
    ----------
    states : ndarray of shape (n_steps + 1, n_channels, height, width)
        What is drawn. A signal, or the features of a table, are one row.
    prediction : str
        The title.
    figure_, axes_
        The matplotlib objects, after `plot`.
    """

    def __init__(self, states: np.ndarray, channels: Sequence[int], prediction: str = "") -> None:
        self.states, self.channels, self.prediction = states, channels, prediction

    @classmethod
    def from_estimator(
        cls, estimator: PSBCClassifier, x: ArrayLike, *, channels: Sequence[int] | None = None
    ) -> Self:
        """Evolve one sample `x` and plot its channels: by default all, or four for an image."""
        check_is_fitted(estimator)
        sample = as_array(x, "x").reshape(1, -1)
        if hasattr(estimator, "feature_names_in_"):
            import pandas as pd

            sample = pd.DataFrame(sample, columns=estimator.feature_names_in_)
        states = estimator.evolve(sample)[0]
        n_channels, n_features = states.shape[1:]
        mesh, side = estimator.to_torch().architecture.mesh, math.isqrt(n_features)
        if estimator.image_shape_:
            pictures = mesh.pictures(torch.from_numpy(states)).mean(dim=1).numpy()
        else:  # a chain that fills a square is most likely an image, as in the paper
            is_square = side**2 == n_features > 16 and not estimator.stencils_
            pictures = states.reshape(len(states) * n_channels, side if is_square else 1, -1)
        pictures = pictures.reshape(len(states), n_channels, *pictures.shape[1:])
        usual = range(n_channels if pictures.shape[2] == 1 else min(n_channels, 4))
        chosen = [
            check_integer(channel, "Each channel", 0, n_channels - 1)
            for channel in (usual if channels is None else channels)
        ]
        predicted, probability = estimator.predict(sample)[0], estimator.predict_proba(sample).max()
        title = f"predicted class: {predicted} (probability {probability:.2f})"
        return cls(pictures[:, chosen], chosen, title).plot()

    def plot(self) -> Self:
        """Draw a column for each step, and for an image a row for each channel."""
        is_line = self.states.shape[2] == 1
        panels = self.states.swapaxes(1, 2) if is_line else self.states
        n_columns, n_rows = panels.shape[:2]
        width, height = (2.4, 2.4) if is_line else (1.7, 1.6)
        self.figure_, self.axes_ = plt.subplots(
            n_rows,
            n_columns,
            figsize=(width * n_columns + 1.4, height * n_rows + 1.0),
            sharex=True,
            sharey=True,
            squeeze=False,
            layout="compressed",
        )
        options = {"vmin": 0, "vmax": 1, "aspect": "auto" if is_line else "equal"}
        for (row, step), ax in np.ndenumerate(self.axes_):
            image = ax.imshow(panels[step, row], "viridis", interpolation="nearest", **options)
            if is_line:
                ticks = np.arange(len(self.channels))[:: -(-len(self.channels) // 8)]
                ax.set(xlabel="feature", ylabel="channel")
                ax.set_yticks(ticks, np.take(self.channels, ticks))
            else:
                ax.set(xlabel="column", ylabel=f"channel {self.channels[row]}\nrow")
            _whole_ticks(ax.xaxis)
            ax.set_title(f"step {step}" if row == 0 else "")
            ax.label_outer()
        self.figure_.colorbar(image, ax=self.axes_, label="state U", shrink=0.8)
        self.figure_.suptitle(label(self.prediction, ""))
        return self
