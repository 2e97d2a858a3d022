"""Expression trees evaluated on a grid: central differences or spectral derivatives.

With ``space_order=2`` a value is first given one ghost cell at each end of an axis. With G the
difference across each face between cells, which is 0 on the walls of a mask,

    f_x = (G₊ + G₋) / 2dx,    f_xx = (G₊ - G₋) / dx²,    ∂x(a ∂x f) = (a₊ G₊ - a₋ G₋) / dx²,

and higher derivatives are these in turn. What leaves a cell through a face enters the next, so
the last two conserve mass.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from .._torch import to_tensor
from ._boundary import BOUNDARIES, GHOST_SOURCES, read_conditions
from ._expression import AXES, Node, derivative, multiply
from ._grid import Grid
from ._lines import DENSE_DERIVATIVE, Line, apply_matrix, prefers_matrix
from ._pointwise import Pointwise, Summand, Value, downhill
from ._tape import Calls
from ._walls import Wall
from .text._parsing import Scope

_ODD_FUNCTIONS = ("sin", "tan", "tanh", "sinh", "atan", "erf")


class Calculus(Pointwise):
    """Evaluates trees at one `state`, shaped ``(n_fields, n_species, *grid)``, and time `t`.

    `scope` gives the names in boundary conditions, and `tensors` any constants that autograd
    should follow. Besides those of `Node`, it knows the leaf "moving" (`Grid.moving`) and two
    operations on a species' own diffusion:
    "series" is a "flux" whose coefficient is averaged harmonically, and "downhill" is ``ΔΦ``
    for the arguments Φ(u) and u, with no flux through a face where Φ falls as u rises.
    """

    def __init__(
        self,
        state: torch.Tensor,
        grid: Grid,
        t: Any,
        scope: Scope,
        tensors: Mapping[str, torch.Tensor] | None = None,
        call: Calls | None = None,
    ) -> None:
        super().__init__(call or Calls(), state)
        self.grid, self.shape = grid, (len(state), *grid.shape)
        self._t, self._scope, self._tensors = t, scope, tensors or {}
        self._padded: dict[tuple[Node, int], torch.Tensor] = {}
        self._walls: dict[tuple[int, int], Wall] = {}
        self._open: dict[int, torch.Tensor] = {}

    def field(self, node: Node) -> torch.Tensor:
        """Return the value of `node` in every cell, shaped ``(n_fields, *grid)``."""
        value = self.tensor(self.value(node))
        return value if value.shape == self.shape else value.expand(self.shape)

    def fields(self, nodes: Sequence[Node]) -> torch.Tensor:
        """Return the values of `nodes` along a second axis."""
        fields = [self.field(node) for node in nodes]
        return fields[0][:, None] if len(fields) == 1 else self.call(torch.stack, fields, dim=1)

    def constant(self, array: Any) -> torch.Tensor:
        return to_tensor(array, float, self.like.device).to(self.like.dtype)

    def leaf(self, node: Node) -> Value:
        if node.op == "species":
            return self.like[:, node.label[0]]
        if node.op == "time":
            t = torch.as_tensor(self._t, dtype=self.like.dtype, device=self.like.device)
            return t.reshape(-1, *[1] * self.grid.ndim)
        if node.op == "coordinate":
            return self.constant(self.grid.coordinate(self._axes(node.label)[0]))
        if node.op == "moving":
            return self.constant(self.grid.moving)
        if node.op == "parameter":
            return self._tensors[node.label]
        values = self.constant(self.grid.values_of(node.label))
        if (followed := self._tensors.get(node.label.name)) is None:
            return values
        inside = self.constant(True if self.grid.mask is None else self.grid.mask).bool()
        return torch.where(inside, followed, values)

    def operator(self, node: Node, weight: float) -> Iterator[Summand]:
        if node.op == "dot":
            for axis in self._axes(None):
                slopes = (derivative(operand, axis) for operand in node.args)
                yield from self.summands(multiply(*slopes), weight)
        elif node.op == "laplace":
            yield from self._derivatives(node.args[0], self._axes(None), 2, weight)
        elif node.op == "derivative":
            orders = list(node.label)
            # An odd order comes last, so that the operand stays symmetric at a mirror.
            axis = max(range(3), key=lambda axis: (orders[axis] % 2, orders[axis]))
            order = orders[axis] if self.grid.is_spectral else 2 - orders[axis] % 2
            orders[axis] -= order
            operand = Node("derivative", node.args, tuple(orders)) if any(orders) else node.args[0]
            yield from self._derivatives(operand, self._axes(axis), order, weight)
        else:
            for axis in self._axes(node.label):
                yield from self._flux(node, axis, weight)

    def _axes(self, axis: int | None) -> Sequence[int]:
        if axis is not None and axis >= self.grid.ndim:
            raise ValueError(
                f"The equation uses the axis {AXES[axis]}, but the grid has {self.grid.ndim}."
            )
        return range(self.grid.ndim) if axis is None else [axis]

    def _derivatives(
        self, operand: Node, axes: Sequence[int], order: int, weight: float
    ) -> Iterator[Summand]:
        """Yield the sum over `axes` of one order of derivative."""
        own_weight = 0.0
        for axis in axes:
            if self.grid.is_spectral:
                yield weight, (self._spectral(operand, axis, order),)
                continue
            dx, n = self.grid.dx[axis], self.grid.shape[axis]
            scale, sign = (weight / dx**2, 1) if order == 2 else (weight / (2 * dx), -1)
            if self.grid.mask is None:
                padded = self._pad(operand, axis)
                yield scale, (padded.narrow(axis + 1, 2, n),)
                yield sign * scale, (padded.narrow(axis + 1, 0, n),)
                own_weight -= (1 + sign) * scale
            else:
                yield from self._across(self._gaps(operand, axis), axis, scale, -sign)
        if own_weight:
            yield own_weight, (self.field(operand),)

    def _flux(self, node: Node, axis: int, weight: float) -> Iterator[Summand]:
        first, operand = node.args
        if self.grid.is_spectral:
            flow = multiply(first, derivative(operand, axis))
            yield weight, (self._spectral(flow, axis, 1),)
            return
        gaps, call = self._gaps(operand, axis), self.call
        if node.op == "downhill":
            flows = call(downhill, self._gaps(first, axis), gaps)
        else:
            below, above = _ends(self._pad(first, axis), axis)
            mean = call(torch.lerp, below, above, self.tensor(0.5))
            if node.op == "series":
                divisor = call(torch.threshold, mean, 0, 1)
                mean = call(torch.mul, below, call(torch.div, above, divisor))
            flows = call(torch.mul, mean, gaps)
        yield from self._across(flows, axis, weight / self.grid.dx[axis] ** 2, -1)

    def _across(self, faces: torch.Tensor, axis: int, scale: float, sign: int) -> Iterator[Summand]:
        below, above = _ends(faces, axis)
        yield scale, (above,)
        yield sign * scale, (below,)
        self.call.release(faces)

    def _gaps(self, node: Node, axis: int) -> torch.Tensor:
        """Return the difference across each face."""
        below, above = _ends(self._pad(node, axis), axis)
        gaps = self.call(torch.sub, above, below)
        if self.grid.mask is None:
            return gaps
        if axis not in self._open:
            inside = self.constant(self.grid.mask)[None]
            ghosts = [self._mirror(inside, axis, end) for end in (0, 1)]
            ends = _ends(torch.cat([ghosts[0], inside, ghosts[1]], axis + 1), axis)
            self._open[axis] = torch.mul(*ends)
        self.call.release(gaps)
        return self.call(torch.mul, gaps, self._open[axis])

    def _pad(self, node: Node, axis: int) -> torch.Tensor:
        if (node, axis) not in self._padded:
            layers = [self._ghost(node, axis, 0), self.field(node), self._ghost(node, axis, 1)]
            self._padded[node, axis] = self.call(torch.cat, layers, dim=axis + 1)
        return self._padded[node, axis]

    def _ghost(self, node: Node, axis: int, end: int) -> torch.Tensor:
        """Return the value of `node` one cell beyond an end of `axis`."""
        side, ghost = self.grid.sides[axis][end], self._mirror(self.field(node), axis, end)
        if side not in BOUNDARIES:
            if (axis, end) not in self._walls:
                conditions = read_conditions(side, self._scope)
                self._walls[axis, end] = Wall(self, self.grid, axis, end, conditions)
            if (wall := self._walls[axis, end]).governs(node):
                # A straight line through the value on the wall.
                return self.call(torch.lerp, ghost, self.tensor(wall.value(node)), self.tensor(2.0))
        return self.call(torch.neg, ghost) if side != "periodic" and is_odd(node, axis) else ghost

    def _mirror(self, cells: torch.Tensor, axis: int, end: int) -> torch.Tensor:
        sources = GHOST_SOURCES.get(self.grid.sides[axis][end], GHOST_SOURCES["neumann"])
        return cells.narrow(axis + 1, sources[end], 1)

    def _spectral(self, node: Node, axis: int, order: int) -> torch.Tensor:
        grid, cells, dim = self.grid, self.field(node), axis - self.grid.ndim
        line = Line(grid.shape[axis], grid.sides[axis][0], grid.dx[axis], is_odd(node, axis))
        if prefers_matrix(line.n, line.side, DENSE_DERIVATIVE):
            return self.call(apply_matrix, line.derivative_matrix(order).to(cells), cells, dim)
        return line.derivative(cells, dim, order, self.call)


def _ends(values: torch.Tensor, axis: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return all but the last, and all but the first, along a grid axis."""
    n = values.shape[axis + 1] - 1
    return values.narrow(axis + 1, 0, n), values.narrow(axis + 1, 1, n)


def is_odd(node: Node, axis: int) -> bool:
    """Whether `node` changes its sign in a mirror across `axis`, given that species do not."""
    if "derivative" not in node.ops:
        return False
    odd = [is_odd(arg, axis) for arg in node.args]
    if node.op == "add":
        return all(odd)
    if node.op == "pow":
        return odd[0] and node.args[1].op == "number" and node.args[1].label % 2 == 1
    if node.op == "call":
        return odd[0] and node.label in _ODD_FUNCTIONS
    return bool((sum(odd) + (node.label[axis] if node.op == "derivative" else 0)) % 2)
