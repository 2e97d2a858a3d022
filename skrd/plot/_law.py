"""The learned reaction, and what the law leaves unexplained."""

from typing import Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._validation import check_integer
from ..fcnn import FCNNRegressor
from ..pde import Equation
from ._common import Units, draw_field, label, label_values, read_fields, signed_colors


class ReactionDisplay:
    """The learned reaction f(u) over the fitted range, against the true one.

    Attributes
    ----------
    values, learned, true : ndarray
        The curves; `true` may be `None`.
    figure_, ax_
        The matplotlib objects, after `plot`.
    """

    def __init__(
        self,
        values: np.ndarray,
        learned: np.ndarray,
        true: np.ndarray | None = None,
        name: str = "u",
        units: tuple[str, str, str] = ("", "", ""),
    ) -> None:
        self.values, self.learned, self.true = values, learned, true
        self.name, self.units = name, Units(*units)

    @classmethod
    def from_estimator(
        cls,
        estimator: FCNNRegressor,
        *,
        truth: Equation | None = None,
        species: int = 0,
        units: tuple[str, str, str] = ("", "", ""),
        ax: Axes | None = None,
    ) -> Self:
        """Plot the reaction of one species, with any others held at the middle of their range.

        `units` are those of length, time and value.
        """
        law = estimator.equation_
        check_integer(species, "species", 0, law.n_species - 1)
        low, high = estimator.data_range_[species]
        state = np.tile(estimator.data_range_.mean(axis=1, keepdims=True), 200)
        state[species] = np.linspace(low, high, 200)
        learned = law.reaction(*state).reshape(state.shape)[species]
        true = None if truth is None else truth.reaction(*state).reshape(state.shape)[species]
        return cls(state[species], learned, true, law.species[species], units).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        self.ax_ = ax = ax or plt.subplots(figsize=(4.8, 3.6), layout="constrained")[1]
        self.figure_ = ax.figure
        ax.axhline(0, color="0.8", linewidth=0.8)
        if self.true is not None:
            ax.plot(self.values, self.true, linewidth=3, label="true")
        ax.plot(self.values, self.learned, "--", color="C1", linewidth=2, label="learned")
        rate = f"{self.units.value or 1} / {self.units.time}" if self.units.time else ""
        ax.set(
            xlabel=label(self.name, self.units.value),
            ylabel=label(f"reaction f({self.name})", rate),
        )
        ax.legend()
        return self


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
    ) -> None:
        self.residual, self.dx, self.name, self.units = residual, dx, name, Units(*units)

    @classmethod
    def from_estimator(
        cls,
        estimator: FCNNRegressor,
        X: ArrayLike,
        y: ArrayLike,
        *,
        species: int = 0,
        units: tuple[str, str, str] = ("", "", ""),
        ax: Axes | None = None,
    ) -> Self:
        """Plot the residual of one pair of fields, or its mean over a stack of pairs.

        `units` are those of length, time and value.
        """
        before, after = (
            read_fields(estimator, X, "X", species),
            read_fields(estimator, y, "y", species),
        )
        if before.shape != after.shape:
            raise ValueError(
                f"X and y must have the same layout; got {np.shape(X)} and {np.shape(y)}."
            )
        forecast = estimator.rollout(X).reshape(len(before), 2, *before.shape[1:])[:, 1]
        residual = np.ma.masked_invalid((after - forecast)[:, species]).mean(axis=0).filled(np.nan)
        return cls(residual, estimator.dx_, estimator.equation_.species[species], units).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        self.ax_ = ax = ax or plt.subplots(figsize=(5.4, 3.8), layout="constrained")[1]
        self.figure_ = ax.figure
        artist = draw_field(ax, self.residual, self.dx, signed_colors(self.residual), self.units)
        text = label(f"observed - forecast {self.name}", self.units.value)
        label_values([ax], artist, self.residual.ndim == 1, text)
        return self
