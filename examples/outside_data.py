"""Laws and forecasts from five public simulations and experiments. Needs SKRD_DATA."""

import os
import time
from pathlib import Path

import numpy as np
from _cli import options

from skrd import FCNNRegressor
from skrd.metrics import relative_l2_error

small = options(__doc__).small


def load(name):
    data = np.load(Path(os.environ["SKRD_DATA"], f"{name}.npz"))
    # Only the tissue has NaN, which there means that a place has no cells.
    return np.nan_to_num(data["u"]), {"dx": data["dx"], "dt": data["dt"]}


def report(name, model, X, y, start, n_steps, end):
    began = time.perf_counter()
    model.fit(X, y)
    print(f"{name} ({time.perf_counter() - began:.1f} s, {model.boundary_}): {model.equation_:.4g}")
    error, still = (
        relative_l2_error(end, u, center=False) for u in (model.predict(start, n_steps), start)
    )
    print(f"    forecast error {error:.2%}; assuming no change {still:.2%}")


for name, degree in [("allen_cahn_1d", 0), ("fisher_1d", 0), ("fisher_porous_1d", 1)]:
    u, units = load(name)
    half = len(u) // 2
    model = FCNNRegressor(ndim=1, diffusion_degree=degree, **units)
    report(name, model, u[:half], u[1 : half + 1], u[half], len(u) - 1 - half, u[-1])

u, units = load("scratch_assay_1d")
pairs = np.vstack(u[:, :3]), np.vstack(u[:, 1:4])
report("scratch_assay_1d", FCNNRegressor(ndim=1, **units), *pairs, u[:, 3], 1, u[:, 4])

if not small:
    u, units = load("tissue_expansion_2d")
    report("tissue_expansion_2d", FCNNRegressor(**units), u[:50], u[1:51], u[50], 26, u[76])
