"""How time and memory grow with the job, and what a second worker gains."""

import tempfile
from pathlib import Path

import numpy as np
from measure import best_time, time_and_memory, timed
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from skrd import FCNNRegressor, PSBCClassifier, equations, extract_patches, simulate
from skrd.datasets import load_mnist, make_snapshots

LAW = equations.allen_cahn()


def noisy_pairs(n):
    rng = np.random.default_rng(0)
    start = 5 * gaussian_filter(rng.normal(size=(n, 100, 100)), (0, 3, 3))
    end = simulate(equations.allen_cahn(1, 0.2), start, substeps=20)
    return [u + rng.normal(0, 0.02, u.shape) for u in (start, end)]


def sizes():
    X, _, y, _ = load_mnist()
    classifier = PSBCClassifier(max_iter=1).fit(X[:1000], y[:1000])
    u0, u1 = make_snapshots(LAW, 1000, random_state=0)
    regressor, noisy = FCNNRegressor(compile=True).fit(u0[0], u1[0]), noisy_pairs(100)
    calls = {
        "FCNN fit, 100 pairs": lambda k: FCNNRegressor().fit(u0[: 100 * k], u1[: 100 * k]),
        "FCNN fit, 10 noisy distant pairs": lambda k: FCNNRegressor().fit(
            *(u[: 10 * k] for u in noisy)
        ),
        "FCNN partial_fit, 10 pairs": lambda k: FCNNRegressor().partial_fit(
            u0[: 10 * k], u1[: 10 * k]
        ),
        "FCNN predict, 100 fields": lambda k: regressor.predict(u0[: 100 * k], 100),
        "FCNN rollout, 100 frames": lambda k: regressor.rollout(u0[:10], 1000 * k, 10),
        "FCNN score, 100 pairs": lambda k: regressor.score(u0[: 100 * k], u1[: 100 * k]),
        "simulate, 1000 steps": lambda k: simulate(LAW, u0[:10], 1000 * k, dx=0.01, dt=1e-5),
        "extract_patches, 100 pairs": lambda k: extract_patches(u0[: 100 * k], u1[: 100 * k]),
        "PSBC fit, an epoch of 6000": lambda k: PSBCClassifier(max_iter=1).fit(
            X[: 6000 * k], y[: 6000 * k]
        ),
        "PSBC predict_proba, 6000": lambda k: classifier.predict_proba(X[: 6000 * k]),
        "PSBC evolve, 300": lambda k: classifier.evolve(X[: 300 * k]),
    }
    yield "call", "seconds", "ten times the size", "ratio"
    for name, call in calls.items():
        usual, large = best_time(call, 1, repeats=3), best_time(call, 10, repeats=2)
        yield name, f"{usual:.3f}", f"{large:.3f}", f"{large / usual:.1f}"


def fit_from_disk(folder, n_pairs):
    u0, u1 = (np.load(Path(folder, name), mmap_mode="r")[:n_pairs] for name in ("u0", "u1"))
    return FCNNRegressor(dx=0.01, dt=1e-5).fit(u0, u1)


def memory_map():
    yield "GB on disk", "seconds", "peak MB", "law"
    with tempfile.TemporaryDirectory() as folder:
        shape = (1000, 512, 512)
        u0, u1 = (
            np.lib.format.open_memmap(Path(folder, name), "w+", float, shape)
            for name in ("u0", "u1")
        )
        for i in range(0, len(u0), 50):
            u0[i : i + 50], u1[i : i + 50] = make_snapshots(
                LAW, 50, shape=shape[1:], dt=1e-5, random_state=i
            )
        for n in (100, 1000):
            megabytes, seconds, model = time_and_memory(fit_from_disk, folder, n)
            yield (
                f"{2 * u0[:n].nbytes / 1e9:.1f}",
                f"{seconds:.1f}",
                f"{megabytes:.0f}",
                model.equation_,
            )


def search():
    yield "GridSearchCV", "n_jobs=1", "n_jobs=2, starting its workers", "n_jobs=2"
    for model, grid, data in [
        (FCNNRegressor(), {"degree": [3, 4, 5, 7]}, noisy_pairs(10)),
        (
            PSBCClassifier(max_iter=10),
            {"n_channels": [8, 12, 16, 24]},
            load_digits(return_X_y=True),
        ),
    ]:
        times = [
            timed(GridSearchCV(model, grid, n_jobs=n, refit=False).fit, *data)[0] for n in (1, 2, 2)
        ]
        yield type(model).__name__, *(f"{seconds:.1f}" for seconds in times)
