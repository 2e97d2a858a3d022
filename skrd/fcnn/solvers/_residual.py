"""What a law leaves of a block of frames, averaged under windows.

Both ways of fitting a movie y have a residual of one form, ``r = Φ (D y - Q f(y))``. D takes the
difference between frames, Φ is the windows, and f acts on each frame alone. In the weak form f is
the law's rate and Q a quadrature; through the solver f is the change over the next interval.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from ...pde import Grid, allows_spectral
from ..data import spans_of
from ..data._blocks import Block
from ..families._family import Model
from ..stats._noise import Noise, draw
from ..stats._regression import Measured
from ..stats._whitening import Weights, Whitening, block_weights, variances
from ..stats._windows import Windows, along, time_modes

N_DRAWS = 64  # frames of noise that are passed through a law; they give a variance to 18%
STACKED_VALUES = 2**17  # copies of a smaller block share their calls; of a larger, the cache
CACHED_VALUES = 2**19  # that a law is evaluated on at a time; larger arrays cost page faults
N_PERIODS = 4  # of a movie, among which those frames are shared


class Part(NamedTuple):
    """``factor × ∂^orders field``."""

    field: torch.Tensor
    orders: tuple[int, ...] = ()
    factor: float = 1.0


# From single frames, and their places in the block, to some sums of parts.
Drive = Callable[[torch.Tensor, np.ndarray], list[list[Part]]]


def _species(frames: torch.Tensor, _: object = None) -> list[list[Part]]:
    return [[Part(field)] for field in frames.unbind(1)]


@dataclass(frozen=True)
class Residual(ABC):
    """Frames are ``(n_runs, n_frames, n_species, *grid)``; averages are ``(n_species, n_rows)``."""

    block: Block
    noises: list[Noise]
    windows: Windows

    n_values: ClassVar[int]  # in a block, and in the pilot on which the law is chosen
    n_frames: ClassVar[int]  # that a block has room for before its frames are cut into tiles

    @property
    @abstractmethod
    def quadrature(self) -> np.ndarray:
        """Q, shaped ``(n_frames - 1, n_frames)``."""

    @abstractmethod
    def drive(self, model: Model, frames: torch.Tensor, places: np.ndarray) -> list[list[Part]]:
        """Return each species' f for single `frames`, which have these `places` in the block."""

    @abstractmethod
    def scheme_errors(self, model: Model) -> dict[str, Measured]:
        """Return what the law would explain in addition under other schemes.

        "space" is the five-point scheme less the continuous law, and "time" is Euler's error for
        steps of one interval. "quadrature" is the likely error of Q, and "gaps" that of the
        values that were filled in.
        """

    @abstractmethod
    def space_error(self, model: Model) -> Measured:
        """Return the first of those alone."""

    @cached_property
    def in_time(self) -> np.ndarray:
        """The modes in time. A long interval carries more of the noise in f, and so counts less."""
        intervals = self.block.intervals
        return time_modes(len(intervals), self.windows.band[0]) / np.hypot(
            1, intervals / np.median(intervals)
        )

    def grid(self, model: Model) -> Grid:
        block, boundary = self.block, model.boundary if self.is_whole else "neumann"
        is_allowed = allows_spectral(boundary, len(block.grid), block.mask)
        order = model.scheme.space_order if is_allowed else 2
        return Grid(block.grid, self.windows.dx, boundary, block.mask, order)

    @property
    def is_whole(self) -> bool:
        return self.block.grid == self.block.whole_grid

    def rows(
        self, model: Model, frames: torch.Tensor | None = None, numbers: Any = slice(None)
    ) -> torch.Tensor:
        """Return r for the block's frames, or for copies of those with these `numbers`."""
        if frames is None:
            return self.own_change - self.explained(model, self.block.frames)
        return self.change(frames, numbers) - self.explained(model, frames, numbers)

    @cached_property
    def own_change(self) -> torch.Tensor:
        return self.change(self.block.frames)

    def change(self, frames: torch.Tensor, numbers: Any = slice(None)) -> torch.Tensor:
        """Return Φ D y, or what the frames with these `numbers` add to it."""
        difference = np.diff(np.eye(self.block.times.shape[1]), axis=0)
        return self.averages(_species, frames, numbers, difference)

    def explained(
        self, model: Model, frames: torch.Tensor, numbers: Any = slice(None)
    ) -> torch.Tensor:
        """Return Φ Q f(y) in the same way."""
        drive, order = partial(self.drive, model), self.grid(model).space_order
        return self.averages(drive, frames, numbers, self.quadrature, order)

    def averages(
        self,
        drive: Drive,
        frames: torch.Tensor,
        numbers: Any,
        rule: np.ndarray,
        space_order: int | str = 2,
    ) -> torch.Tensor:
        """Return Φ Q of each sum that `drive` makes, where `rule` is one Q or a stack of them."""
        times, weight, rule = self.block.times, self.block.weight, rule[..., numbers]
        places = np.resize(np.arange(times.size).reshape(times.shape)[:, numbers], frames.shape[:2])
        matrix = torch.from_numpy(self.in_time @ rule if weight is None else rule).flatten(0, -2)
        length = max(CACHED_VALUES // frames[:, 0].numel(), len(matrix) + 1)
        totals: list[torch.Tensor] = []
        for span in spans_of((frames.shape[1],), length):
            sums = drive(frames[:, span].flatten(0, 1), places[:, span].ravel())
            fields = {id(part.field): part.field for parts in sums for part in parts}
            factor = matrix[:, span].expand(len(frames), -1, -1)
            for i, field in enumerate(fields.values()):
                field = field.reshape(len(frames), factor.shape[2], -1)
                if span.start:
                    totals[i].baddbmm_(factor, field)
                else:
                    totals.append(factor @ field)

        def in_time(total: torch.Tensor) -> torch.Tensor:
            runs = total.view(len(frames), rule[..., 0, 0].size, -1, *frames.shape[3:])
            if weight is None:
                return runs
            weighted = runs.unflatten(0, (-1, len(weight))) * weight[:, None, :, 0]
            return along(torch.from_numpy(self.in_time), weighted.flatten(0, 1), 2)

        integrals = dict(zip(fields, map(in_time, totals), strict=True))
        sums = [[Part(integrals[id(f)], p, c) for f, p, c in parts] for parts in sums]
        modes = torch.stack([self.over_space(parts, space_order) for parts in sums])
        return modes.movedim(2, 0).reshape(*rule.shape[:-2], len(sums), -1)

    def over_space(self, parts: list[Part], space_order: int | str = 2) -> torch.Tensor:
        first, *rest = (self.windows.in_space(f, p, space_order, c) for f, p, c in parts)
        return sum(rest, first)

    @cached_property
    def _draw(self) -> torch.Tensor:
        """Each block has its own, or their scatter would add up rather than average out."""
        return draw(self.noises, self.block.frames, self.block.gain, self.block.number)

    def measure(self, averages: Callable[[torch.Tensor], torch.Tensor]) -> Measured:
        """Apply `averages` to the frames, and undo the bias of noise by extrapolation.

        With a draw ε, ``2 g(y) - (g(y + ε) + g(y - ε)) / 2`` has the mean g(u) for any cubic g.
        """
        frames, noise = self.block.frames, self._draw
        if frames.numel() > STACKED_VALUES:
            spare = torch.from_numpy(np.empty(frames.shape))  # NumPy asks for huge pages
            plain = averages(frames)
            plus, minus = (averages(torch.add(frames, noise, alpha=a, out=spare)) for a in (1, -1))
        else:
            copies = torch.cat([frames, frames + noise, frames - noise])
            plain, plus, minus = averages(copies).unflatten(-1, (3, -1)).unbind(-2)
        return Measured((2 * plain - (plus + minus) / 2).numpy(), ((plus - minus) / 2).numpy())

    @cached_property
    def measured_change(self) -> Measured:
        """The change is linear, so noise does not bias it."""
        return Measured(self.own_change.numpy(), self.change(self._draw).numpy())

    def weights(self, model: Model | None) -> Weights:
        """Measure how the law carries noise."""
        block, (n_runs, n_frames) = self.block, self.block.times.shape
        n_periods = min(N_PERIODS, n_frames - 1)
        count = n_periods * int(
            np.clip(
                min(self.n_values // 8, CACHED_VALUES) // block.frames[0, 0].numel(),
                2 * N_PERIODS,
                N_DRAWS,
            )
            // n_periods
        )
        evenly = np.linspace(0, n_runs * (n_frames - 1), count, endpoint=False).astype(int)
        numbers, runs = np.divmod(evenly, n_runs)
        frames = block.frames[runs, numbers]
        weight = None if block.weight is None else block.weight[runs, numbers, 0]
        noise = draw(self.noises, frames[None], block.gain[None, runs, numbers])[0]

        def modes(species: list[list[Part]], space_order: int | str = 2) -> np.ndarray:
            if weight is not None:
                species = [[p._replace(field=p.field * weight) for p in own] for own in species]
            return np.stack([self.over_space(own, space_order) for own in species], axis=1)

        draws = modes(_species(noise))
        if model is None:
            response = (
                draws * -self.windows.caution(draws.shape[2:]) / self.quadrature.sum(axis=1).mean()
            )
        else:
            places = np.tile(runs * n_frames + numbers, 2)
            drives = self.drive(
                model.for_derivatives(), torch.cat([frames + noise, frames - noise]), places
            )
            halves = [[Part(f[:count] - f[count:], p, c / 2) for f, p, c in own] for own in drives]
            response = modes(halves, self.grid(model).space_order)
        matrices = self.in_time @ np.diff(np.eye(n_frames), axis=0), self.in_time @ self.quadrature
        periods = [np.array_split(x, n_periods) for x in (draws, response)]
        periods += [np.array_split(x, n_periods, axis=1) for x in matrices]
        total = np.sum(list(map(variances, *periods)), axis=0)
        return block_weights(total, self.in_time @ block.intervals, n_runs)


def whitening_for(residuals: Sequence[Residual], model: Model | None) -> Whitening:
    """Return the weights under a law, or cautious ones if there is none that runs."""
    has_source = model is not None and model.has_source
    try:
        return Whitening([residual.weights(model) for residual in residuals], has_source)
    except FloatingPointError:
        return Whitening([residual.weights(None) for residual in residuals], has_source)
