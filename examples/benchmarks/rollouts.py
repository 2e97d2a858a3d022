"""Forecasts, beside Devito, py-pde and the paper's way."""

import math
import tempfile
from dataclasses import replace
from functools import partial

import engines
import numpy as np
from engines import Problem
from measure import best_over_threads, best_time, in_new_process, timed, with_peak_memory

MAIN = {
    "one 100²": Problem((100, 100), 1000),
    "100 of 100²": Problem((100, 100), 1000, n_fields=100),
    "one 2048²": Problem((2048, 2048), 256),
}
CLIFFS = {
    "97 × 211": Problem((97, 211), 2000),
    "1-D, 100,000": Problem((100_000,), 2000),
    "1-D, 1000": Problem((1000,), 20_000),
    "128³": Problem((128, 128, 128), 100),
    "two species, 256²": Problem((256, 256), 1000, reaction="two species"),
    "degree 21, 256²": Problem((256, 256), 1000, reaction="degree 21"),
    **{
        f"{kind}, 256²": Problem((256, 256), 1000, boundary=kind)
        for kind in ("reflect", "periodic", "dirichlet")
    },
    "every 10th frame, 256²": Problem((256, 256), 1000, save_every=10),
}


def first_call(engine, problem):
    """Return the seconds to set up and solve once, the peak MB, and the answer."""
    start = problem.start()
    if getattr(engine, "func", engine) in (engines.skrd, engines.conv2d):
        import skrd  # noqa: F401  (imports are not timed)
    else:
        __import__("pde" if engine is engines.py_pde else "devito")
    megabytes, (seconds, answer) = with_peak_memory(timed, lambda: engine(problem)[0](start))
    return seconds, megabytes, answer


def rate(engine, problem):
    """Return billions of cell updates a second with the best setting, having checked the answer."""
    start = problem.start()
    expected, times = engines.skrd(problem)[0](start), []
    for forecast in engine(problem):
        np.testing.assert_allclose(
            forecast(start), expected, atol=2e-3 if problem.dtype == "float32" else 1e-8
        )
        clock = partial(best_over_threads, repeats=2) if engine is engines.conv2d else best_time
        times.append(clock(forecast, start))
    return problem.n_fields * math.prod(problem.grid) * problem.n_steps / min(times) / 1e9


def warm():
    yield "G cells/s", "skrd", "Devito", "ratio", "py-pde", "ratio", "eager", "paper's way", "ratio"
    for name, single in MAIN.items():
        for problem in (single, replace(single, dtype="float64")):
            ours, theirs = rate(engines.skrd, problem), rate(engines.devito, problem)
            short = replace(problem, n_steps=16) if name == "one 2048²" else problem
            eager, paper = (
                rate(partial(engines.skrd, compile=False), short),
                rate(engines.conv2d, short),
            )
            numba = rate(engines.py_pde, short) if problem.dtype == "float64" else np.nan
            figures = ours, theirs, ours / theirs, numba, ours / numba, eager, paper, eager / paper
            yield f"{name}, {problem.dtype}", *(f"{figure:.2f}" for figure in figures)


def cliffs():
    yield "G cells/s, float32", "skrd", "Devito", "ratio"
    for name, problem in CLIFFS.items():
        ours, theirs = rate(engines.skrd, problem), rate(engines.devito, problem)
        yield name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"


def cold():
    """First calls in a new process with empty caches, as seconds (and peak MB)."""
    contenders = {
        "auto": partial(engines.skrd, compile="auto"),
        "compile=False": partial(engines.skrd, compile=False),
        "compile=True": engines.skrd,
        "paper's way": engines.conv2d,
        "py-pde": engines.py_pde,
        "Devito": engines.devito,
    }
    yield "float64", *contenders, "auto, kernel on disk"
    jobs = {
        "one 100², 1000 steps": MAIN["one 100²"],
        "100 of 100², 1000 steps": MAIN["100 of 100²"],
        "one 2048², 100 steps": Problem((2048, 2048), 100),
        "100 of 100², 35,000 steps": replace(MAIN["100 of 100²"], n_steps=35_000),
    }
    for name, job in jobs.items():
        problem, results = replace(job, dtype="float64"), []
        for engine in list(contenders.values())[: 3 if job.n_steps > 1000 else None]:
            with tempfile.TemporaryDirectory() as folder:
                caches = dict.fromkeys(["SKRD_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"], folder)
                results.append(in_new_process(first_call, engine, problem, **caches))
                if engine is engines.skrd:
                    again = in_new_process(first_call, contenders["auto"], problem, **caches)
        for *_, answer in results:
            np.testing.assert_allclose(answer, again[2], atol=1e-8)
        cells = [f"{seconds:.2f} ({megabytes:.0f})" for seconds, megabytes, _ in [*results, again]]
        yield name, *cells[:-1], *["-"] * (len(contenders) - len(results)), cells[-1]
