"""First values for the parameters of a user's equation, in any units, by variable projection.

Parameters that enter linearly are solved for (Golub and Pereyra, 1973). Each of the others is
tried at the scales that the data has: those of its values, its lengths and its times.
"""

from collections.abc import Callable

import numpy as np

from .._numbers import WORTHWHILE
from ..families import Written
from ..stats._search import RANK_TOLERANCE

N_SWEEPS = 2  # over the parameters; the second lets each react to the others

Rows = Callable[[np.ndarray], np.ndarray]


def data_scales(span: np.ndarray, length: float, duration: float) -> np.ndarray:
    """Return likely sizes of a parameter: pure numbers, values, lengths, times and inverses."""
    values = np.abs(span).max(axis=0)[:, None] * [0.03, 0.3, 1, 3]
    sizes = np.r_[values.ravel(), length / 10, length, duration / 10, duration]
    sizes = np.r_[1, 3, sizes[sizes > 0]]
    sizes = np.r_[sizes, 1 / sizes]
    # A fit finds its way from within a factor of e, so nearer sizes count as one.
    return sizes[np.unique(np.round(np.log(sizes)), return_index=True)[1]]


def first_values(
    rows: Rows, family: Written, values: np.ndarray, places: list[int], scales: np.ndarray
) -> np.ndarray:
    """Return `values` with those at `places` chosen to make the residual `rows` small."""
    low, high = family.bounds
    base = values.copy()
    base[places] = np.clip(1.0, low, high)[places]
    other = np.where(np.isin(np.arange(len(base)), places), np.clip(scales.max(), low, high), base)
    linear: list[int] = []
    for i in places:
        if all(_is_affine(rows, point, [*linear, i]) for point in (base, other)):
            linear.append(i)

    def projected(values: np.ndarray) -> tuple[float, np.ndarray]:
        values = values.copy()
        values[linear] = 0
        left = rows(values)
        moved = [rows(values + step) for step in np.eye(len(values))[linear]]
        if not np.isfinite([left, *moved]).all():
            return np.inf, base
        columns = left - np.reshape(moved, (len(linear), len(left)))
        if linear:
            norms = np.linalg.norm(columns, axis=1) + 1e-300
            values[linear] = np.linalg.lstsq(columns.T / norms, left, rcond=None)[0] / norms
            values = values.clip(low, high)
            left = left - values[linear] @ columns
        return float(left @ left), values

    best = projected(base)
    at_rest = np.sum(rows(np.where(np.isin(np.arange(len(base)), linear), 0, base)) ** 2)
    others = [i for i in places if i not in linear]
    n_idle = 0
    for i in others * N_SWEEPS:
        if n_idle == len(others):  # each has had its turn since the last change
            break
        middle = (low[i] + high[i]) / 2 if np.isfinite(low[i]) else 1
        tries = np.unique(np.clip(np.r_[scales, -best[1][i], middle], low[i], high[i]))
        results = [
            projected(np.where(np.arange(len(base)) == i, x, best[1]))
            for x in tries[np.isfinite(tries)]
        ]
        found = min(results, key=lambda own: own[0])
        # A slight gain is often only the far end of a valley, such as a power near 0.
        is_better = found[0] + WORTHWHILE * min(found[0], abs(at_rest - found[0])) < best[0]
        best, n_idle = (found, 1) if is_better else (best, n_idle + 1)
    return best[1]


def _is_affine(rows: Rows, point: np.ndarray, places: list[int]) -> bool:
    """Whether the residual has no curvature along a line on which all these parameters move."""
    step = np.zeros_like(point)
    step[places] = point[places] / np.arange(2, len(places) + 2)
    before, here, after = (rows(point + share * step) for share in (-1, 0, 1))
    if not np.isfinite(before.sum() + here.sum() + after.sum()):
        return False
    return bool(
        np.linalg.norm(before - 2 * here + after)
        <= np.finfo(float).eps ** 0.5 * np.linalg.norm(after - before)
        + RANK_TOLERANCE * np.linalg.norm(here)
    )
