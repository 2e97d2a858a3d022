"""Pictures of fitted estimators, as scikit-learn-style Display classes. Needs matplotlib."""

from ._diagnostic import DiagnosticDisplay
from ._law import ReactionDisplay, ResidualDisplay
from ._phases import PhaseSeparationDisplay, WeightsDisplay
from ._rollout import RolloutDisplay

__all__ = [
    "DiagnosticDisplay",
    "PhaseSeparationDisplay",
    "ReactionDisplay",
    "ResidualDisplay",
    "RolloutDisplay",
    "WeightsDisplay",
]
