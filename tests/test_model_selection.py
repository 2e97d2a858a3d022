import joblib
import numpy as np
import pytest
import torch
from dask.distributed import Client, LocalCluster
from reference import movie, pair, rough
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skrd import FCNNRegressor, PSBCClassifier, equations, extract_patches
from skrd.datasets import make_snapshots
from skrd.metrics import rollout_scorer

U, V = pair(6, 20, 20)
DEGREES = {"degree": [1, 2, 3, 9]}


@pytest.mark.parametrize(
    ("X", "y", "options", "scoring"),
    [
        (U, V, {}, None),
        (U, V, {}, rollout_scorer()),
        (U.reshape(6, -1), V.reshape(6, -1), {"grid_shape": (20, 20)}, "neg_mean_squared_error"),
        (*extract_patches(U[0], V[0]), {}, "r2"),
        (*make_snapshots(equations.allen_cahn(), random_state=0), {}, None),
    ],
    ids=["stack", "rollout scorer", "rows", "patches", "one plain pair"],
)
@pytest.mark.filterwarnings("ignore::skrd.exceptions.BoundaryWarning")  # of too low a degree
def test_a_search_finds_a_sufficient_degree(X, y, options, scoring):
    search = GridSearchCV(
        FCNNRegressor(**options), DEGREES, scoring=scoring, error_score="raise"
    ).fit(X, y)
    assert search.best_params_["degree"] >= 3
    assert search.best_estimator_.score(X, y) == pytest.approx(1, abs=1e-12)


def test_a_pipeline_scored_over_several_steps():
    rows = movie(rough(20, 20), 13).reshape(13, -1)
    pipeline = make_pipeline(FunctionTransformer(), FCNNRegressor(grid_shape=(20, 20)))
    scores = cross_val_score(
        pipeline, rows[:-1], rows[1:], cv=3, scoring=rollout_scorer(3), error_score="raise"
    )
    np.testing.assert_allclose(scores, 0, atol=1e-10)
    with pytest.raises(ValueError, match="consecutive"):
        rollout_scorer(3)(FCNNRegressor().fit(U, V), U, V)


def search_scores(n_jobs):
    searches = [
        GridSearchCV(FCNNRegressor(), DEGREES, cv=2, n_jobs=n_jobs).fit(U, V),
        GridSearchCV(
            PSBCClassifier(max_iter=20, random_state=0), {"n_steps": [1, 2]}, cv=2, n_jobs=n_jobs
        ).fit(*load_iris(return_X_y=True)),
    ]
    return np.concatenate([search.cv_results_["mean_test_score"] for search in searches])


def test_processes_match_the_serial_search():
    np.testing.assert_allclose(search_scores(2), search_scores(1))


def test_workers_keep_joblibs_thread_limit():
    def threads_after_a_fit(_):
        FCNNRegressor().fit(U, V).predict(U, 10)
        return torch.get_num_threads()

    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(threads_after_a_fit)(i) for i in range(2)) == [
            1,
            1,
        ]


def test_a_dask_cluster_matches_the_serial_search():
    options = {
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        with joblib.parallel_config("dask"):
            scores = search_scores(-1)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    np.testing.assert_allclose(scores, search_scores(1))
