import gzip
import struct

import numpy as np
import pytest
from reference import cubic, step
from scipy.ndimage import label

from skrd import equations
from skrd.datasets import (
    INITIAL_CONDITIONS,
    _mnist,
    load_mnist,
    make_initial_condition,
    make_snapshots,
)
from skrd.metrics import relative_l2_error

IMAGES = np.arange(3 * 784).reshape(3, 28, 28).astype(np.uint8)


def write_mnist(folder, suffix=""):
    files = {
        "images-idx3-ubyte": struct.pack(">4I", 0x803, 3, 28, 28) + IMAGES.tobytes(),
        "labels-idx1-ubyte": struct.pack(">2I", 0x801, 3) + bytes([4, 9, 1]),
    }
    for prefix in ("train", "t10k"):
        for name, content in files.items():
            (folder / f"{prefix}-{name}{suffix}").write_bytes(
                gzip.compress(content) if suffix else content
            )
    return folder / f"train-images-idx3-ubyte{suffix}"


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_plain_and_gzipped_files(tmp_path, suffix):
    write_mnist(tmp_path, suffix)
    X, X_test, y, y_test = load_mnist(tmp_path, digits=(4, 1))
    np.testing.assert_allclose(X, IMAGES[[0, 2]].reshape(2, 784) / 255, atol=1e-7)
    assert (X_test.shape, y.tolist(), y_test.tolist()) == ((2, 784), [4, 1], [4, 1])


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:6], lambda b: b"", lambda b: b"<html>" + b]
)
def test_damaged_files(tmp_path, suffix, damage):
    path = write_mnist(tmp_path, suffix)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"train-images.*Download it again"):
        load_mnist(tmp_path)


def test_missing_and_mismatched_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        load_mnist(tmp_path)
    write_mnist(tmp_path)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 1) + b"\4")
    with pytest.raises(ValueError, match="3 train images but 1 labels"):
        load_mnist(tmp_path)


def test_without_a_folder_the_data_comes_from_openml(monkeypatch):
    monkeypatch.delenv("SKRD_DATA", raising=False)
    monkeypatch.setattr(_mnist, "N_TRAIN", 2)
    monkeypatch.setattr(
        _mnist, "fetch_openml", lambda *_, **__: (IMAGES.reshape(3, -1), np.array(["4", "9", "1"]))
    )
    X, X_test, y, y_test = load_mnist()
    assert (X.max(), len(X_test), y.tolist(), y_test.tolist()) == (1, 1, [4, 9], [1])


@pytest.mark.parametrize("kind", INITIAL_CONDITIONS)
def test_initial_conditions_span_both_phases(kind):
    u = make_initial_condition(kind, random_state=0)
    assert u.shape == (100, 100)
    assert -1 <= u.min() < -0.95 < 0.95 < u.max() <= 1


@pytest.mark.parametrize(
    ("kind", "area"),
    [("circle", np.pi / 16), ("torus", np.pi * 0.07), ("star", np.pi * (0.25**2 + 0.005))],
)
def test_shapes_have_the_papers_area(kind, area):
    assert np.mean(make_initial_condition(kind, (300, 300)) > 0) == pytest.approx(area, rel=0.01)


def test_the_maze_is_one_wall():
    assert label(make_initial_condition("maze") > 0)[1] == 1


def test_snapshots_are_one_step_of_the_papers_scheme():
    u0, u1 = make_snapshots(equations.allen_cahn(), 2, random_state=0)
    dt = 0.1 / 101**2
    np.testing.assert_allclose(u1, step(u0, dt * 1e4, cubic(dt * 6944)), atol=1e-14)
    noisy = make_snapshots(equations.allen_cahn(), 2, noise=0.01, random_state=0)[1]
    assert (noisy - u1).std() == pytest.approx(0.01, rel=0.05)


def test_relative_error():
    assert relative_l2_error([1, 3, np.nan], [1, 4, 9]) == pytest.approx(0.5**0.5)
    assert relative_l2_error(np.uint8([3, 4]), np.uint8([2, 4]), center=False) == pytest.approx(0.2)
    with pytest.raises(ValueError, match="equal shapes"):
        relative_l2_error([1, 2], [[1, 2]])
