"""Movies with a known law, from public files and from solvers that are not skrd's."""

import os
from pathlib import Path

import numpy as np
from recovery.bases import Waves
from recovery.laws import Dice
from recovery.solver import System
from recovery.verdicts import monomials
from scipy.integrate import solve_ivp

from skrd import Equation

PUBLIC_LAWS = {
    "burgers_1d": "u_t = 0.1 u_xx - u u_x",
    "kdv_1d": "u_t = -6 u u_x - u_xxx",
    "kuramoto_sivashinsky_1d": "u_t = -u u_x - u_xx - u_xxxx",
    "kuramoto_sivashinsky_coarse_1d": "u_t = -u u_x - u_xx - u_xxxx",
    "swift_hohenberg_1d": "u_t = -2 u_xx - u_xxxx + 1.2 u² - u³",
}
DX = 0.35  # of the movies solved here, in units of the start's smoothing length


def flawed(name):
    """Return the arrays of a small simulated experiment in the folder SKRD_DATA."""
    return dict(np.load(Path(os.environ["SKRD_DATA"], "flawed", f"{name}.npz")))


def solved(terms, times, rng, shape=(96,), span=(0.1, 1, -1), periodic=False, **options):
    """Return a spectral solution from a random start; `span` is as for `Dice.between`."""
    basis = Waves(shape, DX, periodic, five_point=False, refine=1.5)
    system = System([terms], basis, options.pop("damping", 0.0))
    start = Dice(rng, basis).between(*span)[None]
    return basis.sample(system.solve(start, times, 0.025, **options))[:, 0]


def food_ring(n_species, n_frames=7, n_cells=24, dt=0.25):
    """Return a movie of logistic species that each suffer from the next, and its law."""
    basis = Waves((n_cells, n_cells), DX, False, five_point=False, refine=1.5)
    dice = Dice(np.random.default_rng(n_species), basis)
    start = np.array([dice.between(0, 1.2, -0.5) for _ in range(n_species)])
    diffusion, harm = dice.rng.uniform([0.15, 0.6], [0.4, 1.6], (n_species, 2)).T

    def rate(_, flat):
        u = flat.reshape(start.shape)
        laplacian = basis.backward(sum(basis.second) * basis.forward(u))
        growth = 1 - u - harm[:, None, None] * np.roll(u, -1, 0)
        return (diffusion[:, None, None] * laplacian + u * growth).ravel()

    times = dt * np.arange(n_frames)
    frames = solve_ivp(rate, times[[0, -1]], start.ravel(), t_eval=times, rtol=1e-7, atol=1e-9).y.T
    lines = (
        f"u{s}_t = {d} Δu{s} + u{s} (1 - u{s} - {a} u{(s + 1) % n_species})"
        for s, (d, a) in enumerate(zip(diffusion, harm, strict=True))
    )
    return basis.sample(frames.reshape(-1, *start.shape)), Equation(*lines)


def law_error(found, true, ndim):
    """Return the largest relative error of a coefficient, or infinity if the terms differ."""

    def expanded(law):
        equations = law.to_sympy(ndim)
        return monomials(equations if law.n_species > 1 else [equations])

    ours, theirs = expanded(found), expanded(true)
    if ours.keys() != theirs.keys():
        return np.inf
    return max(abs(ours[key] / theirs[key] - 1) for key in theirs)


def percent(error):
    return f"{100 * error:.3g}%" if np.isfinite(error) else "wrong terms"
