import logging
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from skrd import PSBCClassifier
from skrd.datasets import load_mnist
from skrd.psbc import _design


def quick(**options):
    return PSBCClassifier(**{"max_iter": 4, "n_channels": 8, "random_state": 0, **options})


@pytest.fixture(scope="module")
def fitted(digits):
    return quick().fit(digits[0], digits[2])


@pytest.mark.parametrize(("index", "published"), [(0, 0.9881797), (1, 0.8463084), (2, 0.8349106)])
def test_published_weights_give_the_published_accuracy(data_folder, index, published):
    weights = np.load(data_folder / "psbc_published_weights.npz")
    X, X_test, y, y_test = load_mnist(digits=weights["pairs"][index])
    model, votes = PSBCClassifier.from_paper(max_iter=1).fit(X, y), []
    for run in range(5):
        model.alpha_ = weights["alpha"][index, run].reshape(model.alpha_.shape)
        model.beta_ = weights["beta"][index, run].reshape(model.beta_.shape)
        model.dt_u_, model.dt_p_ = weights["dt_u"][index, run], weights["dt_p"][index, run]
        votes.append(model.predict(X_test) == y_test)
    assert np.mean(np.sum(votes, axis=0) >= 3) == pytest.approx(published, abs=1e-7)


@pytest.mark.usefixtures("data_folder")
@pytest.mark.parametrize(
    ("model", "pair", "accuracy"),
    [
        (PSBCClassifier.from_paper(max_iter=5, random_state=0), (0, 1), 0.985),
        (PSBCClassifier.from_paper(random_state=0), (3, 5), 0.825),
        (PSBCClassifier(random_state=0), (4, 9), 0.99),
    ],
)
def test_mnist_pairs(model, pair, accuracy):
    X, X_test, y, y_test = load_mnist(digits=pair)
    assert model.fit(X, y).score(X_test, y_test) >= accuracy


def test_defaults_on_small_images_are_accurate_and_calibrated(digits):
    X, X_test, y, y_test = digits
    model = PSBCClassifier(random_state=0).fit(X, y)
    accuracy = model.score(X_test, y_test)
    assert accuracy > 0.97
    assert model.predict_proba(X_test).max(axis=1).mean() == pytest.approx(accuracy, abs=0.02)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X * 1e-6,
        lambda X: X + 1e9,
        lambda X: (15 * X).astype(np.uint8),
        lambda X: X.reshape(-1, 8, 8),
        lambda X: list(X.reshape(-1, 1, 8, 8)),
        lambda X: np.asfortranarray(X[::-1])[::-1],
        lambda X: torch.tensor(X, requires_grad=True),
        lambda X: pd.DataFrame(X).add_prefix("pixel"),
    ],
)
def test_scale_and_container_do_not_matter(digits, fitted, convert):
    X, X_test, y, _ = digits
    probabilities = quick().fit(convert(X), y).predict_proba(convert(X_test))
    np.testing.assert_allclose(probabilities, fitted.predict_proba(X_test), atol=0.02)


@pytest.mark.parametrize(
    ("transformer", "image_shape"),
    [(MinMaxScaler(), (8, 8)), (StandardScaler(), (8, 8)), (PCA(36), None)],
)
def test_pipelines(digits, transformer, image_shape):
    X, X_test, y, y_test = digits
    pipeline = make_pipeline(transformer, quick(max_iter=12, n_channels=16)).fit(X, y)
    assert pipeline[-1].image_shape_ == image_shape
    assert pipeline.score(X_test, y_test) > 0.9


def test_a_data_frame_with_string_labels(digits, fitted):
    X, X_test, y, _ = digits
    table, names = pd.DataFrame(X).add_prefix("pixel"), np.array(list("abcdefghij"))
    model = quick().fit(table, pd.Series(names[y]))
    predicted = model.predict(pd.DataFrame(X_test, columns=table.columns))
    np.testing.assert_array_equal(predicted, names[fitted.predict(X_test)])


@pytest.mark.parametrize(
    "wrap", [OneVsOneClassifier, lambda model: BaggingClassifier(model, 3, random_state=0)]
)
def test_the_papers_model_in_meta_estimators(digits, wrap):
    X, X_test, y, y_test = digits
    n_classes = 3 if wrap is OneVsOneClassifier else 2
    model = wrap(
        PSBCClassifier.from_paper(n_partitions=64, phase_learning_rate=0.02, random_state=0)
    )
    model.fit(X[y < n_classes], y[y < n_classes])
    assert model.score(X_test[y_test < n_classes], y_test[y_test < n_classes]) > 0.85


