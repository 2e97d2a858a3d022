"""Classify all ten MNIST digits, and check that the probabilities mean what they say."""

import time

import numpy as np
from _cli import options

from skrd import PSBCClassifier
from skrd.datasets import load_mnist


def calibration_error(probabilities, y, n_bins=15):
    confidence, correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    return np.abs(np.bincount((confidence * n_bins).astype(int), correct - confidence)).sum() / len(
        y
    )


arguments = options(
    __doc__,
    seeds=(1, "how many seeds to run"),
    folder=("", "another set in MNIST's format, such as Fashion-MNIST"),
)
X, X_test, y, y_test = (
    array[: 500 if arguments.small else None] for array in load_mnist(arguments.folder or None)
)
for seed in range(arguments.seeds):
    model = PSBCClassifier(max_iter=3 if arguments.small else "auto", random_state=seed)
    began = time.perf_counter()
    model.fit(X, y)
    seconds, probabilities = time.perf_counter() - began, model.predict_proba(X_test)
    print(
        f"seed {seed}: {model.score(X_test, y_test):.2%} in {seconds:.0f} s with "
        f"{model.n_weights_:,} weights; calibration error "
        f"{calibration_error(probabilities, y_test):.2%}"
    )

final = model.evolve(X_test[:100])[:, -1]
print(f"{np.mean(np.abs(final - 0.5) > 0.4):.0%} of the final U is within 0.1 of 0 or 1")
print("nine tenths of P lies in", np.quantile(model.phase_, [0.05, 0.95]).round(2))
