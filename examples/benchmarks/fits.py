"""Finding a law, beside PySINDy and the paper's Adam training."""

import itertools
import re
import warnings
from dataclasses import dataclass

import numpy as np
from _cli import load
from measure import best_over_threads, best_time, time_and_memory, timed
from movies import DX, PUBLIC_LAWS, flawed, food_ring, law_error, percent
from scipy.ndimage import gaussian_filter
from systems import SPIRAL, SPIRAL_GRID, spiral_movie, with_noise, worst_error

from skrd import Equation, FCNNRegressor, equations, simulate
from skrd.datasets import make_snapshots

# PySINDy's windows reach 1/share of the domain each way.
SHARES, THRESHOLDS, RIDGES = (20, 8, 4), (0.01, 0.02, 0.05, 0.08), (1e-12, 1e-5, 0.05)
AXES = str.maketrans("12", "xy")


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


def weak():
    """One default fit against one run of PySINDy's weak form, which is told the highest power and
    derivative, and gets the best of 36 settings, judged against the true law.
    """
    yield "movie", "skrd", "worst coefficient", "PySINDy", "worst coefficient", "ratio", "setting"
    for name, order in (("burgers_1d", 2), ("kuramoto_sivashinsky_1d", 4)):
        clean, units = load(name)
        peer = WeakSindy(with_noise(clean, 0.01)[:, None], **units, degree=2, order=order)
        yield f"{name}, 1% noise", *race(peer, Equation(PUBLIC_LAWS[name]))


def weak_spiral():
    """The same on the λ-ω spiral, where PySINDy's library needs no products with derivatives."""
    yield "movie", "skrd", "worst coefficient", "PySINDy", "worst coefficient", "ratio", "setting"
    for noise in (0.01, 0.1):
        yield f"λ-ω spiral, {noise:.0%} noise", *race(spiral_peer(noise), SPIRAL)


def race(peer, law):
    n_species, *grid = peer.frames.shape[1:]
    movie = peer.frames if n_species > 1 else peer.frames[:, 0]
    model = FCNNRegressor(dx=peer.dx, dt=peer.dt, ndim=len(grid), n_species=n_species)
    ours = best_time(model.fit, movie, repeats=2)
    error, setting = peer.best_setting(law)
    theirs = best_over_threads(peer.run, *setting, repeats=1)
    return (
        f"{ours:.2f} s",
        percent(law_error(model.equation_, law, len(grid))),
        f"{theirs:.2f} s",
        percent(error),
        f"{theirs / ours:.1f}",
        "half-width 1/{}, threshold {}, ridge {}".format(*setting),
    )


def hard_jobs():
    """Default fits with very many candidate terms, or with no right law among them."""
    yield "job", "seconds", "worst coefficient", "warnings"
    for n_species in (4, 6, 8):
        clean, law = food_ring(n_species)
        model = FCNNRegressor(dx=DX, dt=0.25, n_species=n_species)
        seconds, caught = timed_fit(model, with_noise(clean, 0.01))
        error = percent(worst_error(model.equation_, law))
        yield f"{n_species} species, 7 frames of 24², 1% noise", f"{seconds:.1f}", error, caught
    data = flawed("saturating")
    seconds, caught = timed_fit(FCNNRegressor(dx=data["dx"], dt=0.2), data["u"])
    yield "a saturating sink, 23 frames of 48²", f"{seconds:.1f}", "no polynomial is true", caught


def timed_fit(model, movie):
    with warnings.catch_warnings(record=True, action="always") as caught:
        seconds, _ = timed(model.fit, movie[:-1], movie[1:])
    return seconds, ", ".join(sorted({warning.category.__name__ for warning in caught})) or "none"


def spiral():
    """PySINDy gets the best of its settings, judged against the true law, which no user knows."""
    yield "noise", "skrd: worst coefficient", "seconds, cold", "MB", "PySINDy's weak form"
    for noise in (0.01, 0.1, 0.3):
        peer = spiral_peer(noise)
        megabytes, seconds, model = time_and_memory(FCNNRegressor(**SPIRAL_GRID).fit, peer.frames)
        yield (
            f"{noise:.0%}",
            percent(law_error(model.equation_, SPIRAL, 2)),
            f"{seconds:.1f}",
            f"{megabytes:.0f}",
            percent(peer.best_setting(SPIRAL)[0]),
        )


def spiral_peer(noise):
    frames = with_noise(spiral_movie(), noise)
    return WeakSindy(frames, SPIRAL_GRID["dx"], SPIRAL_GRID["dt"], 3, 2, has_products=False)


@dataclass
class WeakSindy:
    """PySINDy's weak form with 500 windows, on frames ``(n_frames, n_species, *grid)``."""

    frames: np.ndarray
    dx: float
    dt: float
    degree: int
    order: int
    has_products: bool = True  # of powers with derivatives, such as u u_x

    def regression(self, share):
        """Return each term's integrals, those of the rates, and the terms as skrd writes them."""
        import pysindy

        n_frames, n_species, *grid = self.frames.shape
        axes = [*(self.dx * np.arange(n) for n in grid), self.dt * np.arange(n_frames)]
        np.random.seed(0)  # noqa: NPY002  (PySINDy places its subdomains with the global generator)
        library = pysindy.WeakPDELibrary(
            pysindy.PolynomialLibrary(self.degree, include_bias=False),
            derivative_order=self.order,
            spatiotemporal_grid=mesh(*axes),
            include_interaction=self.has_products,
            K=500,
            H_xt=np.array([axis[-1] for axis in axes]) / share,
        )
        state = np.moveaxis(self.frames, (0, 1), (-2, -1))
        terms = np.asarray(library.fit_transform(state))
        names = [
            re.sub(r"(\w)_(\d+)", lambda m: f" {m[1]}_{m[2].translate(AXES)}", name)
            for name in library.get_feature_names(list("uv"[:n_species]))
        ]
        return terms, library.convert_u_dot_integral(state), names

    def run(self, share, threshold, ridge):
        return sparse_sums(*self.regression(share), threshold, ridge)

    def best_setting(self, law):
        """Return the least error of the worst coefficient, and the setting that gives it."""
        results, ndim = [], self.frames.ndim - 2
        for share in SHARES:
            regression = self.regression(share)
            for setting in itertools.product(THRESHOLDS, RIDGES):
                sums = zip("uv", sparse_sums(*regression, *setting), strict=False)
                found = Equation(*(f"{u}_t = {rate or 0}" for u, rate in sums))
                results.append((law_error(found, law, ndim), (share, *setting)))
        return min(results)


def sparse_sums(terms, change, names, threshold, ridge):
    import pysindy

    with warnings.catch_warnings(action="ignore"):
        coef = pysindy.STLSQ(threshold, ridge).fit(terms, change).coef_
    return [
        " ".join(f"{c:+.12f} {name}" for c, name in zip(row, names, strict=True) if c)
        for row in coef
    ]
