"""Laws that have no solution, because shorter and shorter waves grow faster and faster."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch

from .._torch import CPU, default_modes, to_tensor
from ._calculus import Calculus
from ._expression import ONE, Node, add, as_flux, multiply, number, split_number
from ._grid import Grid, filled
from ._parts import Parts
from .integrators._system import System
from .terms import Term, pieces

Terms = Sequence[tuple[int, float, Term]]

FINE = 1e3  # radians from cell to cell: waves far shorter than any that the grid holds
_CURE = (
    "so the law is ill-posed: ever shorter waves would grow ever faster. Check its signs, or add "
    "a term that damps them, such as -Δ²u."
)


class IllPosed(FloatingPointError):
    pass


def check_law(terms: Terms, system: System, fields: np.ndarray) -> None:
    """Raise `ValueError` if a law that a user wrote is ill-posed at the first of `fields`."""
    if _is_plain(system.parts):
        return
    try:
        with default_modes(), torch.inference_mode():
            check_linear_part(system)
            first = filled(to_tensor(fields[:1], float, CPU), system.grid)
            _check_diffusivity(terms, system, first)
    except IllPosed as error:
        raise ValueError(str(error)) from None


def _is_plain(parts: Parts) -> bool:
    """Whether the only derivatives are each species' own diffusion, at a fixed positive rate."""
    own = [pair for by_axis in parts.diffusion for terms in by_axis.values() for pair in terms]
    return not any(term.order for row in parts.rest for _, term in row) and all(
        p == 0 and isinstance(weight, float) and weight >= 0 for p, weight in own
    )


def check_linear_part(system: System) -> None:
    """Raise if the growth rate of the linear derivatives has no upper bound (Petrovsky's test)."""
    if _is_plain(system.parts):
        return
    grid, fields = system.grid, system.parts.fields
    entries, other_order = [], 0
    for s, row in enumerate(system.summands):
        for weight, node in row:
            found = pieces(node, grid) if node.order else []
            parts = [(orders, *split_number(part)) for orders, part in found]
            if all(part in fields for *_, part in parts):
                entries += [
                    (s, fields.index(u), o, system.weight(weight) * n.label) for o, n, u in parts
                ]
            elif "species" in node.ops:
                other_order = max(other_order, node.order)
    if not entries or other_order >= max(2 * (sum(e[2]) // 2) for e in entries) > 0:
        return
    directions = np.array(list(product([-1, -0.3, 0, 0.3, 1], repeat=grid.ndim)))
    k = 1j * FINE * np.multiply.outer([1, 2], directions) / grid.dx
    symbol = np.zeros((*k.shape[:2], len(fields), len(fields)), complex)
    for s, other, orders, weight in entries:
        symbol[..., s, other] += weight * np.prod(k**orders, axis=-1)
    growth = np.linalg.eigvals(symbol).real.max(axis=-1)
    if ((growth[0] > 1e-7 * np.abs(symbol[0]).max()) & (growth[1] > 1.5 * growth[0])).any():
        raise IllPosed(f"Diffusion is negative, or a like term has the wrong sign, {_CURE}")


def _check_diffusivity(law: Terms, system: System, state: torch.Tensor) -> None:
    """Raise if a species' own diffusivity is negative, other than by a stray cell.

    One that is fixed must nowhere be negative. One that depends on the state is cut off at 0 as
    noise requires, but must on the whole smooth the part of `state` that is not negative.
    """
    grid = system.grid
    for s, u in enumerate(system.parts.fields):
        terms = [(weight, term) for index, weight, term in law if index == s and weight]
        fluxes = [(w, term, as_flux(term.expression)) for w, term in terms]
        own = [
            (number(w), term, flux[0], flux[2]) for w, term, flux in fluxes if flux and flux[1] == u
        ]
        if all(a == ONE for _, _, a, _ in own) or any(term.order == 4 for _, term in terms):
            continue
        closed = Grid(grid.shape, grid.dx, mask=grid.mask)
        calculus = Calculus(state.clamp(min=0), closed, 0.0, system.scope)
        if any("species" in a.ops for _, _, a, _ in own):
            rate = add(*(multiply(weight, term.expression) for weight, term, *_ in own))
            changes = calculus.field(multiply(u, rate)).flatten(1)  # of u²/2
            is_negative = bool((changes.sum(1) > 1e-9 * changes.abs().sum(1)).any())
        else:
            is_negative = any(
                _is_negative(
                    calculus, add(*(multiply(w, a) for w, _, a, x in own if x in (None, axis)))
                )
                for axis in range(grid.ndim)
            )
        if is_negative:
            raise IllPosed(f"The diffusivity of {u.label[1]} is negative, {_CURE}")


def _is_negative(calculus: Calculus, coefficient: Node) -> bool:
    values = calculus.field(coefficient)
    return bool(values.min() < -1e-9 * values.abs().max())
