"""Fitting a written equation, beside SciPy's `least_squares` around `solve_ivp`.

SciPy forecasts the whole movie from its first frame by central differences. It is told the
boundary, starts within a factor of 1.5 of the answer, and gets the quickest method of those tried.
skrd gets the text alone.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from _cli import load
from measure import timed
from movies import flawed, percent
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from skrd import FCNNRegressor

FISHER = "u_t = D Δu + r u (1 - u/K)"


class Job(NamedTuple):
    movies: list[np.ndarray]
    times: np.ndarray
    settings: dict  # of the regressor
    truth: dict[str, float]  # for a real experiment, only a place to start
    rate: Callable  # (t, u, dx, *parameters)


def spread(u, dx, faces=None):
    """Return ∇·(D ∇u) with no flux at the edges; `faces` holds D between cells, for each axis."""
    rate = np.zeros_like(u)
    for axis in range(u.ndim):
        flux = np.diff(u, axis=axis) if faces is None else faces[axis] * np.diff(u, axis=axis)
        before = (slice(None),) * axis
        rate[*before, :-1] += flux
        rate[*before, 1:] -= flux
    return rate / dx**2


def on_faces(values, mean):
    return [mean(values[1:], values[:-1]), mean(values[:, 1:], values[:, :-1])]


def simulated_jobs():
    def job(equation, truth, rate, **settings):
        settings |= {"equation": equation, "dx": data["dx"], "ndim": int(data["ndim"])}
        return Job([data["u"]], data["times"], settings, truth, rate)

    data = flawed("richards")
    yield (
        "richards",
        job(
            "u_t = D Δu + r u (1 - (u/K)^b)",
            {"D": 0.02, "r": 1, "K": 1, "b": 3},
            lambda t, u, dx, D, r, K, b: D * spread(u, dx) + r * u * (1 - np.abs(u / K) ** b),
        ),
    )

    data = flawed("saturating")
    yield (
        "saturating",
        job(
            "u_t = D Δu - V u/(Km + u)",
            {"D": 0.02, "V": 0.3, "Km": 0.1},
            lambda t, u, dx, D, V, Km: D * spread(u, dx) - V * u / (Km + np.abs(u)),
        ),
    )

    data = flawed("dropped_frames")
    yield "dropped_frames", job(FISHER, {"D": 0.02, "r": 1, "K": 1}, fisher_rate)

    data = flawed("immobile")
    first = data["u"][0].astype(float)
    yield (
        "immobile",
        job(
            "u_t = D Δ(u - f u0)",
            {"D": 1, "f": 0.1},
            lambda t, u, dx, D, f: D * spread(u - f * first, dx),
            constants={"u0": first},
        ),
    )

    data = flawed("log_times")
    yield "log_times", job("u_t = D Δu", {"D": 1}, lambda t, u, dx, D: D * spread(u, dx))

    data = flawed("round_cell")
    is_open = on_faces(data["mask"], np.logical_and)
    yield (
        "round_cell",
        job(
            "u_t = D Δu",
            {"D": 1},
            lambda t, u, dx, D: D * spread(u, dx, is_open),
            mask=data["mask"],
        ),
    )

    data = flawed("two_materials")
    left = data["left"]
    harmonic = cache(lambda a, b: on_faces(np.where(left, a, b), lambda p, q: 2 * p * q / (p + q)))
    yield (
        "two_materials",
        job(
            "u_t = ∇·((a m + b (1 - m)) ∇u)",
            {"a": 0.5, "b": 2},
            lambda t, u, dx, a, b: spread(u, dx, harmonic(a, b)),
            constants={"m": left},
        ),
    )

    def cooling(t, u, dx, D, h):
        rate = spread(u, dx)
        rate[[0, -1]] -= h * u[[0, -1]] / (1 + h * dx / 2) / dx
        return D * rate

    data = flawed("cooling_ends")
    yield (
        "cooling_ends",
        job("u_t = D Δu", {"D": 0.1, "h": 3.09}, cooling, boundary={"x": "u_n = -h u"}),
    )


def fisher_rate(t, u, dx, D, r, K):
    return D * spread(u, dx) + r * u * (1 - u / K)


def real_jobs():
    wire, units = load("hot_wire_1d")
    dx, times = units["dx"], units["dt"] * np.arange(len(wire))
    radii, drive = 0.7 + dx * np.arange(1, 4), np.gradient(wire, times, axis=0)

    def radial(t, u, dx, D):
        """The first and last sensors follow the data."""
        inner = np.diff(u, 2) / dx**2 + (u[2:] - u[:-2]) / (2 * dx * radii)
        first, last = (np.interp(t, times, drive[:, end]) for end in (0, -1))
        return np.r_[first, D * inner, last]

    settings = {"equation": "u_t = D (u_xx + u_x/(x + 0.7))", "dx": dx, "ndim": 1}
    yield "hot_wire_1d", Job([wire], times, settings, {"D": 0.0924}, radial)

    for name, ndim, guess in [
        ("scratch_assay_1d", 1, {"D": 500, "r": 0.05, "K": 0.002}),
        ("tissue_expansion_2d", 2, {"D": 1157, "r": 0.29, "K": 2550}),
    ]:
        u, units = load(name)
        movies = list(u) if ndim == 1 else [u]
        times = units["dt"] * np.arange(len(movies[0]))
        settings = {"equation": FISHER, "dx": units["dx"], "ndim": ndim}
        yield name, Job(movies, times, settings, guess, fisher_rate)


def scipy_fit(job, method):
    """Return the parameters. They are searched as logarithms, which keeps them positive."""
    start = np.array([*job.truth.values()]) * 1.5 ** (-1.0) ** np.arange(len(job.truth))

    def misfit(movie, values):
        forecast = solve_ivp(
            lambda t, u: job.rate(
                t, u.reshape(movie.shape[1:]), job.settings["dx"], *values
            ).ravel(),
            job.times[[0, -1]],
            movie[0].astype(float).ravel(),
            method,
            job.times,
            rtol=1e-4,
            atol=1e-4 * movie.std(),
        ).y.T.reshape(movie.shape)
        return (forecast - movie)[:, job.settings.get("mask", ...)].ravel() / movie.std()

    def residuals(logs):
        return np.concatenate([misfit(movie, start * np.exp(logs - 1)) for movie in job.movies])

    # Steps and tolerances far below the solver's own error would only add rounds.
    found = least_squares(residuals, np.ones(len(start)), diff_step=1e-2, ftol=1e-5, xtol=1e-4)
    return dict(zip(job.truth, start * np.exp(found.x - 1), strict=True))


def skrd_fit(job):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = FCNNRegressor(**job.settings).fit(job.movies, times=[job.times] * len(job.movies))
    return model, ", ".join(sorted({warning.category.__name__ for warning in caught})) or "none"


def race(job, repeats):
    """Return skrd's seconds, model and warnings, and SciPy's seconds and parameters."""
    methods = ["RK23", "RK45"] + ["LSODA"] * (job.settings["ndim"] == 1)
    ours = min((timed(skrd_fit, job) for _ in range(repeats)), key=lambda run: run[0])
    theirs = min((timed(scipy_fit, job, method) for method in methods), key=lambda run: run[0])
    return ours[0], *ours[1], *theirs


def simulated():
    yield (
        "movie",
        "skrd",
        "SciPy",
        "ratio",
        "worst parameter",
        "in standard errors",
        "SciPy's worst parameter",
        "warnings",
    )
    for name, job in simulated_jobs():
        ours, model, caught, theirs, values = race(job, repeats=2)
        errors = [
            percent(max(abs(found[key] / true - 1) for key, true in job.truth.items()))
            for found in (model.parameters_, values)
        ]
        distance = max(
            abs(model.parameters_[key] - true) / model.parameters_stderr_[key]
            for key, true in job.truth.items()
        )
        yield (
            name,
            f"{ours:.2f} s",
            f"{theirs:.2f} s",
            f"{theirs / ours:.2f}",
            errors[0],
            f"{distance:.1f}",
            errors[1],
            caught,
        )


def real():
    yield "experiment", "skrd", "SciPy", "ratio", "parameters", "SciPy's", "warnings"
    for name, job in real_jobs():
        ours, model, caught, theirs, values = race(job, repeats=1)
        errors = model.parameters_stderr_
        yield (
            name,
            f"{ours:.2f} s",
            f"{theirs:.2f} s",
            f"{theirs / ours:.2f}",
            ", ".join(f"{k} = {v:.4g} ± {errors[k]:.2g}" for k, v in model.parameters_.items()),
            ", ".join(f"{k} = {v:.4g}" for k, v in values.items()),
            caught,
        )