@pytest.mark.parametrize(
    "labels", [np.array([5, 7]), np.array(["one", "eight"]), np.array([True, False])]
)
def test_labels_constant_features_and_values_out_of_range(labels):
    X = np.c_[np.linspace(0, 1, 40), np.full(40, 3.0)]
    y = labels[(X[:, 0] > 0.5).astype(int)]
    model = PSBCClassifier(random_state=0).fit(X, y)
    far = np.array([[-1e300, 1e300], [1e300, -5]])
    np.testing.assert_array_equal(model.predict(far), labels)
    assert np.isfinite(model.predict_proba(far)).all()


def test_a_seed_fixes_the_result(digits, fitted):
    X, _, y, _ = digits
    np.testing.assert_array_equal(clone(fitted).fit(X, y).beta_, fitted.beta_)
    assert not np.array_equal(quick(random_state=1).fit(X, y).beta_, fitted.beta_)


@given(rows=st.lists(st.integers(0, 800), min_size=1, max_size=300))
def test_a_prediction_does_not_depend_on_its_batch(digits, fitted, rows):
    X = digits[1]
    np.testing.assert_allclose(
        fitted.decision_function(X[rows]), fitted.decision_function(X)[rows], atol=1e-6
    )


def test_warm_start_goes_on_from_the_present_weights(digits):
    X, _, y, _ = digits
    model = quick(max_iter=3, warm_start=True).fit(X, y).fit(X, y)
    assert model.loss_curve_[3] < 0.6 * model.loss_curve_[0]
    with pytest.raises(ValueError, match="structure"):
        model.set_params(n_channels=2).fit(X, y)


def test_early_stopping(digits, capsys):
    X, _, y, _ = digits
    model = quick(max_iter=100, early_stopping=True, n_iter_no_change=2, verbose=True).fit(
        X[y < 2], y[y < 2]
    )
    assert model.n_iter_ == np.argmax(model.validation_scores_) + 3 < 100
    assert "loss=" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_a_long_fit_is_compiled_and_matches_eager(digits, monkeypatch, caplog):
    def compiled_calls(model):
        with torch.profiler.profile() as profile:
            model.fit(X[:128], y[:128])
        return sum("CompiledFxGraph" in event.name for event in profile.events())

    X, _, y, _ = digits
    eager, compiled = quick(max_iter=2, n_steps=1), quick(max_iter=2, n_steps=1)
    assert compiled_calls(eager) == 0
    monkeypatch.setattr(_design, "MIN_COMPILED_VALUES", 2 * 128 * 8 * 64)
    with caplog.at_level(logging.INFO, "skrd"):
        assert compiled_calls(compiled) >= 8
    assert "Cannot compile" not in caplog.text
    np.testing.assert_allclose(compiled.predict_proba(X), eager.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"epsilon": "learn"}, {"image_shape": None}])
@pytest.mark.parametrize("n_classes", [2, 10])
def test_to_torch_is_the_decision_function_and_can_be_trained(digits, options, n_classes):
    X, X_test, y, _ = digits
    model = quick(max_iter=1, **options).fit(X, y % n_classes)
    expected, module = model.decision_function(X_test[:9]), model.to_torch()
    scores = module(torch.tensor(X_test[:9]).view(9, 8, 8))
    np.testing.assert_allclose(scores.detach(), expected, atol=1e-4)
    scores.square().sum().backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in module.parameters())
    torch.optim.SGD(module.parameters(), 0.1).step()
    np.testing.assert_array_equal(model.decision_function(X_test[:9]), expected)
    inside = torch.tensor(0.5 * X_test[:1] + 0.25, requires_grad=True)
    assert torch.autograd.gradcheck(model.to_torch().double(), inside, fast_mode=True)


def test_the_modes_of_torch_do_not_reach_the_result(digits, fitted):
    X, X_test, y, _ = digits
    with torch.autocast("cpu"), torch.device("meta"):
        inside = clone(fitted).fit(X, y).decision_function(X_test)
    np.testing.assert_array_equal(inside, fitted.decision_function(X_test))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_shape": (7, 9)}, "image_shape"),
        ({"image_shape": (4, 4, 4), "n_channels": 3, "coarsen": 1}, "one for each colour"),
        ({"boundary": "absorbing", "epsilon": 1}, "boundary"),
        ({"phase": "none"}, "OneVsOneClassifier"),
        ({"n_channels": 10**7}, "GB.*Lower"),
        ({"class_weight": {0: -1}}, "class_weight"),
    ],
)
def test_refusals(digits, options, message):
    with pytest.raises(ValueError, match=message):
        PSBCClassifier(**options).fit(digits[0], digits[2])
