"""The user's arrays as series of frames: layouts, times, masks, and what must be left out."""

from ._frames import spans_of, survey
from ._gaps import fill_fields, fill_gaps, in_large_holes
from ._labelled import Labels
from ._layout import Layout
from ._pairs import Pairs
from ._patches import extract_patches
from ._reading import Reader, check_values
from ._screen import Omissions, screen
from ._series import Series
from ._snapshots import Snapshots
from ._times import SAME_INTERVAL, is_interval, times_after

__all__ = [
    "SAME_INTERVAL",
    "Labels",
    "Layout",
    "Omissions",
    "Pairs",
    "Reader",
    "Series",
    "Snapshots",
    "check_values",
    "extract_patches",
    "fill_fields",
    "fill_gaps",
    "in_large_holes",
    "is_interval",
    "screen",
    "spans_of",
    "survey",
    "times_after",
]
