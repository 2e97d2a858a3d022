"""How close fits come, and how often their intervals hold the truth, over many draws of noise.

Run as ``python examples/benchmarks/studies.py [study ...] [--draws N]``. The studies of public
files need SKRD_DATA. Noise is a share of the clean movie's standard deviation.
"""

import argparse
import sys
import warnings
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
from _cli import load
from movies import DX, PUBLIC_LAWS, law_error, percent, solved
from systems import SPIRAL, SPIRAL_GRID, spiral_movie, with_noise

from skrd import Equation, FCNNRegressor

TIMES = 0.125 * np.arange(25)
RIVALS = {
    "Fisher": "u_t = D Δu + r u (1 - u/K)",
    "porous Fisher": "u_t = D ∇·((u/K) ∇u) + r u (1 - u/K)",
    "Richards": "u_t = D Δu + r u (1 - (u/K)^b)",
}
COUNTS = 1000  # photons at a value of 1


def fit(movie, **settings):
    """Return a fitted regressor, and whether it warned. The grid is by default that of `solved`."""
    settings = {"dx": DX, "dt": TIMES[1], "ndim": 1} | settings
    with warnings.catch_warnings(record=True, action="always") as caught:
        return FCNNRegressor(**settings).fit(movie), bool(caught)


def error_of(name, noise, seed):
    if name == "spiral":
        clean, settings, law = spiral_movie(), SPIRAL_GRID | {"ndim": 2}, SPIRAL
    else:
        (clean, settings), law = load(name), Equation(PUBLIC_LAWS[name])
    model, warned = fit(with_noise(clean, noise, seed), **settings)
    return law_error(model.equation_, law, settings.get("ndim", 1)), warned


def error_row(name, noise, draws):
    errors, warned = np.transpose([error_of(name, noise, seed) for seed in range(draws)])
    counts = (f"{count:.0f} of {draws}" for count in (np.isfinite(errors).sum(), warned.sum()))
    return name, f"{noise:.0%}", *counts, percent(np.median(errors)), percent(errors.max())


ERROR_HEADER = "movie", "noise", "true terms", "warned", "worst coefficient: median", "most"


def files(draws=5):
    yield ERROR_HEADER
    for name in PUBLIC_LAWS:
        yield error_row(name, 0, 1)
        yield error_row(name, 0.01, draws)


def coarse(draws=10):
    yield ERROR_HEADER
    for noise in (0.01, 0.5):
        yield error_row("kuramoto_sivashinsky_coarse_1d", noise, draws)


def spiral(draws=3):
    yield ERROR_HEADER
    yield error_row("spiral", 0.01, draws)


def forecasts(draws=3):
    """Fit the first half, and go 20 frames on from its last. The error is a share of the norm."""
    yield "movie", "clean", "1% noise, from the clean frame: most", "from the noisy frame: most"
    for name in PUBLIC_LAWS:
        clean, units = load(name)
        last, errors = len(clean) // 2, []
        for half in (with_noise(clean, 0.01 * (i > 0), i)[: last + 1] for i in range(draws + 1)):
            model, true = fit(half, **units)[0], clean[last + 20]
            ends = model.predict(np.stack([clean[last], half[last]]), 20)
            errors.append(np.linalg.norm(ends - true, axis=1) / np.linalg.norm(true))
        yield name, percent(errors[0][0]), *map(percent, np.max(errors[1:], axis=0))


def growth(form, rng):
    """Return a movie of one of the `RIVALS` with K = 1, and its other parameters."""
    D, r, b = rng.uniform([0.15, 0.7, 1.5], [0.4, 1.3, 3])
    if form == "Richards":
        movie = solved({"Δ u": D, "u": r}, TIMES, rng, reaction=lambda u: -r * u ** (b + 1))
        return movie, {"D": D, "r": r, "K": 1, "b": b}
    transport, damping = ({"Δ u": D}, 0) if form == "Fisher" else ({"Δ uu": D / 2}, D)
    movie = solved(transport | {"u": r, "uu": -r}, TIMES, rng, damping=damping)
    return movie, {"D": D, "r": r, "K": 1}


