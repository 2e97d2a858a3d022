"""A classifier's thresholds and stencils."""

import math
from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._validation import check_integer
from ..psbc import PSBCClassifier
from ._common import signed_colors, whole_ticks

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
            whole_ticks(ax.yaxis)
        ax.set(title=f"{symbol}, step {step}", xlabel=across)
        whole_ticks(ax.xaxis)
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
