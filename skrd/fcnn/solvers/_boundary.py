"""The condition on each side, from how well each kind forecasts the cells within its reach."""

from typing import Any

import numpy as np

from .._numbers import MISFIT_RATIO, NEGLIGIBLE, PRICE, SMALL
from ..data._edges import EdgeSample
from ..families import Model
from ._side_trials import FORMS, Trials
from ._sides import Edges, by_side, shortest


def find_edges(
    model: Model, sample: EdgeSample | None, asked: Any, ndim: int, usual: Any = None
) -> Edges:
    """Complete the boundary that was `asked` for. Sides that show nothing keep the `usual` one."""
    order = max((term.order for _, _, term in model.law.terms), default=0)
    # A wall reflects dispersive waves in ways that need more conditions than one.
    usual = by_side(
        usual or ("periodic" if order == 3 and sample and sample.mask is None else "neumann"), ndim
    )
    given = by_side(asked, ndim)
    first = {side: usual[side] if kind == "auto" else kind for side, kind in given.items()}
    if sample is None or (trials := Trials(model, sample, first, order == 3)).is_exact():
        return Edges(shortest(first), [], [1] * ndim)
    best = {side: trials.candidate(first, side, 0.0) for side in given}

    def offer(conditions: dict[str, str], price: float, groups: list[list[str]]) -> None:
        """Let each group of sides take its part of `conditions` if that scores better."""
        for group in groups:
            new = [trials.candidate(conditions, side, price) for side in group]
            if trials.gain([best[side] for side in group], new) > 0:
                best.update(zip(group, new, strict=True))

    def present() -> dict[str, str]:
        return {side: candidate.condition for side, candidate in best.items()}

    def unsettled() -> list[str]:
        return [s for s in free if order <= 2 and not trials.explains(present(), s, NEGLIGIBLE)]

    free = [side for side in given if given[side] == "auto"]
    axes = [[f"{x}-", f"{x}+"] for x in "xyz" if f"{x}-" in free and f"{x}+" in free]
    for kind in ("periodic", "neumann")[: 1 if order == 3 else 2]:
        offer(first | {side: kind for axis in axes for side in axis}, PRICE, axes)
    if not np.isfinite(trials.forecast(present())[0]).all():  # then the law is at fault
        return Edges(shortest(first), [], [1] * ndim, is_trusted=False)
    for kind in ("reflect", "dirichlet"):
        if sides := unsettled():
            groups = [[side] for side in sides if best[side].condition != "periodic"]
            groups += [
                axis
                for axis in axes
                if best[axis[0]].condition == "periodic" and set(axis) & set(sides)
            ]
            offer(present() | {side: kind for group in groups for side in group}, PRICE, groups)
    named = dict(best)
    for form in FORMS:
        sides = [s for s in unsettled() if best[s].condition != "periodic"]
        sides += [
            s
            for s in best
            if "=" in best[s].condition and s in free and s not in sides and form != FORMS[-1]
        ]
        if sides and not model.has_source:
            price = PRICE * (1 + sample.n_species * (("{c}" in form) + ("{h}" in form)))
            offer(trials.fit(form, present(), sides), price, [[side] for side in sides])
    open_sides = [
        side for side in best if not trials.explains(present(), side, SMALL * MISFIT_RATIO)
    ]
    # A fitted condition that fails means nothing.
    best |= {side: named[side] for side in open_sides}
    return Edges(shortest(present()), open_sides, trials.reach)
