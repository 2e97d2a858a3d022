"""Laws and forecasts from five public simulations and experiments. Needs SKRD_DATA."""

import time
import warnings

from _cli import load, options

from skrd import FCNNRegressor
from skrd.exceptions import SkrdWarning
from skrd.metrics import relative_l2_error

small = options(__doc__).small


def report(name, model, movies, start, n_steps, end):
    began = time.perf_counter()
    # No law is exactly true of an experiment, and the fit says so.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SkrdWarning)
        model.fit(movies)
        seconds, forecast = time.perf_counter() - began, model.predict(start, n_steps)
    print(f"{name} ({seconds:.1f} s, {model.boundary_}): {model.equation_:.4g}")
    error, still = (relative_l2_error(end, u, center=False) for u in (forecast, start))
    print(f"    forecast error {error:.2%}; assuming no change {still:.2%}")
    for warning in caught:
        print(f"    {warning.category.__name__}: {warning.message}")


for name in ["allen_cahn_1d", "fisher_1d", "fisher_porous_1d"][: 1 if small else None]:
    u, units = load(name)
    half = len(u) // 2
    report(name, FCNNRegressor(ndim=1, **units), u[: half + 1], u[half], len(u) - 1 - half, u[-1])

u, units = load("scratch_assay_1d")
report("scratch_assay_1d", FCNNRegressor(ndim=1, **units), list(u[:, :4]), u[:, 3], 1, u[:, 4])

if not small:
    u, units = load("tissue_expansion_2d")
    report("tissue_expansion_2d", FCNNRegressor(**units), u[:51], u[50], 26, u[76])
