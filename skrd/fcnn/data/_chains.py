"""Which pairs of snapshots follow one another."""

import hashlib
from collections import defaultdict
from typing import Any

import numpy as np

from ._frames import Frames, spans_of


def is_shifted_view(before: Any, after: Any) -> bool:
    """Whether the arrays are ``movie[:-1]`` and ``movie[1:]`` of one movie in memory."""
    if not (isinstance(before, np.ndarray) and isinstance(after, np.ndarray)):
        return False
    is_alike = (before.strides, before.dtype) == (after.strides, after.dtype)
    return is_alike and after.ctypes.data - before.ctypes.data == before.strides[0]


def find_chains(frames: Frames) -> list[list[int]]:
    """Return runs of pairs in which each starts from the frame at which the last one ended.

    `frames` holds all the earlier snapshots, and then all the later ones.
    """
    n = len(frames) // 2
    if n == 1 or is_shifted_view(*frames.sources):
        return [list(range(n))]
    digests = _digests(frames)
    starts, ends = digests[:n], digests[n:]
    # The order given comes first, since equal frames would otherwise chain in several ways.
    successor = {i: i + 1 for i in range(n - 1) if ends[i] == starts[i + 1]}
    free = defaultdict(list)
    for j in sorted(set(range(n)) - set(successor.values()), key=lambda j: starts[j] == ends[j]):
        free[starts[j]].append(j)
    for i in range(n):
        candidates = free[ends[i]]
        if i not in successor and (others := [j for j in candidates[-2:] if j != i]):
            successor[i] = others[-1]
            candidates.remove(others[-1])

    chains, unused, led = [], set(range(n)), set(successor.values())
    for head in sorted(range(n), key=led.__contains__):  # a closed loop has no head, and goes last
        chain, link = [], head
        while link in unused:
            unused.remove(link)
            chain.append(link)
            link = successor.get(link, -1)
        chains.append(chain)
    return [chain for chain in chains if chain]


def _digests(frames: Frames) -> list[bytes]:
    digests = []
    for part in spans_of(frames.shape):
        values = frames.read(part)
        values += 0.0  # -0 and 0 differ in their bytes, as NaNs may
        np.copyto(values, np.nan, where=np.isnan(values))
        digests += [hashlib.sha1(frame, usedforsecurity=False).digest() for frame in values]
    return digests
