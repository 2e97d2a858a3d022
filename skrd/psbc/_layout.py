"""Whether samples are images, signals or the rows of a table."""

import math
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge

from .._validation import check_shape, is_keyword
from ._samples import Samples
from ._scaling import usual_range

MAX_COLOURS = 4  # of an ordinary picture
MIN_SIDE = 5
MIN_LENGTH = 16
MAX_ROWS = 600
MIN_NEIGHBOUR_CORRELATION = 0.03
MIN_ORDER = 5.0  # how many times more correlation varies with distance than in shuffled columns
N_SHUFFLES = 8
MAX_T = 3.0  # the harm that a shift may do, in standard errors


def find_image_shape(
    samples: Samples, image_shape: Any, given: tuple[int, ...]
) -> tuple[int, ...] | None:
    """Return the shape of an image or a signal, or `None` for a table."""
    n_features = samples.features.shape[1]
    if image_shape is None:
        return None
    if not is_keyword(image_shape):
        shape = check_shape(image_shape, "image_shape")
        if math.prod(shape) != n_features or given not in (shape, (n_features,)):
            raise ValueError(
                f"image_shape must be (length,), (height, width) or (height, width, colours) and "
                f"match the samples, which have shape {given}; got {image_shape!r}."
            )
        return shape
    if len(given) > 1:
        return given
    if n_features < MIN_LENGTH:
        return None
    X, labels = samples.typical()
    stride = -(-len(X) // MAX_ROWS)
    X, labels = _standardised(X[::stride], labels[::stride]), labels[::stride]
    side = math.isqrt(n_features)
    if side**2 == n_features and side >= MIN_SIDE and _is_picture(X.reshape(-1, side, side)):
        return side, side
    return (n_features,) if _is_ordered(X) and not _shift_does_harm(X, labels) else None


def has_colours_first(shape: tuple[int, ...] | None, image_shape: Any) -> bool:
    """Whether a shape is ``(colours, height, width)``. If in doubt, a declared one is not."""
    if shape is None or len(shape) < 3:
        return False
    first, middle, last = shape
    clues = [
        (first <= MAX_COLOURS, last <= MAX_COLOURS),
        (middle == last, first == middle),
        (
            2 * first <= min(middle, last) > MAX_COLOURS,
            2 * last <= min(first, middle) > MAX_COLOURS,
        ),
    ]
    for says_first, says_last in clues:
        if says_first != says_last:
            return says_first
    if not is_keyword(image_shape):
        return False
    raise ValueError(
        f"Cannot tell which axis holds the colours of images of shape {shape}. Put them last, "
        "and pass image_shape=(height, width, colours)."
    )


def _standardised(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    low, high = usual_range(X, labels)
    unit = (X.clip(low, high) - low) / np.where(high > low, high - low, 1)
    return (unit - unit.mean(axis=0)) / np.where(high > low, unit.std(axis=0), 1)


def _is_picture(images: np.ndarray) -> bool:
    """Whether neighbours along both axes correlate more than cells half a row apart.

    In a signal that is folded into a square, a row's end is also like the start of the next.
    """
    half = images.shape[1] // 2
    pairs = [
        (images[:, 1:], images[:, :-1]),
        (images[:, :, 1:], images[:, :, :-1]),
        (images[:, :, half:], images[:, :, :-half]),
        (images[:, 1:, 0], images[:, :-1, -1]),
    ]
    down, across, far, seam = (np.mean(a * b) for a, b in pairs)
    far, least = max(far, 0), MIN_NEIGHBOUR_CORRELATION * np.mean(images**2)
    return bool(min(down, across) - far > least and seam < (far + 3 * across) / 4)


def _is_ordered(X: np.ndarray) -> bool:
    """Whether the correlation of two columns depends on their distance: a permutation test."""
    n = X.shape[1]

    def variation(columns: np.ndarray) -> float:
        power = (np.abs(np.fft.rfft(columns, 2 * n)) ** 2).sum(axis=0)
        lags = np.arange(1, n // 2)
        return float(np.var(np.fft.irfft(power)[lags] / (n - lags)))

    rng = np.random.RandomState(0)
    by_chance = np.mean([variation(X[:, rng.permutation(n)]) for _ in range(N_SHUFFLES)])
    return bool(variation(X) > MIN_ORDER * by_chance)


def _shift_does_harm(X: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the classes hang on particular columns, as in a table.

    A linear and a Gaussian kernel regression learn from half of the rows. A paired t-test compares
    their errors on the other half with those after a shift by one column.
    """
    if len(X) < 4:
        return True
    targets = (labels[:, None] == np.unique(labels)).astype(float)
    targets -= targets.mean(axis=0)
    halves = slice(0, None, 2), slice(1, None, 2)
    for kernel in ("linear", "rbf"):
        harms = []
        for train, test in (halves, halves[::-1]):
            model = KernelRidge(kernel=kernel).fit(X[train], targets[train])
            errors = [
                np.square(model.predict(np.roll(X[test], shift, axis=1)) - targets[test]).sum(1)
                for shift in (0, 1)
            ]
            harms.append(errors[1] - errors[0])
        harm = np.concatenate(harms)
        # The two halves' results are not independent, so they count as one.
        if harm.mean() > MAX_T * harm.std() / math.sqrt(len(harm) / 2):
            return True
    return False
