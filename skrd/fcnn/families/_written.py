"""A law that the user wrote, whose unknown names are its parameters."""

from collections.abc import Sequence

import numpy as np
import torch

from ...pde import Equation, Grid, Template, boundary_parameters
from .._contract import Settings
from .._numbers import PRICE
from ._family import Family


class Written(Family):
    """The parameters are those of the text, and then any that only the boundary has."""

    def __init__(self, text: str, settings: Settings, n_species: int) -> None:
        self.text, self.constants = text, dict(settings.constants)
        self._template = template = Template(text, self.constants)
        if len(template.species) != n_species:
            raise ValueError(
                f"equation={text!r} has {len(template.species)} species, but "
                f"n_species={n_species}. Write a line for each, and set n_species to match."
            )
        self.on_edges = list(
            boundary_parameters(settings.boundary, template.species, self.constants)
        )
        self.symbols = self.names = list(dict.fromkeys([*template.parameters, *self.on_edges]))
        if not self.symbols:
            raise ValueError(
                f"equation={text!r} has no parameter to fit. Write a name in place of a number, as "
                "in 'u_t = D Δu', or run the law as it is with skrd.simulate."
            )
        self.n_inside = len(template.parameters)
        self.prices = np.full(len(self.symbols), PRICE)
        self.bounds = np.array(
            [settings.bounds.get(n, (-np.inf, np.inf)) for n in self.symbols], float
        ).T
        self.start = np.array([settings.start.get(name, np.nan) for name in self.symbols], float)

    @classmethod
    def rivals(cls, settings: Settings, n_species: int) -> Sequence["Written"]:
        families = [cls(text, settings, n_species) for text in settings.equations]
        known = list(dict.fromkeys(name for family in families for name in family.symbols))
        for argument in ("start", "bounds"):
            if unknown := [name for name in getattr(settings, argument) if name not in known]:
                raise ValueError(f"{argument} names {unknown}, but the parameters are {known}.")
        return families

    def law(self, values: np.ndarray) -> Equation:
        return self._template.bind(
            dict(zip(self._template.parameters, values.tolist(), strict=False))
        )

    def sizes(
        self, values: np.ndarray, frames: torch.Tensor, grid: Grid, intervals: np.ndarray
    ) -> np.ndarray:
        return np.where(values == 0, 1.0, np.abs(values))
