"""The screen leaves out what a sensor or a file spoilt, and nothing that is real."""

import pickle

import dask.array as da
import joblib
import numpy as np
import pytest
from estimates import read_snapshots
from reference import movie, pair, rough, smooth, step
from scipy.ndimage import gaussian_filter

from skrd.fcnn.data import _profile, screen

CLIPPED = "clipped at the sensor's limit"
RADIUS = np.hypot(*np.ogrid[-20:20, -20:20])
LINE = np.arange(200.0)


def run(u, n_frames, diffusion, reaction=lambda u: 0, substeps=1, **options):
    frames = [u]
    for _ in range(n_frames - 1):
        frames.append(
            step(frames[-1], diffusion, reaction, ndim=u.ndim, n_steps=substeps, **options)
        )
    return np.array(frames)


def logistic(u):
    return 0.05 * u * (1 - u)


FISHER = run(0.1 + 0.1 * smooth(40, 40), 20, 0.1, logistic, 4)
REAL = {
    "growth": FISHER,
    "front": run(1.0 * (LINE < 30), 60, 0.2, logistic, 10),
    "front, step by step": run(1.0 * (RADIUS < 6), 12, 0.1, logistic),
    "porous front": run(1.0 * (LINE < 30), 60, 0.1, logistic, 10, potential=np.square),
    "sharp spot": run(1 - 0.7 * (RADIUS < 4), 20, 0.2, substeps=10),
    "sharp spot, step by step": run(1 - 0.7 * (RADIUS < 4), 8, 0.2),
    "seed": run(1.0 * (RADIUS == 0), 12, 0.2, substeps=10),
    "seed, step by step": run(1.0 * (LINE == 90), 12, 0.05),
    "cold walls": run(np.pad(np.ones(48), 1), 40, 0.3, substeps=10, boundary="dirichlet"),
    "white start": movie(rough(40, 40), 15, 20, diffusion=2, rate=0.5),
    "phases that merge": movie(smooth(200, width=2), 80, 20, diffusion=4, rate=3, ndim=1),
    "one pair": np.array(pair()),
    "wave": np.sin(LINE / 5) * np.cos(np.arange(50) / 3)[:, None],
    "chaos": np.array([smooth(300, seed=seed)[:200] * (1 + seed / 99) for seed in range(40)]),
}


def noisy(frames, kind, level, seed=0):
    rng = np.random.default_rng(seed)
    if kind == "poisson":
        return rng.poisson((frames - frames.min()) / np.ptp(frames) / level**2).astype(np.uint16)
    noise = rng.normal(size=frames.shape)
    if kind == "correlated":
        noise = gaussian_filter(noise, 1.2, axes=range(1, frames.ndim), mode="wrap")
    scale = frames if kind == "relative" else frames.std()
    return frames + level * scale * noise / noise.std()


def screened(frames, **options):
    return screen(read_snapshots(frames, ndim=frames.ndim - 1, **options))


def gaps_of(snapshots):
    return np.isnan(snapshots.series[0].read()[:, 0])


@pytest.mark.parametrize("name", REAL)
def test_nothing_real_is_left_out(name):
    frames = REAL[name]
    kinds = ("white", "poisson", "correlated", "relative")
    versions = {
        (kind, level): noisy(frames, kind, level) for kind in kinds for level in (0.01, 0.2)
    }
    versions |= {
        "clean": frames,
        "single": np.float32(frames),
        "8 bits": np.uint8(128 + 80 * frames),
        "scaled counts": 0.037 * noisy(frames, "poisson", 0.2),
    }
    if name.startswith(("seed", "sharp spot,")):  # single cells are real if they are seen to spread
        versions = {key: versions[key] for key in ("clean", ("white", 0.01), ("poisson", 0.01))}
    found = {key: screened(version)[1] for key, version in versions.items()}
    assert not {key: omissions.to_state() for key, omissions in found.items() if omissions}


