"""Pictures of fitted estimators, as scikit-learn-style Display classes. Needs matplotlib."""

from ._law import ReactionDisplay, ResidualDisplay
from ._phases import PhaseSeparationDisplay, WeightsDisplay
from ._rollout import RolloutDisplay

__all__ = [
    "PhaseSeparationDisplay",
    "ReactionDisplay",
    "ResidualDisplay",
    "RolloutDisplay",
    "WeightsDisplay",
]
