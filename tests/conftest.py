import os
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
import torch
from hypothesis import settings
from sklearn.datasets import load_digits

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

if "SKRD_DATA" in os.environ:  # some tests change the working folder
    os.environ["SKRD_DATA"] = str(Path(os.environ["SKRD_DATA"]).resolve())

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture
def draw_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="session")
def data_folder():
    if "SKRD_DATA" not in os.environ:
        pytest.skip("Set SKRD_DATA to the folder of outside data sets (see docs/contributing.md).")
    return Path(os.environ["SKRD_DATA"])


@pytest.fixture(scope="session")
def digits():
    """Training and test rows of scikit-learn's 8 × 8 digits."""
    X, y = load_digits(return_X_y=True)
    return X[::2], X[1::2], y[::2], y[1::2]
