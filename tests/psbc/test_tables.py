import numpy as np
import pytest
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skrd import PSBCClassifier
from skrd.psbc._scaling import usual_range


def xor():
    X = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    return X, X.prod(axis=1) > 0


def two_of_25_correlated_columns():
    X = np.random.default_rng(0).normal(size=(2000, 25)).cumsum(axis=1)
    return X, X[:, 7] > X[:, 8]


TABLES = {
    "xor": xor,
    "moons": lambda: datasets.make_moons(2000, noise=0.2, random_state=0),
    "make_classification": lambda: datasets.make_classification(2000, random_state=0),
    "x7 > x8": two_of_25_correlated_columns,
    "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
}


def split(X, y):
    return train_test_split(X, y, train_size=min(len(y) // 2, 400), random_state=0)


def accuracy(X, X_test, y, y_test, model=None):
    return (model or PSBCClassifier(random_state=0)).fit(X, y).score(X_test, y_test)


@pytest.mark.parametrize("name", TABLES)
def test_within_two_points_of_the_better_of_svc_and_logistic_regression(name):
    parts = split(*TABLES[name]())
    peers = [make_pipeline(StandardScaler(), peer) for peer in (SVC(), LogisticRegression())]
    assert accuracy(*parts) >= max(accuracy(*parts, peer) for peer in peers) - 0.02


def test_a_rare_class_is_found_as_by_logistic_regression():
    y = np.arange(44_000) % 101 == 0
    X = np.random.default_rng(0).normal(size=(len(y), 10)) + y[:, None]
    ours, theirs = (
        model.fit(X[:4000], y[:4000]).decision_function(X[4000:])
        for model in (PSBCClassifier(random_state=0), LogisticRegression())
    )
    y = y[4000:]
    assert np.mean(ours[y] > 0) == pytest.approx(np.mean(theirs[y] > 0), abs=0.07)
    assert roc_auc_score(y, ours) == pytest.approx(roc_auc_score(y, theirs), abs=0.005)


def test_wild_values_cost_at_most_two_points():
    X, X_test, y, y_test = split(*TABLES["breast cancer"]())
    clean, rng = accuracy(X, X_test, y, y_test), np.random.default_rng(0)
    X[3] *= 1000
    X[5, 20] = -1e30
    X, X_test = (np.c_[part, rng.standard_cauchy((len(part), 5))] for part in (X, X_test))
    assert accuracy(X, X_test, y, y_test) >= clean - 0.02


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([*range(99), 1e9], (0, 98)),
        ([0] * 96 + [1, 1, 1, 1e9], (0, 1)),  # sparse
        ([1] * 90 + [0] * 9 + [1e9], (0, 1)),
        ([7] * 100, (7, 7)),
        ([500, 501, 502, *np.linspace(0, 1, 97)], (0, 502)),  # a rare class is not wild
    ],
)
def test_the_usual_range(column, expected):
    low, high = usual_range(np.array(column, float)[:, None], np.arange(100) < 3)
    assert (low[0], high[0]) == expected
