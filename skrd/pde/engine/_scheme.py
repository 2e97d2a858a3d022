"""A reaction-diffusion law discretised on a grid: the numbers that one explicit step needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from .._boundary import BOUNDARIES
from .._equation import Equation
from .._expression import OPERATORS, Node
from .._grid import Grid


@dataclass(frozen=True)
class Scheme:
    """A law in units of cells and time steps. Polynomials are in powers of ``u - center``."""

    center: np.ndarray  # (n_species,)
    diffusion: np.ndarray  # (n_species, ndim, n_powers)
    powers: np.ndarray  # (n_terms, n_species)
    coef: np.ndarray  # (n_species, n_terms)
    other_terms: tuple[tuple[int, float, Node], ...]
    maps: dict[Node, np.ndarray]  # the arrays and coordinates in those, stored after the species
    boundary: tuple[str, ...]

    @classmethod
    def of(cls, law: Equation, grid: Grid, step: float) -> Self | None:
        """Return the scheme for one time `step`, or None if law or grid is beyond the engine."""
        others = [
            (s, step * weight, term.expression)
            for s, terms in enumerate(law._parts.rest)
            for weight, term in terms
            if weight
        ]
        if (
            grid.is_spectral
            or grid.mask is not None
            or any(first != last or first not in BOUNDARIES for first, last in grid.sides)
            or any(node.has({*OPERATORS, "time"}) or node.n_axes > grid.ndim for *_, node in others)
            or law.diffusion[:, grid.ndim :].any()
        ):
            return None
        maps: dict[Node, np.ndarray] = {}
        for *_, node in others:
            maps |= {leaf: grid.values_of(leaf.label) for leaf in node.find("array")}
            maps |= {leaf: grid.coordinate(leaf.label) for leaf in node.find("coordinate")}
        diffusion = np.zeros((law.n_species, grid.ndim, law.diffusion.shape[2]))
        for s, by_axis in enumerate(law._parts.diffusion):
            for axis, terms in by_axis.items():
                for p, weight in terms:
                    diffusion[s, slice(None) if axis is None else slice(axis, axis + 1), p] += (
                        weight
                    )
        diffusion = diffusion * step / np.array(grid.dx)[:, None] ** 2
        boundary = tuple(side for side, _ in grid.sides)
        return cls(
            law.center, diffusion, law.powers, law.coef * step, tuple(others), maps, boundary
        )

    def with_maps(self, fields: torch.Tensor) -> torch.Tensor:
        """Return `fields` with the maps as further species, which a step leaves unchanged."""
        shape = (len(fields), 1, *fields.shape[2:])
        maps = [fields.new_tensor(values).expand(shape) for values in self.maps.values()]
        return torch.cat([fields, *maps], dim=1) if maps else fields

    def fits_float32(self) -> bool:
        """Whether no coefficient would overflow or lose its digits in single precision."""
        numbers = [n.label for *_, node in self.other_terms for n in node.find("number")]
        numbers += [weight for _, weight, _ in self.other_terms]
        numbers += [np.abs(values).max() for values in self.maps.values()]
        sizes = np.abs(np.concatenate([self.diffusion.ravel(), self.coef.ravel(), numbers]))
        return bool(((sizes == 0) | ((sizes > 1e-30) & (sizes < 1e30))).all())
