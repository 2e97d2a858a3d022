import numpy as np
import pytest
import torch
from reference import movie, smooth
from scipy.ndimage import gaussian_filter

from skrd.fcnn.stats._noise import Noise, draw

CLEAN = movie(smooth(48, 48), 21)[None]
TIMES = np.arange(21.0)
WHITE = np.random.default_rng(0).normal(size=CLEAN.shape)


def test_white_noise():
    noise = Noise.of(CLEAN + 0.02 * WHITE, TIMES, 0.0)
    assert (len(noise.levels), len(noise.spectrum)) == (1, 0)
    assert noise.std == pytest.approx(0.02, rel=0.04)


def test_counts_have_the_variance_of_their_mean():
    counts = np.random.default_rng(0).poisson(500 * (CLEAN + 1.1)).astype(float)
    noise = Noise.of(counts, TIMES, 0.0)
    np.testing.assert_allclose(noise.scale(np.array([300.0, 800.0])) ** 2, [300, 800], rtol=0.2)


def test_a_draw_repeats_the_correlation_of_the_noise():
    real = gaussian_filter(WHITE, (0, 0, 1.5, 1.5))
    noise = Noise.of(CLEAN + 0.1 * real, TIMES, 0.0)
    frames = torch.from_numpy(CLEAN[:, :, None])
    drawn = draw([noise], frames, torch.ones_like(frames)).numpy()[:, :, 0] / 0.1
    for lag in (0, 1, 3):
        products = [np.mean(x * np.roll(x, lag, -1)) for x in (drawn, real)]
        assert products[0] == pytest.approx(products[1], abs=0.1 * real.var())


def test_a_fast_decay_is_not_taken_for_correlated_noise():
    frames = np.exp(-1.2 * np.arange(7))[:, None, None] * smooth(48, 48)
    noise = Noise.of(frames[None] + 0.003 * WHITE[:, :7], TIMES[:7], 0.0)
    assert noise.std == pytest.approx(0.003, rel=0.1)
