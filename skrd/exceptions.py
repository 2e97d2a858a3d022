"""Warnings that skrd gives, so that each can be filtered or turned into an error."""


class SkrdWarning(UserWarning):
    """Base class of all skrd warnings."""


class PoorFitWarning(SkrdWarning):
    """No reaction-diffusion law explains the snapshots well."""


class UndeterminedWarning(SkrdWarning):
    """The snapshots hold no information about a part of the law."""


class ExtrapolationWarning(SkrdWarning):
    """A forecast starts from values at which the fitted reaction cannot be trusted."""
