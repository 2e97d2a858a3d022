"""The published PSBC on MNIST, with the published accuracies in brackets."""

import os
from pathlib import Path

import numpy as np
from _cli import mnist, options
from sklearn.ensemble import BaggingClassifier
from sklearn.multiclass import OneVsOneClassifier

from skrd import PSBCClassifier

PUBLISHED = {(0, 1): 98.82, (4, 9): 84.63, (3, 5): 83.49}

small = options(__doc__).small
paper = PSBCClassifier.from_paper(random_state=0, max_iter=1 if small else 20)
weights_file = Path(os.environ.get("SKRD_DATA", ""), "psbc_published_weights.npz")

for index, (pair, published) in enumerate(PUBLISHED.items()):
    X, X_test, y, y_test = mnist(small, pair)
    accuracy = paper.fit(X, y).score(X_test, y_test)
    line = f"{pair[0]} v {pair[1]} ({published}%): trained here {accuracy:.2%}"
    if weights_file.exists():
        weights, votes = np.load(weights_file), []
        for run in range(5):
            paper.alpha_ = weights["alpha"][index, run].reshape(paper.alpha_.shape)
            paper.beta_ = weights["beta"][index, run].reshape(paper.beta_.shape)
            paper.dt_u_, paper.dt_p_ = weights["dt_u"][index, run], weights["dt_p"][index, run]
            votes.append(paper.predict(X_test) == y_test)
        line += f", vote of the published weights {np.mean(np.sum(votes, axis=0) >= 3):.2%}"
    print(line)

committee = BaggingClassifier(paper, n_estimators=5, random_state=0, n_jobs=1 if small else -1).fit(
    X, y
)
print(f"3 v 5, a committee of five: {committee.score(X_test, y_test):.2%}")

X, X_test, y, y_test = mnist(small, range(3 if small else 10))
ensemble = OneVsOneClassifier(paper, n_jobs=1 if small else -1).fit(X, y)
scores = []
for model, pair in zip(
    ensemble.estimators_, np.transpose(np.triu_indices(y.max() + 1, 1)), strict=True
):
    rows = np.isin(y_test, pair)
    scores.append(model.score(X_test[rows], (y_test[rows] == pair[1]).astype(int)))
print(f"Mean of {len(scores)} pairs (94.83%): {np.mean(scores):.2%}")
print(f"All classes, one against one (77.25%): {ensemble.score(X_test, y_test):.2%}")
