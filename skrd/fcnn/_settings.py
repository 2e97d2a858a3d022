"""What a fit is asked for, and what it gives back."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from ._basis import Basis

MAX_DEGREE = 30
MAX_WEIGHTS = 600  # term selection takes time that grows with the fourth power of this


@dataclass(frozen=True)
class Settings:
    """The regressor's parameters, validated. `None` stands for "auto"."""

    degree: int | None
    sparse: bool
    dx: np.ndarray
    boundary: tuple[str, ...]
    substeps: int | None
    diffusion_degree: int
    device: torch.device
    verbose: bool

    @property
    def default_boundary(self) -> tuple[str, ...]:
        return tuple("neumann" if kind == "auto" else kind for kind in self.boundary)

    def basis(self, span: np.ndarray, auto_degree: int) -> Basis:
        """Return the basis to search: of the degree asked for, or else up to `auto_degree`."""
        degree = auto_degree if self.degree is None else self.degree
        basis = Basis.spanning(span, degree, len(self.dx), self.diffusion_degree)
        while self.degree is None and basis.degree > 1 and math.prod(basis.shape) > MAX_WEIGHTS:
            basis = basis.with_degree(basis.degree - 1)
        if (n_weights := math.prod(basis.shape)) > MAX_WEIGHTS:
            raise ValueError(
                f"degree={basis.degree} with n_species={basis.n_species} makes {n_weights:,} "
                f"polynomial terms, and the limit is {MAX_WEIGHTS}. Lower degree."
            )
        return basis


@dataclass
class Estimate:
    """A fitted law in units of cells and intervals, and how far to trust it."""

    basis: Basis
    weights: np.ndarray
    error_factor: np.ndarray  # L, where L Lᵀ is the covariance of the flattened weights
    unexplained: float  # the share of the squared change that the law does not explain
    undetermined: list[str]
    boundary: tuple[str, ...] = ()
    substeps: int = 1
    n_iter: int = 1
    complaint: str = ""  # why the fit is poor, if it is

    @property
    def degree(self) -> int:
        return self.basis.degree_of(self.weights)
