"""The condition on each side, from how well each kind forecasts the cells within its reach."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ...pde import Grid, advance, allows_spectral
from ..data._edges import EdgeSample
from ..families import Model
from ..stats._score import NEGLIGIBLE, PRICE, badness
from ..stats._windows import Ends, Side
from ._shooting import MAX_EVALUATIONS

REACH_SHARE = 0.01  # an edge reaches as far as its effect on a forecast is this share of its peak
# An edge is explained unless it is this much worse than the worst strip inside, in squared error.
MISFIT_RATIO = 4.0
N_STEPS = 4  # of Gauss-Newton, in which a condition is nearly linear
# Conditions with parameters: a value or a flux c, and a rate h of exchange, fitted as its logarithm.
FORMS = ("{u} = {c}", "{u}_n = {c}", "{u}_n = -{h} {u}", "{u}_n = -{h} ({u} - {c})")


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


class Candidate(NamedTuple):
    """A condition for one side, with its strip's residual and noise in units of the noise."""

    condition: str
    price: float
    residual: np.ndarray
    noise: np.ndarray


def unknown_edges(asked: Any, ndim: int) -> Edges:
    """Return edges that are not relied on yet."""
    conditions = by_side(asked, ndim, "neumann")
    return Edges(shortest(conditions), list(conditions), [1] * ndim)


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
    if sample is None or (trials := _Trials(model, sample, first, order == 3)).is_exact():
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
        side for side in best if not trials.explains(present(), side, REACH_SHARE * MISFIT_RATIO)
    ]
    best |= {
        side: named[side] for side in open_sides
    }  # a fitted condition that fails means nothing
    return Edges(shortest(present()), open_sides, trials.reach)


