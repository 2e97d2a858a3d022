"""Classify all ten MNIST digits, and check that the probabilities mean what they say."""

import time

import numpy as np
from _cli import mnist, options

from skrd import PSBCClassifier


def calibration_error(probabilities, y, n_bins=15):
    confidence, correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    return np.abs(np.bincount((confidence * n_bins).astype(int), correct - confidence)).sum() / len(
        y
    )


arguments = options(
    __doc__,
    seeds=(1, "how many seeds to run"),
    channels=(16, "n_channels"),
    epochs=(12, "max_iter"),
)
X, X_test, y, y_test = mnist(arguments.small)
for seed in range(arguments.seeds):
    epochs = 3 if arguments.small else arguments.epochs
    model = PSBCClassifier(n_channels=arguments.channels, max_iter=epochs, random_state=seed)
    began = time.perf_counter()
    model.fit(X, y)
    seconds, probabilities = time.perf_counter() - began, model.predict_proba(X_test)
    print(
        f"seed {seed}: {model.score(X_test, y_test):.2%} in {seconds:.0f} s with "
        f"{model.n_weights_:,} weights; calibration error "
        f"{calibration_error(probabilities, y_test):.2%}"
    )
