"""A classifier's sample, separating into phases."""

import math
from collections.abc import Sequence
from typing import Self

import matplotlib.pyplot as plt
import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._torch import as_array
from .._validation import check_integer
from ..psbc import PSBCClassifier
from ._common import label, whole_ticks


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
            whole_ticks(ax.xaxis)
            ax.set_title(f"step {step}" if row == 0 else "")
            ax.label_outer()
        self.figure_.colorbar(image, ax=self.axes_, label="state U", shrink=0.8)
        self.figure_.suptitle(label(self.prediction, ""))
        return self
