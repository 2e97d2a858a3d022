"""An estimate's law and boundary, with values for their parameters."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..pde import Equation, Template, bind_boundary
from ._contract import Estimate

_template = lru_cache(maxsize=64)(Template)


def template_of(estimate: Estimate) -> Template:
    if estimate.constants:
        return Template(estimate.text, estimate.constants)
    return _template(estimate.text)


def equation_at(estimate: Estimate, values: np.ndarray) -> Equation:
    """Return the law with these values of its parameters."""
    return template_of(estimate).bind(dict(zip(estimate.symbols, values.tolist(), strict=True)))


def boundary_at(estimate: Estimate, values: np.ndarray) -> Any:
    """Return the boundary with these values of the parameters; one name if all axes share it."""
    named = estimate.constants | dict(zip(estimate.symbols, values.tolist(), strict=True))
    boundary = bind_boundary(estimate.boundary, named)
    return boundary[0] if isinstance(boundary, tuple) and len(set(boundary)) == 1 else boundary
