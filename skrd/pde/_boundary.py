"""Boundary conditions: the forms in which users give them, and the value on each wall."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._validation import per_axis
from ._constants import as_nodes
from ._expression import AXES, OPERATORS, Node
from .text._parsing import NAME, Scope, same_name, statements

BOUNDARIES = ("neumann", "reflect", "periodic", "dirichlet")
MIRRORED = ("neumann", "reflect")
# The cells that the ghosts beyond the first and the last end of an axis copy.
GHOST_SOURCES = {"neumann": (0, -1), "reflect": (1, -2), "periodic": (-1, 0)}

Sides = tuple[tuple[str, str], ...]


class Condition(NamedTuple):
    """What a species equals on a wall, or else what its outward derivative equals."""

    is_value: bool
    expression: Node


def boundary_sides(boundary: Any, ndim: int) -> Sides:
    """Return the name or the text that holds at the first and at the last end of each axis."""
    if isinstance(boundary, Mapping):
        keys = [axis + end for axis in AXES[:ndim] for end in ("", "-", "+")]
        if unknown := [key for key in boundary if key not in keys]:
            raise ValueError(f"The keys of boundary must be among {keys}; got {unknown}.")
        pairs = [
            [boundary.get(axis + end, boundary.get(axis, "neumann")) for end in "-+"]
            for axis in AXES[:ndim]
        ]
    else:
        pairs = [[value, value] for value in per_axis(boundary, "boundary", ndim)]
    for axis, pair in zip(AXES, pairs, strict=False):
        for value in pair:
            if not (isinstance(value, str) and (value in BOUNDARIES or "=" in value)):
                raise ValueError(
                    f"boundary must be one of {', '.join(map(repr, BOUNDARIES))}, or a condition "
                    f"such as 'u = 2' or 'u_n = -3 u'; got {value!r}."
                )
        if pair.count("periodic") == 1:
            raise ValueError(f"A periodic boundary joins both ends: use {{{axis!r}: 'periodic'}}.")
    return tuple((str(first), str(last)) for first, last in pairs)


def allows_spectral(boundary: Any, ndim: int, mask: Any = None) -> bool:
    """Whether each axis is periodic or has the same mirror at both ends, and there is no mask."""
    return (mask is None or bool(np.all(mask))) and all(
        first == last and first in ("periodic", *MIRRORED)
        for first, last in boundary_sides(boundary, ndim)
    )


def read_conditions(text: str, scope: Scope) -> dict[int, Condition]:
    """Return the condition on each species that `text` names."""
    if text in scope.conditions:
        return scope.conditions[text]
    names = [same_name(name) for name in scope.species]
    conditions = {}
    for left, right in statements([text]):
        is_value = same_name(left) in names
        name = same_name(left) if is_value else same_name(left).removesuffix("_n")
        if name not in names or names.index(name) in conditions or not right:
            raise ValueError(
                "Expected at most one boundary condition like 'u = 2' or 'u_n = -3 u' for each of "
                f"the species {scope.species}; got {text!r}."
            )
        expression = scope.parse(right)
        if expression.has({*OPERATORS, "gradient", "divergence"}):
            raise ValueError(f"The right side of the boundary condition {text!r} has a derivative.")
        if is_value and any(u.label[0] == names.index(name) for u in expression.find("species")):
            raise ValueError(f"The boundary condition {text!r} gives {left} in terms of itself.")
        conditions[names.index(name)] = Condition(is_value, expression)
    return scope.conditions.setdefault(text, conditions)


def boundary_conditions(boundary: Any, scope: Scope) -> list[Condition]:
    """Return every condition that is written in `boundary`."""
    texts: list[str] = []
    _map_texts(boundary, texts.append)
    return [condition for text in texts for condition in read_conditions(text, scope).values()]


def boundary_parameters(
    boundary: Any, species: Sequence[str], constants: Mapping[str, Any] | None = None
) -> tuple[str, ...]:
    """Return the unknown names in a boundary's conditions, in order of appearance."""
    scope = Scope(species, as_nodes(constants or {}), open=True)
    boundary_conditions(boundary, scope)
    return tuple(scope.parameters)


def bind_boundary(boundary: Any, values: Mapping[str, Any]) -> Any:
    """Return `boundary`, in the same form, with numbers written in place of these names."""
    numbers = {same_name(name): float(v) for name, v in values.items() if np.ndim(v) == 0}

    def write(match: re.Match[str]) -> str:
        value = numbers.get(same_name(match["name"] or ""))
        return match[0] if value is None else f"({value!r})"

    return _map_texts(boundary, lambda text: _NUMBER_OR_NAME.sub(write, text))


_NUMBER_OR_NAME = re.compile(rf"[0-9.]+[eE][-+]?[0-9]+|(?P<name>{NAME})")


def _map_texts(boundary: Any, function: Callable[[str], Any]) -> Any:
    if isinstance(boundary, str):
        return function(boundary) if "=" in boundary else boundary
    if isinstance(boundary, Mapping):
        return {key: _map_texts(value, function) for key, value in boundary.items()}
    return tuple(_map_texts(value, function) for value in boundary)
