"""Values on a wall that has a condition, half a cell beyond the edge cells.

For ``u_n = g(u)`` the wall's value w solves ``w = e + g(w) dx/2``, where e is the edge cell's.
Where that has no stable root, or Newton's method does not find it, w is not finite.
"""

import math
from collections.abc import Iterator
from weakref import proxy

import torch

from ._boundary import Condition
from ._expression import ONE, ZERO, Node, add, derivative, make, multiply, number
from ._grid import Grid
from ._pointwise import Pointwise, Summand, Value

N_NEWTON_STEPS = 7  # for a condition that is not linear, from the edge cell's value
NUDGE = 1e-4  # relative, for the slope in Newton's method; and the most that its last step may be


class Wall(Pointwise):
    """Evaluates trees on one end of one axis, given what evaluates them in the `cells`."""

    def __init__(
        self, cells: Pointwise, grid: Grid, axis: int, end: int, conditions: dict[int, Condition]
    ) -> None:
        super().__init__(cells.call, cells.like)
        self._cells, self._axis, self._end, self._conditions = proxy(cells), axis, end, conditions
        self._grid, self._half = grid, grid.dx[axis] / 2
        self._values = self._solve()

    def governs(self, node: Node) -> bool:
        """Whether `node` differs between wall and edge cell, other than by having no flux."""
        indices = {u.label[0] for u in node.find("species")}
        return bool(indices & self._conditions.keys()) if indices else "coordinate" in node.ops

    def leaf(self, node: Node) -> Value:
        if node.op == "estimate":
            return self._estimates[node.label]
        if node.op == "species" and node.label[0] in self._values:
            return self.value(self._values[node.label[0]])
        if node.op == "coordinate" and node.label == self._axis:
            return (2 * self._grid.shape[self._axis] * self._end - 1) * self._half
        return self._edge(node.label if node.op == "edge" else node)

    def operator(self, node: Node, weight: float) -> Iterator[Summand]:
        operand = node.args[-1]
        if node == derivative(operand, self._axis):
            outward = weight / self._half * (2 * self._end - 1)
            yield outward, (self.tensor(self.value(operand)),)
            yield -outward, (self._edge(operand),)
            return
        # Where a value is held, its even derivatives vanish, as in a sine series.
        conditions = [self._conditions.get(u.label[0]) for u in operand.find("species")]
        is_held = conditions and all(c is not None and c.is_value for c in conditions)
        if not is_held or (node.op == "derivative" and node.label[self._axis] % 2):
            yield weight, (self._edge(node),)

    def _edge(self, node: Node) -> torch.Tensor:
        value = self._cells.tensor(self._cells.value(node))
        dim = self._axis - self._grid.ndim
        return value.narrow(dim, -self._end, 1) if value.ndim else value

    def _solve(self) -> dict[int, Node]:
        """Return each conditioned species' value on the wall, by Newton-Gauss-Seidel sweeps."""
        self._values, self._estimates = {}, []
        values: dict[int, Node] = {}
        is_linear = all(_degree(c.expression, s) <= 1 for s, c in self._conditions.items())
        for left in reversed(range(1 if is_linear else N_NEWTON_STEPS)):
            for s, condition in self._conditions.items():
                new = self.value(self._improve(s, condition, values, is_linear))
                if not (is_linear or condition.is_value):
                    edge = self._edge(Node("species", label=(s, "")))
                    old = self.tensor(self.value(values[s])) if s in values else edge
                    new = self._safeguard(self.tensor(new), old, None if left else edge)
                self._estimates.append(new)
                values[s] = Node("estimate", label=len(self._estimates) - 1)
        return values

    def _safeguard(
        self, new: torch.Tensor, old: torch.Tensor, edge: torch.Tensor | None
    ) -> torch.Tensor:
        """Stop at 0, beyond which kinetics have poles; or, given `edge`, check the last step."""
        call, zero = self.call, self.tensor(0.0)
        if edge is None:
            return call(torch.where, call(torch.lt, call(torch.mul, new, old), zero), zero, new)
        size = call(torch.mul, call(torch.hypot, new, edge), self.tensor(NUDGE))
        is_lost = call(torch.gt, call(torch.abs, call(torch.sub, new, old)), size)
        return call(torch.where, is_lost, self.tensor(math.nan), new)

    def _improve(self, s: int, condition: Condition, values: dict[int, Node], linear: bool) -> Node:
        def at(own: Node) -> Node:
            def estimate(u: Node) -> Node:
                return own if u.label[0] == s else values.get(u.label[0], Node("edge", label=u))

            return condition.expression.replace("species", estimate)

        if condition.is_value:
            return at(ZERO)
        half, minus = number(self._half), number(-1)
        edge = Node("edge", label=Node("species", label=(s, "")))
        here, nudge = ZERO, ONE
        if not linear:
            here = values.get(s, edge)
            nudge = multiply(number(NUDGE), add(make("call", here, label="abs"), number(NUDGE)))
        slope = make("div", add(at(add(here, nudge)), multiply(minus, at(here))), nudge)
        stiffness = add(ONE, multiply(minus, half, slope))
        gain = Node("div", (ONE, Node("call", (stiffness,), "positive")))
        misfit = add(edge, multiply(half, at(here)), multiply(minus, here))
        return add(here, multiply(gain, misfit))


def ghost_line(condition: Condition, s: int, dx: float) -> tuple[float, float] | None:
    """Return α and β, if the ghost cell is always α times the edge cell plus β."""
    expression = condition.expression
    if _degree(expression, s) > 1 or expression.has(["array", "coordinate", "time", "parameter"]):
        return None
    at_0, at_1 = (
        expression.replace("species", rule).label for rule in (lambda _: ZERO, lambda _: ONE)
    )
    if condition.is_value:
        return -1.0, 2 * at_0
    stiffness = 1 - (at_1 - at_0) * dx / 2
    return (2 / stiffness - 1, at_0 * dx / stiffness) if stiffness > 0 else None


def _degree(node: Node, s: int) -> int:
    """Return the degree in species `s`, or 2 for anything higher or with another species."""
    if "species" not in node.ops or node.op == "species":
        return 0 if node.op != "species" else 1 if node.label[0] == s else 2
    degrees = [_degree(arg, s) for arg in node.args]
    if node.op == "add" or (node.op == "div" and not degrees[1]):
        return max(degrees)
    return sum(degrees) if node.op == "mul" else 2
