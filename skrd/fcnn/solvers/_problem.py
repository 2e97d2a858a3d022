"""The snapshots made ready for one kind of residual: a pilot in memory, its noise and windows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch

from ...pde import Grid, Template, allows_spectral
from .._contract import Settings
from .._numbers import DIFFERENCE_ORDER, LAG, VARIANCE_TOLERANCE
from ..data import Series, Snapshots
from ..data._blocks import Block, Piece, cut, pilot_of
from ..data._edges import EdgeSample
from ..families import Model, Scheme
from ..stats._noise import Noise, draw
from ..stats._whitening import Whitening
from ..stats._windows import Ends, Side, Windows, signal_band
from ._residual import STACKED_VALUES, Residual, whitening_for
from ._shooting import Shooting
from ._sides import Edges

SOLVED_VALUES = 2**19  # the most that a fit through the solver uses, at about a minute a million


class Recipe(NamedTuple):
    """What turns any block into a residual. It is small, so that it can go to other processes."""

    kind: type[Residual]
    noises: list[Noise]
    ends: tuple[Ends, ...]
    reach: list[int]
    dx: tuple[float, ...]
    mask: np.ndarray | None
    is_rough: bool

    def residual(self, block: Block, band: tuple[int, ...] | None = None) -> Residual:
        band = band or signal_band(block.frames.numpy(), self.noises)
        # The reach was measured on whole frames, and must leave half of a tile.
        reaches = np.minimum(self.reach, np.array(block.grid) // 4) * (self.kind is Shooting)
        cuts = map(Side, reaches.tolist())
        ends = tuple(
            own if block.grid == block.whole_grid else (side, side)
            for own, side in zip(self.ends, cuts, strict=True)
        )
        return self.kind(block, self.noises, Windows(band, ends, self.dx))


@dataclass(frozen=True)
class Problem:
    """The law is chosen on `blocks`, and its values come from those and the `other_pieces`."""

    series: list[Series]
    snapshots: Snapshots
    settings: Settings
    kind: type[Residual]
    blocks: list[Block]
    other_pieces: list[Piece]
    noises: list[Noise]
    is_rough: bool  # whether no law is true, so that the details of a scheme mean nothing

    @classmethod
    def of(
        cls,
        series: list[Series],
        snapshots: Snapshots,
        settings: Settings,
        kind: type[Residual],
        noises: list[Noise] | None = None,
        is_rough: bool = False,
    ) -> Self:
        may_tile = _is_uniform(settings) and not is_rough
        pieces = cut(series, may_tile, kind.n_values, kind.n_frames)
        if kind is Shooting:
            pieces = pilot_of(pieces, kind.n_values if is_rough else SOLVED_VALUES)
        elif sum(piece.n_values for piece in pieces) > kind.n_values:
            pieces = cut(series, may_tile, kind.n_values // 4, kind.n_frames)  # these stream
        pilot = pilot_of(pieces, kind.n_values)
        blocks = [piece.read(snapshots.mask) for piece in pilot]
        blocks = [block for block in blocks if block.weight is None or block.weight.any()]
        if not blocks:
            raise ValueError("Too many cells are NaN: no part of the snapshots can be fitted.")
        largest = max(blocks, key=lambda block: block.frames.numel())
        noises = noises or noises_of(largest, snapshots.rounding**2 + snapshots.quantum**2 / 12)
        others = [piece for piece in pieces if not any(piece is own for own in pilot)]
        return cls(series, snapshots, settings, kind, blocks, others, noises, is_rough)

    def through_solver(self, series: list[Series], is_rough: bool = False) -> Self:
        return self.of(series, self.snapshots, self.settings, Shooting, self.noises, is_rough)

    def shortened(self, n_values: int) -> Self:
        """Return the problem on a few runs of frames, for work that is repeated many times."""
        return replace(self, blocks=[block.shortened(n_values, LAG + 1) for block in self.blocks])

    @property
    def may_have_source(self) -> bool:
        """A source can be told from the law only in whole frames, and over enough of them."""
        grids = {series.grid for series in self.series} | {block.grid for block in self.blocks}
        is_long = max(len(block.intervals) for block in self.blocks) > LAG
        return self.settings.terms == "auto" and len(grids) == 1 and is_long

    @property
    def first_scheme(self) -> Scheme:
        return Scheme(space_order="spectral" if self.snapshots.mask is None else 2)

    def scheme_from(self, scheme: Scheme) -> Scheme:
        """Return the scheme with any count of steps that the user has fixed."""
        substeps = self.settings.substeps
        return scheme if substeps is None else replace(scheme, space_order=2, substeps=substeps)

    def for_forecasts(self, model: Model) -> Model:
        """Return the model with a scheme that its boundary allows."""
        is_allowed = allows_spectral(model.boundary, self.snapshots.ndim, self.snapshots.mask)
        return model if is_allowed else model.solved_with(space_order=2)

    def recipe(self, edges: Edges, model: Model | None = None) -> Recipe:
        """Without a `model`, nothing is assumed of its terms."""
        dx, block, mirrors = self.snapshots.dx, self.blocks[0], model is not None
        if model is not None and self.kind is not Shooting:
            # An odd derivative leaves a boundary term when it moves onto a window.
            grid = Grid(block.grid, dx, space_order=model.scheme.space_order)
            parts = (part for *_, term in model.law.terms for part in term.weak_form(grid))
            mirrors = not any(order % 2 for orders, *_ in parts for order in orders)
        ends = edges.ends(len(dx), self.kind is Shooting, mirrors)
        return Recipe(
            self.kind,
            self.noises,
            ends,
            edges.reach,
            tuple(dx.tolist()),
            self.snapshots.mask,
            self.is_rough,
        )

    def whitening(self, residuals: Sequence[Residual], model: Model | None) -> Whitening:
        """Where no law is true, how one carries noise is beside the point."""
        return whitening_for(residuals, None if self.is_rough else model)

    def residuals(self, edges: Edges, model: Model | None = None) -> list[Residual]:
        recipe = self.recipe(edges, model)
        return [
            recipe.residual(block, band)
            for block, band in zip(self.blocks, self._bands, strict=True)
        ]

    def with_noise_within(self, shares: np.ndarray) -> Self:
        """Noise is no larger than what a law leaves, which is this share of each species' noise.

        Rough frames that are far apart pass for noise until the law is known.
        """
        is_less = shares * (1 + VARIANCE_TOLERANCE) < 1
        noises = [
            n.shrunk(s) if less else n
            for n, s, less in zip(self.noises, shares, is_less, strict=True)
        ]
        is_same = all(new.std == old.std for new, old in zip(noises, self.noises, strict=True))
        return self if is_same else replace(self, noises=noises)

    def edge_sample(self) -> EdgeSample:
        snapshots, lag = self.snapshots, 1 if self.kind is Shooting else LAG
        sample = EdgeSample.of(
            self.series, lag, snapshots.dx, snapshots.mask, _is_uniform(self.settings)
        )
        stds = [
            np.broadcast_to(noise.scale(sample.before[:, s]), sample.before[:, s].shape)
            for s, noise in enumerate(self.noises)
        ]
        before = torch.from_numpy(sample.before)[None]
        noise = draw(self.noises, before, torch.ones_like(before))[0]
        area = max(noise.spectrum.max(initial=1) for noise in self.noises)
        return replace(sample, std=np.stack(stds, axis=1), draw=noise.numpy(), area=area)

    @cached_property
    def _bands(self) -> list[tuple[int, ...]]:
        return [signal_band(block.frames.numpy(), self.noises) for block in self.blocks]


def noises_of(block: Block, least_variances: Iterable[float]) -> list[Noise]:
    """Measure each species' noise. In clean data with gaps, the error of filling them is larger."""
    block = block.shortened(STACKED_VALUES, 2 * DIFFERENCE_ORDER + 1)
    inside = True if block.mask is None else block.mask
    frames, is_seen = block.frames.numpy(), np.asarray(block.gain > 0)
    shown = [is_seen, inside] if (~is_seen & inside).any() else [is_seen]
    versions = [frames if np.all(cells) else np.where(cells, frames, np.nan) for cells in shown]
    return [
        max((Noise.of(v[:, :, s], block.times[0], least) for v in versions), key=lambda n: n.std)
        for s, least in enumerate(least_variances)
    ]


def _is_uniform(settings: Settings) -> bool:
    """Whether the law is surely the same everywhere, so that frames may be cut up."""
    templates = (Template(text, settings.constants) for text in settings.equations)
    ops = {
        op for template in templates for *_, term in template.terms for op in term.expression.ops
    }
    return "coordinate" not in ops and all(np.ndim(c) == 0 for c in settings.constants.values())
