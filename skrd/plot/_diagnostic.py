"""One figure that says how far a fit can be trusted."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .._validation import check_integer
from ..fcnn import FCNNRegressor
from ..fcnn._numbers import TIE
from ..fcnn.data import Snapshots, screen, spans_of
from ._common import Units, as_text, draw_field, label, label_values, signed_colors, span_of
from ._data import Residuals, read_snapshots, residuals_of, shown_axes
from ._reaction import ReactionDisplay

N_BINS = 40
WIDTH, ROW, LINE = 13.0, 3.5, 0.24  # inches: of the figure, of a species' panels, of a line of text
N_COLUMNS = 140  # of text


class Findings(NamedTuple):
    """What the figure shows of one species."""

    residuals: list[Residuals]  # of each movie
    noise: float  # its standard deviation in one frame, or 0
    reaction: ReactionDisplay
    counts: np.ndarray  # of the data, in even bins over the reaction's values


class DiagnosticDisplay:
    """The residual in space and in time, the reaction over the data, and the runners-up.

    The residual is each frame less its forecast from the frame before.

    Attributes
    ----------
    findings : list of named tuples
        For each species: `residuals` of each movie (`times`, `mean`, `rms`, `field`, `lines`), the
        `noise`, the `reaction` as a `ReactionDisplay`, and the histogram's `counts`.
    title : str
        The law and the test of fit.
    alternatives : list of (str, float)
        The runners-up, each with how much worse it scored.
    figure_, axes_, alternatives_ax_
        The matplotlib objects, after `plot`. `axes_` has a row of three for each species.
    """

    def __init__(
        self,
        findings: list[Findings],
        title: str,
        alternatives: list[tuple[str, float]],
        dx: np.ndarray,
        units: tuple[str, str, str] = ("", "", ""),
        dims: Sequence[str] = "xyz",
    ) -> None:
        self.findings, self.title, self.alternatives = findings, title, alternatives
        self.dx, self.units, self.dims = dx, Units(*units), dims

    @classmethod
    def from_estimator(
        cls,
        estimator: FCNNRegressor,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
        movie: int = 0,
        units: tuple[str, str, str] = ("", "", ""),
    ) -> Self:
        """Plot a fit against the data that it was given, or against new data.

        Parameters
        ----------
        estimator : FCNNRegressor
            A fitted regressor.
        X, y, times
            As for `fit`, but not patches. If the fit left out values or frames, these are
            screened in the same way.
        movie : int, default=0
            Which of several movies to show in space. The other panels show them all.
        units : tuple of str
            The units of length, time and value, for the labels.
        """
        snapshots = read_snapshots(estimator, X, y, times)
        estimate = estimator._forecaster().estimate
        if any(estimate.omissions.values()):
            snapshots = screen(snapshots)[0]
        movies = [residuals_of(estimator, hop) for hop in snapshots.hops()]
        noises = np.broadcast_to(estimate.noise_std, snapshots.n_species)
        findings = []
        for s, noise in enumerate(noises.tolist()):
            reaction = ReactionDisplay._of(estimator, s, units=units)
            counts = _histogram(snapshots, s, reaction.values)
            findings.append(Findings([movie[s] for movie in movies], noise, reaction, counts))
        law = f"{estimator.equation_:.4g}"
        if estimator.equation is not None:  # the law as it was written, and its names' values
            values = (f"{name} = {value:.4g}" for name, value in estimator.parameters_.items())
            law = f"{estimate.text}, with {', '.join(values)}"
        title = law + f"\nTest of fit: {estimate.verdict}" * bool(estimate.verdict)
        dx, dims = shown_axes(estimator)
        return cls(findings, title, estimator.alternatives_, dx, units, dims).plot(movie)

    def plot(self, movie: int = 0) -> Self:
        """Draw on a new figure, with the residual of one `movie` in space."""
        check_integer(movie, "movie", 0, len(self.findings[0].residuals) - 1)
        title = "\n".join(textwrap.fill(line, N_COLUMNS) for line in self.title.splitlines())
        heights = [ROW * len(self.findings), LINE * (len(self.alternatives) + 3.5)]
        size = (WIDTH, sum(heights) + LINE * (title.count("\n") + 1))
        self.figure_ = figure = plt.figure(figsize=size, layout="constrained")
        figure.suptitle(as_text(title), size=11)
        panels, rivals = np.ravel(figure.subfigures(2, height_ratios=heights, squeeze=False))
        self.axes_ = panels.subplots(
            len(self.findings), 3, squeeze=False, gridspec_kw={"wspace": 0.08}
        )
        for (space, time, values), findings in zip(self.axes_, self.findings, strict=True):
            text = label(f"observed - forecast {findings.reaction.name}", self.units.value)
            self._draw_space(space, findings.residuals, movie, text)
            self._draw_time(time, findings, text)
            _draw_reaction(values, findings)
        self.alternatives_ax_ = rivals.subplots()
        _draw_alternatives(self.alternatives_ax_, self.alternatives)
        return self

    def _draw_space(self, ax: Axes, movies: list[Residuals], movie: int, text: str) -> None:
        residuals, title = movies[movie], "Residual in space"
        if len(residuals.lines):
            times = self._time_axis(residuals, ax.yaxis)
            edges = np.r_[2 * times[0] - times[1] if len(times) > 1 else 0, times]
            places = np.linspace(
                *span_of(len(residuals.field), self.dx[0]), len(residuals.field) + 1
            )
            colors = signed_colors(residuals.lines)
            artist: Any = ax.pcolormesh(places, edges, residuals.lines, **colors)
            ax.set_xlabel(label(self.dims[0], self.units.length))
        else:
            colors = signed_colors(residuals.field)
            artist = draw_field(ax, residuals.field, self.dx, colors, self.units, self.dims)
            title += ", mean over time"
        label_values([ax], artist, False, text)
        ax.set_title(title + f"\nmovie {movie}" * (len(movies) > 1), size=10)

    def _draw_time(self, ax: Axes, findings: Findings, text: str) -> None:
        ax.axhline(0, color="0.8", linewidth=0.8)
        handles: dict[str, Any] = {}
        for residuals in findings.residuals:
            times = self._time_axis(residuals, ax.xaxis)
            handles["root mean square"] = ax.plot(times, residuals.rms, ".-", color="C0")[0]
            handles["mean"] = ax.plot(times, residuals.mean, ".-", color="C1")[0]
            for time in times[np.isnan(residuals.rms)]:
                handles["blown up or not seen"] = ax.axvline(time, color="C3", linestyle=":")
        if noise := findings.noise:
            # The later frame's noise is all there, and the law may smooth the earlier one's away.
            handles["noise alone"] = ax.axhspan(noise, 2**0.5 * noise, color="C0", alpha=0.15, lw=0)
        ax.set_ylabel(text)
        ax.ticklabel_format(scilimits=(-3, 4))  # longer numbers run into each other
        ax.set_title("Residual in time", size=10)
        ax.legend(handles.values(), handles, fontsize=8)

    def _time_axis(self, residuals: Residuals, axis: Any) -> np.ndarray:
        """Label an axis and return the intervals' places on it: numbers, for unrelated pairs."""
        if (np.diff(residuals.times) > 0).all():
            axis.set_label_text(label("t", self.units.time))
            return residuals.times
        axis.set_label_text("pairs")
        axis.set_major_locator(MaxNLocator(integer=True))
        return np.arange(len(residuals.times)) + 1


