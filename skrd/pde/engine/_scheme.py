"""A reaction-diffusion law discretised on a grid: the numbers that one explicit step needs."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import torch

from .._boundary import BOUNDARIES, read_conditions
from .._equation import Equation
from .._expression import OPERATORS, Node
from .._grid import Grid
from .._walls import ghost_line

Walls = list[tuple[int, int, int, float, float]]  # species, axis, end, α and β of `ghost_line`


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
    walls: Walls

    @classmethod
    def of(cls, law: Equation, grid: Grid, step: float) -> Self | None:
        """Return the scheme for one time `step`, or None if law or grid is beyond the engine."""
        others = [
            (s, step * weight, term.expression)
            for s, terms in enumerate(law._parts.rest)
            for weight, term in terms
            if weight
        ]
        named = [
            [side if side in BOUNDARIES else "neumann" for side in pair] for pair in grid.sides
        ]
        if (
            grid.is_spectral
            or grid.mask is not None
            or any(first != last for first, last in named)
            or any(node.has({*OPERATORS, "time"}) or node.n_axes > grid.ndim for *_, node in others)
            or law.diffusion[:, grid.ndim :].any()
            or (walls := _walls(law, grid)) is None
        ):
            return None
        maps: dict[Node, np.ndarray] = {}
        for *_, node in others:
            maps |= {leaf: grid.values_of(leaf.label) for leaf in node.find("array")}
            maps |= {leaf: grid.coordinate(leaf.label) for leaf in node.find("coordinate")}
        diffusion = law._parts.diffusion_array(grid.ndim) * step / np.array(grid.dx)[:, None] ** 2
        boundary = tuple(side for side, _ in named)
        return cls(
            law.center, diffusion, law.powers, law.coef * step, tuple(others), maps, boundary, walls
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


def _walls(law: Equation, grid: Grid) -> Walls | None:
    """Return the lines that give the ghosts of ``u - center``, if all conditions have one."""
    texts = {side for pair in grid.sides for side in pair if side not in BOUNDARIES}
    conditions = {text: read_conditions(text, law._scope) for text in texts}
    walls = []
    for axis, end in product(range(grid.ndim), (0, 1)):
        for s, condition in conditions.get(grid.sides[axis][end], {}).items():
            line = ghost_line(condition, s, grid.dx[axis])
            if line is None or law.diffusion[s, :, 1:].any():
                return None
            walls.append((s, axis, end, line[0], line[1] + (line[0] - 1) * law.center[s]))
    return walls
