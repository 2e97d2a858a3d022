"""MNIST, beside scikit-learn's SVC and MLP."""

from measure import best_time, time_and_memory, timed
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from skrd import PSBCClassifier
from skrd.datasets import load_mnist


def compare(digits):
    X, X_test, y, y_test = load_mnist(digits=digits)
    yield f"digits {digits or 'all'}", "accuracy", "fit (s)", "predict (s)", "peak MB"
    for model in (PSBCClassifier(random_state=0), SVC(), MLPClassifier(random_state=0)):
        megabytes, fit_time, fitted = time_and_memory(model.fit, X, y)
        predict_time, labels = timed(fitted.predict, X_test)
        yield (
            type(model).__name__,
            f"{(labels == y_test).mean():.2%}",
            f"{fit_time:.1f}",
            f"{predict_time:.3f}",
            f"{megabytes:.0f}",
        )


def pairs():
    yield from compare((4, 9))
    X, _, y, _ = load_mnist(digits=(0, 1))
    yield "0 v 1: SVC().fit", f"{best_time(SVC().fit, X, y, repeats=3):.3f} s"
    for epsilon in (0.0, 0.25):
        model = PSBCClassifier.from_paper(epsilon=epsilon, max_iter=5, random_state=0)
        yield (
            f"0 v 1: an epoch of from_paper(epsilon={epsilon})",
            f"{best_time(model.fit, X, y, repeats=3) / 5:.3f} s",
        )


def ten_classes():
    yield from compare(None)
