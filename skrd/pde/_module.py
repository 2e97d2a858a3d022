"""One interval of a law as a differentiable torch module."""

from typing import Any

import numpy as np
import torch

from .._torch import default_modes
from .._validation import check_real
from ._advance import solve
from ._constants import as_nodes
from ._equation import Equation, read_law
from ._expression import Node
from ._forecast import check_rtol, check_substeps
from ._grid import Grid
from ._parts import Parts
from ._simulate import as_fields, likely_ndim
from .integrators._system import System


class EquationModule(torch.nn.Module):
    """Advances a field by `dt`. `constants` holds the law's named constants as parameters."""

    def __init__(
        self,
        equation: Equation,
        dt: Any,
        substeps: int | str,
        rtol: float,
        ndim: int | None,
        **grid_options: Any,
    ) -> None:
        super().__init__()
        self.equation, self.dt = equation, check_real(dt, "dt")
        self._substeps, self._rtol = check_substeps(substeps), check_rtol(rtol)
        self._ndim, self._grid_options = ndim, grid_options
        self.constants, symbols = torch.nn.ParameterDict(), {}
        for name, node in as_nodes(equation._constants).items():
            is_array = node.op == "array"
            values = torch.from_numpy(np.array(node.label.values if is_array else node.label))
            self.constants[name] = torch.nn.Parameter(values)
            symbols[name] = node if is_array else Node("parameter", label=name)
        self._scope, self._parts = equation._scope, equation._parts
        if symbols:  # read the text again, with names in place of their values
            self._scope, terms = read_law(equation._lines, symbols, open=False)
            self._parts = Parts(equation.species, terms)

    def forward(self, u: torch.Tensor, t: float = 0.0) -> torch.Tensor:
        """Return the field `u` of time `t`, shaped as for `simulate`, one interval later."""
        if not (isinstance(u, torch.Tensor) and u.is_floating_point()):
            raise TypeError(f"u must be a tensor of floats; got {getattr(u, 'dtype', type(u))}.")
        dx, boundary, mask = (self._grid_options[name] for name in ("dx", "boundary", "mask"))
        ndim = likely_ndim(self.equation, u.ndim, self._ndim, dx, boundary, mask)
        shape = as_fields(np.broadcast_to(0, u.shape), self.equation.n_species, ndim, "u")[0].shape
        tensors = {
            name: value.to(u.device, torch.float64) for name, value in self.constants.items()
        }
        with default_modes():
            grid = Grid(shape[2:], **self._grid_options)
            system = System(self._parts, self._scope, grid, start=t, tensors=tensors, is_plain=True)
            return solve(system, u.reshape(shape), self.dt, self._substeps, self._rtol).view(
                u.shape
            )

    def extra_repr(self) -> str:
        return f"{self.equation}, dt={self.dt:g}"
