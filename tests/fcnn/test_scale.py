"""Movies that are read in pieces: all of them count, in bounded memory, on any workers."""

import subprocess
import sys
from pathlib import Path

import dask.array
import joblib
import numpy as np
import pytest
from benchmarks.recovery.bases import Waves
from benchmarks.recovery.laws import Dice
from benchmarks.recovery.solver import System
from distributed import Client

from skrd import FCNNRegressor, equations
from skrd.datasets import make_snapshots
from skrd.fcnn.solvers._weak_form import WeakForm

TRUTH = {"Δu": 0.3, "u": 1.0, "u²": -1.0}
UNITS = {"dx": 0.35, "dt": 0.1, "ndim": 1}
N_FRAMES, N_CELLS = 31, 128
PILOT = 2**14  # values; four movies


def solution(diffusion=0.3, five_point=False):
    basis = Waves([N_CELLS], UNITS["dx"], periodic=True, five_point=five_point, refine=1.5)
    start = Dice(np.random.default_rng(0), basis).between(0.1, 1, -1)[None]
    system = System([{"Δ u": diffusion, "u": 1, "uu": -1}], basis)
    return basis.sample(system.solve(start, UNITS["dt"] * np.arange(N_FRAMES), 0.025))[:, 0]


def noisy(frames, n_repeats):
    """Return replicates of a movie, each with noise of its own."""
    return frames + np.random.default_rng(1).normal(0, 0.002, (n_repeats, *frames.shape))


def fit(movie, **settings):
    """Return the coefficients and their errors."""
    model = FCNNRegressor(**UNITS, **settings).fit(movie)
    assert model.parameters_.keys() == TRUTH.keys()
    return np.array(
        [[own[k] for k in TRUTH] for own in (model.parameters_, model.parameters_stderr_)]
    )


@pytest.fixture
def small_pilot(monkeypatch):
    monkeypatch.setattr(WeakForm, "n_values", PILOT)


@pytest.mark.usefixtures("small_pilot")
def test_every_piece_counts():
    movies = list(noisy(solution(), 8))
    usual, faster = fit(movies)[0, 0], solution(0.31) - solution()
    for i, movie in enumerate(movies):
        shift = fit([*movies[:i], movie + faster, *movies[i + 1 :]])[0, 0] - usual
        assert shift == pytest.approx(0.01 / len(movies), rel=0.3)


@pytest.mark.usefixtures("small_pilot")
def test_errors_shrink_as_the_root_of_the_size():
    movies = list(noisy(solution(), 96))
    (_, few), (values, many) = fit(movies[:6]), fit(movies)
    np.testing.assert_allclose(few / many, 4, rtol=0.2)
    assert (np.abs(values - [*TRUTH.values()]) < 4 * many).all()


@pytest.mark.usefixtures("small_pilot")
@pytest.mark.parametrize(("five_point", "order"), [(False, "spectral"), (True, 2)])
def test_all_the_data_settles_the_order_in_space(five_point, order):
    clean = solution(five_point=five_point)
    movies = list(clean + np.random.default_rng(4).normal(0, 0.01, (150, *clean.shape)))
    few, many = (FCNNRegressor(**UNITS).fit(own) for own in (movies[:4], movies))
    assert many.space_order_ == order
    assert many.diffusion_stderr_ < few.diffusion_stderr_ / 4
    assert abs(many.diffusion_ - 0.3) < 4 * many.diffusion_stderr_


@pytest.fixture
def wide_map(tmp_path, small_pilot):
    np.save(tmp_path / "movie", np.hstack(noisy(solution(), 12)))
    return np.load(tmp_path / "movie.npy", mmap_mode="r")


def test_a_dask_array_gives_the_serial_result(wide_map):
    lazy = dask.array.from_array(wide_map, chunks=(10, 500))
    np.testing.assert_allclose(fit(lazy), fit(np.array(wide_map)), rtol=1e-9)


def test_workers_of_a_cluster_give_the_serial_result(wide_map):
    serial = fit(wide_map)
    local = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with (
        Client(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            **local,
        ) as client,
        joblib.parallel_config("dask"),
    ):
        np.testing.assert_allclose(fit(wide_map, n_jobs=2), serial, rtol=1e-9)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


# Resident memory shows torch's arrays too. A fresh process has no freed memory to hide them in.
GROWTH = """
import numpy as np
from benchmarks.measure import with_peak_memory
from skrd import FCNNRegressor

before, after = (np.load(name, mmap_mode="r") for name in ("before.npy", "after.npy"))
FCNNRegressor().fit(before[:100], after[:100])
megabytes, model = with_peak_memory(FCNNRegressor().fit, before, after)
print(megabytes, model.diffusion_[0, 0])
"""


def test_memory_does_not_grow_with_a_memory_map(tmp_path):
    pairs = make_snapshots(equations.heat(0.2), 20, shape=(128, 128), dx=1, dt=1, random_state=0)
    for name, frames in zip(["before", "after"], pairs, strict=True):
        np.save(tmp_path / name, np.tile(frames, (40, 1, 1)))
    root = Path(__file__).parents[2]
    script = f"import sys; sys.path[:0] = {[str(root), str(root / 'examples')]}{GROWTH}"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    megabytes, diffusion = map(float, output.split())
    assert 1e6 * megabytes < (tmp_path / "before.npy").stat().st_size / 2
    assert diffusion == pytest.approx(0.2)
