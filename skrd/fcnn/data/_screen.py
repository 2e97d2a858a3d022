"""Leave out what the sensor or the file spoilt, before any law is known."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ._bad_frames import find_bad_frames
from ._clipping import is_clipped
from ._dropped_frames import Gap, find_gaps
from ._profile import Profile, Steps, extremes, profile_of
from ._snapshots import Recording, Snapshots
from ._yardsticks import ENOUGH, USUAL

SENTENCES = {
    "blank": "is blank, and was left out.",
    "repeated": "repeats the frame before it, and was left out.",
    "corrupt": "is unlike the frames around it, and was left out.",
}


@dataclass
class Omissions:
    """How many `values` were left out for each cause, and a sentence for each bad frame."""

    values: Counter[str] = field(default_factory=Counter)
    frames: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(+self.values or self.frames)

    def to_state(self) -> dict[str, Any]:
        """Return the omissions as built-in types."""
        return {"values": dict(+self.values), "frames": list(self.frames)}


def screen(snapshots: Snapshots, n_jobs: int | None = None) -> tuple[Snapshots, Omissions]:
    """Return the snapshots without outliers, clipped values and bad frames, and what went.

    Values that are left out read as NaN. Frames that are left out are in no series and no pair.
    If nothing is wrong, the snapshots come back as they are.
    """
    omissions = Omissions()
    if snapshots.is_patches:
        return snapshots, omissions
    recordings = []
    for number, part in enumerate(snapshots.parts):
        profile = profile_of(part.recording, n_jobs)
        recording = _without_outliers(part.recording, profile, omissions)
        name = f" of movie {number}" if len(snapshots.parts) > 1 else ""
        recording, kept = _without_bad_frames(recording, profile, snapshots, name, omissions)
        spans, piles = profile.spans[kept], profile.piles[kept]
        recordings.append(_without_clipped(recording, spans, piles, omissions))
    return replace(snapshots, parts=tuple(recordings)) if omissions else snapshots, omissions


def _without_outliers(recording: Recording, profile: Profile, omissions: Omissions) -> Recording:
    """A stuck or hot pixel agrees with itself in time, but its usual surprise in space is wild."""
    frames, size = recording.frames, math.prod(recording.frames.shape[1:])
    cells, times_wild = np.unique(profile.spikes % size, return_counts=True)
    defective = cells[(times_wild > 1) & (times_wild >= (1 - USUAL) * len(frames))]
    frame, cell = np.divmod(profile.outliers[~np.isin(profile.outliers % size, defective)], size)
    frames = replace(frames, outliers=np.sort(frames.numbers[frame] * size + cell))
    if len(defective):
        hidden = np.full(frames.shape[1:], False if frames.hidden is None else frames.hidden)
        hidden.flat[defective] = True
        frames = replace(frames, hidden=hidden)
    omissions.values["outliers"] += len(frame)
    omissions.values["in stuck or hot pixels"] += len(defective) * len(frames)
    return replace(recording, frames=frames)


def _without_bad_frames(
    recording: Recording, profile: Profile, snapshots: Snapshots, movie: str, omissions: Omissions
) -> tuple[Recording, np.ndarray]:
    """Return the recording of the good frames, and a mask of those."""
    frames, times, follows = recording.frames, recording.times.copy(), recording.follows.copy()
    kept = np.ones(len(frames), bool)
    resolution = snapshots.rounding + snapshots.quantum / math.prod(frames.shape[2:]) ** 0.5
    # In a stack of pairs, y[i] is frame i + 1.
    names = frames.numbers - (frames.numbers >= len(frames.sources[0])) * (
        len(frames.sources[0]) - 1
    )
    for span in (span for span in recording.runs if span.stop - span.start > 2):
        inner = slice(span.start, span.stop - 1)
        steps = Steps(profile.sums[inner], profile.thumbnails[inner].copy())
        causes = find_bad_frames(
            frames.take(span), steps, profile.spans[span], times[span], resolution
        )
        for frame in causes:
            steps.thumbnails[max(frame - 1, 0) : frame + 1] = np.nan
        gaps = {} if snapshots.has_times else find_gaps(steps.thumbnails)
        notes = {frame: SENTENCES[cause] for frame, cause in causes.items()}
        notes |= {frame: _gap_sentence(*gap) for frame, gap in gaps.items()}
        for frame, cause in causes.items():
            kept[span.start + frame] = False
            # The copy may have been put in, or may have taken the place of a frame.
            if cause == "repeated" and not snapshots.has_times and frame + 1 < len(times[span]):
                gaps[frame + 1] = Gap(0, False)
        for frame, (length, is_sure) in gaps.items():
            times[span][frame:] += (round(length) - 1) * snapshots.dt
            follows[span.start + frame] = is_sure
        omissions.frames += [f"Frame {names[span][i]}{movie} {notes[i]}" for i in sorted(notes)]
    runs = np.cumsum(~follows)[kept]
    follows = np.diff(runs, prepend=0) == 0
    is_alone = ~follows & ~np.append(follows[1:], False)
    kept[np.flatnonzero(kept)[is_alone]] = False
    if not kept.any():
        raise ValueError(f"No two good frames follow one another. {' '.join(omissions.frames)}")
    return Recording(frames.take(kept), times[kept], follows[~is_alone]), kept


def _gap_sentence(length: float, is_sure: bool) -> str:
    if is_sure:
        return (
            f"comes {round(length)} intervals after the frame before it, so frames were dropped "
            "there. The fit allows for that."
        )
    guess = "Frames may have been dropped there" if length > 1 else "It may be a repeated frame"
    return (
        f"is {length:.2g} times as far from the frame before it as is usual. {guess}, so that "
        "interval was left out."
    )


def _without_clipped(
    recording: Recording, spans: np.ndarray, piles: np.ndarray, omissions: Omissions
) -> Recording:
    span, counts = extremes(spans, piles)
    limits = np.full(span.shape, [[-np.inf], [np.inf]])
    for side, s in np.argwhere(counts >= ENOUGH):
        is_held = spans[:, side, s] == span[side, s]
        if is_clipped(recording, s, span[side, s], span[1, s] - span[0, s], is_held):
            limits[side, s] = span[side, s]
            omissions.values["clipped at the sensor's limit"] += int(counts[side, s])
    if np.isinf(limits).all():
        return recording
    return replace(recording, frames=replace(recording.frames, limits=limits))
