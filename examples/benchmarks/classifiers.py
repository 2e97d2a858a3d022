"""MNIST and Fashion-MNIST, beside a small CNN and scikit-learn's SVC and MLP."""

import os
from pathlib import Path

import numpy as np
import torch
from measure import best_time, time_and_memory, timed
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from torch import nn

from skrd import PSBCClassifier
from skrd.datasets import load_mnist

FASHION = Path(os.environ.get("SKRD_FASHION", "/usr/share/datasets/fashion-mnist"))
IMAGE_SETS = {"MNIST": None, "Fashion-MNIST": FASHION}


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
