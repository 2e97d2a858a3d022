"""Wild values and defective pixels, found without knowing the law.

A true value of a piecewise smooth field lies near the line through the two values on at least one
of its sides, even at an edge, a cusp or a corner. Its *surprise* is therefore

    d = min |u(0) - 2 u(e) + u(2 e)|  over the directions e,

and it is wild if d is `WILD` times what is usual in its frame and around it. A wild value does not
raise its neighbours' d, since they have other directions, so a sprinkle hides nothing.
"""

import math
from itertools import product

import numpy as np

from ._frames import spans_of
from ._yardsticks import CLEAR, ENOUGH, N_SAMPLED, NEARBY, NEGLIGIBLE, USUAL, WILD, quantile

CACHED_VALUES = 15_000  # temporaries of this size stay in the cache, and need no new pages


def find_spikes(movie: np.ndarray, follows: np.ndarray) -> list[np.ndarray]:
    """Return the places ``(n, 1 + ndim)`` that are wild in space, and those in space and time."""
    field = _Field(movie, follows)
    found = []
    for strides in (field.strides[1:], field.strides[:1]):
        field.look_along(strides)
        places = field.wild_places()
        found.append(field.indices(places[~field.is_true_start(places)]))
    if movie.ndim == 2:  # the end of a rod has one direction, and may truly be held at any value
        found[0] = found[0][found[0][:, 1] % max(movie.shape[1] - 1, 1) > 0]
    return found


class _Field:
    """A movie ``(n, *grid)`` laid flat, so that a step in any direction is a fixed offset.

    Margins of NaN lie between its rows and between its runs of frames.
    """

    def __init__(self, movie: np.ndarray, follows: np.ndarray) -> None:
        grid, ndim = movie.shape[1:], movie.ndim - 1
        self.frames = np.arange(1, len(movie) + 1) + np.cumsum(~follows)
        self.is_start = np.zeros(self.frames[-1] + 3, bool)
        self.is_start[self.frames[~follows]] = True
        padded = np.full((len(self.is_start), *np.add(grid, NEARBY)), np.nan, movie.dtype)
        padded[self.frames, *[slice(NEARBY, None)] * ndim] = movie
        self.shape, self.values = padded.shape, padded.ravel()
        self.surprise = np.full_like(self.values, np.nan)

        self.strides = np.array(padded.strides) // padded.itemsize
        self.nearest = np.r_[self.strides[1:], -self.strides[1:]]
        steps = np.array([*product((-1, 0, 1), *[range(-NEARBY, NEARBY + 1)] * ndim)])
        steps = steps[steps.any(axis=1)]
        reach = np.abs(steps).max(axis=1)
        self.around = steps[reach <= np.sort(reach)[ENOUGH - 1]] @ self.strides
        self.box = steps[steps[:, 0] == 0] @ self.strides

        # Cells are sampled by the golden ratio, so that no stripe is favoured.
        cells = np.unique(np.arange(N_SAMPLED) * (5**0.5 - 1) / 2 % 1 * math.prod(grid) // 1)
        cells = self.strides[1:] @ np.add(np.unravel_index(cells.astype(int), grid), NEARBY)
        self.sample = self.strides[0] * np.arange(len(padded))[:, None] + cells
        # Counts, in whatever unit, are not known to better than one step between their levels.
        levels = np.unique(self.values[self.sample])
        self.step = np.fmin.reduce(np.diff(levels), initial=np.nan)
        # Wild values hardly ever come side by side, so the lesser of two neighbours is true.
        pair = self.values[self.sample], self.values[self.sample - 1]
        high, low = np.fmax.reduce(np.minimum(*pair), None), np.fmin.reduce(np.maximum(*pair), None)
        self.floor = np.fmax(WILD * self.step, NEGLIGIBLE * (high - low))

    def look_along(self, strides: np.ndarray) -> None:
        """Lower the surprise by the two directions along each of these axes."""
        margin, values = self.strides[0], self.values
        for first in range(margin, len(values) - margin, CACHED_VALUES):
            last = min(first + CACHED_VALUES, len(values) - margin)
            twice = 2 * values[first:last]
            for stride in strides.tolist():
                sides = [slice(first + shift, last + shift) for shift in (-stride, stride)]
                bends = values[sides[0]] + values[sides[1]]
                np.abs(np.subtract(bends, twice, out=bends), out=bends)
                for side in sides:
                    np.fmin(self.surprise[side], bends, out=self.surprise[side])

    def wild_places(self) -> np.ndarray:
        surprise, values = self.surprise, self.values
        # Flat places show no noise, as where a sensor is saturated, so other frames speak for them.
        telling = np.append(surprise[self.sample][surprise[self.sample - 1] > 0], np.nan)
        usual = np.fmax(quantile(surprise[self.sample]), quantile(telling[None]))
        bound = np.fmax(WILD * usual, self.floor)
        candidates = np.flatnonzero(surprise.reshape(len(bound), -1) > bound[:, None])
        found = [candidates[:0]]
        for part in spans_of((len(candidates),), CACHED_VALUES):
            places = candidates[part]
            # A true peak lifts its nearest cells, and noise may be stronger in some places.
            for steps, share in ((self.nearest, 1 - USUAL), (self.around, USUAL)):
                usual = quantile(surprise[places[:, None] + steps], share)
                places = places[surprise[places] > WILD * usual]
            found.append(places)
        # A cell in a sharp front lies between its neighbours, and a wild one beyond the tame ones.
        beside = (places := np.concatenate(found))[:, None] + self.nearest
        excess = np.where(np.isin(beside, places), np.nan, values[places, None] - values[beside])
        return places[~((excess > 0).any(axis=1) & (excess < 0).any(axis=1))]

    def is_true_start(self, spikes: np.ndarray) -> np.ndarray:
        """Mark the spikes in a first frame that are real.

        A seed lifts all its nearest cells above the general change, by more than the cells around
        it differed. And a start that was drawn in flat levels may have lone cells of each.
        """
        values, later = self.values, self.strides[0]
        is_true = np.zeros(len(spikes), bool)
        for frame in np.intersect1d(spikes // later, np.flatnonzero(self.is_start)):
            places = spikes[is_here := spikes // later == frame, None]
            box, nearest = places + self.box, places + self.nearest
            before = values[box]
            height = values[places] - quantile(before, 0.5)[:, None]
            change = quantile(values[box + later] - before, 0.5)[:, None]
            rise = np.sign(height) * (values[nearest + later] - values[nearest] - change)
            unevenness = quantile(before) - quantile(before, 1 - USUAL)
            least = np.fmax(CLEAR * np.fmax(unevenness, self.step), NEGLIGIBLE * abs(height[:, 0]))
            cells = slice(frame * later, (frame + 1) * later)
            is_level = np.isin(values[places[:, 0]], values[cells][self.surprise[cells] == 0])
            is_true[is_here] = (np.fmin.reduce(rise, axis=1) > least) | is_level & (unevenness == 0)
        return is_true

    def indices(self, places: np.ndarray) -> np.ndarray:
        frame, *cell = np.unravel_index(places, self.shape)
        return np.c_[np.searchsorted(self.frames, frame), np.transpose(cell) - NEARBY]
