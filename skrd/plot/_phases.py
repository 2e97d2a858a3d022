"""A classifier's thresholds, and a sample separating into phases."""

import math
from collections.abc import Sequence
from typing import Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._torch import as_array
from .._validation import check_integer
from ..psbc import PSBCClassifier
from ._common import signed_colors


class WeightsDisplay:
    """Heat maps of α and β at each step, coloured by their distance from 1/2.

    Attributes
    ----------
    alpha, beta : ndarray of shape (n_steps, rows, columns)
        What is drawn: one channel's image if there is a weight for each cell of an image, and
        else all channels against the partitions.
    figure_, axes_
        The matplotlib objects, after `plot`.
    """

    def __init__(
        self, alpha: np.ndarray, beta: np.ndarray, axis_names: Sequence[tuple[str, str]]
    ) -> None:
        self.alpha, self.beta, self.axis_names = alpha, beta, axis_names

    @classmethod
    def from_estimator(
        cls, estimator: PSBCClassifier, *, channel: int = 0, output: int = 0
    ) -> Self:
        """Plot a fitted classifier; with more than two classes, `output` is the class's number."""
        check_is_fitted(estimator)
        check_integer(channel, "channel", 0, estimator.alpha_.shape[1] - 1)
        check_integer(output, "output", 0, estimator.beta_.shape[1] - 1)
        maps, names = [], []
        for weights in (estimator.alpha_, estimator.beta_[:, output]):
            is_image = estimator.image_shape_ and weights.shape[2] == math.prod(
                estimator.mesh_shape_
            )
            maps.append(
                weights[:, channel].reshape(-1, *estimator.mesh_shape_) if is_image else weights
            )
            names.append(
                ("column", f"row (channel {channel})") if is_image else ("partition", "channel")
            )
        return cls(maps[0], maps[1], names).plot()

    def plot(self) -> Self:
        """Draw α above β, with a column for each step."""
        rows = [
            row
            for row in zip("αβ", (self.alpha, self.beta), self.axis_names, strict=True)
            if row[1].size
        ]
        size = (2.6 * len(self.alpha) + 1.4, 2.5 * len(rows))
        self.figure_, self.axes_ = plt.subplots(
            len(rows),
            len(self.alpha),
            figsize=size,
            sharey="row",
            squeeze=False,
            layout="constrained",
        )
        for axes, (symbol, maps, (across, down)) in zip(self.axes_, rows, strict=True):
            colors = signed_colors(maps, center=0.5)
            for step, (ax, values) in enumerate(zip(axes, maps, strict=True), 1):
                image = ax.imshow(values, aspect="auto", interpolation="nearest", **colors)
                ax.set(title=f"{symbol}, step {step}", xlabel=across)
                for axis in (ax.xaxis, ax.yaxis):
                    axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            axes[0].set_ylabel(down)
            self.figure_.colorbar(image, ax=list(axes), label=f"threshold {symbol}")
        return self


class PhaseSeparationDisplay:
    """One sample's state U, step by step.

    Attributes
    ----------
    states : ndarray of shape (n_steps + 1, n_channels, height, width)
        What is drawn. The features of a table are one row.
    figure_, axes_
        The matplotlib objects, after `plot`.
    """

    def __init__(self, states: np.ndarray, channels: Sequence[int]) -> None:
        self.states, self.channels = states, channels

    @classmethod
    def from_estimator(
        cls, estimator: PSBCClassifier, x: ArrayLike, *, channels: Sequence[int] | None = None
    ) -> Self:
        """Evolve one sample `x` and plot some of its channels, by default the first four."""
        check_is_fitted(estimator)
        sample = as_array(x, "x").reshape(1, -1)
        if hasattr(estimator, "feature_names_in_"):
            import pandas as pd

            sample = pd.DataFrame(sample, columns=estimator.feature_names_in_)
        states = estimator.evolve(sample)[0]
        n_channels, n_features = states.shape[1:]
        chosen = range(min(n_channels, 4)) if channels is None else channels
        chosen = [check_integer(channel, "Each channel", 0, n_channels - 1) for channel in chosen]
        side = math.isqrt(n_features)
        shape = estimator.image_shape_ or (
            (side, side) if side**2 == n_features > 16 else (1, n_features)
        )
        images = states[:, chosen].reshape(len(states), len(chosen), *shape[:2], -1).mean(axis=-1)
        return cls(images, chosen).plot()

    def plot(self) -> Self:
        """Draw a row for each channel and a column for each step."""
        n_columns, n_rows, height, _ = self.states.shape
        size = (1.7 * n_columns + 1.4, 1.6 * n_rows + 0.7)
        self.figure_, self.axes_ = plt.subplots(
            n_rows,
            n_columns,
            figsize=size,
            sharex=True,
            sharey=True,
            squeeze=False,
            layout="compressed",
        )
        for (row, step), ax in np.ndenumerate(self.axes_):
            aspect = "auto" if height == 1 else "equal"
            image = ax.imshow(self.states[step, row], cmap="viridis", vmin=0, vmax=1, aspect=aspect)
            ax.set(
                xlabel="feature" if height == 1 else "column",
                ylabel=f"channel {self.channels[row]}\nrow",
            )
            ax.set_title(f"step {step}" if row == 0 else "")
            ax.label_outer()
        self.figure_.colorbar(image, ax=self.axes_, label="state U", shrink=0.8)
        return self
