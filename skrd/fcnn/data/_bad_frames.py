"""Frames that are blank, repeated or corrupt, found from the sizes of the steps between frames."""

from collections.abc import Iterator

import numpy as np

from ._frames import Frames
from ._profile import Steps, steps_of
from ._yardsticks import CLEAR, NEARBY, NEGLIGIBLE, WILD, quantile, windows


def find_bad_frames(
    frames: Frames, steps: Steps, spans: np.ndarray, times: np.ndarray, resolution: np.ndarray
) -> dict[int, str]:
    """Return the cause for each bad frame of a run.

    `spans` are each frame's lowest and highest values. Within `resolution`, for each species,
    frames may be equal by rounding alone.
    """
    sizes, is_flat = steps.sizes, (spans[:, 0] == spans[:, 1]).all(axis=1)
    is_copy = (sizes[:, 0] == 0).all(axis=1)
    floor = np.fmax(resolution, NEGLIGIBLE * quantile((spans[:, 1] - spans[:, 0]).T, 0.5))
    paces = np.where((is_copy | is_flat[1:] | is_flat[:-1])[:, None, None], np.nan, sizes)
    usual = np.fmax(quantile(windows(paces, NEARBY), 0.5), floor)
    jumps = np.where(steps.is_widespread[:, None], sizes, 0)  # few cells may jump by chance

    causes = dict.fromkeys(_corrupt(frames, jumps, usual), "corrupt")
    # The last frame has no way back, so it takes a far larger jump.
    before, last = np.diff(times[-3:])
    if (jumps[-1, 0] > WILD * max(last / before, 1) * np.maximum(paces[-2, 0], floor)).any():
        causes[len(sizes)] = "corrupt"
    for start, stop in _stretches(is_copy & ~is_flat[1:]):
        around = sizes[[i for i in (start - 1, stop) if 0 <= i < len(sizes)], 0]
        if len(around) and (around > WILD * resolution).any(axis=1).all():
            causes |= dict.fromkeys(range(start + 1, stop + 1), "repeated")
    for start, stop in _stretches(is_flat):
        # A movie may truly leave a flat start fast, or settle to a flat end at its own pace.
        edge = start - 1 if start else stop - 1
        least = WILD if start == 0 else CLEAR if stop == len(spans) else 0
        if stop - start < len(sizes) and (jumps[edge, 0] > least * usual[edge, 0]).any():
            causes |= dict.fromkeys(range(start, stop), "blank")
    return causes


def _corrupt(frames: Frames, jumps: np.ndarray, usual: np.ndarray) -> Iterator[int]:
    """Yield the frames that the movie jumps to, and then comes back from by another jump."""
    is_jump, last_good = jumps > CLEAR * usual, 0
    for away in np.flatnonzero(is_jump.any(axis=(1, 2))).tolist():
        for back in range(away + 1, min(away + NEARBY + 1, len(jumps))):
            if away >= last_good and (is_both := is_jump[away] & is_jump[back]).any():
                shortcut = steps_of(frames.read([away, back + 1], dtype=float)).sizes[0]
                is_back = not (shortcut > CLEAR * (back + 1 - away) * usual[away]).any()
                if is_back and (shortcut < np.minimum(jumps[away], jumps[back]))[is_both].any():
                    last_good = back + 1
                    yield from range(away + 1, last_good)


def _stretches(marks: np.ndarray) -> list[list[int]]:
    """Return the start and the stop of each run of True."""
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2).tolist()
