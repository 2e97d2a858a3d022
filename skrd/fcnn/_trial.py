"""A candidate law on a movie: its forecasts over one interval, and the steps that they need."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch

from ._basis import Basis
from ._movie import Movie
from ._noise import Noise, species_rms

MAX_WORK = 6e7  # cell updates in one pass over a movie
MAX_SUBSTEPS = 20_000
NOISY_STRENGTH = 0.015  # of the half range; weaker noise shifts a cubic by under 0.1%


@dataclass(frozen=True)
class Trial:
    """With `noise`, forecasts are corrected for the shift that it causes."""

    movie: Movie
    basis: Basis
    weights: np.ndarray
    substeps: int
    boundary: tuple[str, ...]
    noise: Noise | None = None

    def advance(self, start: torch.Tensor) -> torch.Tensor:
        return self.movie.advance(self.basis, self.weights, self.boundary, self.substeps, start)

    @cached_property
    def residual(self) -> torch.Tensor:
        """The later frames less their forecast. Raises `FloatingPointError` on a blow-up."""
        if self.noise is None:
            return self.movie.after - self.advance(self.movie.before)
        return self.movie.after - self.noise.effects(self.advance)[0]

    @cached_property
    def stiffness(self) -> tuple[float, float]:
        return self.movie.stiffness(self.basis, self.weights)

    @property
    def safe_substeps(self) -> int:
        """Enough steps to damp the finest mode, with room for the law to change."""
        diffusion, reaction = self.stiffness
        return max(math.ceil(min(0.75 * diffusion + reaction, MAX_SUBSTEPS)), 1)

    @property
    def affordable_substeps(self) -> int:
        return max(int(MAX_WORK / self.movie.before.numel()), self.safe_substeps)

    def quick(self) -> Self:
        """Return the law with fewer steps, for derivatives, which need not be exact."""
        enough = max(self.safe_substeps, self.affordable_substeps // 10)
        return replace(self, substeps=min(self.substeps, enough))

    def in_basis(self, basis: Basis) -> Self:
        return replace(self, basis=basis, weights=self.basis.convert(self.weights, basis))

    def with_noise(self, correct: bool) -> tuple[Self, Noise]:
        """Measure the noise in the residual; with `correct`, allow for it if it matters."""
        measure = partial(Noise, self.movie)
        try:
            noise = measure(self.residual, self.quick().advance)
            strength = species_rms(noise.before).flatten().numpy() / self.basis.scale
            if correct and strength.max() > NOISY_STRENGTH:
                corrected = replace(self, noise=noise)
                if corrected.residual.isfinite().all():
                    return corrected, noise
        except FloatingPointError:  # a law that cannot bear its own residual says nothing of noise
            noise = measure(torch.zeros_like(self.residual), torch.clone)
        return self if self.noise is None else replace(self, noise=None), noise
