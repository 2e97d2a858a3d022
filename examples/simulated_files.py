"""Write the files that the manual's case studies read. All are simulated, with SciPy alone."""

import numpy as np
import tifffile
import xarray as xr
from _cli import options
from scipy import sparse
from scipy.fft import dctn, idctn
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import expm_multiply

FINE = 2  # solver cells along a pixel, so that the truth is not on the grid of the fit


def laplacian(inside, dx):
    """Return the finite-volume Laplacian of a domain whose walls have no flux."""
    numbers, total = np.arange(inside.size).reshape(inside.shape), 0
    cells = sparse.identity(inside.size, format="csr")
    for axis in range(inside.ndim):
        ahead, behind = (np.delete(numbers, end, axis).ravel() for end in (0, -1))
        is_open = inside.ravel()[ahead] & inside.ravel()[behind]
        gradient = (cells[ahead[is_open]] - cells[behind[is_open]]) / dx
        total = total - gradient.T @ gradient
    return total


def binned(frames):
    """Average the solver's cells over each pixel."""
    for axis in range(1, frames.ndim):
        frames = frames.reshape(*frames.shape[:axis], -1, FINE, *frames.shape[axis + 1 :])
        frames = frames.mean(axis + 1)
    return frames


def write_frap(folder, rng, diffusivity=2.5, immobile=0.2, pixel=0.5):
    """A bleached spot in a cell, in photon counts; µm and seconds."""
    rows, columns = np.ogrid[-18:18, -24:24]
    place = columns / 21 + 1j * rows / 15
    cell = abs(place) < 1 + 0.08 * np.cos(3 * np.angle(place) + 1)
    inside = np.kron(cell, np.ones((FINE, FINE), bool))
    rows, columns = np.indices(inside.shape) * pixel / FINE
    start = 2000 * np.exp(-1.8 * np.exp(-((rows - 8) ** 2 + (columns - 16) ** 2) / 3**2))
    times = np.array([0, 0.2, 0.4, 0.6, 0.8, 1, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 15, 20, 30])
    rate, mobile = diffusivity * laplacian(inside, pixel / FINE), [start.ravel()]
    for interval in np.diff(times):
        mobile.append(expm_multiply(interval * rate, mobile[-1]))
    dye = immobile * start + (1 - immobile) * np.reshape(mobile, (-1, *inside.shape))
    tifffile.imwrite(
        folder / "frap.tif",
        rng.poisson(binned(dye * inside) + 100).astype(np.uint16),
        imagej=True,
        resolution=(1 / pixel, 1 / pixel),
        metadata={"axes": "TYX", "unit": "um"},
    )
    tifffile.imwrite(folder / "frap_cell.tif", 255 * cell.astype(np.uint8))
    np.savetxt(folder / "frap_times.txt", times, "%g", header="seconds since the bleach")


def write_wound(folder, rng, diffusivity=1500, growth=0.05, capacity=2000, width=25):
    """Cells that close a scratch by porous Fisher, counted in strips; µm, hours and cells/mm²."""
    x, times = (np.arange(64 * FINE) + 0.5) * width / FINE, np.arange(0, 49, 4.0)
    spread, strip = laplacian(np.ones(len(x), bool), width / FINE), 0.25  # mm² in each count

    def rate(_, u):
        return diffusivity / (2 * capacity) * spread @ u**2 + growth * u * (1 - u / capacity)

    wells = []
    for seeded, gap in [(700, 460), (1100, 540), (1500, 500)]:
        start = seeded * (1 + np.tanh((abs(x - x.mean()) - gap / 2) / 40)) / 2
        solution = solve_ivp(rate, times[[0, -1]], start, t_eval=times, rtol=1e-7, atol=1e-6)
        wells.append(rng.poisson(strip * binned(solution.y.T).clip(min=0)) / strip)
    coordinates = {
        "well": ["sparse", "medium", "dense"],
        "time": ("time", times, {"units": "h"}),
        "x": ("x", binned(x[None])[0], {"units": "µm"}),
    }
    density = xr.DataArray(wells, coordinates, list(coordinates), "density", {"units": "cells/mm²"})
    density.to_netcdf(folder / "wound.nc")


def write_spinodal(folder, rng, mobility=4.0, stiffness=6.0, pixel=1.5, n=48):
    """A mixture that separates by Cahn and Hilliard's law between walls; nm and minutes."""
    k = np.pi * np.arange(FINE * n) / (n * pixel)
    k2, step, frames = k[:, None] ** 2 + k**2, 0.1, []
    linear = mobility * k2 * (1 - stiffness * k2)

    def cubic(modes):
        return -mobility * k2 * dctn(idctn(modes) ** 3)

    # Cox and Matthews' second-order exponential Runge-Kutta method, in cosine modes.
    z = np.where(linear == 0, 1e-6, step * linear)
    first, second = step * np.expm1(z) / z, step * (np.expm1(z) - z) / z**2
    modes, times = dctn(rng.normal(0, 0.5, k2.shape)), np.arange(10, 251, 10.0)
    for interval in np.diff(times, prepend=0):
        for _ in range(round(interval / step)):
            now = cubic(modes)
            guess = np.exp(step * linear) * modes + first * now
            modes = guess + second * (cubic(guess) - now)
        frames.append(idctn(modes[:n, :n]) / FINE**2)  # at the pixels' centres
    movie = (frames + rng.normal(0, 0.02, np.shape(frames))).astype(np.float32)
    places = pixel * (np.arange(n) + 0.5)
    coordinates = {
        "time": ("time", times, {"units": "min"}),
        **{name: (name, places, {"units": "nm"}) for name in "yx"},
    }
    xr.DataArray(movie, coordinates, list(coordinates), "phase").to_netcdf(folder / "spinodal.nc")


WRITERS = {"frap": write_frap, "wound": write_wound, "spinodal": write_spinodal}

if __name__ == "__main__":
    arguments = options(__doc__, seed=(0, "of the noise"))
    for name, write in list(WRITERS.items())[: 2 if arguments.small else None]:
        write(arguments.out, np.random.default_rng(arguments.seed))
        print("Wrote", *sorted(path.name for path in arguments.out.glob(f"{name}*")))
