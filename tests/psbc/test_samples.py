"""Weights, and samples that come in chunks."""

import numpy as np
import pytest
from sklearn.base import clone

from skrd import PSBCClassifier

QUICK = PSBCClassifier(max_iter=3, n_channels=8, random_state=0)


def overlapping_classes(n=600, share=0.1):
    rng = np.random.default_rng(0)
    y = (rng.random(n) < share).astype(int)
    return rng.normal(size=(n, 2)) + y[:, None], y


@pytest.mark.parametrize("options", [{}, {"image_shape": None}, {"center": True}])
def test_a_weight_is_a_repetition_in_any_order(digits, options):
    X, X_test, y, _ = (part[:200] for part in digits)
    rng, model = np.random.default_rng(0), clone(QUICK).set_params(**options)
    weights = rng.integers(4, size=200)
    repeated = rng.permutation(np.repeat(np.arange(200), weights))
    expected = model.fit(X[repeated], y[repeated]).decision_function(X_test)
    X, y = np.r_[X, 1e6 * X[:50]], np.r_[y, y[:50]]  # with no weight, so of no effect
    model.fit(X, y, sample_weight=np.r_[weights, np.zeros(50)])
    np.testing.assert_array_equal(model.decision_function(X_test), expected)


@pytest.mark.parametrize(
    ("class_weight", "sample_weight"),
    [("balanced", None), ({"0": 1, "1": 9}, None), ({"1": 3}, [1, 3]), (None, [0.1, 0.9])],
)
def test_weights_move_the_boundary_to_where_the_odds_are_even(class_weight, sample_weight):
    X, y = overlapping_classes(2000)
    model = PSBCClassifier(class_weight=class_weight, max_iter=10, random_state=0)
    model.fit(X, y.astype(str), sample_weight and np.take(sample_weight, y))
    assert model.predict_proba([[0.5, 0.5]])[0, 1] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("weights", [[1, 2], -1, np.nan, 0, np.ones((600, 1))])
def test_bad_sample_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        clone(QUICK).fit(*overlapping_classes(), sample_weight=weights)


def test_class_weight_for_labels_that_do_not_occur():
    X, y = overlapping_classes()
    with pytest.raises(ValueError, match="class_weight has the keys"):
        PSBCClassifier(class_weight={0: 1, 1: 9}).fit(X, y.astype(str))


def test_weights_count_between_chunks():
    model, X = PSBCClassifier(random_state=0), np.random.default_rng(0).normal(size=(200, 32, 2))
    for call, chunk in enumerate(X):
        label = call % 2
        model.partial_fit(chunk, [label] * 32, [0, 1], sample_weight=np.full(32, 1 + 3 * label))
    assert model.predict_proba(X[0])[:, 1].mean() == pytest.approx(0.8, abs=0.07)


def test_partial_fit_that_starts_with_one_sample(digits):
    X, X_test, y, y_test = digits
    model = PSBCClassifier(n_channels=32, random_state=0).partial_fit(X[:1], y[:1], range(10))
    for chunk in np.array_split(np.arange(len(y)), 9) * 6:
        model.partial_fit(X[chunk], y[chunk])
    assert (model.n_iter_, model.image_shape_) == (55, (8, 8))
    assert model.score(X_test, y_test) > 0.96
    assert model._held == ()


def test_partial_fit_one_sample_at_a_time():
    X, y = overlapping_classes(2400, share=0.5)
    X = X * [1e-3, 1e3] + [5, 0]
    model = PSBCClassifier(random_state=0)
    for row in range(300):
        model.partial_fit(X[[row]], y[[row]], classes=[0, 1])
    assert model.score(X[300:], y[300:]) > 0.73  # the best possible is 0.76


def test_partial_fit_goes_on_when_a_few_samples_are_repeated():
    X, y = overlapping_classes(20, share=0.5)
    model = PSBCClassifier(random_state=0)
    for _ in range(5):
        model.partial_fit(X, y, classes=[0, 1])
    assert model._training["n_updates"] == 5


def test_partial_fit_uses_a_feature_that_was_constant_at_first():
    y, noise = np.arange(128) % 2, np.random.default_rng(0).random(128)
    model = PSBCClassifier(random_state=0).partial_fit(np.c_[noise, 0 * y], y, classes=[0, 1])
    for _ in range(30):
        model.partial_fit(np.c_[noise, y], y)
    assert model.score(np.c_[noise, y], y) == 1


@pytest.mark.parametrize("n_first", [1, 200])
def test_partial_fit_refuses_other_shapes_and_classes(digits, n_first):
    X, _, y, _ = digits
    model = clone(QUICK).partial_fit(X[:n_first].reshape(-1, 4, 16), y[:n_first], range(10))
    with pytest.raises(ValueError, match=r"shape \(4, 16\); got \(16, 4\)"):
        model.partial_fit(X.reshape(-1, 16, 4), y)
    with pytest.raises(ValueError, match="classes"):
        model.partial_fit(X, y + 1)
    assert model.n_samples_seen_ == n_first
