"""Wild values, found without knowing the law.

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
    kinds = field.strides[1:], field.strides
    across, along = (field.surprise(field.sample, own) for own in (kinds[0], field.strides[:1]))
    bounds = field.bounds(across), field.bounds(np.fmin(across, along))
    suspects = field.suspects(np.fmin.reduce(bounds, None))
    in_space, in_both = (
        field.indices(field.without_seeds(field.wild(suspects, *kind)))
        for kind in zip(kinds, bounds, strict=True)
    )
    if movie.ndim == 2:  # the end of a rod has one direction, and may truly be held at any value
        in_space = in_space[~np.isin(in_space[:, 1], [0, movie.shape[1] - 1])]
    return [in_space, in_both]


class _Field:
    """A movie ``(n, *grid)`` laid flat, so that a step in any direction is a fixed offset.

    Margins of NaN lie between its rows and between its runs of frames.
    """

    def __init__(self, movie: np.ndarray, follows: np.ndarray) -> None:
        grid, ndim = movie.shape[1:], movie.ndim - 1
        self.frames = np.arange(1, len(movie) + 1) + np.cumsum(~follows)
        self.starts = self.frames[~follows]
        padded = np.full((self.frames[-1] + 2, *np.add(grid, NEARBY)), np.nan, movie.dtype)
        padded[self.frames, *[slice(NEARBY, None)] * ndim] = movie
        self.shape, self.values = padded.shape, padded.ravel()

        self.strides = np.array(padded.strides) // padded.itemsize
        self.nearest = np.r_[self.strides[1:], -self.strides[1:]]
        steps = np.array([*product((-1, 0, 1), *[range(-NEARBY, NEARBY + 1)] * ndim)])
        reach = np.abs(steps).max(axis=1)
        self.around = steps[(reach > 0) & (reach <= np.sort(reach)[ENOUGH])] @ self.strides
        self.box = steps[(reach > 0) & (steps[:, 0] == 0)] @ self.strides

        # Cells are sampled by the golden ratio, so that no stripe is favoured.
        cells = np.unique(np.arange(N_SAMPLED) * (5**0.5 - 1) / 2 % 1 * math.prod(grid) // 1)
        cells = self.strides[1:] @ np.add(np.unravel_index(cells.astype(int), grid), NEARBY)
        self.sample = self.strides[0] * np.arange(len(padded))[:, None] + cells
        left, right = pair = self.at(self.sample - 1), self.at(self.sample + 1)
        self.is_flat = left == right
        # Counts, in whatever unit, are not known to better than one step between their levels.
        self.step = np.fmin.reduce(np.diff(np.unique(left)), initial=np.nan)
        # Wild values seldom come close together, so the milder of two values is true.
        spread = np.fmax.reduce(np.minimum(*pair), None) - np.fmin.reduce(np.maximum(*pair), None)
        self.floor = np.fmax(WILD * self.step, NEGLIGIBLE * spread)

    def at(self, places: np.ndarray) -> np.ndarray:
        return self.values.take(places, mode="clip")

    def surprise(self, places: np.ndarray, strides: np.ndarray) -> np.ndarray:
        own, steps = self.at(places), np.r_[strides, -strides]
        bends = [own - 2 * self.at(places + e) + self.at(places + 2 * e) for e in steps]
        return np.fmin.reduce(np.abs(bends))

    def bounds(self, surprise: np.ndarray) -> np.ndarray:
        """Return what is wild in each frame, from the surprise of its sample."""
        # Flat places show no noise, as where a sensor is saturated, so the others speak for them.
        pooled = quantile(np.where(self.is_flat, np.nan, surprise).ravel())
        return np.fmax(WILD * np.fmax(quantile(surprise), pooled), self.floor)

    def suspects(self, bound: float) -> np.ndarray:
        """Return the places that their own row does not clear. Only this looks at every value."""
        found = []
        for first in range(0, len(self.values), CACHED_VALUES):
            values = self.values[first : first + CACHED_VALUES + 4]
            slopes = values[1:] - values[:-1]
            is_calm, own = np.abs(slopes[1:] - slopes[:-1]) <= bound, values[2:-2]
            found.append(first + 2 + np.flatnonzero((own == own) & ~(is_calm[:-2] | is_calm[2:])))
        return np.concatenate(found)

    def wild(self, suspects: np.ndarray, strides: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        found = [suspects[:0]]
        for part in spans_of(suspects.shape, CACHED_VALUES):
            places = suspects[part]
            places = places[self.surprise(places, strides) > bounds[places // self.strides[0]]]
            # A true peak lifts its nearest cells, and noise may be stronger in some places.
            for steps, share in ((self.nearest, 1 - USUAL), (self.around, USUAL)):
                usual = quantile(self.surprise(places[:, None] + steps, strides), share)
                places = places[self.surprise(places, strides) > WILD * usual]
            found.append(places)
        # A cell in a sharp front lies between its neighbours, and a wild one beyond the tame ones.
        beside = (places := np.concatenate(found))[:, None] + self.nearest
        excess = np.where(np.isin(beside, places), 0, self.at(places[:, None]) - self.at(beside))
        return places[~((excess > 0).any(axis=1) & (excess < 0).any(axis=1))]

    def without_seeds(self, spikes: np.ndarray) -> np.ndarray:
        """A spike in a first frame is real if it is seen to spread, or if one like it is.

        It then lifts its nearest cells above the general change, by clearly more than the cells
        around it differed. Growth alone lifts them all, in step with what they held.
        """
        frame, later = spikes // self.strides[0], self.strides[0]
        is_real = np.zeros(len(spikes), bool)
        for start in np.intersect1d(frame, self.starts):
            places = spikes[frame == start, None]
            box, nearest = self.at(places + self.box), places + self.nearest
            height = self.at(places[:, 0]) - quantile(box, 0.5)
            general = quantile(self.at(places + self.box + later) - box, 0.5)
            rise = self.at(nearest + later) - self.at(nearest) - general[:, None]
            unevenness = np.fmax(quantile(box) - quantile(box, 1 - USUAL), self.step)
            least = np.fmax(CLEAR * unevenness, NEGLIGIBLE * abs(height))
            is_seed = quantile(np.sign(height)[:, None] * rise, 1 - USUAL) > least
            is_real[frame == start] = abs(height) < CLEAR * abs(height[is_seed]).max(initial=0)
        return spikes[~is_real]

    def indices(self, places: np.ndarray) -> np.ndarray:
        frame, *cell = np.unravel_index(places, self.shape)
        return np.c_[np.searchsorted(self.frames, frame), np.transpose(cell) - NEARBY]