def _histogram(snapshots: Snapshots, species: int, values: np.ndarray) -> np.ndarray:
    counts = np.zeros(N_BINS, int)
    for series in snapshots.series:
        for part in spans_of(series.frames.shape):
            counts += np.histogram(series.read(part)[:, species], N_BINS, tuple(values[[0, -1]]))[0]
    return counts


def _draw_reaction(ax: Axes, findings: Findings) -> None:
    reaction = findings.reaction.plot(ax)
    edges = np.linspace(reaction.values[0], reaction.values[-1], len(findings.counts) + 1)
    shares = 0.9 * findings.counts / max(findings.counts.max(), 1)
    # The bars' heights are shares of the panel, so that they leave the reaction's scale alone.
    limits, behind = ax.get_ylim(), ax.get_xaxis_transform()
    ax.stairs(shares, edges, fill=True, color="0.88", zorder=0, transform=behind, label="data")
    ax.set_ylim(limits)
    ax.set_title("Reaction" if reaction.learned.any() else "The law has no reaction", size=10)
    ax.legend(fontsize=8)


def _draw_alternatives(ax: Axes, alternatives: list[tuple[str, float]]) -> None:
    ax.set_title("Runners-up" if alternatives else "No runners-up", size=10)
    if not alternatives:
        ax.set_axis_off()
        return
    gaps = np.array([gap for _, gap in alternatives])
    longest = max(gaps[np.isfinite(gaps)].max(initial=0), TIE)
    colors = np.where(gaps < TIE, "C3", "C0")
    ax.barh(range(len(gaps)), gaps.clip(0, longest), color=colors, alpha=0.25)
    for row, (law, gap) in enumerate(alternatives):
        text = textwrap.shorten(
            f"{gap:+.3g}: {law}".replace("\n", "; "), N_COLUMNS, placeholder=" …"
        )
        ax.text(0.005 * longest, row, as_text(text), va="center", size=9, clip_on=True)
    ax.set(xlim=(0, longest), ylim=(len(gaps) - 0.5, -0.5), yticks=[])
    ax.set_xlabel(f"how much worse each scored; below {TIE:g}, in red, it is not ruled out")
