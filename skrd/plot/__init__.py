"""Pictures of fitted estimators, as scikit-learn-style Display classes. Needs matplotlib."""

from ._diagnostic import DiagnosticDisplay
from ._phases import PhaseSeparationDisplay
from ._reaction import ReactionDisplay
from ._residual import ResidualDisplay
from ._rollout import RolloutDisplay
from ._weights import WeightsDisplay

__all__ = [
    "DiagnosticDisplay",
    "PhaseSeparationDisplay",
    "ReactionDisplay",
    "ResidualDisplay",
    "RolloutDisplay",
    "WeightsDisplay",
]
