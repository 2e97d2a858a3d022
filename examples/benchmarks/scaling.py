"""How time and memory grow with the job, and what a second worker gains."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from measure import best_time, time_and_memory, timed
from movies import DX, solved
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from systems import with_noise

from skrd import Equation, FCNNRegressor, PSBCClassifier, equations, extract_patches, simulate
from skrd.datasets import load_mnist, make_initial_condition, make_snapshots
from skrd.metrics import relative_l2_error, rollout_scorer

LAW = equations.allen_cahn()
FISHER, DT = "u_t = D Δu + r u (1 - u/K)", 0.1


def noisy_pairs(n):
    rng = np.random.default_rng(0)
    start = 5 * gaussian_filter(rng.normal(size=(n, 100, 100)), (0, 3, 3))
    end = simulate(equations.allen_cahn(1, 0.2), start, substeps=20)
    return [u + rng.normal(0, 0.02, u.shape) for u in (start, end)]


@cache
def fisher_movie(n_frames, *grid):
    terms, times = {"Δ u": 0.3, "u": 1, "uu": -1}, np.linspace(0, 3, n_frames)
    return with_noise(solved(terms, times, np.random.default_rng(7), grid), 0.02)


def tenfold(calls):
    """Time each call at 1 and at 10 times its usual size, after a call that builds its input."""
    yield "call", "seconds", "ten times the size", "ratio"
    for name, call in calls.items():
        usual, large = best_time(call, 1, repeats=3), best_time(call, 10, repeats=2)
        yield name, f"{usual:.3f}", f"{large:.3f}", f"{large / usual:.1f}"


def regressor(**settings):
    return FCNNRegressor(dx=DX, dt=DT, **settings)


def wide(k):
    return fisher_movie(31, 40, 40 * k)


def movies():
    """Fits of a noisy movie: 31 frames of 40², or of 40 × 400."""
    import xarray

    @cache
    def labelled(k):
        steps = zip(("time", "x", "y"), (DT, DX, DX), wide(k).shape, strict=True)
        return xarray.DataArray(wide(k), [(name, h * np.arange(n)) for name, h, n in steps])

    def in_pipeline(k):
        rows = wide(k).reshape(31, -1)
        steps = FunctionTransformer(np.asarray), regressor(grid_shape=wide(k).shape[1:])
        return make_pipeline(*steps).fit(rows[:-1], rows[1:]).predict(rows)

    def masked(k):
        x, y = np.ogrid[-1:1:40j, -1 : 1 : 40j * k]
        return regressor(mask=x**2 + y**2 < 1.9).fit(wide(k))

    return tenfold(
        {
            "fit, an array": lambda k: regressor().fit(wide(k)),
            "fit, xarray": lambda k: FCNNRegressor().fit(labelled(k)),
            "fit and predict, a pipeline": in_pipeline,
            "fit, a mask": masked,
            "fit, an equation": lambda k: regressor(equation=FISHER).fit(wide(k)),
            "fit, a list of 2 movies": lambda k: regressor().fit(np.split(wide(k), 2 * k, axis=2)),
            "fit, 31 frames of 200 cells": lambda k: FCNNRegressor(dx=DX, dt=DT / k, ndim=1).fit(
                fisher_movie(30 * k + 1, 200)
            ),
        }
    )


def forecasts():
    """The calls of a regressor that was fitted to a noisy movie."""
    import xarray

    model, written = regressor().fit(wide(1)), regressor(equation=FISHER).fit(wide(1))

    def labelled(k):
        return xarray.DataArray(wide(k), dims=("time", "x", "y"))

    def rows(k):
        return wide(k).reshape(31, -1)

    @cache
    def pipeline(k):
        steps = FunctionTransformer(np.asarray), regressor(grid_shape=wide(k).shape[1:])
        return make_pipeline(*steps).fit(rows(k)[:-1], rows(k)[1:])

    by_name = regressor().fit(labelled(1))
    return tenfold(
        {
            "predict, 31 fields of 40²": lambda k: model.predict(wide(k), 5),
            "predict, xarray": lambda k: by_name.predict(labelled(k), 5),
            "predict, a pipeline": lambda k: pipeline(k).predict(rows(k)),
            "predict, 20 steps": lambda k: model.predict(wide(1), 20 * k),
            "predict with return_std": lambda k: written.predict(wide(k)[0], 10, return_std=True),
            "rollout, 30 frames": lambda k: model.rollout(wide(1)[0], 30 * k),
            "rollout, 30 times": lambda k: model.rollout(
                wide(1)[0], times=np.geomspace(0.01, 3, 30 * k)
            ),
            "score, an array": lambda k: model.score(wide(k)),
            "score, xarray": lambda k: by_name.score(labelled(k)),
            "score, a pipeline": lambda k: pipeline(k).score(rows(k)[:-1], rows(k)[1:]),
            "rollout_scorer(3)": lambda k: rollout_scorer(3)(model, wide(k)),
        }
    )


def solves():
    """One field of 100² or 320², and of 320² or 1000², where the work has left the cache."""

    @cache
    def start(side):
        return 0.5 + gaussian_filter(np.random.default_rng(0).normal(size=(side, side)), 4)

    def solve(sides, k, **options):
        simulate(law, start(sides[k > 1]), dx=0.25, dt=0.3, compile=False, **options)

    def differentiate(k):
        step = law.to_torch(dx=0.25, dt=0.3)
        step(torch.tensor(start((100, 320)[k > 1]))).sum().backward()

    law = equations.fisher(0.3, 1)
    calls = {
        f"simulate, {sides[0]}², space_order={order}": partial(solve, sides, space_order=order)
        for sides in [(100, 320), (320, 1000)]
        for order in (2, "spectral")
    }
    return tenfold(calls | {"to_torch and its gradient, 100²": differentiate})


def others():
    """The Displays and the small functions."""
    import matplotlib.pyplot as plt

    from skrd import plot

    def draw(display, *data, **options):
        display.from_estimator(model, *data, **options).figure_.canvas.draw()
        plt.close("all")

    model = regressor().fit(wide(1))
    pairs = make_snapshots(LAW, 1000, random_state=0)
    return tenfold(
        {
            "DiagnosticDisplay": lambda k: draw(plot.DiagnosticDisplay, wide(k)),
            "ResidualDisplay": lambda k: draw(plot.ResidualDisplay, wide(k)),
            "RolloutDisplay": lambda k: draw(plot.RolloutDisplay, wide(k)[0], truth=wide(k)),
            "make_snapshots, 100 pairs": lambda k: make_snapshots(LAW, 100 * k, random_state=0),
            "a star on 300²": lambda k: make_initial_condition("star", (300, 300 * k)),
            "relative_l2_error": lambda k: relative_l2_error(*(u[: 100 * k] for u in pairs)),
            "extract_patches, 100 pairs": lambda k: extract_patches(*(u[: 100 * k] for u in pairs)),
            "Equation, 90 terms": lambda k: str(
                Equation("u_t = " + " + ".join(f"sin({i + 1} u)" for i in range(90 * k)))
            ),
        }
    )


def classifier():
    """The classifier on MNIST, and on a table."""
    X, _, y, _ = load_mnist()
    table, labels = make_classification(20_000, random_state=0)
    model = PSBCClassifier(max_iter=1).fit(X[:1000], y[:1000])
    return tenfold(
        {
            "an epoch of 2000 images": lambda k: clone(model).fit(X[: 2000 * k], y[: 2000 * k]),
            "partial_fit, 500 images": lambda k: clone(model).partial_fit(
                X[: 500 * k], y[: 500 * k], range(10)
            ),
            "fit, a pipeline, 2000 rows": lambda k: make_pipeline(
                StandardScaler(), PSBCClassifier(max_iter=5)
            ).fit(table[: 2000 * k], labels[: 2000 * k]),
            "predict_proba, 2000 images": lambda k: model.predict_proba(X[: 2000 * k]),
            "evolve, 100 images": lambda k: model.evolve(X[: 100 * k]),
        }
    )


def sizes():
    """Snapshots that are one explicit step apart, or twenty."""
    u0, u1 = make_snapshots(LAW, 1000, random_state=0)
    model, noisy = FCNNRegressor(compile=True).fit(u0[0], u1[0]), noisy_pairs(100)
    calls = {
        "FCNN fit, 100 pairs": lambda k: FCNNRegressor().fit(u0[: 100 * k], u1[: 100 * k]),
        "FCNN fit, 10 noisy distant pairs": lambda k: FCNNRegressor().fit(
            *(u[: 10 * k] for u in noisy)
        ),
        "FCNN partial_fit, 10 pairs": lambda k: FCNNRegressor().partial_fit(
            u0[: 10 * k], u1[: 10 * k]
        ),
        "FCNN predict, 100 fields": lambda k: model.predict(u0[: 100 * k], 100),
        "FCNN rollout, 100 frames": lambda k: model.rollout(u0[:10], 1000 * k, 10),
        "FCNN score, 100 pairs": lambda k: model.score(u0[: 100 * k], u1[: 100 * k]),
        "simulate, 1000 steps": lambda k: simulate(LAW, u0[:10], 1000 * k, dx=0.01, dt=1e-5),
    }
    return tenfold(calls)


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