@pytest.mark.parametrize("name", ["growth", "front", "sharp spot", "chaos"])
@pytest.mark.parametrize("share", [0, 0.02])
@pytest.mark.parametrize("level", [0, 0.02])
def test_one_wild_value_or_a_sprinkle(name, share, level):
    frames = noisy(REAL[name], "white", level)
    is_wild = np.random.default_rng(1).random(frames.shape) < share
    is_wild.flat[frames.size // 3] = True
    snapshots, omissions = screened(np.where(is_wild, 50.0, frames))
    gaps = gaps_of(snapshots)
    assert gaps[is_wild].all()
    assert gaps.sum() <= 1.03 * is_wild.sum()  # a value between two wild ones may go with them
    assert +omissions.values == {"outliers": gaps.sum()}
    np.testing.assert_array_equal(snapshots.span.ravel(), np.sort(frames[~gaps])[[0, -1]])


@pytest.mark.parametrize("frame", [0, 1])
def test_a_dead_value_in_one_pair(frame):
    frames = noisy(FISHER[-2:], "white", 0.05)
    frames[frame, 7, 0] = 0
    snapshots, _ = screen(read_snapshots(*frames))
    assert np.argwhere(gaps_of(snapshots)).tolist() == [[frame, 7, 0]]
    assert np.isnan(snapshots.pairs[0].before).sum() == 1 - frame


def test_growth_does_not_make_a_hot_pixel_in_the_first_frame_a_seed():
    growth = run(0.02 * np.exp(smooth(40, 40)), 4, 0.1, logistic, 40)
    for cell in np.random.default_rng(0).integers(40, size=(20, 2)):
        frames = noisy(growth, "white", 0.01)
        frames[0, *cell] = 3
        assert np.argwhere(gaps_of(screened(frames)[0])).tolist() == [[0, *cell]]


@pytest.mark.parametrize("share", [0.005, 0.03])
def test_a_start_of_many_seeds_is_real(share):
    start = 1.0 * (np.random.default_rng(0).random((60, 60)) < share)
    frames = noisy(run(start, 10, 0.2, logistic, 5), "white", 0.01)
    assert not screened(frames)[1]
    frames[0, 7, 7] = 30
    assert np.argwhere(gaps_of(screened(frames)[0])).tolist() == [[0, 7, 7]]


@pytest.mark.parametrize("spoil", [np.zeros_like, lambda u: 0 * u + 0.5, lambda u: u + 0.2])
def test_a_stuck_or_hot_pixel(spoil):
    frames = noisy(FISHER, "white", 0.02)
    frames[:, 9, 30] = spoil(frames[:, 9, 30])
    snapshots, omissions = screened(frames)
    assert gaps_of(snapshots)[:, 9, 30].all()
    assert +omissions.values == {"in stuck or hot pixels": 20}


@pytest.mark.parametrize(
    ("frames", "low", "high"),
    [
        (FISHER, None, 0.7),
        (noisy(FISHER, "white", 0.05), 0.12, 0.7),
        (noisy(REAL["front"], "white", 0.02), 0, 1),
        (REAL["seed"][1:], None, 0.005),
        (smooth(40, 40) * np.linspace(1, 1.1, 200)[:, None, None], None, 0.9),
        (np.round(noisy(400 * FISHER, "white", 0.02)), None, 255),
    ],
)
def test_clipped_values(frames, low, high):
    clipped = frames.clip(low, high)
    snapshots, omissions = screened(clipped.astype(np.uint8) if high == 255 else clipped)
    is_clipped = (clipped == low) | (clipped == high)
    np.testing.assert_array_equal(gaps_of(snapshots), is_clipped)
    assert +omissions.values == {CLIPPED: is_clipped.sum()}
    assert snapshots.span[1] < high


@pytest.mark.parametrize("level", [0, 0.05])
@pytest.mark.parametrize("times", [None, np.arange(20.0)])
@pytest.mark.parametrize(
    ("spoilt", "spoil", "word"),
    [
        ([7], np.zeros_like, "blank"),
        ([0], lambda u: 0 * u + 2, "blank"),
        ([18, 19], np.zeros_like, "blank"),
        ([7], lambda u: 1.6 * u, "unlike"),
        ([1], lambda u: rough(*u.shape), "unlike"),
        ([7, 8], lambda u: rough(*u.shape), "unlike"),
        ([19], lambda u: rough(*u.shape), "unlike"),
        ([12], lambda u: u * (RADIUS < 20), "unlike"),
    ],
)
def test_corrupt_and_blank_frames(spoilt, spoil, word, times, level):
    frames = noisy(FISHER, "white", level)
    frames[spoilt] = spoil(frames[spoilt])
    snapshots, omissions = screened(frames, times=times)
    (series,) = snapshots.series
    np.testing.assert_array_equal(series.times, np.delete(np.arange(20), spoilt))
    assert [sentence.split()[1] for sentence in omissions.frames] == list(map(str, spoilt))
    assert all(word in sentence for sentence in omissions.frames)
    assert len(snapshots.pairs[0].before) == np.sum(np.diff(series.times) == 1)


@pytest.mark.parametrize("level", [0, 0.03])
@pytest.mark.parametrize("dropped", [[6], [3, 14], [9, 10], [9, 11]])
def test_dropped_frames_mend_the_times(dropped, level):
    true_times = np.delete(np.arange(20), dropped)
    snapshots, omissions = screened(noisy(FISHER, "white", level)[true_times])
    np.testing.assert_array_equal(np.concatenate([s.times for s in snapshots.series]), true_times)
    named = [int(sentence.split()[1]) for sentence in omissions.frames]
    assert named == (np.flatnonzero(np.diff(true_times) > 1) + 1).tolist()
    assert not screened(FISHER[true_times], times=true_times)[1]


@pytest.mark.parametrize(("shape", "level"), [((40, 40), 0.4), ((400, 400), 3)])
def test_a_dropped_frame_far_below_the_noise_of_one_cell(shape, level):
    frames = noisy(np.kron(FISHER, np.ones(np.array(shape) // 40)), "white", level)
    assert not screened(frames)[1]
    (sentence,) = screened(np.delete(frames, 9, axis=0))[1].frames
    assert sentence.startswith("Frame 9 ")


def test_a_frame_dropped_before_the_last():
    assert screened(np.delete(FISHER, 18, axis=0))[0].series[0].times[-1] == 19


def test_a_repeat_with_noise_of_its_own_is_named_and_its_neighbours_are_not():
    (sentence,) = screened(noisy(FISHER[[*range(8), *range(7, 20)]], "white", 0.03))[1].frames
    assert sentence.startswith("Frame 8 ")
    assert "repeated" in sentence


@pytest.mark.parametrize("level", [0, 0.02])
@pytest.mark.parametrize("missing", [np.s_[2, :, :20], np.s_[9], np.s_[::2, 5:30:3]])
def test_missing_values_spoil_no_frame(missing, level):
    frames = noisy(FISHER, "white", level)
    frames[missing] = np.nan
    assert not screened(frames, nan_policy="omit")[1]


@pytest.mark.parametrize("grid", [(3,), (3, 30), (3, 3, 4)])
@pytest.mark.parametrize("n_frames", [2, 3, 5, 30])
def test_tiny_movies_of_noise_are_left_alone(n_frames, grid):
    assert not screened(np.random.default_rng(0).normal(size=(n_frames, *grid)))[1]


def test_a_repeated_frame_cuts_the_series_among_shuffled_pairs():
    frames = noisy(FISHER, "white", 0.05)[[*range(8), *range(7, 20)]]
    order = np.random.default_rng(0).permutation(20)
    snapshots, omissions = screen(read_snapshots(frames[:-1][order], frames[1:][order]))
    assert [series.times.tolist() for series in snapshots.series] == [[*range(8)], [*range(8, 20)]]
    assert len(omissions.frames) == 1
    assert "repeats" in omissions.frames[0]


def test_still_frames_and_patches_are_left_alone():
    for data in ((FISHER[[3, 3, 3, 3]],), (np.zeros((5, 9, 9)),), (rough(50, 3, 3), rough(50))):
        snapshots = read_snapshots(*data)
        assert screen(snapshots)[0] is snapshots


def test_chunks_species_masks_and_movies_do_not_change_the_result(monkeypatch):
    frames = noisy(np.stack([FISHER, 1000 * FISHER[:, ::-1]], 1), "relative", 0.01)
    frames[4, 1, 20, 20], frames[8, 0, 22, 9], frames[13] = 0, 9, 0
    frames[..., RADIUS > 18] = np.inf
    monkeypatch.setattr(_profile, "TILE_CELLS", 400)
    monkeypatch.setattr(_profile, "TILE_VALUES", 2000)
    movies = [frames[:4], da.from_array(frames, (3, 2, 40, 40))]
    snapshots, omissions = screen(read_snapshots(movies, n_species=2, mask=RADIUS <= 18))
    assert omissions.to_state() == {
        "values": {"outliers": 2},
        "frames": ["Frame 13 of movie 1 is blank, and was left out."],
    }
    inside = np.isnan(snapshots.series[1].read()) & (RADIUS <= 18)
    assert np.argwhere(inside).tolist() == [[4, 1, 20, 20], [8, 0, 22, 9]]
    assert sum(len(before) for before, _ in snapshots.pairs[1].chunks(10**6)) == 17


@pytest.mark.parametrize(
    ("name", "values", "frames"),
    [
        ("hot_pixel", {"outliers": 1}, []),
        ("saturated", {CLIPPED: 3624}, []),
        ("dropped_frames", {}, ["7", "14"]),
        ("repeated_frame", {}, ["10"]),
        *((name, {}, []) for name in ("log_times", "round_cell", "reversed", "hidden_species")),
    ],
)
def test_flawed_experiments(data_folder, name, values, frames):
    _, omissions = screened(np.load(data_folder / "flawed" / f"{name}.npz")["u"])
    assert +omissions.values == values
    assert [sentence.split()[1] for sentence in omissions.frames] == frames


def test_chaos_in_frames_far_apart_has_no_dropped_frames(data_folder):
    assert not screened(np.load(data_folder / "kuramoto_sivashinsky_1d.npz")["u"][::4])[1]


def test_large_frames_are_screened_in_tiles():
    x, rows = np.linspace(0, 3, 600), np.arange(600)
    u = np.sin(x) * np.cos(x[:, None]) * np.linspace(1, 1.1, 5)[:, None, None]
    u += np.random.default_rng(0).normal(0, 0.01, u.shape)
    wild = np.zeros(u.shape, bool)
    wild[rows % 5, rows, rows * 37 % 600] = True
    (recording,) = read_snapshots(u + 5 * wild, ndim=2).parts
    np.testing.assert_array_equal(
        np.sort(_profile.profile_of(recording).outliers), np.flatnonzero(wild)
    )


def test_workers_get_a_file_name_and_give_the_serial_result(monkeypatch, tmp_path):
    frames = np.delete(noisy(FISHER, "white", 0.02), 6, axis=0).clip(None, 0.7)
    frames[3, 19, 20], frames[:, 30, 5], frames[12] = 9, -1, 0
    np.save(tmp_path / "movie.npy", frames)
    snapshots = read_snapshots(np.load(tmp_path / "movie.npy", mmap_mode="r"))
    monkeypatch.setattr(_profile, "TILE_CELLS", 400)
    serial, omissions = screen(snapshots)
    assert (len(+omissions.values), len(omissions.frames)) == (3, 2)

    sent = []

    def through_pickle(function):
        def call(*job):
            sent.append(message := pickle.dumps(job))
            return joblib.delayed(function)(*pickle.loads(message))

        return call

    monkeypatch.setattr(_profile, "delayed", through_pickle)
    with joblib.parallel_config("threading"):
        screen(snapshots, n_jobs=2)
        assert not sent  # a small movie is not worth sending
        monkeypatch.setattr(_profile, "SHARED_VALUES", 0)
        shared, same = screen(snapshots, n_jobs=2)
    assert len(sent) == 4
    assert max(map(len, sent)) < 2000
    assert same == omissions
    np.testing.assert_array_equal(shared.series[0].read(), serial.series[0].read())
