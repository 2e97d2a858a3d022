"""The learned reaction."""

from typing import Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy.optimize import approx_fprime

from ..fcnn import FCNNRegressor
from ..pde import Equation
from ._common import Units, label
from ._data import check_species

STEP = 1e-6  # relative, of the difference for a slope in a parameter


class ReactionDisplay:
    """The learned reaction f(u) over the fitted range, with its 95% band, against the true one.

    Attributes
    ----------
    values, learned, true : ndarray
        The curves; `true` may be `None`.
    std : ndarray or None
        The standard error of `learned`, if the fit gives one.
    held : str
        The values at which any other species are held.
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
        std: np.ndarray | None = None,
        held: str = "",
    ) -> None:
        self.values, self.learned, self.true, self.std = values, learned, true, std
        self.name, self.units, self.held = name, Units(*units), held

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
        return cls._of(estimator, species, truth, units).plot(ax)

    @classmethod
    def _of(
        cls,
        estimator: FCNNRegressor,
        species: int,
        truth: Equation | None = None,
        units: tuple[str, str, str] = ("", "", ""),
    ) -> Self:
        """Return the display undrawn. Its variance is ``diag(J Σ Jᵀ)`` with ``J = ∂f/∂θ``."""
        name, forecaster = check_species(estimator, species), estimator._forecaster()
        state = np.tile(estimator.data_range_.mean(axis=1, keepdims=True), 200)
        others = zip(forecaster.law.species, state[:, 0], strict=True)
        held = ", ".join(f"{other} = {value:.3g}" for other, value in others if other != name)
        low, high = estimator.data_range_[species]
        state[species] = np.linspace(low, high, 200)

        def curve(law: Equation) -> np.ndarray:
            return law.reaction(*state).reshape(state.shape)[species]

        values, covariance, std = forecaster.estimate.values, forecaster.estimate.covariance, None
        if len(values) and np.isfinite(covariance).all():
            steps = STEP * np.where(values, np.abs(values), STEP)
            slopes = approx_fprime(values, lambda moved: curve(forecaster.at(moved).law), steps)
            std = np.sqrt(np.sum(slopes @ covariance * slopes, axis=1).clip(min=0))
        true = None if truth is None else curve(truth)
        return cls(state[species], curve(forecaster.law), true, name, units, std, held)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        self.ax_ = ax = ax or plt.subplots(figsize=(4.8, 3.6), layout="constrained")[1]
        self.figure_ = ax.figure
        ax.axhline(0, color="0.8", linewidth=0.8)
        if self.std is not None and self.std.any():
            low, high = self.learned + np.outer([-1.96, 1.96], self.std)
            ax.fill_between(self.values, low, high, color="C1", alpha=0.3, lw=0, label="95% band")
        if self.true is not None:
            ax.plot(self.values, self.true, linewidth=3, label="true")
        ax.plot(self.values, self.learned, "--", color="C1", linewidth=2, label="learned")
        rate = f"{self.units.value or 1} / {self.units.time}" if self.units.time else ""
        ax.set(
            xlabel=label(self.name, self.units.value) + f", at {self.held}" * bool(self.held),
            ylabel=label(f"reaction f({self.name})", rate),
        )
        ax.legend()
        return self
