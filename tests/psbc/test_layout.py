import numpy as np
import pytest
from sklearn import datasets

from skrd import PSBCClassifier
from skrd.psbc._layout import find_image_shape, has_colours_first
from skrd.psbc._samples import Samples


def sines(length, cycles, n=300):
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    turns = np.take(cycles, y)[:, None] * np.arange(length) / length + rng.random((n, 1))
    return np.sin(2 * np.pi * turns) + 0.5 * rng.normal(size=(n, length)), y


def walks(length):
    X = np.random.default_rng(0).normal(size=(300, length)).cumsum(axis=1)
    return X, X[:, 7] > X[:, 8]


def digits_with_a_wild_row():
    X, y = datasets.load_digits(return_X_y=True)
    X[0] *= 1000
    return X, y


@pytest.mark.parametrize(
    ("load", "expected"),
    [
        (lambda: sines(50, (3, 5)), (50,)),
        (lambda: sines(64, (8, 7)), (64,)),  # folded into a square, its rows are alike
        (lambda: sines(200, (60, 70)), (200,)),
        (lambda: walks(25), None),
        (lambda: walks(80), None),
        (lambda: datasets.load_breast_cancer(return_X_y=True), None),
        (lambda: datasets.make_classification(300, 36, shuffle=False, random_state=0), None),
        (digits_with_a_wild_row, (8, 8)),
    ],
)
def test_plain_rows_are_recognised(load, expected):
    X, y = load()
    samples = Samples.distinct(X, y.astype(int), np.ones(len(y)))
    assert find_image_shape(samples, "auto", X.shape[1:]) == expected


def test_sines_of_random_phase():
    X, y = sines(100, (5, 6), n=600)
    model = PSBCClassifier(max_iter=15, random_state=0).fit(X[:300], y[:300])
    assert model.image_shape_ == (100,)
    assert model.score(X[300:], y[300:]) >= 0.98


def test_fine_stripes_in_large_images():
    rng, y = np.random.default_rng(0), np.arange(128) % 2
    stripes = (np.arange(128)[:, None] + rng.integers(2, size=(128, 1, 1))) % 2 + np.zeros(128)
    X = np.where(y[:, None, None], stripes, stripes.swapaxes(1, 2)) + rng.normal(size=stripes.shape)
    model = PSBCClassifier(max_iter=35, n_channels=32, random_state=0).fit(X[:64], y[:64])
    assert model.score(X[64:], y[64:]) == 1


@pytest.mark.parametrize("options", [{}, {"coarsen": 2}])
def test_colours_last_or_first_in_images_of_an_awkward_size(options):
    X, y = np.random.default_rng(0).random((120, 19, 11, 3)), np.arange(120) % 2
    X[y == 1, 5:12] += [0.3, -0.3, 0]  # no trace in grey
    X, states = X.clip(0, 1), []
    for images in (X, X.transpose(0, 3, 1, 2)):
        model = PSBCClassifier(max_iter=15, n_channels=8, random_state=0, **options)
        assert model.fit(images[:80], y[:80]).score(images[80:], y[80:]) == 1
        states.append(model.evolve(images[:1])[0, -1, 0].reshape(images.shape[1:]))
    assert not np.ptp(states[0], axis=2).any()
    assert not np.ptp(states[1], axis=0).any()
    assert np.ptp(states[1], axis=2).all()


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 8, 8), (3, 40, 5), (3, 2, 2), (8, 30, 20)])
def test_the_colour_axis_is_found(shape):
    assert has_colours_first(shape, "auto")
    assert not has_colours_first((*shape[1:], shape[0]), "auto")


def test_a_doubtful_colour_axis_must_be_declared():
    X, y = np.random.default_rng(0).random((8, 3, 20, 4)), np.arange(8) % 2
    with pytest.raises(ValueError, match="which axis holds the colours"):
        PSBCClassifier().fit(X, y)
    model = PSBCClassifier(image_shape=(3, 20, 4), max_iter=1).fit(X, y)
    assert model.stencils_[0].shape[1] == 4
