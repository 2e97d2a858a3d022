"""Snapshot pairs held in memory as tensors, and a law run across them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from .._torch import CPU, to_tensor
from ..pde import Scheme, run, stiffness
from ._basis import Basis
from ._missing import fill_gaps, in_large_holes
from ._pairs import Pairs
from ._windows import Windows

N_STATES = 256
RUNAWAY = 1e12  # times the data: still finite, but the sums of its powers may not be


@dataclass
class Movie:
    """Pairs ``(n_pairs, n_species, *grid)`` in float64 with no gaps; `mask` is 0 in wide ones."""

    before: torch.Tensor
    after: torch.Tensor
    chain_lengths: list[int]
    mask: torch.Tensor | None
    device: torch.device
    filled: torch.Tensor | None = None  # the cells of `after` that were not observed
    work: int = 0  # cell updates so far, with a charge for the overhead of each pass

    @classmethod
    def of(cls, pairs: Pairs, device: torch.device) -> Self:
        before, after, lengths = pairs.before, pairs.after, pairs.chain_lengths
        if not pairs.survey[1]:
            return cls(
                to_tensor(before, float, CPU), to_tensor(after, float, CPU), lengths, None, device
            )
        before, after = before.astype(float), after.astype(float)
        filled = np.isnan(after)
        unusable = in_large_holes(np.isnan(before).any(axis=1)) | in_large_holes(filled.any(axis=1))
        for end, n in zip(np.cumsum(lengths), lengths, strict=True):
            # Later frames are refilled from the law, so only the first keeps a fill's errors.
            unusable[end - n] |= n >= 4 and np.isnan(before[end - n]).any()
            for s in range(before.shape[1]):
                frames = fill_gaps(np.r_[before[end - n : end, s], after[end - 1 : end, s]])
                before[end - n : end, s], after[end - n : end, s] = frames[:-1], frames[1:]
        if unusable.all():
            raise ValueError("Too many cells are NaN: no part of the snapshots can be fitted.")
        mask = torch.from_numpy(~unusable[:, None]).double() if unusable.any() else None
        tensors = to_tensor(before, float, CPU), to_tensor(after, float, CPU)
        return cls(*tensors, lengths, mask, device, torch.from_numpy(filled))

    def refill(self, residual: torch.Tensor) -> None:
        """Replace each filled value by its forecast from the frame before."""
        assert self.filled is not None
        self.after -= residual * self.filled
        follows = np.setdiff1d(np.arange(len(self.after)), np.cumsum([0, *self.chain_lengths]))
        self.before[follows] = self.after[follows - 1]

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.before.shape[2:])

    def windows(self, width: float, margins: list[int], taper: bool = True) -> Windows:
        return Windows(self.chain_lengths, self.grid, width, margins, self.mask, taper)

    def advance(
        self,
        basis: Basis,
        weights: np.ndarray,
        boundary: tuple[str, ...],
        substeps: int,
        start: torch.Tensor,
    ) -> torch.Tensor:
        """Return where the law takes `start` in one interval, or raise if it blows up."""
        law = basis.equation(weights)
        scheme = Scheme.discretize(law, np.ones(basis.ndim), 1.0, boundary, substeps)
        self.work += (substeps + 4) * max(start.numel(), 10_000)
        end = run(scheme, start.numpy(), 1, None, self.device, False)[:, 0]
        if max(end.max(), -end.min()) > RUNAWAY * (np.abs(basis.origin) + basis.scale).max():
            raise FloatingPointError
        return torch.from_numpy(end)

    def stiffness(self, basis: Basis, weights: np.ndarray) -> tuple[float, float]:
        """Return the law's fastest rates of diffusion and reaction on these data, per interval."""
        states = []
        for frames in (self.before, self.after):
            cells = frames.flatten(2)
            places = np.linspace(0, cells[:, 0].numel() - 1, N_STATES).astype(int).tolist()
            for species in cells.unbind(1):
                places += [int(species.argmin()), int(species.argmax())]
            pair, cell = np.divmod(places, cells.shape[2])
            states.append(cells[pair, :, cell].T.numpy())
        return stiffness(basis.equation(weights), np.ones(basis.ndim), np.hstack(states))

    def reach(self, basis: Basis, weights: np.ndarray, substeps: int) -> list[int]:
        """Return how many cells along each axis a boundary affects within one interval."""
        largest = np.abs(basis.split(weights)[0]).sum(axis=2).max(axis=0)
        return [
            max(min(math.ceil(3 * math.sqrt(2 * d)), substeps, n // 4), 1)
            for d, n in zip(largest, self.grid, strict=True)
        ]


def second_difference(field: torch.Tensor, axis: int) -> torch.Tensor:
    """Return the second difference along `axis`, with zeros at both ends."""
    result = torch.zeros_like(field)
    n = field.shape[axis] - 2
    inner = result.narrow(axis, 1, n)
    torch.add(field.narrow(axis, 0, n), field.narrow(axis, 2, n), out=inner)
    inner.add_(field.narrow(axis, 1, n), alpha=-2)
    return result
