"""The command line that all examples share."""

import argparse
import os
from pathlib import Path

import numpy as np


def options(description, **extra):
    """Parse --small and --out, and an option for each keyword, given as (default, help)."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--small", action="store_true", help="a quick run at a small size")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for pictures")
    for name, (default, text) in extra.items():
        escaped = text.replace("%", "%%")  # argparse takes it for a format
        parser.add_argument(f"--{name}", type=type(default), default=default, help=escaped)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    return arguments


def load(name):
    """Return a movie from the folder SKRD_DATA, and its dx and dt."""
    data = np.load(Path(os.environ["SKRD_DATA"], f"{name}.npz"))
    # Only the tissue has NaN, which there means that a place has no cells.
    return np.nan_to_num(data["u"]), {"dx": data["dx"], "dt": data["dt"]}


def mnist(small, digits=None):
    """Return MNIST's four arrays; for a quick run, only the first samples of each."""
    from skrd.datasets import load_mnist

    return [array[: 500 if small else None] for array in load_mnist(digits=digits)]
