"""The accuracy tables of the manual, for the classifier's defaults. About 15 minutes in all."""

from itertools import combinations

import numpy as np
from _cli import mnist, options
from sklearn import datasets
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from skrd import PSBCClassifier

arguments = options(__doc__, only=("", "run just the tables whose name holds this text"))
small = arguments.small


def psbc(seed=0, **settings):
    return PSBCClassifier(**{**settings, **({"max_iter": 1} if small else {})}, random_state=seed)


def accuracy(model, pair=(4, 9), scale=1):
    X, X_test, y, y_test = mnist(small, pair)
    return model.fit(scale * X, y).score(scale * X_test, y_test)


def pairs():
    for pair in [(4, 9), (3, 5)]:
        scores = [accuracy(psbc(seed), pair) for seed in range(1 if small else 3)]
        yield pair, f"{np.mean(scores):.2%}", np.round(scores, 4)


def all_45():
    scores = [accuracy(psbc(), pair) for pair in combinations(range(2 if small else 10), 2)]
    yield "mean", f"{np.mean(scores):.2%}", f"worst {min(scores):.2%}"


def small_sets():
    for name in ["digits", "breast_cancer", "wine", "iris"]:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        ours = np.mean([cross_val_score(psbc(seed), X, y) for seed in range(1 if small else 3)])
        baseline = cross_val_score(
            make_pipeline(StandardScaler(), LogisticRegression()), X, y
        ).mean()
        yield name, f"{ours:.2%}", f"logistic regression {baseline:.2%}"


def scaling():
    yield "0 to 1", f"{accuracy(psbc()):.2%}"
    yield "0 to 255", f"{accuracy(psbc(), scale=255):.2%}"
    for scaler in (MinMaxScaler(), StandardScaler()):
        yield scaler, f"{accuracy(make_pipeline(scaler, psbc())):.2%}"


def compression():
    for settings in [
        {"n_channels": 2, "coarsen": 4, "share_steps": 2},
        {"n_channels": 4, "coarsen": 4, "share_steps": 2},
        {"n_channels": 4, "share_steps": 2},
        {"n_channels": 8, "share_steps": 2},
        {"share_steps": 2},
        {},
    ]:
        model = psbc(**settings)
        yield f"{accuracy(model):.2%}", f"{model.n_weights_:,} weights", settings


def changes():
    """Each row adds one change to the row above, from the published model to the default."""
    model = PSBCClassifier.from_paper(random_state=0, **({"max_iter": 1} if small else {}))
    defaults = psbc().get_params()
    for names in [
        "",
        "loss schedule learning_rate phase_learning_rate batch_size max_iter early_stopping",
        "center scheme",
        "image_shape coarsen n_partitions epsilon",
        "n_channels",
        "coupling",
        "max_shift",
    ]:
        model = clone(model).set_params(
            **({name: defaults[name] for name in names.split()} or {"coupling": False})
        )
        yield f"{accuracy(model):.2%}", f"{model.n_weights_:,} weights", names or "from_paper()"


for table in (pairs, all_45, small_sets, scaling, compression, changes):
    if arguments.only in table.__name__:
        print(f"\n{table.__name__}")
        for row in table():
            print(*row, sep=" | ", flush=True)
