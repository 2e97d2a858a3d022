from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skrd.fcnn._numbers import PRICE
from skrd.fcnn.stats._regression import Measured, curvature, misfit, reduce
from skrd.fcnn.stats._score import badness
from skrd.fcnn.stats._search import System, search
from skrd.fcnn.stats._whitening import Weights, Whitening


def unit_weights(n_rows):
    return Whitening([Weights(*np.ones((2, 1, 1, 1, n_rows)))])


def test_the_score_is_the_likelihood_near_the_noise_and_a_ratio_far_above_it():
    assert badness(2.0) - badness(0.0) == pytest.approx(2, rel=0.03)
    assert badness(2e9) - badness(1e9) == pytest.approx(badness(2e6) - badness(1e6), rel=1e-3)
    assert badness(1e6, floor=1e6) == pytest.approx(PRICE, rel=0.15)


@given(seed=st.integers(0, 10**6))
def test_the_search_finds_what_trying_every_subset_does(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(30, 7)) + 2 * rng.normal(size=(30, 1))
    target = matrix @ (rng.normal(size=7) * (rng.random(7) < 0.5)) + rng.normal(size=30)
    system, prices = System(matrix, target, -30), rng.uniform(8, 20, 7)

    def score(subset):
        columns = matrix[:, subset]
        left = target - columns @ np.linalg.lstsq(columns, target, rcond=None)[0]
        return system.badness(left @ left) + prices[list(subset)].sum()

    subsets = (subset for n in range(8) for subset in combinations(range(7), n))
    assert search(system, prices)[0].subset == min(subsets, key=score)


def test_terms_that_help_only_together_are_found():
    common, gap, *others = np.random.default_rng(0).normal(size=(8, 50))
    matrix = np.transpose([*others, 1e3 * common + gap, 1e3 * common])
    assert search(System(matrix, 10 * gap), np.full(8, PRICE))[0].subset == (6, 7)


def test_noise_in_the_columns_does_not_pull_the_values_to_zero():
    signal, real, drawn, own = np.random.default_rng(0).normal(size=(4, 1, 20_000))
    columns, target = Measured((signal + real)[None], drawn[None]), Measured(2 * signal, 0 * own)
    assert reduce(columns, target, unit_weights(20_000)).solve().values == pytest.approx(2, rel=0.1)


def test_the_test_of_fit_sees_a_small_misfit_among_the_most_precise_rows():
    whitening = Whitening([Weights(*np.linspace(2, 1, 5000).reshape(1, 1, 1, 1, -1).repeat(2, 0))])
    residual = np.random.default_rng(0).normal(size=(1, 5000))
    assert misfit(residual, whitening) == 0
    residual[0, :10] += 4
    assert misfit(residual, whitening) > 0


def test_curvature_names_the_parameters_that_cannot_be_separated():
    a, b = np.random.default_rng(0).normal(size=(2, 40))
    columns = np.array([a, b, 1e6 * a])
    factor, _, tangled = curvature(columns @ columns.T, np.zeros((3, 3)))
    np.testing.assert_allclose(factor.T @ factor, columns @ columns.T, rtol=1e-6)
    assert tangled.tolist() == [True, False, True]
