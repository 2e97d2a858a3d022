"""Every layout of the same movie reads as the same series."""

import datetime
import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from benchmarks.recovery import make_case
from estimates import read_snapshots
from reference import movie, pair, rough, smooth

from skrd.fcnn.data import Reader, Series, extract_patches

U = movie(smooth(20, 24), 7)
T = np.array([0, 1, 2, 4, 8, 9, 12.0])
ORDER = np.array([3, 0, 5, 1, 4, 2])
DISC = np.hypot(*np.ogrid[-10:10, -12:12]) < 9
LABELLED = xr.DataArray(
    U, {"time": T, "x": 0.5 * np.arange(20), "y": 0.25 * np.arange(24)}, ("time", "x", "y")
)


def only_series(snapshots):
    (series,) = snapshots.series
    return series


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((U,), {}),
        (([U],), {}),
        ((list(U),), {}),
        ((U.tolist(),), {}),
        ((torch.tensor(U),), {}),
        ((da.from_array(U, (2, 9, 9)),), {}),
        ((U.reshape(7, -1),), {"grid_shape": (20, 24)}),
        ((U[:-1], U[1:]), {}),
        ((U[:-1].copy(), U[1:].copy()), {}),
        ((U[:-1][ORDER], U[1:][ORDER]), {}),
        ((da.from_array(U[:-1][ORDER]), da.from_array(U[1:][ORDER])), {}),
        ((U[:-1].reshape(6, -1), U[1:].reshape(6, -1)), {"grid_shape": (20, 24)}),
    ],
)
def test_layouts(data, options):
    snapshots = read_snapshots(*data, dt=0.5, **options)
    series = only_series(snapshots)
    np.testing.assert_array_equal(series.read()[:, 0], U)
    np.testing.assert_array_equal(series.times, 0.5 * np.arange(7))
    cells = slice(3, 9), slice(None, None, 2)
    np.testing.assert_array_equal(series.read(slice(4, 7), cells)[:, 0], U[4:7, *cells])
    np.testing.assert_array_equal(snapshots.span, [[U.min()], [U.max()]])
    change = sum((b - a)[..., 1:-1, :].sum() for a, b in snapshots.pairs[0].chunks(200))
    assert change == pytest.approx((U[-1] - U[0])[1:-1].sum())


def test_unrelated_pairs_and_patches():
    X, y = pair(3, 9, 9)
    snapshots = read_snapshots(X, y, dt=2)
    for i, series in enumerate(snapshots.series):
        np.testing.assert_array_equal(series.read()[:, 0], [X[i], y[i]])
        assert series.times.tolist() == [0, 2]
    assert len(snapshots.series) == 3
    patches = read_snapshots(*extract_patches(X, y))
    assert (patches.is_patches, patches.series) == (True, [])


@pytest.mark.parametrize("order", [np.arange(6), ORDER, ORDER[::-1]])
def test_a_repeated_frame_stays_in_its_chain(order):
    frames = U[[0, 1, 2, 2, 3, 4, 5]]
    series = only_series(read_snapshots(frames[:-1][order], frames[1:][order]))
    np.testing.assert_array_equal(series.read()[:, 0], frames)


def test_movies_of_different_sizes():
    snapshots = read_snapshots([U, U[:3, :9]], times=[T, T[2:5]])
    assert [series.grid for series in snapshots.series] == [(20, 24), (9, 24)]
    assert snapshots.series[1].times.tolist() == [2, 4, 8]
    assert (snapshots.dt, snapshots.pairs) == (2, [])


@pytest.mark.parametrize(
    "times",
    [
        T,
        T.astype("m8[s]"),
        (1e9 * T).astype("m8[ns]"),
        np.datetime64("2020-01-01") + (1000 * T).astype("m8[ms]"),
        pd.to_datetime(T, unit="s", utc=True),
        [datetime.timedelta(seconds=t) for t in T],
    ],
)
def test_times_become_seconds(times):
    bounds = np.column_stack([times[:-1], times[1:]])[ORDER]
    for snapshots in (
        read_snapshots(U, times=times),
        read_snapshots(U[:-1][ORDER], U[1:][ORDER], times=bounds),
    ):
        np.testing.assert_array_equal(only_series(snapshots).times, T)


@pytest.mark.parametrize(
    "dt", [np.timedelta64(2, "m"), np.timedelta64(120 * 10**9, "ns"), pd.Timedelta(minutes=2)]
)
def test_an_interval_becomes_seconds(dt):
    assert read_snapshots(U, dt=dt).dt == 120


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a,
        lambda a: a.transpose("y", "x", "time"),
        lambda a: a.isel(y=slice(None, None, -1)),
        lambda a: a.chunk(time=2).expand_dims("species", -1),
        lambda a: a.assign_coords(time=T.astype("m8[s]")).rename(time="elapsed").T,
    ],
)
def test_xarray_is_read_by_names_and_coordinates(change):
    labelled = change(LABELLED)
    inside = change(LABELLED * 0 + DISC).any(set(labelled.dims) - {"x", "y"})
    for mask in (inside, inside.values, inside.T):
        snapshots = read_snapshots(labelled, mask=mask)
        series = only_series(snapshots)
        np.testing.assert_array_equal(series.read()[:, 0], np.where(DISC, U, np.nan))
        assert (snapshots.dx.tolist(), series.times.tolist()) == ([0.5, 0.25], T.tolist())


