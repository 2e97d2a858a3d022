"""One interval of a law as a differentiable torch module."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .._torch import default_modes
from .._validation import check_integer, check_real
from ._expression import Node
from ._fields import as_fields, likely_ndim
from ._grid import Grid
from ._options import check_rtol, check_substeps
from ._parts import Parts
from ._reading import read_law
from ._solve import solve
from .integrators._system import System
from .text._parsing import Scope


class Source(NamedTuple):
    """A law as it prints, as it was written, and as it was read with its constants' values."""

    title: str
    lines: Sequence[str]
    constants: dict[str, Node]
    parts: Parts
    trees: list[Node]


class EquationModule(torch.nn.Module):
    """Advances a field by `dt`. `constants` holds the law's named constants as parameters."""

    def __init__(
        self,
        law: Source,
        dt: Any,
        substeps: int | str,
        rtol: float,
        ndim: int | None,
        grid_options: dict[str, Any],
    ) -> None:
        super().__init__()
        self._law, self.dt, self._grid_options = law, check_real(dt, "dt"), grid_options
        self._substeps, self._rtol = check_substeps(substeps), check_rtol(rtol)
        self._ndim = None if ndim is None else check_integer(ndim, "ndim", maximum=3)
        self.constants, symbols = torch.nn.ParameterDict(), {}
        for name, node in law.constants.items():
            is_array = node.op == "array"
            values = torch.from_numpy(np.array(node.label.values if is_array else node.label))
            self.constants[name] = torch.nn.Parameter(values)
            symbols[name] = node if is_array else Node("parameter", label=name)
        species = [u.label[1] for u in law.parts.fields]
        self._scope, self._parts = Scope(species, {}, open=False), law.parts
        if symbols:  # read the text again, with names in place of their values
            self._scope, terms = read_law(law.lines, symbols, open=False)
            self._parts = Parts(species, terms)

    def forward(self, u: torch.Tensor, t: float = 0.0) -> torch.Tensor:
        """Return the field `u` of time `t`, shaped as for `simulate`, one interval later."""
        if not (isinstance(u, torch.Tensor) and u.is_floating_point()):
            raise TypeError(f"u must be a tensor of floats; got {getattr(u, 'dtype', type(u))}.")
        n_species = len(self._parts.fields)
        clues = (self._grid_options[name] for name in ("dx", "boundary", "mask"))
        ndim = self._ndim or likely_ndim(self._law.trees, u.ndim - (n_species > 1), *clues)
        shape = as_fields(np.broadcast_to(0, u.shape), n_species, ndim, "u")[0].shape
        tensors = {
            name: value.to(u.device, torch.float64) for name, value in self.constants.items()
        }
        with default_modes():
            grid = Grid(shape[2:], **self._grid_options)
            system = System(self._parts, self._scope, grid, start=t, tensors=tensors, is_plain=True)
            end = solve(system, u.reshape(shape), self.dt, self._substeps, self._rtol)
        return end.view(u.shape)

    def extra_repr(self) -> str:
        return f"{self._law.title}, dt={self.dt:g}"
