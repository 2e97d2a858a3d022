"""The accuracy tables of the manual, for the classifier's defaults. About 10 minutes in all."""

from itertools import combinations

import numpy as np
from _cli import mnist, options
from sklearn import datasets
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from skrd import PSBCClassifier

arguments = options(__doc__, only=("", "run just the tables whose name holds this text"))
small = arguments.small
SEEDS = range(1 if small else 3)
PEERS = [make_pipeline(StandardScaler(), peer) for peer in (SVC(), LogisticRegression())]


def psbc(seed=0, **settings):
    return PSBCClassifier(**{**settings, **({"max_iter": 1} if small else {})}, random_state=seed)


def accuracy(model, pair=(4, 9), scale=1):
    X, X_test, y, y_test = mnist(small, pair)
    return model.fit(scale * X, y).score(scale * X_test, y_test)


def pairs():
    for pair in [(4, 9), (3, 5)]:
        scores = [accuracy(psbc(seed), pair) for seed in SEEDS]
        yield pair, f"{np.mean(scores):.2%}", np.round(scores, 4)


def all_45():
    scores = [accuracy(psbc(), pair) for pair in combinations(range(2 if small else 10), 2)]
    yield "mean", f"{np.mean(scores):.2%}", f"worst {min(scores):.2%}"


def small_sets():
    for name in ["digits", "breast_cancer", "wine", "iris"]:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        ours = np.mean([cross_val_score(psbc(seed), X, y) for seed in SEEDS])
        yield name, f"{ours:.2%}", *(f"{cross_val_score(peer, X, y).mean():.2%}" for peer in PEERS)


def made_up_sets(seed):
    rng, n = np.random.default_rng(seed), 800 if small else 3500
    X = rng.uniform(-1, 1, (n, 2))
    yield "XOR", X, X.prod(axis=1) > 0
    yield "moons", *datasets.make_moons(n, noise=0.2, random_state=seed)
    yield "make_classification", *datasets.make_classification(n, random_state=seed)
    yield "10 informative", *datasets.make_classification(n, n_informative=10, random_state=seed)
    X = rng.normal(size=(n, 25)) + 2 * rng.normal(size=(n, 1))
    yield "x7 > x8", X, X[:, 7] > X[:, 8]
    X = rng.normal(size=(n, 10))
    yield "inside a sphere", X, np.square(X).sum(axis=1) < 9.3
    wide = {"n_features": 200, "n_informative": 20, "n_redundant": 60}
    yield "200 columns", *datasets.make_classification(n, random_state=seed, **wide)
    y = rng.integers(2, size=n)
    turns = (3 + 2 * y[:, None]) * np.arange(100) / 100 + rng.random((n, 1))
    yield "two sines", np.sin(2 * np.pi * turns) + rng.normal(size=turns.shape), y


def made_up():
    scores = {}
    for seed in SEEDS:
        for name, X, y in made_up_sets(seed):
            models = [model.fit(X[:500], y[:500]) for model in (psbc(seed), *PEERS)]
            scores.setdefault(name, []).append([model.score(X[500:], y[500:]) for model in models])
    for name, rows in scores.items():
        yield name, *(f"{score:.1%}" for score in np.mean(rows, axis=0))


def rare_class():
    y = np.arange(8000 if small else 44_000) % 101 == 0
    for name in ("skrd", "logistic regression"):
        scores = []
        for seed in SEEDS:
            X = np.random.default_rng(seed).normal(size=(len(y), 10)) + 0.9 * y[:, None]
            model = psbc(seed) if name == "skrd" else PEERS[1]
            odds = model.fit(X[:4000], y[:4000]).decision_function(X[4000:])
            scores.append([recall_score(y[4000:], odds > 0), roc_auc_score(y[4000:], odds)])
        yield name, "recall {:.2f}, AUC {:.3f}".format(*np.mean(scores, axis=0))


def wild_values():
    X, y = datasets.load_wine(return_X_y=True)
    scores = {}
    for seed in SEEDS:
        noise = np.random.default_rng(seed).standard_cauchy((len(X), 5))
        for train, test in StratifiedKFold(shuffle=True, random_state=seed).split(X, y):
            value, row = X.copy(), X.copy()
            value[train[0], 0] = 1e9
            row[train[0]] *= 1000
            cases = {"clean": X, "one value": value, "one row": row, "Cauchy": np.c_[X, noise]}
            for name, table in cases.items():
                model = psbc(seed).fit(table[train], y[train])
                scores.setdefault(name, []).append(model.score(table[test], y[test]))
    for name, values in scores.items():
        yield name, f"{np.mean(values):.1%}"


def scaling():
    yield "0 to 1", f"{accuracy(psbc()):.2%}"
    yield "0 to 255", f"{accuracy(psbc(), scale=255):.2%}"
    for scaler in (MinMaxScaler(), StandardScaler()):
        yield scaler, f"{accuracy(make_pipeline(scaler, psbc())):.2%}"


def compression():
    for settings in [
        {"n_channels": 2, "coarsen": 4, "share_steps": 2},
        {"n_channels": 4, "share_steps": 2},
        {"n_channels": 16, "share_steps": 2},
        {"n_channels": 16},
    ]:
        model = psbc(**settings)
        yield f"{accuracy(model):.2%}", f"{model.n_weights_:,} weights", settings


def changes():
    """Each row adds one change to the row above, from the published model to the default."""
    model = PSBCClassifier.from_paper(random_state=0, **({"max_iter": 1} if small else {}))
    usual = psbc().get_params()
    training = "loss schedule learning_rate phase_learning_rate batch_size max_iter early_stopping"
    for names, others in [
        ("", {"coupling": False}),
        (training, {}),
        ("center scheme", {}),
        ("image_shape coarsen n_partitions", {"epsilon": "learn"}),
        ("n_channels", {}),
        ("coupling", {}),
        ("epsilon", {}),  # which gives stencils
        ("max_shift", {}),
    ]:
        model = clone(model).set_params(**{name: usual[name] for name in names.split()}, **others)
        yield f"{accuracy(model):.2%}", f"{model.n_weights_:,} weights", names or "from_paper()"


for table in (
    pairs,
    all_45,
    small_sets,
    made_up,
    rare_class,
    wild_values,
    scaling,
    compression,
    changes,
):
    if arguments.only in table.__name__:
        print(f"\n{table.__name__}")
        for row in table():
            print(*row, sep=" | ", flush=True)
