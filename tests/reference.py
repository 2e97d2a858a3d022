"""Data for the tests, made in plain NumPy and so independently of skrd's stepper."""

import numpy as np
from scipy.ndimage import gaussian_filter

PAD = {"neumann": "edge", "reflect": "reflect", "periodic": "wrap", "dirichlet": "edge"}


def step(u, diffusion, reaction, boundary="neumann", ndim=2, n_steps=1, potential=lambda u: u):
    """Take Euler steps on the last `ndim` axes; `diffusion` is D dt / dx², or one for each axis."""
    kinds = [boundary] * ndim if isinstance(boundary, str) else boundary
    rates = diffusion if isinstance(diffusion, list) else [diffusion] * ndim
    for _ in range(n_steps):
        new, phi = u + reaction(u), potential(u)
        for axis, kind, rate in zip(range(-ndim, 0), kinds, rates, strict=True):
            widths = [(0, 0)] * u.ndim
            widths[axis] = (1, 1)
            new = new + rate * np.diff(np.pad(phi, widths, PAD[kind]), 2, axis=axis)
        for axis, kind in zip(range(-ndim, 0), kinds, strict=True):
            if kind == "dirichlet":
                np.moveaxis(new, axis, 0)[[0, -1]] = np.moveaxis(u, axis, 0)[[0, -1]]
        u = new
    return u


def cubic(rate=0.05):
    return lambda u: rate * (u - u**3)


def rough(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def smooth(*shape, width=3, seed=0):
    u = gaussian_filter(np.random.default_rng(seed).normal(size=shape), width, mode="wrap")
    return u / np.abs(u).max()


def pair(*shape, seed=0, **options):
    """One step of u_t = 0.1 Δu + 0.05 (u - u³) from a random field."""
    u = rough(*(shape or (40, 40)), seed=seed)
    return u, step(u, 0.1, cubic(), **options)


def movie(u, n_frames, substeps=1, diffusion=0.1, rate=0.05, **options):
    frames = [u]
    for _ in range(n_frames - 1):
        frames.append(
            step(
                frames[-1],
                diffusion / substeps,
                cubic(rate / substeps),
                n_steps=substeps,
                **options,
            )
        )
    return np.array(frames)


def assert_cubic_law(model, diffusion=0.1, rate=0.05, rtol=1e-9):
    """The model has the true terms only, with the right coefficients."""
    np.testing.assert_allclose(model.diffusion_, diffusion, rtol=rtol)
    np.testing.assert_allclose(model.reaction_coef_, [[0, rate, 0, -rate]], rtol=rtol)
