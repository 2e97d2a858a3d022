"""Reaction-diffusion systems for the examples and the tests, solved without skrd's stepper."""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

from skrd import Equation, equations

SPIRAL = Equation(
    "u_t = 0.1 Δu + (1 - u² - v²) u + (u² + v²) v",
    "v_t = 0.1 Δv + (1 - u² - v²) v - (u² + v²) u",
)
SPIRAL_GRID = {"dx": 20 / 128, "dt": 0.05, "n_species": 2}
PEER_CASES = ("Gray-Scott", "FitzHugh-Nagumo", "Allen-Cahn 3-D")


@cache
def spiral_movie():
    """Return 101 frames of the λ-ω spiral from t = 0.5, by a spectral Runge-Kutta method."""
    x = np.linspace(-10, 10, 128, endpoint=False)
    position = x[:, None] + 1j * x
    z = np.tanh(abs(position)) * np.exp(1j * (np.angle(position) - abs(position)))
    k = 2 * np.pi * np.fft.fftfreq(128, SPIRAL_GRID["dx"])
    decay = -0.1 * (k[:, None] ** 2 + k**2)

    def rate(z):
        return np.fft.ifft2(decay * np.fft.fft2(z)) + (1 - (1 + 1j) * abs(z) ** 2) * z

    frames, h = [], SPIRAL_GRID["dt"] / 4
    for _ in range(110):
        for _ in range(4):
            a = rate(z)
            b = rate(z + h / 2 * a)
            c = rate(z + h / 2 * b)
            z = z + h / 6 * (a + 2 * b + 2 * c + rate(z + h * c))
        frames.append([z.real, z.imag])
    return np.array(frames[9:])


def peer_movie(name, n_frames, seed, small=False):
    """Return frames solved by py-pde, the true law, and the regressor's description of the grid."""
    import pde

    shape = ((16 if small else 48),) * 3 if "3-D" in name else ((48 if small else 128),) * 2
    bumps = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2, mode="wrap")
    bumps /= bumps.std()
    grid = pde.UnitGrid(shape, periodic=name == "Gray-Scott")
    solver = {"solver": "runge-kutta", "dt": 0.025}
    if name == "Gray-Scott":
        law, dt, solver = equations.gray_scott(), 20.0, {"solver": "euler", "dt": 1.0}
        start = [1 - 0.5 * (bumps > 0.8), 0.25 * (bumps > 0.8)]
        rates = {
            "u": "0.16 * laplace(u) - u * v**2 + 0.035 * (1 - u)",
            "v": "0.08 * laplace(v) + u * v**2 - 0.095 * v",
        }
    elif name == "FitzHugh-Nagumo":
        law, dt = equations.fitzhugh_nagumo(1, 5, stimulus=-0.05), 0.25
        start = [0.5 * bumps, 0.3 * bumps.T]
        rates = {"u": "laplace(u) + u - u**3 - v - 0.05", "v": "5 * laplace(v) + u - v"}
    else:
        law, dt, start = equations.allen_cahn(1, 1), 0.25, [0.3 * bumps]
        rates = {"u": "laplace(u) + u - u**3"}
    state = pde.FieldCollection([pde.ScalarField(grid, field) for field in start])
    storage = pde.MemoryStorage()
    pde.PDE(rates).solve(
        state,
        dt * (n_frames - 1),
        tracker=storage.tracker(dt),
        adaptive=False,
        backend="numpy",
        **solver,
    )
    frames = np.array(storage.data)
    return (
        frames[:, 0] if len(start) == 1 else frames,
        law,
        {"dt": dt, "ndim": len(shape), "n_species": len(start)},
    )


def with_noise(frames, share, seed=0):
    """Add Gaussian noise to every frame, as a share of the field's standard deviation."""
    return frames + np.random.default_rng(seed).normal(0, share * frames.std(), frames.shape)


def worst_error(found, true, diffusion=True):
    """Return the largest relative error of a coefficient, or infinity if the terms differ."""

    def terms(law):
        reaction = {(s, *law.powers[j]): law.coef[s, j] for s, j in np.argwhere(law.coef)}
        shape = (law.n_species, found.diffusion.shape[1], law.diffusion.shape[2])
        rates = np.broadcast_to(law.diffusion, shape) * diffusion
        return reaction | {("D", *index): rates[tuple(index)] for index in np.argwhere(rates)}

    ours, theirs = terms(found), terms(true)
    if ours.keys() != theirs.keys():
        return np.inf
    return max(abs(ours[key] / theirs[key] - 1) for key in theirs)
