"""What a law leaves of a block of frames, averaged under windows.

Both ways of fitting a movie y have a residual of one form, ``r = Φ (D y - Q f(y))``. D takes the
difference between frames, Φ is the windows, and f acts on each frame alone. In the weak form f is
the law's rate and Q a quadrature; through the solver f is the change over the next interval.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch

from ...pde import Grid, allows_spectral
from ..data._blocks import Block
from ..families._family import Model
from ..stats._noise import Noise, draw
from ..stats._regression import Measured
from ..stats._whitening import Weights, Whitening, block_weights, variances
from ..stats._windows import Windows, along, time_modes

# A field, and the orders of the derivative of it that is meant.
Part = tuple[tuple[int, ...], torch.Tensor]


N_DRAWS = 64  # frames of noise that are passed through a law; they give a variance to 18%
STACKED_VALUES = 2**17  # copies of a smaller block share their calls; of a larger, the cache
N_PERIODS = 4  # of a movie, among which those frames are shared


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
        steps of one interval. "quadrature" is the likely error of Q.
        """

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

    def rows(self, model: Model, frames: torch.Tensor | None = None) -> torch.Tensor:
        """Return r, for the block's frames or for copies of them stacked along the runs."""
        if frames is None:
            return self.own_change - self.explained(model, self.block.frames)
        return self.change(frames) - self.explained(model, frames)

    @cached_property
    def own_change(self) -> torch.Tensor:
        return self.change(self.block.frames)

    def change(self, frames: torch.Tensor) -> torch.Tensor:
        """Return Φ D y."""
        difference = np.diff(np.eye(frames.shape[1]), axis=0)
        species = frames.flatten(0, 1).unbind(1)
        return torch.stack([self.average([((), field)], difference, 2) for field in species])

    def explained(
        self, model: Model, frames: torch.Tensor, quadrature: np.ndarray | None = None
    ) -> torch.Tensor:
        """Return Φ Q f(y), for one Q or a stack of them."""
        singles = frames.flatten(0, 1)
        parts = self.drive(model, singles, np.arange(len(singles)) % self.block.times.size)
        quadrature = self.quadrature if quadrature is None else quadrature
        order = self.grid(model).space_order
        return torch.stack([self.average(own, quadrature, order) for own in parts], dim=-2)

    def average(
        self,
        parts: list[Part],
        quadrature: np.ndarray,
        space_order: int | str,
        known: dict[int, Any] | None = None,
    ) -> torch.Tensor:
        """Return Φ Q applied to a sum of parts, flattened.

        The integrals of the fields whose addresses are in `known` are kept there.
        """
        weight, in_time = self.block.weight, torch.from_numpy(self.in_time)
        matrix = torch.from_numpy(quadrature)
        matrix = (matrix if weight is not None else in_time @ matrix).flatten(end_dim=-2)

        def over_time(field: torch.Tensor) -> torch.Tensor:
            runs = along(matrix, field.unflatten(0, (-1, matrix.shape[1])), 1)
            runs = runs.unflatten(1, (quadrature[..., 0, 0].size, -1)).transpose(0, 1)
            if weight is None:
                return runs
            return along(
                in_time, (runs.unflatten(1, (-1, len(weight))) * weight[:, :, 0]).flatten(1, 2), 2
            )

        def over_space(parts: Iterable[Part]) -> Any:
            return sum(self.windows.in_space(field, orders, space_order) for orders, field in parts)

        # The two commute, so the one that costs less for each value goes first.
        if weight is None and len(parts) * self.windows.band[-1] < len(matrix):
            total = over_time(over_space(parts))
        else:
            known = known or {}
            integrals = dict(known)  # one field often stands in several parts
            for _, field in parts:
                if integrals.get(field.data_ptr()) is None:
                    integrals[field.data_ptr()] = over_time(field)
            known.update({address: integrals[address] for address in known})
            total = over_space((orders, integrals[field.data_ptr()]) for orders, field in parts)
        return total.reshape(*quadrature.shape[:-2], -1)

    @cached_property
    def _draw(self) -> torch.Tensor:
        return draw(self.noises, self.block.frames).mul_(self.block.gain)

    def measure(self, averages: Callable[[torch.Tensor], torch.Tensor]) -> Measured:
        """Apply `averages` to the frames, and undo the bias of noise by extrapolation.

        With a draw ε, ``2 g(y) - (g(y + ε) + g(y - ε)) / 2`` has the mean g(u) for any cubic g.
        """
        frames = self.block.frames
        copies = (frames.add(self._draw, alpha=sign) for sign in (0, 1, -1))
        if frames.numel() > STACKED_VALUES:
            plain, plus, minus = map(averages, copies)
        else:
            plain, plus, minus = averages(torch.cat(list(copies))).unflatten(-1, (3, -1)).unbind(-2)
        return Measured((2 * plain - (plus + minus) / 2).numpy(), ((plus - minus) / 2).numpy())

    def difference(self, one: Model, other: Model, factor: float = 1.0) -> Measured:
        """Return `factor` times how much more `one` explains than `other`."""
        return self.measure(lambda y: factor * (self.explained(one, y) - self.explained(other, y)))

    def weights(self, model: Model | None) -> Weights:
        """Measure how the law carries noise."""
        block, (n_runs, n_frames) = self.block, self.block.times.shape
        n_periods = min(N_PERIODS, n_frames - 1)
        count = n_periods * int(
            np.clip(self.n_values // 8 // block.frames[0, 0].numel(), 2 * N_PERIODS, N_DRAWS)
            // n_periods
        )
        evenly = np.linspace(0, n_runs * (n_frames - 1), count, endpoint=False).astype(int)
        numbers, runs = np.divmod(evenly, n_runs)
        frames = block.frames[runs, numbers]
        weight = None if block.weight is None else block.weight[runs, numbers, 0]
        noise = draw(self.noises, frames[None])[0] * block.gain[runs, numbers]

        def modes(species: list[list[Part]], space_order: int | str = 2) -> np.ndarray:
            sums = [
                sum(
                    self.windows.in_space(f if weight is None else f * weight, p, space_order)
                    for p, f in parts
                )
                for parts in species
            ]
            return np.stack(sums, axis=1)

        draws = modes([[((), field)] for field in noise.unbind(1)])
        if model is None:
            response = (
                draws * -self.windows.caution(draws.shape[2:]) / self.quadrature.sum(axis=1).mean()
            )
        else:
            places = np.tile(runs * n_frames + numbers, 2)
            drives = self.drive(
                model.for_derivatives(), torch.cat([frames + noise, frames - noise]), places
            )
            halves = [[(p, (f[:count] - f[count:]) / 2) for p, f in parts] for parts in drives]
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
