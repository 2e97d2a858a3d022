"""Warnings that skrd gives, so that each can be filtered or turned into an error."""

import sklearn.exceptions


class SkrdWarning(UserWarning):
    """Base class of all skrd warnings."""


class PoorFitWarning(SkrdWarning):
    """The law does not explain the snapshots well."""


class UndeterminedWarning(SkrdWarning):
    """The snapshots hold no information about a part of the law."""


class ExtrapolationWarning(SkrdWarning):
    """A forecast starts from values at which the fitted reaction cannot be trusted."""


class BadFrameWarning(SkrdWarning):
    """A frame is corrupt, blank, repeated or missing, and the fit went round it."""


class BoundaryWarning(SkrdWarning):
    """A forecast depends on a side of the grid that no condition explained."""


class ConvergenceWarning(SkrdWarning, sklearn.exceptions.ConvergenceWarning):
    """A fit stopped before its parameters had settled."""
