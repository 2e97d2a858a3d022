"""What a fit is asked for, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from .._torch import CPU

MAX_DEGREE = 30
MAX_DIFFUSION_DEGREE = 4


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The regressor's parameters, validated. `None` stands for "auto".

    Spacing, times and the mask describe the data, and so belong to the `Snapshots`.
    """

    degree: int | None = None
    diffusion_degree: int | None = None
    terms: str = "auto"  # or "reaction-diffusion"
    sparse: bool = True
    # A name, a tuple with one for each axis, or a dict by side. "auto" in any place means find it.
    boundary: str | tuple[str, ...] | dict[str, str] = "auto"
    substeps: int | None = None
    equations: tuple[str, ...] = ()  # the user's rival texts; empty to search for a law
    constants: dict[str, float | np.ndarray] = field(default_factory=dict)
    start: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)  # infinite where open
    max_iter: int = 10_000
    tol: float = 1e-24
    n_jobs: int | None = None
    device: torch.device = CPU
    verbose: bool = False


@dataclass(kw_only=True)
class Estimate:
    """A fitted law in physical units, and how far to trust it; NumPy and built-in types only."""

    text: str  # the law, with a symbol for each parameter
    symbols: list[str]  # in the order of `values`
    names: list[str]  # the public name of each symbol
    values: np.ndarray
    covariance: np.ndarray  # NaN where the solver gives none
    span: np.ndarray  # (2, n_species): the lowest and highest value that was fitted
    constants: dict[str, float | np.ndarray] = field(default_factory=dict)
    boundary: str | tuple[str, ...] | dict[str, str] = "neumann"  # conditions may hold symbols
    substeps: int | str = "auto"
    space_order: int | str = 2
    source: np.ndarray | None = None  # a fixed source field, which is also among the constants
    # The species, the text and the standard error of each plain term that was dropped.
    unseen: list[tuple[int, str, float]] = field(default_factory=list)
    # The text of each runner-up, and how much worse it scored.
    alternatives: list[tuple[str, float]] = field(default_factory=list)
    noise: str = ""  # a sentence on its kind and size
    noise_std: np.ndarray = field(default_factory=lambda: np.zeros(1))  # one for each species
    noise_model: list[dict[str, Any]] = field(default_factory=list)  # the fields of each `Noise`
    verdict: str = ""  # a sentence on the test of fit
    unexplained: float = 0.0  # the share of the squared change that the law leaves
    # `Omissions.to_state()`: {"values": {cause: count}, "frames": [a sentence for each]}.
    omissions: dict[str, Any] = field(default_factory=dict)
    # The name of a class in `skrd.exceptions`, and a message, for each warning that `fit` gives.
    complaints: list[tuple[str, str]] = field(default_factory=list)
    open_sides: list[str] = field(default_factory=list)  # such as "x-": no condition explains them
    n_iter: int = 1
    state: dict[str, Any] = field(default_factory=dict)  # for `partial_fit`; empty if it cannot
