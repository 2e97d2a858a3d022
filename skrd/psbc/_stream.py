"""The few samples that `partial_fit` holds back, so that small chunks train as large ones do."""

import numpy as np

from ._samples import Samples

N_HELD = 128
MIN_BATCH = 32

Rows = tuple[np.ndarray, ...]  # features, class numbers and weights


def joined(held: Rows, chunk: Rows) -> Rows:
    """Return the samples of both, with the latest last."""
    return tuple(map(np.concatenate, zip(held, chunk, strict=True))) if held else chunk


def latest(rows: Rows) -> Rows:
    return tuple(part[-N_HELD:].copy() for part in rows)


def n_distinct(rows: Rows) -> int:
    return len(Samples.distinct(*rows).rows) if rows else 0


def filled(chunk: Rows, held: Rows, size: int, rng: np.random.RandomState) -> Rows:
    """Return a chunk that is made up to `size` with held samples, as far as there are any."""
    if not held or len(chunk[0]) >= size:
        return chunk
    chosen = rng.permutation(len(held[0]))[: size - len(chunk[0])]
    return joined(tuple(part[chosen] for part in held), chunk)
