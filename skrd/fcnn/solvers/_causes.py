"""The likely cause of a misfit: which extension of a plain law would remove most of it."""

from itertools import pairwise, product

import numpy as np
import torch

from .._numbers import LAG, N_PARTS, PLAIN_DEGREE
from ..families import Library, Model
from ._covariance import block_rows
from ._problem import Problem
from ._sides import unknown_edges

Part = tuple[slice, ...]


def likely_cause(problem: Problem, model: Model) -> str:
    """Let the values differ by place or by period, or depend on the past: three score tests.

    The terms that a search has added in vain would hide the cause, so a plain law stands in.
    """
    snapshots, family = problem.snapshots, model.family
    model = Model(family, model.values, problem.first_scheme)
    if isinstance(family, Library):
        plain = Library.around(family.span, family.dx, family.settings, PLAIN_DEGREE)[-1]
        stiff = [own for own in family.terms if own[1].order % 2 or own[1].order > 2]
        plain = plain.subset(
            [i for i, own in enumerate(plain.terms) if not plain.rarities[i] or own in stiff]
        )
        model = Model(plain, np.zeros(len(plain.terms)), problem.first_scheme)
    residuals = problem.residuals(unknown_edges("auto", snapshots.ndim))
    residual = max(residuals, key=lambda own: own.block.frames.shape[1])
    block, windows, weights = residual.block, residual.windows, residual.weights(None)
    columns, left = block_rows(residual, model, weights)

    shape = windows.shape(block.grid)
    strides = [max(n // (m + N_PARTS), 1) for n, m in zip(block.grid, shape, strict=True)]

    def in_cells(rows: np.ndarray) -> np.ndarray:
        """Return the first run as ``(..., n_species, n_intervals, *grid)``."""
        modes = rows.reshape(*rows.shape[:-1], *weights.weight.shape[1:])[..., 0, :, :]
        by_interval = torch.from_numpy(residual.in_time.T @ modes)
        return windows.to_cells(by_interval.unflatten(-1, shape), block.grid, strides).numpy()

    X, N, y, n = map(in_cells, (*columns, *left))
    whole = (slice(None),) * (1 + len(block.grid))
    base, values = _least_squares(X, y, whole)
    noise = np.sum((n - np.tensordot(values, N, 1)) ** 2)
    places = list(product([whole[0]], *(_cuts(length, N_PARTS) for length in y.shape[2:])))
    periods = [(period, *whole[1:]) for period in _cuts(y.shape[1], N_PARTS**2)]
    past = np.concatenate([X, X.cumsum(axis=2), X.cumsum(axis=2).cumsum(axis=2)])
    in_place, in_period = (
        [_least_squares(X, y, part)[0] for part in parts] for parts in (places, periods)
    )
    # An unseen species also starts from a field of its own, which acts like a source.
    past, centered = (x - x.mean(axis=-len(whole), keepdims=True) for x in (past, y))
    # That field takes up one of the modes in time, whatever the cause.
    n_times = len(residual.in_time)
    with_past = _least_squares(past, centered, whole)[0] * n_times / max(n_times - 1, 1)
    with_past = with_past if n_times > 1 else np.inf

    def worst(parts: list[Part]) -> Part:
        left = y - np.tensordot(values, X, 1)
        return max(parts, key=lambda part: np.sum(left[:, *part] ** 2))

    where = ", ".join(
        f"{x} = {(tile.start + own.start * step) * dx:.3g} "
        f"to {(tile.start + own.stop * step) * dx:.3g}"
        for x, own, step, tile, dx in zip(
            "xyz", worst(places)[1:], strides, block.cells, snapshots.dx, strict=False
        )
    )
    first, last = block.times[0, [worst(periods)[0].start, worst(periods)[0].stop]]
    causes = {
        f"The law seems to vary from place to place, most at {where}: there may be several "
        "materials, or a wall. Give mask, or write coefficients as arrays with equation= and "
        "constants.": sum(in_place),
        f"The law seems to change with time, most at t = {first:.3g} to {last:.3g}: the frames "
        "may be unevenly spaced, or there is a trend such as bleaching. Give times, or write the "
        "trend with equation=.": sum(in_period),
        "The change depends on the field's past, as it does if there is an unseen (hidden) "
        "species.": with_past,
        "The residual has structure with no clear cause: there may be lasting fluctuations, an "
        "unseen species, or a missing term such as a reaction that saturates. Try equation=.": (
            base + noise
        )
        / 2,
    }
    return min(causes, key=causes.__getitem__)


def has_wall(problem: Problem) -> bool:
    """Whether some neighbours differ by half of the whole range throughout a long movie."""
    block = max(problem.blocks, key=lambda own: len(own.intervals))
    frames = block.frames[0, :: max(len(block.intervals) // LAG, 1)]
    jumps = [
        frames.diff(dim=axis).abs().amin(dim=0).flatten(1).amax(dim=1)
        for axis in range(2, frames.ndim)
    ]
    is_sharp = (np.array(jumps) > np.ptp(problem.snapshots.span, axis=0) / 2).any()
    return bool(is_sharp) and block.mask is None and len(frames) > LAG


def _least_squares(columns: np.ndarray, target: np.ndarray, part: Part) -> tuple[float, np.ndarray]:
    """Return the least sum of squares within `part`, and the values."""
    X, y = columns[:, :, *part].reshape(len(columns), -1), target[:, *part].ravel()
    norms = np.linalg.norm(X, axis=1) + 1e-300
    X = X / norms[:, None]
    values = np.linalg.pinv(X @ X.T, hermitian=True) @ (X @ y)
    return float(np.sum((y - values @ X) ** 2)), values / norms


def _cuts(n: int, count: int) -> list[slice]:
    bounds = np.linspace(0, n, min(count, n) + 1).astype(int).tolist()
    return [slice(*pair) for pair in pairwise(bounds)]
