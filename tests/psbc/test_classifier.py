import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from skrd import PSBCClassifier
from skrd.datasets import load_mnist


def quick(**options):
    return PSBCClassifier(**{"max_iter": 8, "n_channels": 6, "random_state": 0, **options})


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
        (PSBCClassifier.from_paper(random_state=0), (0, 1), 0.985),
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


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_tables_are_within_a_point_of_logistic_regression(load):
    X, y = load(return_X_y=True)
    baseline = cross_val_score(make_pipeline(StandardScaler(), LogisticRegression()), X, y).mean()
    assert cross_val_score(PSBCClassifier(random_state=0), X, y).mean() >= baseline - 0.01


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X * 1e-6,
        lambda X: X + 1e9,
        lambda X: (15 * X).astype(np.uint8),
        lambda X: X.reshape(-1, 8, 8),
        lambda X: list(X.reshape(-1, 8, 8)),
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
    pipeline = make_pipeline(transformer, quick(max_iter=12)).fit(X, y)
    assert pipeline[-1].image_shape_ == image_shape
    assert pipeline.score(X_test, y_test) > 0.9


def test_a_data_frame_with_string_labels(digits, fitted):
    X, X_test, y, _ = digits
    table, names = pd.DataFrame(X).add_prefix("pixel"), np.array(list("abcdefghij"))
    model = quick().fit(table, pd.Series(names[y]))
    predicted = model.predict(pd.DataFrame(X_test, columns=table.columns))
    np.testing.assert_array_equal(predicted, names[fitted.predict(X_test)])


def test_colour_images_of_an_awkward_size():
    rng = np.random.default_rng(0)
    X, y = rng.random((120, 19, 35, 3)), np.arange(120) % 2
    X[y == 1, 5:12] += [0.3, -0.3, 0]  # no trace in grey
    model = quick(max_iter=20).fit(X[:80], y[:80])
    assert model.mesh_shape_ == (10, 12)
    assert model.score(X[80:], y[80:]) == 1
    assert model.evolve(X[:2]).shape == (2, 3, 6, 19 * 35 * 3)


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


def test_evolve_starts_from_the_features_and_stays_in_range(digits, fitted):
    states = fitted.evolve(digits[1][:7])
    assert states.shape == (7, 4, 6, 64)
    np.testing.assert_allclose(states[:, 0, 2], 0.01 + 0.98 * digits[1][:7] / 16, atol=1e-6)
    assert 0 <= states.min() <= states.max() <= 1


def test_class_weight_moves_the_boundary():
    rng = np.random.default_rng(0)
    y = (rng.random(600) < 0.1).astype(int)
    X = rng.normal(size=(600, 2)) + y[:, None]
    plain, balanced = (
        PSBCClassifier(class_weight=w, random_state=0).fit(X, y) for w in (None, "balanced")
    )
    assert balanced.predict(X[y == 1]).mean() > plain.predict(X[y == 1]).mean() + 0.25


def test_partial_fit_learns_from_chunks(digits):
    X, X_test, y, y_test = digits
    model = quick()
    for chunk in np.array_split(np.arange(len(y)), 3) * 10:
        model.partial_fit(X[chunk], y[chunk], classes=range(10))
    assert model.n_iter_ == 30
    assert model.score(X_test, y_test) > 0.94
    with pytest.raises(ValueError, match="classes"):
        model.partial_fit(X, y + 1)


def test_partial_fit_uses_a_feature_that_was_constant_at_first():
    y = np.arange(64) % 2
    noise = np.random.default_rng(0).random(64)
    model = PSBCClassifier(random_state=0).partial_fit(np.c_[noise, 0 * y], y, classes=[0, 1])
    for _ in range(30):
        model.partial_fit(np.c_[noise, y], y)
    assert model.score(np.c_[noise, y], y) == 1


def test_warm_start_goes_on_from_the_present_weights(digits):
    X, _, y, _ = digits
    model = quick(max_iter=3, warm_start=True).fit(X, y).fit(X, y)
    assert model.loss_curve_[3] < 0.5 * model.loss_curve_[0]
    with pytest.raises(ValueError, match="structure"):
        model.set_params(n_channels=2).fit(X, y)


def test_early_stopping(digits, capsys):
    X, _, y, _ = digits
    model = quick(max_iter=100, early_stopping=True, n_iter_no_change=2, verbose=True).fit(
        X[y < 2], y[y < 2]
    )
    assert model.n_iter_ == np.argmax(model.validation_scores_) + 3 < 100
    assert "loss=" in capsys.readouterr().err


def test_compiled_training_matches_eager(digits):
    X, _, y, _ = digits
    eager, compiled = (quick(compile=c, max_iter=1).fit(X[:128], y[:128]) for c in (False, True))
    np.testing.assert_allclose(compiled.predict_proba(X), eager.predict_proba(X), atol=1e-2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_shape": (7, 9)}, "image_shape"),
        ({"image_shape": (4, 4, 4), "n_channels": 3}, "one for each colour"),
        ({"phase": "none"}, "OneVsOneClassifier"),
        ({"n_channels": 10**7}, "GB.*Lower"),
        ({"class_weight": {0: -1}}, "class_weight"),
    ],
)
def test_refusals(digits, options, message):
    with pytest.raises(ValueError, match=message):
        PSBCClassifier(**options).fit(digits[0], digits[2])
