"""What must hold for both estimators."""

import io
import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from reference import movie, pair, smooth
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from skrd import FCNNRegressor, PSBCClassifier, _estimator
from skrd.fcnn import _regressor
from skrd.psbc._training import Trainer

FRAMES = movie(smooth(24, 24), 5, substeps=5, diffusion=0.5)
IMAGES = smooth(40, 8, 8, width=1)
CASES = {
    "one step": (FCNNRegressor(), *pair(6, 20, 20)),
    "substeps": (FCNNRegressor(), FRAMES[:-1], FRAMES[1:]),
    "adam": (FCNNRegressor(solver="adam", max_iter=400, random_state=0), *pair(6, 20, 20)),
    "psbc": (PSBCClassifier(max_iter=3, random_state=0), IMAGES, np.arange(40) % 3),
    "pca": (
        PSBCClassifier.from_paper(max_iter=3, n_partitions=4, basis="pca", random_state=0),
        IMAGES,
        np.arange(40) % 2,
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    estimator, X, y = CASES[request.param]
    return clone(estimator), X, y


def output(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.filterwarnings("ignore::skrd.exceptions.SkrdWarning")  # the checks fit random tables
@parametrize_with_checks([FCNNRegressor(), PSBCClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_subsets_order_and_refitting(case):
    model, X, y = case
    expected = output(model.fit(X, y), X)
    np.testing.assert_allclose(output(model, X[[3, 0]]), expected[[3, 0]], atol=1e-12)
    np.testing.assert_allclose(output(model.fit(X, y), X), expected, atol=1e-12)


def test_saved_state_is_numpy_and_built_in_types(case):
    model, X, y = case
    expected = output(model.fit(X, y), X)
    saved = pickle.dumps(model, protocol=2)
    classes = {name for code, name, _ in pickletools.genops(saved) if code.name == "GLOBAL"}
    others = {name for name in classes if not name.startswith(("numpy", "_codecs", "__builtin__"))}
    assert others == {f"{type(model).__module__} {type(model).__name__}"}
    joblib.dump(model, file := io.BytesIO())
    for copy in (pickle.loads(saved), joblib.load(io.BytesIO(file.getvalue()))):
        np.testing.assert_array_equal(output(copy, X), expected)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("saved").glob("*.pkl")), ids=lambda path: path.stem
)
def test_estimators_saved_by_earlier_releases(path):
    model, X, y, expected = pickle.loads(path.read_bytes())
    np.testing.assert_allclose(
        output(model, X), expected, atol=1e-3 if hasattr(model, "classes_") else 1e-12
    )
    assert model.get_params().keys() == type(model)().get_params().keys()
    if hasattr(model, "classes_"):
        assert model.n_iter_ + 1 == model.partial_fit(X, y).n_iter_
    elif model.substeps_ == 1:
        assert model.partial_fit(X, y).score(X, y) == pytest.approx(1)


def test_a_newer_format_is_refused(case, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_estimator, "FORMAT_VERSION", _estimator.FORMAT_VERSION + 1)
        saved = pickle.dumps(case[0])
    with pytest.raises(ValueError, match="Upgrade skrd"):
        pickle.loads(saved)


def test_an_interrupted_fit_leaves_the_estimator_as_it_was(case, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    fresh, X, y = case
    fitted = clone(fresh).fit(X, y)
    expected = output(fitted, X)
    monkeypatch.setattr(_regressor, "warn_about", interrupt)
    monkeypatch.setattr(Trainer, "_fitted_attributes", interrupt)
    for model in (fresh, fitted):
        with pytest.raises(KeyboardInterrupt):
            model.fit(2 * X, y if y.ndim == 1 else 2 * y)
    np.testing.assert_array_equal(output(fitted, X), expected)
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    monkeypatch.undo()
    np.testing.assert_allclose(output(clone(fresh).fit(X, y), X), expected, atol=1e-12)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_fit_without_gradients(case, mode):
    model, X, y = case
    with mode():
        inside = output(model.fit(X, y), X)
    np.testing.assert_allclose(inside, output(model.fit(X, y), X), atol=1e-12)


@pytest.mark.parametrize("default_dtype", [torch.float32, torch.float64])
def test_global_state_is_left_as_found(case, default_dtype):
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        generators = torch.get_rng_state().tolist(), legacy[1].tolist(), legacy[2]
        return (
            generators,
            torch.get_default_dtype(),
            torch.get_num_threads(),
            torch.is_grad_enabled(),
        )

    model, X, y = case
    torch.set_default_dtype(default_dtype)
    try:
        before = state()
        model.set_params(random_state=0).fit(X, y).predict(X)
        assert state() == before
    finally:
        torch.set_default_dtype(torch.float32)


def test_no_seed_follows_numpys_global_one(case):
    model, X, y = case
    outputs = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        outputs.append(output(model.set_params(random_state=None).fit(X, y), X))
    np.testing.assert_array_equal(*outputs)


def test_threads_can_share_a_model(case):
    model, X, y = case
    expected = output(model.fit(X, y), X)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda i: output(model, X[i % 3 :]), range(30)))
    for i, result in enumerate(results):
        np.testing.assert_allclose(result, expected[i % 3 :], atol=1e-12)


NUMERIC = {
    "one step": "degree dx dt ndim n_species substeps diffusion_degree learning_rate max_iter tol",
    "psbc": "n_steps n_channels n_partitions share_steps epsilon coarsen dt l2_penalty max_shift "
    "learning_rate phase_learning_rate batch_size max_iter validation_fraction n_iter_no_change",
}


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in NUMERIC for name in NUMERIC[kind].split()]
)
@pytest.mark.parametrize("value", [np.nan, np.inf, True, -1, "large"])
def test_bad_numbers(kind, name, value):
    model, X, y = CASES[kind]
    with pytest.raises(ValueError, match=name):
        clone(model).set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize("kind", NUMERIC)
def test_every_parameter_is_validated(kind):
    model, X, y = CASES[kind]
    for name in model.get_params():
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: "nonsense"}).fit(X, y)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_matches_the_cpu(case):
    model, X, y = case
    on_gpu = clone(model).set_params(device="cuda").fit(X, y)
    expected = output(model.set_params(device="cpu").fit(X, y), X)
    np.testing.assert_allclose(output(on_gpu, X), expected, atol=0.05)
    moved = pickle.loads(pickle.dumps(on_gpu)).set_params(device="cpu")
    np.testing.assert_allclose(output(moved, X), output(on_gpu, X), atol=1e-3)
