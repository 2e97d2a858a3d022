import numpy as np
import pytest
import torch
from reference import smooth

from skrd.fcnn.stats._noise import Noise
from skrd.fcnn.stats._windows import Side, Windows, axis_modes, signal_band, time_modes

TAPERED, MIRRORED = (Side(),) * 2, (Side(0, False),) * 2


@pytest.mark.parametrize("ends", [None, TAPERED, MIRRORED, (Side(5), Side(0, False))])
def test_modes_are_orthonormal(ends):
    modes = axis_modes(60, 21, ends).numpy()
    np.testing.assert_allclose(modes @ modes.T, np.eye(21), atol=1e-10)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_derivatives_move_onto_tapered_windows_whatever_the_edges(order):
    x = 0.05 * np.arange(200)
    field, derivative = (
        torch.tensor(1.3**p * np.sin(1.3 * x + 1 + p * np.pi / 2)) for p in (0, order)
    )
    windows = Windows((1, 20), (TAPERED,), (0.05,))
    moved = windows.in_space(field, (order,), "spectral")
    np.testing.assert_allclose(moved, windows.in_space(derivative), atol=1e-4)


def test_with_order_2_the_derivative_is_the_central_stencil():
    field = np.random.default_rng(0).random((30, 41))
    windows = Windows((1, 12, 9), (TAPERED, None), (0.5, 2.0))
    across = (np.roll(field, 1, 0) - 2 * field + np.roll(field, -1, 0)) / 0.5**2
    both = (np.roll(across, -1, 1) - np.roll(across, 1, 1)) / 4
    moved = windows.in_space(torch.tensor(field), (2, 1), 2)
    np.testing.assert_allclose(moved, windows.in_space(torch.tensor(both)), atol=1e-10)


def test_the_modes_in_time_decorrelate_the_residual_of_a_decay():
    residual = np.eye(9, 10, 1) - 0.7 * np.eye(9, 10)
    rows = time_modes(9, 9) @ residual
    covariance = rows @ rows.T
    np.testing.assert_allclose(covariance, np.diag(np.diag(covariance)), atol=1e-12)


def test_the_band_ends_just_past_the_signal():
    noise = np.random.default_rng(0).normal(0, 0.1, (40, 200))
    frames = np.cos(17 * np.pi * (np.arange(200) + 0.5) / 200) + noise
    model = Noise.of(frames[None], np.arange(40.0), 0.0)
    assert signal_band(frames[None, :, None], [model]) == (3, 20)


def test_rough_clean_frames_keep_two_thirds_of_the_modes():
    frames = smooth(5, 90, width=0.5)[None]
    assert signal_band(frames[:, :, None], [Noise.of(0 * frames, np.arange(5.0), 1e-20)]) == (4, 60)