def test_xarray_species_replicates_and_overrides():
    both = xr.concat([LABELLED, 2 * LABELLED], "species")
    snapshots = read_snapshots(xr.concat([both, both], "replicate").T, dx=3, dt=5)
    assert (snapshots.n_species, len(snapshots.series)) == (2, 2)
    np.testing.assert_array_equal(snapshots.series[1].read()[:, 1], 2 * U)
    assert (snapshots.dx.tolist(), snapshots.dt) == ([3, 3], 5)


@pytest.mark.parametrize("outside", [np.nan, np.inf, 1e9])
def test_anything_may_lie_outside_the_mask(outside):
    frames = np.where(DISC, U, outside)
    for data in ((frames,), (frames[:-1], frames[1:])):
        snapshots = read_snapshots(*data, mask=DISC)
        assert snapshots.span[1] == U[:, DISC].max()
        np.testing.assert_array_equal(np.isnan(snapshots.pairs[0].after[0, 0]), ~DISC)


def test_rounding_and_quantum_follow_the_type():
    single, counts = (read_snapshots(a) for a in (np.float32(U), np.uint8(100 + 100 * U)))
    assert 1e-8 < single.rounding[0] < 1e-7
    assert (single.quantum[0], counts.quantum[0]) == (0, 1)


def test_a_memory_map_travels_as_its_file(tmp_path):
    np.save(tmp_path / "u.npy", frames := rough(50, 40, 40))
    mapped = np.load(tmp_path / "u.npy", mmap_mode="r")[5:, ::-1, 3:]
    for data in ((mapped,), (mapped[:-1], mapped[1:])):
        sent = pickle.dumps(only_series(read_snapshots(*data)).part(slice(10, None)))
        assert len(sent) < 3000
        np.testing.assert_array_equal(pickle.loads(sent).read()[:, 0], frames[15:, ::-1, 3:])


def test_a_part_travels_with_its_own_frames_and_outliers_only():
    frames = Series.of(U[:, None], T).frames
    series = Series(replace(frames, outliers=np.array([5, 4 * 480 + 25])), T.copy())
    sent = pickle.dumps(series.part(slice(3, 5)))
    assert len(sent) < U[:3].nbytes
    assert np.argwhere(np.isnan(pickle.loads(sent).read())).tolist() == [[1, 0, 1, 1]]
    assert np.argwhere(np.isnan(series.read(cells=(slice(1, 3),)))).tolist() == [[4, 0, 0, 1]]


def test_a_dask_array_is_read_only_where_asked():
    blocks = []

    def load(block, block_id=None):
        blocks.append(block_id)
        return block

    lazy = da.from_array(U, (1, -1, -1)).map_blocks(load, meta=U[:0])
    series = only_series(read_snapshots(lazy))
    blocks.clear()
    series.read(slice(2, 4))
    assert sorted(blocks) == [(2, 0, 0), (3, 0, 0)]


def test_hot_pixels_do_not_make_time_seem_to_be_last():
    frames = make_case("drift", 146).u
    assert frames.shape == (40, 40, 41)
    assert read_snapshots(frames).series[0].grid == (40, 41)


SQUARE = np.moveaxis(movie(smooth(32, 32), 12), 0, -1)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((SQUARE,), {}, "time on its last axis"),
        ((SQUARE[..., :-1], SQUARE[..., 1:]), {}, "Time must be the first"),
        ((np.moveaxis(U, 0, -1),), {"times": T}, "last axis"),
        ((rough(5, 20, 20, 3),), {}, "colour"),
        ((rough(20, 20, 4), rough(20, 20, 4, seed=1)), {}, "colour"),
        ((U,), {"times": T[::-1]}, r"must rise.*times\[1\] = 9"),
        ((U,), {"times": T.clip(max=9)}, "must rise"),
        ((U,), {"times": T[1:]}, r"times of shape \(7,\)"),
        ((U,), {"times": T * np.nan}, "finite"),
        ((U,), {"times": "soon"}, "times"),
        ((U,), {"dt": np.timedelta64(1, "M")}, "fixed length"),
        ((U[:-1], U[1:]), {"times": T}, r"\(6, 2\)"),
        ((U[:-1], U[1:]), {"times": np.c_[T[1:], T[:-1]]}, "must rise"),
        (([U, U],), {"times": [T, T, T]}, "each of the 2 movies"),
        ((U, U * np.nan), {"nan_policy": "omit"}, "y holds.*all NaN"),
        ((U[:1],), {}, "at least 2 frames"),
        ((U[:, 0],), {}, "Set ndim"),
        ((np.stack([U, U]),), {}, "as a list"),
        ((U,), {"mask": DISC.T}, "mask must have the grid's shape"),
        ((U,), {"mask": DISC & False}, "mask is empty"),
        ((U,), {"mask": U[0]}, "True inside"),
        ((np.where(DISC, np.nan, U),), {"mask": DISC}, "nan_policy"),
        (extract_patches(U[0], U[1]), {"mask": DISC}, "Patches"),
        ((LABELLED.assign_coords(x=np.arange(20) ** 2),), {}, "'x' is not evenly spaced"),
        ((LABELLED.expand_dims(dye=2),), {}, "Rename"),
        ((LABELLED[:-1], LABELLED[1:]), {}, "uneven intervals"),
        ((LABELLED,), {"ndim": 1}, "contradicts"),
        (([LABELLED, LABELLED[:, ::2]],), {}, "one spacing"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ValueError, match=message):
        read_snapshots(*data, **options)


@pytest.mark.parametrize("seed", range(10))
def test_as_many_frames_as_rows_is_no_mistake(seed):
    frames = movie(smooth(32, 12, seed=seed), 32) + 0.02 * seed * rough(32, 32, 12)
    assert Reader().read(frames).series[0].grid == (32, 12)
