"""The user's arrays as series of frames: layouts, times, masks, and what must be left out."""

from ._frames import survey
from ._gaps import fill_fields, fill_gaps, in_large_holes
from ._labelled import Labels
from ._layout import Layout
from ._pairs import Pairs
from ._patches import extract_patches
from ._reading import Reader, check_values, read_snapshots
from ._screen import Omissions, screen
from ._series import Series
from ._snapshots import Snapshots
from ._times import is_interval

__all__ = [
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
    "read_snapshots",
    "screen",
    "survey",
]
