"""A noisy movie too large for memory: as a memory map, as a Dask array, and on two workers.

The movie repeats one periodic solution across the frame, with fresh noise in every cell. It takes
up to 4.3 GB in the folder for temporary files while a section runs.
"""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
from measure import time_and_memory, timed
from movies import DX, solved
from threadpoolctl import threadpool_limits

from skrd import FCNNRegressor

TRUTH = {"Δu": 0.3, "u": 1.0, "u²": -1.0}
N_FRAMES, TILE, DT, NOISE = 64, 128, 0.05, 0.02


@contextmanager
def movie_file(side, dtype=np.float32):
    rng = np.random.default_rng(0)
    terms = dict(zip(["Δ u", "u", "uu"], TRUTH.values(), strict=True))
    tiles = solved(terms, DT * np.arange(N_FRAMES), rng, (TILE, TILE), periodic=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "movie.npy")
        movie = np.lib.format.open_memmap(path, "w+", dtype, (N_FRAMES, side, side))
        for frame, tile in zip(movie, tiles.astype(np.float32), strict=True):
            frame[:] = NOISE * rng.standard_normal(frame.shape, np.float32)
            frame += np.tile(tile, (side // TILE, side // TILE))
        movie.flush()
        yield path


def mapped(path, side):
    return np.load(path, mmap_mode="r")[:, :side, :side]


def chunked(path, side, chunks):
    """Return a Dask array that reads a whole chunk for any part of it, as Zarr and TIFF do."""
    import dask.array

    def read(block_info):
        place = [slice(*span) for span in block_info[None]["array-location"]]
        return np.array(mapped(path, side)[*place])

    chunks = dask.array.core.normalize_chunks(chunks, (N_FRAMES, side, side))
    return dask.array.map_blocks(read, chunks=chunks, meta=np.empty((0, 0, 0), np.float32))


def fit(opener, *arguments, n_jobs=None):
    return FCNNRegressor(dx=DX, dt=DT, n_jobs=n_jobs).fit(opener(*arguments))


def gigabytes(side, dtype=np.float32):
    return f"{np.dtype(dtype).itemsize * N_FRAMES * side**2 / 1e9:.2f}"


def difference(model, serial):
    """Return the largest relative difference of a coefficient or of its standard error."""
    if model.parameters_.keys() != serial.parameters_.keys():
        return "other terms"
    ours, theirs = (
        np.array([*own.parameters_.values(), *own.parameters_stderr_.values()])
        for own in (model, serial)
    )
    return f"{np.abs(ours / theirs - 1).max():.0e}"


def memory_map(sides=(512, 1024, 2048, 4096), dtype=np.float32):
    """Four times the size should halve each error. The peak leaves out the mapped file."""
    yield "GB", "seconds", "peak MB", "coefficients", "from the truth, in standard errors"
    with movie_file(max(sides), dtype) as path:
        for side in sides:
            megabytes, seconds, model = time_and_memory(fit, mapped, path, side)
            values, errors = model.parameters_, model.parameters_stderr_
            yield (
                gigabytes(side, dtype),
                f"{seconds:.1f}",
                f"{megabytes:.0f}",
                ", ".join(f"{key}: {values[key]:.6f} ± {errors[key]:.2e}" for key in values),
                ", ".join(f"{(values[k] - TRUTH.get(k, 0)) / errors[k]:+.1f}" for k in values),
            )


def dask_array(side=1024):
    yield f"{gigabytes(side)} GB", "seconds", "peak MB", "difference from the memory map"
    with movie_file(side) as path:
        megabytes, seconds, serial = time_and_memory(fit, mapped, path, side)
        yield "memory map", f"{seconds:.1f}", f"{megabytes:.0f}", ""
        for chunks in [(16, 256, 256), (1, side, side)]:
            megabytes, seconds, model = time_and_memory(fit, chunked, path, side, chunks)
            row = f"{seconds:.1f}", f"{megabytes:.0f}", difference(model, serial)
            yield f"Dask, chunks of {chunks}", *row


def cluster(side=2048):
    """Each process has one thread. The workers have started, and have imported skrd."""
    import dask
    from distributed import Client

    yield f"{gigabytes(side)} GB", "one", "two", "speed-up", "difference from the serial fit"
    local = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")

    def on_workers(n_workers, trim):
        with (
            dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": trim}),
            patch.dict(os.environ),
            Client(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", **local) as client,
            joblib.parallel_config("dask"),
        ):
            client.run(FCNNRegressor)
            if n_workers == 1:  # joblib would keep the work in this process
                return timed(lambda: client.submit(fit, mapped, path, side).result())
            return timed(lambda: fit(mapped, path, side, n_jobs=2))

    with movie_file(side) as path, threadpool_limits(1):
        fit(mapped, path, TILE)
        alone, serial = timed(fit, mapped, path, side)
        yield "serial", f"{alone:.1f}", "", "", ""
        # By default Dask's workers hand freed memory back to the system at once.
        for name, trim in [("Dask workers", 65536), ("the same, without trimming", None)]:
            (one, _), (two, model) = (on_workers(n, trim) for n in (1, 2))
            yield name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}", difference(model, serial)
