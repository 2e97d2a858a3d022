"""Frames that are blank, repeated or corrupt, and gaps where frames are missing.

All are found from the *distance* between frames, their root mean square difference. It is taken
for each species and at several scales, since sums over blocks show a change that noise hides.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import stdtrit

from ._frames import Frames
from ._yardsticks import NEGLIGIBLE, WILD, quantile

JUMP = 2.5  # times the usual distance, which noise and chaos keep to within a factor of 2
NEARBY = 4  # intervals on each side that show what is usual
MIN_BLOCKS = 32  # fewer give a distance that wavers too much
SUSPECT = math.log(2) / 2  # an interval that is nearer to twice its neighbours than to them
FALSE_ALARM = 1e-3  # the level of the test of a suspect interval
STRAIGHT = 0.75  # the cosine below which a change is an event of its own, not more of the same
WHOLE = 0.15  # intervals: how near to 2 or 3 a gap must be, at two scales, to count as that


def energies(change: np.ndarray) -> np.ndarray:
    """Return the count of the changes ``(n, n_species, *grid)``, and their energy at each scale.

    The scales are the differences between neighbours, the cells, and then ever larger blocks.
    `change` is spoilt.
    """
    n = change.shape[-1] // 2
    detail = change[..., 0 : 2 * n : 2] - change[..., 1 : 2 * n : 2]
    (in_detail, _), (energy, n_cells) = _energy(detail), _energy(change)
    sizes, width = [n_cells + 0 * energy, 2 * in_detail, energy], 1
    while math.prod(change.shape[2:]) >= 2 ** (change.ndim - 2) * MIN_BLOCKS:
        for axis in range(2, change.ndim):
            if n := change.shape[axis] // 2:
                cells, width = change.swapaxes(0, axis), 2 * width
                change = (cells[0 : 2 * n : 2] + cells[1 : 2 * n : 2]).swapaxes(0, axis)
        sizes.append(_energy(change)[0] / width)
    return np.stack(sizes, axis=1)


def _energy(field: np.ndarray) -> tuple[np.ndarray, np.ndarray | int]:
    """Return each frame's and species' sum of squares and number of values, and zero any NaN."""
    axes = list(range(field.ndim))
    energy = np.einsum(field, axes, field, axes, [0, 1])
    if not np.isnan(energy).any():
        return energy, math.prod(field.shape[2:])
    n_seen = np.count_nonzero(is_seen := field == field, axis=tuple(axes[2:]))
    np.copyto(field, 0, where=~is_seen)
    return _energy(field)[0], n_seen


class Run:
    """Frames that follow one another, from which the bad ones are taken out in turn.

    `steps` are the `distances` from each frame to the next, and `spans` each frame's lowest and
    highest values. Within `resolution`, for each species, frames may be equal by rounding alone.
    """

    def __init__(
        self, frames: Frames, steps: np.ndarray, spans: np.ndarray, resolution: np.ndarray
    ) -> None:
        self.frames, self.steps, self.resolution = frames, steps, resolution
        self.is_flat = (spans[:, 0] == spans[:, 1]).all(axis=1)
        self.floor = np.fmax(resolution, NEGLIGIBLE * quantile((spans[:, 1] - spans[:, 0]).T, 0.5))
        if math.prod(frames.shape[2:]) < MIN_BLOCKS / 2:  # so few cells show no jump for certain
            self.floor += np.inf
        self.kept = np.arange(len(frames))
        self.causes: dict[int, str] = {}
        self._take_out(np.flatnonzero(np.isnan(spans[:, 0]).all(axis=1)).tolist())

    def take_out_bad_frames(self, times: np.ndarray) -> None:
        """Fill `causes`, and leave in `kept` the frames that are good."""
        rules = {"blank": self._blank, "repeated": self._repeated}
        for cause, rule in {**rules, "corrupt": lambda: self._corrupt(times)}.items():
            if len(self.kept) > 2:
                bad = self.kept[sorted(set(rule()))].tolist()
                self.causes |= dict.fromkeys(bad, cause)
                self._take_out(bad)

    def gaps(self) -> dict[int, tuple[float, bool]]:
        """Return, by the frame that ends it, the length of each odd interval and if that is sure.

        The distance covered in an interval changes smoothly along a movie. An interval that stands
        out from its two neighbours is tested by its externally studentised residual from a local
        parabola through the logarithms of the others. The first interval is never tested, since a
        fast transient looks the same.
        """
        steps = np.where(self.steps > self.floor, self.steps, np.nan)[:, 1:]
        logs = np.log(steps.reshape(len(steps), -1).T)
        logs[:, np.diff(self.kept) > 1] = np.nan
        lengths: dict[int, list[float]] = {}
        for scale, row in enumerate(logs):
            for i, excess in _odd_entries(row):
                if self._straightness(i)[1:].flat[scale] > STRAIGHT:
                    lengths.setdefault(int(self.kept[i + 1]), []).append(math.exp(excess))
        gaps = {}
        for frame, found in lengths.items():
            length = max(found)  # noise makes every interval look alike, so a gap look short
            n_agreeing = np.count_nonzero(np.abs(np.subtract(found, round(length))) < WHOLE)
            is_sure = bool(round(length) in (2, 3) and n_agreeing >= 2)
            if is_sure or frame < self.kept[-1]:  # a movie may truly end in a rush
                gaps[frame] = length, is_sure
        return gaps

    def _blank(self) -> Iterator[int]:
        """Yield flat frames, but not a flat start or end that the movie joins at its own pace."""
        for start, stop in _stretches(self.is_flat[self.kept]):
            edge, inward = (stop - 1, 1) if start == 0 else (start - 1, -1)
            if stop - start >= len(self.kept) - 1 or not self._is_widespread(edge):
                continue
            is_inner = start > 0 and stop < len(self.kept)
            if is_inner or self._pace_ratio(edge, edge + inward) > (JUMP if start else WILD):
                yield from range(start, stop)

    def _repeated(self) -> Iterator[int]:
        """Yield exact copies of the frame before, where the frames around them plainly change."""
        sizes = self.steps[:, 1]
        for start, stop in _stretches((sizes == 0).all(axis=1)):
            around = sizes[[i for i in (start - 1, stop) if 0 <= i < len(sizes)]]
            is_moving = len(around) and (around > WILD * self.resolution).any(axis=1).all()
            if is_moving and not self.is_flat[self.kept[start]]:
                yield from range(start + 1, stop + 1)

    def _corrupt(self, times: np.ndarray) -> Iterator[int]:
        """Yield frames that the movie jumps to and then comes back from."""
        padded = np.pad(self.steps, [(NEARBY, NEARBY), (0, 0), (0, 0)], constant_values=np.nan)
        windows = sliding_window_view(padded, 2 * NEARBY + 1, axis=0).reshape(-1, 2 * NEARBY + 1)
        usual = np.fmax(quantile(windows, 0.4).reshape(self.steps.shape), self.floor)
        jumps = np.flatnonzero((self.steps > JUMP * usual).any(axis=(1, 2))).tolist()
        last_good = 0
        for place, away in enumerate(jumps):
            for back in jumps[place + 1 : place + 1 + NEARBY]:
                if away < last_good or back - away > NEARBY:
                    break
                shortcut = self._distance(self.kept[away], self.kept[back + 1])
                detour = np.minimum(self.steps[away], self.steps[back])
                is_back = not (shortcut > JUMP * (back + 1 - away) * usual[away]).any()
                is_far = (detour > JUMP * np.fmax(shortcut / 2, usual[away])).any()
                if is_back and is_far and self._is_widespread(away):
                    last_good = back + 1
                    yield from range(away + 1, last_good)
        # The last frame has no way back, so it takes a far larger jump.
        before, last = np.diff(times[self.kept[-3:]])
        if last_good < len(self.steps) and self._pace_ratio(-1, -2) > WILD * max(last / before, 1):
            yield len(self.steps)

    def _pace_ratio(self, i: int, other: int) -> float:
        return float(np.fmax.reduce(self.steps[i, 1] / np.fmax(self.steps[other, 1], self.floor)))

    def _is_widespread(self, i: int) -> bool:
        """Whether many cells share the change in interval `i`, by its participation ratio."""
        change = np.diff(self.frames.read(self.kept[i : i + 2], dtype=float), axis=0)[0]
        squares = np.square(change.reshape(len(change), -1).T / self.resolution)
        squares /= np.nansum(squares) or 1
        return bool(0 < np.nansum(squares**2) < 4 / min(MIN_BLOCKS, len(squares)))

    def _straightness(self, i: int) -> np.ndarray:
        """Return about the cosine between the change in interval `i` and that beside it."""
        first, last = i - 1, min(i + 2, len(self.steps))
        gain = self._distance(self.kept[first], self.kept[last]) - self.steps[i]
        return gain / np.fmax(self.steps[first:last].sum(axis=0) - self.steps[i], self.floor)

    def _take_out(self, frames: list[int]) -> None:
        if frames:
            places = np.flatnonzero(~np.isin(self.kept, frames))
            self.kept, self.steps = self.kept[places], self.steps[places[:-1]]
            for i in np.flatnonzero(np.diff(places) > 1):
                self.steps[i] = self._distance(self.kept[i], self.kept[i + 1])

    def _distance(self, first: int, second: int) -> np.ndarray:
        sums = energies(np.diff(self.frames.read([first, second], dtype=float), axis=0))[0]
        return np.sqrt(sums[1 : 1 + self.steps.shape[1]] / np.where(sums[0], sums[0], np.nan))


def _odd_entries(logs: np.ndarray) -> Iterator[tuple[int, float]]:
    """Yield each entry that is off the smooth curve through the others, and by how much."""
    if len(logs) < NEARBY:
        return
    # How far each lies above its neighbours' mean, or the last one above the one before it.
    bumps = np.r_[0, -np.diff(logs, 2) / 2, logs[-1] - logs[-2]]
    is_dip = np.r_[False, logs[1:-1] < np.minimum(logs[:-2], logs[2:]) - 2 * SUSPECT, False]
    is_peak = bumps > SUSPECT
    # Two long intervals side by side hide each other, so they are judged together too.
    both = np.minimum(logs[1:-2], logs[2:-1]) - (logs[:-3] + logs[3:]) / 2
    is_twin = (both > SUSPECT) & ~(np.abs(logs[1:-2] - logs[2:-1]) > SUSPECT)
    is_peak[1:-1] |= np.convolve(is_twin, [1, 1]).astype(bool)
    is_peak[1:] &= np.diff(logs) > -SUSPECT  # not the shoulder of a steep decay
    is_suspect = is_dip | is_peak & ~_with_neighbours(is_dip)
    if not is_suspect.any():
        return
    others = np.flatnonzero(~is_suspect[1:] & ~np.isnan(logs[1:])) + 1
    # Gaussian scatter σ gives bumps with a median size of 0.83 σ.
    is_clear = ~_with_neighbours(is_suspect)
    scatter = quantile(np.abs(np.where(is_clear, bumps, np.nan))[None, 1:-1], 0.5)[0] / 0.83
    middles = np.arange(len(logs)) + 0.5
    for i in np.flatnonzero(is_suspect).tolist() if len(others) >= 3 else []:
        near = others[np.argsort(np.abs(others - i), kind="stable")[: 2 * NEARBY]]
        # A transient from a sharp start is a parabola in 1 / time, rather than in time.
        local, gain, n_free, expected = min(
            _parabola(clock[near] - clock[i], logs[near]) for clock in (middles, 1 / middles)
        )
        error, excess = np.fmax(local, scatter) * gain, logs[i] - expected
        is_smooth = error < SUSPECT / 2
        if is_smooth and abs(excess) > max(SUSPECT, stdtrit(n_free, 1 - FALSE_ALARM) * error):
            yield i, float(excess)


def _parabola(x: np.ndarray, y: np.ndarray) -> tuple[float, float, int, float]:
    """Return the scatter, its gain in a forecast at 0, its degrees of freedom and the forecast."""
    design = np.vander(x / np.abs(x).max(), 3 if len(x) > NEARBY else 2, increasing=True)
    inverse = np.linalg.pinv(design)
    curve, n_free = inverse @ y, len(x) - len(inverse)
    scatter = math.sqrt(np.sum((y - design @ curve) ** 2) / n_free)
    return scatter, math.sqrt(1 + inverse[0] @ inverse[0]), n_free, curve[0]


def _with_neighbours(marks: np.ndarray) -> np.ndarray:
    return np.convolve(marks, [1, 1, 1], "same").astype(bool)


def _stretches(marks: np.ndarray) -> list[list[int]]:
    """Return the start and the stop of each run of True."""
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2).tolist()