@dataclass
class _Trials:
    """Forecasts of a sample under trial conditions, each made once."""

    model: Model
    sample: EdgeSample
    first: dict[str, str]
    is_dispersive: bool

    def __post_init__(self) -> None:
        self._made: dict[tuple[str, ...], tuple[np.ndarray, np.ndarray]] = {}

    def forecast(self, conditions: dict[str, str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual, and the part of it that a draw of the earlier noise makes."""
        if (key := tuple(conditions.values())) not in self._made:
            sample, model = self.sample, self.model.solved_with(boundary=shortest(conditions))
            is_allowed = (
                allows_spectral(model.boundary, len(sample.grid), sample.mask)
                and not sample.has_seam
            )
            order = model.scheme.space_order if is_allowed else 2
            grid = Grid(sample.grid, sample.dx, model.boundary, sample.mask, order)
            try:
                end = advance(
                    model.law,
                    grid,
                    sample.starts,
                    sample.durations,
                    model.scheme.substeps,
                    rtol=min(1 / math.sqrt(PRICE**3 * sample.change + 1), 10 * NEGLIGIBLE)
                    + NEGLIGIBLE**2,
                    start=sample.times,
                    max_evaluations=MAX_EVALUATIONS,
                )
            except FloatingPointError:
                end = torch.full_like(sample.starts, torch.nan)
            residual, noise = sample.residual_and_noise(end.numpy())
            if model.has_source:
                residual, noise = (x - x.mean(axis=0) for x in (residual, noise))
            self._made[key] = residual, noise
        return self._made[key]

    def is_exact(self) -> bool:
        return bool(np.abs(self.forecast(self.first)[0]).max() < PRICE and self.sample.is_clean)

    @cached_property
    def reach(self) -> list[int]:
        """Joining the ends of an axis changes a forecast only within the reach of its edges."""
        if self.is_dispersive:  # no bound holds, and the walled forecast is very slow
            return [max(n // 8, 1) for n in self.sample.grid]
        joined, walled = (
            self.forecast(dict.fromkeys(self.first, kind)) for kind in ("periodic", "neumann")
        )
        squares = sum(np.nan_to_num(a - b) ** 2 for a, b in zip(joined, walled, strict=True))
        reach = []
        for axis, n in enumerate(self.sample.grid):
            profile = np.moveaxis(squares, 2 + axis, 0).reshape(n, -1).mean(axis=1)
            profile = (profile + profile[::-1])[: max(n // 4, 1)]
            far = profile - profile.min() <= REACH_SHARE**2 * np.ptp(profile)
            reach.append(max(int(far.argmax()), 1))
        return reach

    def strip(self, field: np.ndarray, side: str, depth: int = 0) -> np.ndarray:
        """Return the cells within reach of a side, or as far again at a `depth`, less the corners."""
        cells = [slice(r, n - r) for r, n in zip(self.reach, self.sample.grid, strict=True)]
        axis = "xyz".index(side[0])
        first = depth if side[1] == "-" else self.sample.grid[axis] - self.reach[axis] - depth
        cells[axis] = slice(first, first + self.reach[axis])
        return field[(..., *cells)].ravel()

    def candidate(self, conditions: dict[str, str], side: str, price: float) -> Candidate:
        strips = (self.strip(field, side) for field in self.forecast(conditions))
        return Candidate(conditions[side], price, *strips)

    def gain(self, old: list[Candidate], new: list[Candidate]) -> float:
        """Return how much better `new` scores, less the scatter of the noise that each carries."""
        (a, m), (b, n) = (
            (np.hstack([c.residual for c in group]), np.hstack([c.noise for c in group]))
            for group in (old, new)
        )
        if not np.isfinite(a @ a + b @ b):
            return 1.0 if np.isfinite(b @ b) else -1.0
        scatter = math.sqrt(2 * PRICE * np.sum((m**2 - n**2) ** 2))
        excess = np.array([a @ a - m @ m - scatter, b @ b - n @ n])
        excess -= min(excess.min(), len(a))
        scores = badness(excess / 2, len(a) * NEGLIGIBLE**2 * self.sample.change)
        return float(scores[0] + max(c.price for c in old) - scores[1] - max(c.price for c in new))

    def explains(self, conditions: dict[str, str], side: str, share: float) -> bool:
        """Whether the side's residual is noise, the law's own misfit, or under `share` of the change."""
        residual, noise = self.forecast(conditions)
        expected = noise**2 + self.sample.variance
        axis = "xyz".index(side[0])
        reach, n = self.reach[axis], self.sample.grid[axis]

        def excess(depth: int) -> float:
            squares, means = (self.strip(x, side, depth) for x in (residual**2, expected))
            return float(
                squares.sum()
                - means.sum()
                - math.sqrt(2 * PRICE * self.sample.area**2 * means @ means)
            )

        depths = range(reach, n // 2 - reach * self.sample.has_seam, reach)
        inside = max([0, *map(excess, depths)])
        size = self.strip(residual, side).size
        return excess(0) <= MISFIT_RATIO * inside + size * share**2 * self.sample.change + 2 * PRICE

    def fit(self, form: str, others: dict[str, str], sides: list[str]) -> dict[str, str]:
        """Fit a form on all `sides` at once by Gauss-Newton, since each moves its own strip alone."""
        species, sample = self.model.law.species, self.sample
        free = [name for name in "ch" if f"{{{name}}}" in form]
        widths = np.array([sample.dx["xyz".index(side[0])] for side in sides])[:, None]
        is_flux = form == FORMS[1]
        units = sample.spread / widths if is_flux else sample.spread + 0 * widths
        levels = np.array([sample.edge_mean(side) for side in sides]) * (not is_flux)

        def written(x: np.ndarray) -> dict[str, str]:
            """`x` is ``(side, parameter, species)``, in units that move the edge cell by about 1."""
            named = dict(zip(free, x.transpose(1, 0, 2), strict=True))
            c = levels + named.get("c", 0) * units
            h = np.exp(named.get("h", 0) + 0 * c) / widths / PRICE
            texts = [
                "; ".join(
                    form.format(u=u, c=f"{c[i, s]:.9g}", h=f"{h[i, s]:.9g}")
                    for s, u in enumerate(species)
                )
                for i in range(len(sides))
            ]
            return others | {
                side: text.replace("- -", "+ ") for side, text in zip(sides, texts, strict=True)
            }

        x = np.zeros((len(sides), len(free), len(species)))
        nudges = REACH_SHARE * np.eye(x[0].size).reshape(-1, *x.shape[1:])
        for _ in range(N_STEPS):
            base, *moved = (self.forecast(written(x + nudge))[0] for nudge in [0, *nudges])
            if not np.isfinite([base, *moved]).all():
                break
            for i, side in enumerate(sides):
                slopes = np.transpose([self.strip(base - field, side) for field in moved])
                step = np.linalg.lstsq(slopes / REACH_SHARE, self.strip(base, side), rcond=None)[0]
                x[i] += step.reshape(x.shape[1:]) / max(np.abs(step).max() / 2, 1)
            if "h" not in free and _:
                break
        return written(x)
