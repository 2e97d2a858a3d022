"""Finding a law, beside PySINDy and the paper's Adam training."""

import itertools
import warnings

import numpy as np
from measure import best_over_threads, best_time, time_and_memory
from scipy.ndimage import gaussian_filter
from systems import SPIRAL, SPIRAL_GRID, spiral_movie, with_noise, worst_error

from skrd import Equation, FCNNRegressor, equations, simulate
from skrd.datasets import make_snapshots


def mesh(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def speed():
    import pysindy

    yield "job", "skrd", "peer", "ratio"
    for n, substeps in [(100, 1), (1024, 1), (100, 10)]:
        start = 3 * gaussian_filter(np.random.default_rng(0).normal(size=(n, n)), 3)
        frames = simulate(
            equations.allen_cahn(0.1, 0.05), start, 2, substeps=substeps, save_every=1
        )
        # Forward differences in time, as the data was made; PySINDy is not charged for them.
        state, change = (
            np.moveaxis(u, 0, -1)[..., None] for u in (frames[:-1], np.diff(frames, axis=0))
        )
        grid = mesh(np.arange(n), np.arange(n)).astype(float)

        def theirs(state=state, change=change, grid=grid):
            library = pysindy.PDELibrary(
                pysindy.PolynomialLibrary(3, include_bias=False), 2, grid, include_interaction=False
            )
            return pysindy.SINDy(pysindy.STLSQ(0.02), library).fit(state, t=1.0, x_dot=change)

        def ours(frames=frames):
            return FCNNRegressor(degree=3).fit(frames[:-1], frames[1:])

        assert worst_error(ours().equation_, equations.allen_cahn(0.1, 0.05)) < 1e-9
        found = theirs().coefficients()
        np.testing.assert_allclose(np.sort(found[found != 0]), [-0.05, 0.05, 0.1, 0.1], atol=0.01)
        repeats = 20 if n * substeps == 100 else 3
        times = best_time(ours, repeats=repeats), best_over_threads(theirs, repeats=repeats)
        yield (
            f"degree 3, three {n}² frames {substeps} steps apart; PySINDy",
            *(f"{1e3 * t:.1f} ms" for t in times),
            f"{times[1] / times[0]:.2f}",
        )

    for name in ("allen_cahn", "sine"):
        pair = make_snapshots(getattr(equations, name)(), random_state=0)
        adam = FCNNRegressor.from_paper(
            degree=3 if name == "allen_cahn" else 9, tol=0, random_state=0
        )
        times = (
            best_time(FCNNRegressor().fit, *pair, repeats=20),
            best_time(adam.fit, *pair, repeats=2),
        )
        yield (
            f"defaults, one {name} pair; 10,000 Adam epochs",
            *(f"{1e3 * t:.1f} ms" for t in times),
            f"{times[1] / times[0]:.0f}",
        )


def spiral():
    """PySINDy gets the best of its settings, judged against the true law, which no user knows."""
    yield (
        "noise",
        "skrd: worst coefficient",
        "seconds",
        "MB",
        "PySINDy weak form: worst coefficient",
        "setting",
    )
    for noise in (0.01, 0.1, 0.3):
        frames = with_noise(spiral_movie(), noise)
        megabytes, seconds, model = time_and_memory(
            FCNNRegressor(**SPIRAL_GRID).fit, frames[:-1], frames[1:]
        )
        error, setting = min(weak_sindy(frames))
        setting = setting if error < np.inf else "no setting gives the true terms"
        yield (
            f"{noise:.0%}",
            f"{worst_error(model.equation_, SPIRAL):.2%}",
            f"{seconds:.0f}",
            f"{megabytes:.0f}",
            f"{error:.2%}",
            setting,
        )


def weak_sindy(frames):
    """Yield the worst coefficient's error (infinite for wrong terms) at each setting."""
    import pysindy

    x, t = np.arange(128) * SPIRAL_GRID["dx"], np.arange(len(frames)) * SPIRAL_GRID["dt"]
    state = frames.transpose(2, 3, 0, 1)
    for share in (20, 8, 4):
        np.random.seed(0)  # noqa: NPY002  (PySINDy places its subdomains with the global generator)
        library = pysindy.WeakPDELibrary(
            pysindy.PolynomialLibrary(3, include_bias=False),
            derivative_order=2,
            spatiotemporal_grid=mesh(x, x, t),
            include_interaction=False,
            K=500,
            H_xt=np.array([x[-1], x[-1], t[-1]]) / share,
        )
        terms, change = (
            np.asarray(library.fit_transform(state)),
            library.convert_u_dot_integral(state),
        )
        names = [
            name.replace("_11", "_xx").replace("_22", "_yy")
            for name in library.get_feature_names(["u", "v"])
        ]
        for threshold, ridge in itertools.product((0.01, 0.02, 0.05, 0.08), (1e-12, 1e-5, 0.05)):
            with warnings.catch_warnings(action="ignore"):
                coef = pysindy.STLSQ(threshold, ridge).fit(terms, change).coef_
            sums = (
                " + ".join(f"{c:.12f} {name}" for c, name in zip(row, names, strict=True) if c)
                for row in coef
            )
            try:
                error = worst_error(
                    Equation(*(f"{u}_t = {rate}" for u, rate in zip("uv", sums, strict=True))),
                    SPIRAL,
                )
            except ValueError:  # no reaction-diffusion law at all
                error = np.inf
            yield error, f"half-width 1/{share}, threshold {threshold}, ridge {ridge}"
