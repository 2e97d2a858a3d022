"""A stand-in for the noise in the snapshots, made from the residual of a fit.

Flipping the signs of the residual at random keeps its size, its correlation in space and where it
is strong, so no noise model has to be assumed. Running the law on it then shows what noise does.
"""

import math
from collections.abc import Callable

import numpy as np
import torch

from ._movie import Movie, second_difference

BLOCK = 16  # cells that share a sign; with more, a slight misfit would pass for smooth noise

Advance = Callable[[torch.Tensor], torch.Tensor]


class Noise:
    """Noise as strong as the data's, for a law whose forecast over one interval is `advance`.

    `before` is one draw of the noise in the earlier frames, and `residual` is what it would leave.
    """

    def __init__(self, movie: Movie, residual: torch.Tensor, advance: Advance) -> None:
        self._movie, self._advance = movie, advance
        residual = residual if movie.mask is None else residual * movie.mask
        self._base = advance(movie.before)
        # A residual is one frame's noise minus what the law leaves of another's, a share s of each
        # mode. This polynomial is within 1% of 1 / sqrt(1 + s²), which undoes that.
        once = self._response(residual)
        # It holds for s up to 1, so a law that amplifies has its gain taken out first.
        gain = (once.norm() / residual.norm()).nan_to_num(1.0).clamp(min=1)
        sample = residual - 0.146 * (once + self._response(once) / gain) / gain
        sample *= (2 / (1 + gain**2)).sqrt()
        # The stand-in must be independent of the real noise that it is added to, so it moves.
        if min(movie.chain_lengths) >= 4:
            self._sample = sample.roll(2, 0)
        else:
            shifts = [min(BLOCK // 2, -(-n // 8)) for n in movie.grid]
            self._sample = sample.roll(shifts, list(range(2, sample.ndim)))
        before, after = self._draw(np.random.default_rng(0))
        # Frames that are smoother than the noise cannot hold it: the residual has another cause.
        early, late = (
            (roughness(frames) / roughness(sample)).nan_to_num(0.0).clamp(max=1)
            for frames in (movie.before, movie.after)
        )
        self.before = before.mul_(torch.minimum(early, late))
        self.residual = after.mul_(late).sub_(self._response(before))

    def effects(self, measure: Advance) -> tuple[torch.Tensor, torch.Tensor]:
        """Return `measure` of the earlier frames less its mean shift by noise, and its noise.

        The shift is there because the mean of (u + noise)³ is not u³.
        """
        frames = self._movie.before
        plus, minus = measure(frames + self.before), measure(frames - self.before)
        return measure(frames).mul_(2).sub_(plus + minus, alpha=0.5), plus.sub_(minus).div_(2)

    def draw_residual(self, rng: np.random.Generator) -> torch.Tensor:
        """Return the residual that a fresh draw would leave."""
        before, after = self._draw(rng)
        return after.sub_(self._response(before))

    def _response(self, noise: torch.Tensor) -> torch.Tensor:
        nudged = self._advance(self._movie.before.add(noise, alpha=1e-3))
        return nudged.sub_(self._base).mul_(1e3)

    def _draw(self, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Return noise for the earlier and the later frames; a frame in two pairs gets it once."""
        starts = np.cumsum([0, *self._movie.chain_lengths[:-1]])
        after = self._flip_signs(self._sample, rng)
        before = after.roll(1, 0)
        before[starts] = self._flip_signs(self._sample[starts], rng)
        return before, after

    def _flip_signs(self, noise: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        grid = noise.shape[2:]
        blocks = [min(BLOCK, max(n // 8, 1)) for n in grid]
        shape = (len(noise), 1, *(n // block + 2 for n, block in zip(grid, blocks, strict=True)))
        signs = torch.from_numpy(rng.choice([-1.0, 1.0], shape))
        for axis, (n, block) in enumerate(zip(grid, blocks, strict=True), 2):
            signs = signs.index_select(axis, (torch.arange(n) + int(rng.integers(block))) // block)
        return noise * signs


def species_rms(field: torch.Tensor) -> torch.Tensor:
    """Return each species' root mean square, shaped to broadcast against `field`."""
    axes = [0, *range(2, field.ndim)]
    return torch.linalg.vector_norm(field, dim=axes, keepdim=True) / math.sqrt(field[:, 0].numel())


def roughness(field: torch.Tensor) -> torch.Tensor:
    """Return each species' typical fourth difference, which is 8.4 σ for white noise."""
    axis = 2 + int(np.argmax(field.shape[2:]))
    return species_rms(
        field.diff(4, dim=axis) if field.shape[axis] > 4 else second_difference(field, axis)
    )
