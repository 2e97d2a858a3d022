"""Intervals that are not as long as the others, in a movie that came without times.

Take the chord w = u(b) - u(a) across the `NEARBY` frames on each side of an interval. The *pace*

    p(i) = <u(i + 1) - u(i), w>

is how far an interval carries the movie along it. Noise does not bias p as it does a distance,
since the chord shares no frame with the interval. The pace changes smoothly, so an interval's
*length* is its p over the mean of those beside it. A dropped frame gives the same length everywhere
on the grid, which neither noise nor an event does. So a length must stand out both from those of
the other intervals and from its own jackknife error over regions.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from ._yardsticks import CLEAR, ENOUGH, FALSE_ALARM, NEARBY, quantile, windows


class Gap(NamedTuple):
    length: float  # in usual intervals
    is_sure: bool  # whether just one whole number agrees, and the pace is smooth over so many


def find_gaps(changes: np.ndarray) -> dict[int, Gap]:
    """Return each odd interval, by the frame that ends it.

    `changes` are the run's steps ``(n, n_species, n_blocks)``, with NaN where they are not known.
    The first interval is not tested, since a fast transient looks the same.
    """
    if len(changes) < NEARBY:
        return {}
    usual = quantile(np.nansum(changes**2, axis=2).T, 0.5)  # so that the species count alike
    changes = changes / np.sqrt(np.where(usual > 0, usual, np.inf))[:, None]
    gaps: dict[int, Gap] = {}
    # Two long intervals side by side hide each other, so they are judged together too.
    for width in (1, 2):
        lengths, margins, excess = _lengths(changes, width)
        bumps = np.abs(excess).min(axis=1)
        others = windows(bumps, reach := ENOUGH // 2).copy()
        others[:, reach - 1 : reach + 2] = np.nan  # a gap bends its neighbours' lines
        scatter = quantile(others, 0.5) / ndtri(3 / 4)
        is_odd = (bumps > CLEAR * scatter) & (np.sum(others == others, axis=1) > width)
        # The likelihood ratio of a length of 2 over one of 1; the variance grows as the length.
        is_long = margins**2 < lengths.clip(0) * np.minimum(2 * lengths - 3, 1)
        for i in np.flatnonzero(is_odd & is_long.all(axis=1)).tolist():
            # A pace that bends by c over one interval is off by c (h + 1) (h + 2) / 6 over h.
            h, bend = lengths[i], scatter[i] * (lengths[i] - 1) / excess[i]
            margin = np.maximum(margins[i], CLEAR * bend * h * (h + 1) * (h + 2) / 6)
            miss = np.abs(h - h.round())
            is_sure = (
                (miss < np.maximum(margin, 1 / 4)) & (margin < 1 - miss) & (h.round() < NEARBY)
            )
            gaps |= dict(enumerate(map(Gap, h.tolist(), is_sure.tolist()), i + 2))
        if width == 1:  # near the ends the chord's noise makes an interval look short
            is_short = (is_odd & (np.abs(lengths) + margins < 1 / 2)[:, 0])[1:-2]
            copies = {i + 3: abs(lengths.item(i + 1)) for i in np.flatnonzero(is_short).tolist()}
    # The neighbours of a long interval look short, too.
    return gaps | {i: Gap(h, False) for i, h in copies.items() if not {i - 1, i + 1} & {*gaps}}


def _lengths(changes: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the lengths, their margins of error and the excess of their pace, ``(n, width)``.

    A row is for a stretch of `width` intervals, from the second interval on.
    """
    n, _, n_blocks = changes.shape
    first = np.arange(1, n - width + 1)
    # At the end of a run, the line and the chord both come from the frames before.
    is_end = first + width == n
    left, right = first - 1, np.where(is_end, first - 2, first + width)
    path = np.nancumsum(np.concatenate([0 * changes[:1], changes]), axis=0)
    a, b = first + 1 - NEARBY, np.where(is_end, first, first + width + NEARBY - 1)
    chord = path[b.clip(0, n)] - path[a.clip(0)]

    paces = np.array(
        [changes[i] * chord for i in (left, right, *(first + np.arange(width)[:, None]))]
    )
    paces[:, np.isnan(paces).any(axis=0)] = 0
    regions = np.unique(np.arange(ENOUGH) * n_blocks // ENOUGH)
    parts = np.add.reduceat(paces.sum(axis=2), regions, axis=2)
    whole = parts.sum(axis=2, keepdims=True)
    before, after, *own = np.concatenate([whole, whole - parts], axis=2)

    shares = np.arange(1, width + 1)[:, None] / (right - left)
    expected = before + shares[..., None] * (after - before)
    is_steady = (expected > 0) & (CLEAR * np.minimum(before, after) > expected)
    # A path that turns by a right angle meanwhile looks fastest where it runs along the chord.
    is_steady &= (np.nansum(changes[left] * changes[right], axis=(1, 2)) > 0)[:, None]
    lengths, n_free = own / np.where(is_steady, expected, np.nan), len(regions) - 1
    margins = stdtrit(n_free, 1 - FALSE_ALARM) * math.sqrt(n_free) * lengths[..., 1:].std(axis=2)
    excess = np.where(whole.any(axis=0), own - expected, np.nan)
    return lengths[..., 0].T, margins.T, excess[..., 0].T
