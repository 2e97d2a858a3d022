"""A family turns parameter values into a law; a model is one member, with its scheme."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from ...pde import Equation, Grid, bind_boundary
from .._numbers import PRECISION


class Family(ABC):
    """Laws of one form. `symbols` stand for the parameters in `text`, and `names` in a report."""

    text: str
    constants: dict[str, Any]
    symbols: list[str]
    names: list[str]
    prices: np.ndarray
    bounds: np.ndarray  # (2, n_parameters)
    on_edges: Sequence[str] = ()  # the symbols that stand in the boundary

    @abstractmethod
    def law(self, values: np.ndarray) -> Equation: ...

    @abstractmethod
    def sizes(
        self, values: np.ndarray, frames: torch.Tensor, grid: Grid, intervals: np.ndarray
    ) -> np.ndarray:
        """Return a typical size for each parameter, even one whose value is 0."""


@dataclass(frozen=True)
class Scheme:
    """How a law is solved, in the words of `simulate`."""

    boundary: Any = "neumann"
    space_order: int | str = "spectral"
    substeps: int | str = "auto"
    rtol: float = PRECISION


@dataclass(frozen=True)
class Model:
    family: Family
    values: np.ndarray
    scheme: Scheme = Scheme()
    has_source: bool = False  # whether a fixed field, which is projected out, is added to the law
    # If set, the solver takes few steps, and repeats them from here so that differences are smooth.
    schedules: dict[int, list[Any]] | None = None

    @cached_property
    def law(self) -> Equation:
        return self.family.law(self.values)

    @property
    def boundary(self) -> Any:
        """The scheme's boundary, with the values of any parameters in it."""
        values = dict(zip(self.family.symbols, self.values.tolist(), strict=True))
        numbers = {name: c for name, c in self.family.constants.items() if np.ndim(c) == 0}
        return bind_boundary(self.scheme.boundary, numbers | values)

    @property
    def terms(self) -> set[str]:
        """The names of all that is fitted."""
        return {*self.family.names, *["source"] * self.has_source}

    @property
    def form(self) -> tuple[object, ...]:
        """All that is chosen, as opposed to fitted."""
        return self.family.text, self.has_source, self.scheme.space_order, self.scheme.substeps

    def at(self, values: np.ndarray) -> Self:
        return replace(self, values=values, schedules=None)

    def for_derivatives(self) -> Self:
        return replace(self, schedules={})

    def solved_with(self, **changes: Any) -> Self:
        return replace(self, scheme=replace(self.scheme, **changes))
