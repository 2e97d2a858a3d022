"""Forecasts under trial conditions, judged on the strip of cells that each side reaches."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from ...pde import Grid, advance, allows_spectral
from .._numbers import MISFIT_RATIO, NEGLIGIBLE, PRICE, SMALL
from ..data._edges import EdgeSample
from ..families import Model
from ..stats._score import badness
from ._shooting import MAX_EVALUATIONS
from ._sides import shortest

N_STEPS = 4  # of Gauss-Newton, in which a condition is nearly linear
# Conditions with parameters: a value or a flux c, and a rate h of exchange, fitted as log h.
FORMS = ("{u} = {c}", "{u}_n = {c}", "{u}_n = -{h} {u}", "{u}_n = -{h} ({u} - {c})")


class Candidate(NamedTuple):
    """A condition for one side, with its strip's residual and noise in units of the noise."""

    condition: str
    price: float
    residual: np.ndarray
    noise: np.ndarray


@dataclass
class Trials:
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
                    # Its error is then small beside the noise, and beside the change.
                    rtol=SMALL / math.sqrt(sample.change + 1) + NEGLIGIBLE**2,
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
        squares = (np.nan_to_num(np.subtract(joined, walled)) ** 2).sum(axis=0)
        reach = []
        for axis, n in enumerate(self.sample.grid):
            profile = np.moveaxis(squares, 2 + axis, 0).reshape(n, -1).mean(axis=1)
            profile = (profile + profile[::-1])[: max(n // 4, 1)]
            far = profile - profile.min() <= SMALL**2 * np.ptp(profile)
            reach.append(max(int(far.argmax()), 1))
        return reach

    def strip(self, field: np.ndarray, side: str, depth: int = 0) -> np.ndarray:
        """Return the cells within reach of a side, or `depth` reaches in, less the corners."""
        cells = [slice(r, n - r) for r, n in zip(self.reach, self.sample.grid, strict=True)]
        axis = "xyz".index(side[0])
        first = depth if side[1] == "-" else self.sample.grid[axis] - self.reach[axis] - depth
        cells[axis] = slice(first, first + self.reach[axis])
        return field[:, :, *cells].ravel()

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
        """Whether a side's residual is noise, the law's misfit, or under `share` of the change."""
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
        """Fit a form on all `sides` at once by Gauss-Newton: each moves its own strip alone."""
        species, sample = self.model.law.species, self.sample
        free = [name for name in "ch" if f"{{{name}}}" in form]
        widths = np.array([sample.dx["xyz".index(side[0])] for side in sides])[:, None]
        is_flux = form == FORMS[1]
        units = sample.spread / widths if is_flux else sample.spread + 0 * widths
        levels = np.array([sample.edge_mean(side) for side in sides]) * (not is_flux)

        def written(x: np.ndarray) -> dict[str, str]:
            """`x` is ``(side, parameter, species)``, in units that move the edge cell by 1."""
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
        nudges = SMALL * np.eye(x[0].size).reshape(-1, *x.shape[1:])
        for _ in range(N_STEPS if "h" in free else N_STEPS // 2):
            base, *moved = (self.forecast(written(x + nudge))[0] for nudge in [0, *nudges])
            if not np.isfinite([base, *moved]).all():
                break
            for i, side in enumerate(sides):
                slopes = np.transpose([self.strip(base - field, side) for field in moved])
                step = np.linalg.lstsq(slopes / SMALL, self.strip(base, side), rcond=None)[0]
                x[i] += step.reshape(x.shape[1:]) / max(np.abs(step).max() / 2, 1)
        return written(x)
