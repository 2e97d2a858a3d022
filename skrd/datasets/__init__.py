"""Snapshots and initial conditions from the FCNN paper, and MNIST."""

from ._initial import INITIAL_CONDITIONS, make_initial_condition
from ._mnist import load_mnist
from ._snapshots import make_snapshots

__all__ = ["INITIAL_CONDITIONS", "load_mnist", "make_initial_condition", "make_snapshots"]
