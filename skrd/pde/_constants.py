"""The values that users give to names in a text."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._torch import as_array
from ._expression import Array, Node, number


def as_nodes(constants: Mapping[str, Any]) -> dict[str, Node]:
    """Return each constant as a leaf of a tree. An array is copied, and may hold NaN."""
    return {name: _as_node(name, value) for name, value in constants.items()}


def _as_node(name: str, value: Any) -> Node:
    if isinstance(value, Node):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return number(value)
    try:
        values = np.array(as_array(value, name), float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The constant {name} must be a real number or an array.") from error
    if np.isinf(values).any() or np.isnan(values).all():
        raise ValueError(f"Constants must be finite numbers; got {name}={value!r}.")
    return Node("array", label=Array(name, values)) if values.ndim else number(values.item())
