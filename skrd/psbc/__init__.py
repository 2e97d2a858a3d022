"""The phase separation classifier."""

from ._classifier import PSBCClassifier

__all__ = ["PSBCClassifier"]
