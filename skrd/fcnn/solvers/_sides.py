"""What is known of the sides of the grid, and the ways of writing it."""

from typing import Any, NamedTuple

import numpy as np

from ..stats._windows import Ends, Side


class Edges(NamedTuple):
    boundary: Any  # as `simulate` takes it
    open_sides: list[str]  # that no condition explains
    reach: list[int]  # cells along each axis
    is_trusted: bool = True  # whether windows may rely on the conditions of the other sides

    def ends(self, ndim: int, through_solver: bool, mirrors: bool = True) -> tuple[Ends, ...]:
        """Return how windows may end. The weak form knows only periodic and mirrored sides."""
        conditions = by_side(self.boundary, ndim)

        def end(side: str, reach: int) -> Side:
            if side in self.open_sides or not self.is_trusted:
                return Side(reach * through_solver)
            return Side(0, not (through_solver or (mirrors and conditions[side] == "neumann")))

        return tuple(
            None
            if conditions[f"{x}-"] == "periodic"
            and f"{x}-" not in self.open_sides
            and self.is_trusted
            else (end(f"{x}-", reach), end(f"{x}+", reach))
            for x, reach in zip("xyz", self.reach, strict=False)
        )


def by_side(boundary: Any, ndim: int, default: str = "auto") -> dict[str, str]:
    """Return the condition of each side, with `default` in place of "auto"."""
    if not isinstance(boundary, dict):
        boundary = dict(zip("xyz", np.broadcast_to(boundary, ndim).tolist(), strict=False))
    sides = {
        x + end: boundary.get(x + end, boundary.get(x, "neumann"))
        for x in "xyz"[:ndim]
        for end in "-+"
    }
    return {side: default if kind == "auto" else kind for side, kind in sides.items()}


def shortest(conditions: dict[str, str]) -> Any:
    """Return conditions by side as one name, a name for each axis, or else as they are."""
    lows, highs = (tuple(conditions.values())[i::2] for i in (0, 1))
    if lows != highs or "=" in "".join(lows):
        return conditions
    return lows[0] if len(set(lows)) == 1 else lows


def unknown_edges(asked: Any, ndim: int) -> Edges:
    """Return edges that are not relied on yet."""
    conditions = by_side(asked, ndim, "neumann")
    return Edges(shortest(conditions), list(conditions), [1] * ndim)
