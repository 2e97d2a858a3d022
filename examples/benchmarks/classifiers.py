"""MNIST and Fashion-MNIST, beside a small CNN and scikit-learn's SVC and MLP.

Run by itself, this draws accuracy against the time of the fit, for the classifier and the CNN.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from measure import best_time, time_and_memory, timed
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from torch import nn

from skrd import PSBCClassifier
from skrd.datasets import load_mnist


class SmallCNN:
    """Two 3 × 3 convolutions and a hidden layer for 28 × 28 images: 106,000 weights."""

    def __init__(self, max_iter=8, random_state=0):
        self.max_iter, self.random_state = max_iter, random_state

    def fit(self, X, y):
        torch.manual_seed(self.random_state)
        self.classes_, labels = np.unique(y, return_inverse=True)
        layers = []
        for before, after in [(1, 16), (16, 32)]:
            convolution = nn.Conv2d(before, after, 3, padding=1)
            layers += [convolution, nn.MaxPool2d(2), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
        head = nn.Linear(32 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, len(self.classes_))
        network = nn.Sequential(*layers, nn.Flatten(), *head).to(memory_format=torch.channels_last)
        padded = nn.functional.pad(torch.from_numpy(X).view(-1, 28, 28), (1, 1, 1, 1))
        shifted, labels = padded.unfold(1, 28, 1).unfold(2, 28, 1), torch.from_numpy(labels)
        n_batches = -(-len(X) // 128)
        optimizer = torch.optim.AdamW(network.parameters(), fused=True)
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, self.max_iter * n_batches)
        for _ in range(self.max_iter):
            for rows in torch.randperm(len(X)).tensor_split(n_batches):
                images = shifted[rows, *torch.randint(3, (2, len(rows)))]
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(images[:, None]), labels[rows]).backward()
                optimizer.step()
                cycle.step()
        self.network_ = network.eval()
        return self

    @torch.inference_mode()
    def predict(self, X):
        chunks = torch.from_numpy(X).view(-1, 1, 28, 28).split(128)
        return self.classes_[torch.cat([self.network_(chunk) for chunk in chunks]).argmax(dim=1)]


def compare(digits):
    X, X_test, y, y_test = load_mnist(digits=digits)
    yield f"digits {digits or 'all'}", "accuracy", "fit (s)", "predict (s)", "peak MB"
    for model in (PSBCClassifier(random_state=0), SmallCNN(), SVC(), MLPClassifier(random_state=0)):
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


def draw_against_the_cnn(ax, folder):
    """Each point is a whole fit, with its own cycle of the learning rate."""
    X, X_test, y, y_test = load_mnist(folder)
    for kind, all_epochs in [(PSBCClassifier, (1, 3, 6)), (SmallCNN, (1, 2, 8))]:
        kind(max_iter=1).fit(X[:500], y[:500])  # leaves imports out of the timing
        points = []
        for epochs in all_epochs:
            seconds, model = timed(kind(max_iter=epochs, random_state=0).fit, X, y)
            predict_time, labels = timed(model.predict, X_test)
            points.append((seconds, 100 * np.mean(labels == y_test)))
            ax.annotate(epochs, points[-1], xytext=(5, -10), textcoords="offset points")
            print(
                f"{ax.get_title()} | {kind.__name__} | {epochs} epochs | {points[-1][1]:.2f}% | "
                f"fit {seconds:.1f} s | predict {predict_time:.2f} s",
                flush=True,
            )
        ax.plot(*zip(*points, strict=True), "o-", label=kind.__name__)
    ax.margins(0.1)
    ax.set(xlabel="time of the fit (s)", ylabel="test accuracy (%)", xlim=0)
    ax.legend(loc="lower right", title="numbers are epochs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fashion", type=Path, help="the folder of Fashion-MNIST's IDX files")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the picture")
    arguments = parser.parse_args()
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    sets = {"MNIST": None, "Fashion-MNIST": arguments.fashion}
    for ax, (name, folder) in zip(axes, sets.items(), strict=True):
        ax.set_title(name)
        draw_against_the_cnn(ax, folder)
    figure.savefig(arguments.out / "classifier_cnn.png", dpi=90)