def rivals(draws=100):
    yield "true form, 2% noise", *(f"{form} wins" for form in RIVALS), "warned"
    for form in RIVALS:
        wins = Counter()
        for seed in range(draws):
            clean, _ = growth(form, np.random.default_rng([1, seed]))
            model, warned = fit(with_noise(clean, 0.02, seed), equation=[*RIVALS.values()])
            is_porous = "∇" in str(model.equation_)
            wins[
                "porous Fisher"
                if is_porous
                else "Richards"
                if "b" in model.parameters_
                else "Fisher"
            ] += 1
            wins["warned"] += warned
        yield form, *(f"{wins[key]} of {draws}" for key in [*RIVALS, "warned"])


def written_law(form):
    def draw(rng):
        movie, truth = growth(form, rng)
        return movie, truth, {"equation": RIVALS[form]}

    return draw


def bleaching(rng):
    D, k = rng.uniform([0.3, 0.02], [0.8, 0.06])
    movie = solved({"Δ u": D, "u": -k}, TIMES, rng)
    return movie, {"D": D, "k": k}, {"equation": "u_t = D Δu - k u"}


def found_fisher(rng):
    movie, truth = growth("Fisher", rng)
    return movie, {"Δu": truth["D"], "u": truth["r"], "u²": -truth["r"]}, {}


def found_burgers(rng):
    D = rng.uniform(0.2, 0.4)
    movie = solved({"Δ u": D, "x uu": -0.5}, TIMES, rng, span=(-1.5, 1.5), periodic=True)
    return movie, {"Δu": D, "u u_x": -1}, {}


def found_allen_cahn(rng):
    D, r = rng.uniform([0.15, 0.7], [0.3, 1.3])
    movie = solved({"Δ u": D, "u": r, "uuu": -r}, TIMES, rng, shape=(32, 32), span=(-1, 1))
    return movie, {"Δu": D, "u": r, "u³": -r}, {"ndim": 2}


def white(clean, seed):
    return with_noise(clean, 0.02, seed), 1


def poisson(clean, seed):
    return np.random.default_rng(seed).poisson(COUNTS * clean), COUNTS


def coverage_rows(cases, draws):
    """Fit 17 frames. A band is that of the forecast 8 frames on, from the last noisy frame."""
    yield (
        "law",
        "noise",
        "true terms",
        "warned",
        "95% intervals hold",
        "mean error ± spread, in standard errors",
        "95% band holds",
    )
    for name, draw, noise in cases:
        distances, inside, n_warned = [], [], 0
        for seed in range(draws):
            clean, truth, settings = draw(np.random.default_rng([1, seed]))
            movie, unit = noise(clean[:17], seed)
            model, warned = fit(movie, **settings)
            n_warned += warned
            if model.parameters_.keys() == truth.keys():
                truth |= {"K": unit} if "K" in truth else {}
                values, errors = model.parameters_, model.parameters_stderr_
                distances.append([(values[key] - truth[key]) / errors[key] for key in truth])
            with warnings.catch_warnings(action="ignore"):
                mean, std = model.predict(movie[-1], 8, return_std=True)
            inside.append(np.mean(np.abs(mean - unit * clean[-1]) <= 1.96 * std))
        columns = dict(zip(truth, np.transpose(distances), strict=False))
        yield (
            name,
            noise.__name__,
            f"{len(distances)} of {draws}",
            n_warned,
            ", ".join(f"{key} {np.mean(np.abs(z) <= 1.96):.1%}" for key, z in columns.items()),
            ", ".join(f"{z.mean():+.2f} ± {z.std():.2f}" for z in columns.values()),
            f"{np.mean(inside):.1%}",
        )


def written(draws=200):
    cases = [
        ("Fisher", written_law("Fisher"), white),
        ("Fisher", written_law("Fisher"), poisson),
        ("Richards", written_law("Richards"), white),
        ("diffusion with bleaching", bleaching, poisson),
    ]
    return coverage_rows(cases, draws)


def found(draws=100):
    cases = [
        ("Fisher", found_fisher, white),
        ("Burgers", found_burgers, white),
        ("Allen-Cahn, 2-D", found_allen_cahn, white),
    ]
    return coverage_rows(cases, draws)


STUDIES = {
    study.__name__: study for study in (files, coarse, spiral, forecasts, found, rivals, written)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)}; by default all")
    parser.add_argument("--draws", type=int, help="for each row; by default the study's own count")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"unknown studies: {', '.join(unknown)}")
    for name in arguments.studies or STUDIES:
        print(f"\n## {name}")
        for row in STUDIES[name](*filter(None, [arguments.draws])):
            print(*row, sep=" | ", flush=True)
