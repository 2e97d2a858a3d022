"""What a law leaves unexplained."""

from collections.abc import Sequence
from typing import Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..fcnn import FCNNRegressor
from ._common import Units, draw_field, label, label_values, signed_colors
from ._data import check_species, read_snapshots, residuals_of, shown_axes


class ResidualDisplay:
    """A map of the snapshot minus its forecast over one interval. A good fit leaves only noise.

    Attributes
    ----------
    residual : ndarray of shape grid
        What is drawn. Of a 3-D field, the middle slice along z is shown.
    figure_, ax_
        The matplotlib objects, after `plot`.
    """

    def __init__(
        self,
        residual: np.ndarray,
        dx: np.ndarray,
        name: str = "u",
        units: tuple[str, str, str] = ("", "", ""),
        dims: Sequence[str] = "xyz",
    ) -> None:
        self.residual, self.dx, self.name, self.units = residual, dx, name, Units(*units)
        self.dims = dims

    @classmethod
    def from_estimator(
        cls,
        estimator: FCNNRegressor,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
        species: int = 0,
        units: tuple[str, str, str] = ("", "", ""),
        ax: Axes | None = None,
    ) -> Self:
        """Plot the residual of one pair of fields, or its mean over pairs or over one movie.

        `X`, `y` and `times` are as for `fit`. `units` are those of length, time and value.
        """
        name = check_species(estimator, species)
        snapshots = read_snapshots(estimator, X, y, times)
        if len(hops := list(snapshots.hops())) > 1:
            raise ValueError(f"Expected one movie; got {len(hops)}. Pass one of them.")
        dx, dims = shown_axes(estimator)
        return cls(residuals_of(estimator, hops[0])[species].field, dx, name, units, dims).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        self.ax_ = ax = ax or plt.subplots(figsize=(5.4, 3.8), layout="constrained")[1]
        self.figure_ = ax.figure
        colors = signed_colors(self.residual)
        artist = draw_field(ax, self.residual, self.dx, colors, self.units, self.dims)
        text = label(f"observed - forecast {self.name}", self.units.value)
        label_values([ax], artist, self.residual.ndim == 1, text)
        return self
