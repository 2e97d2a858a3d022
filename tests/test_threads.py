"""Small jobs take one thread, and leave every thread's own count as it was."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from reference import rough
from threadpoolctl import threadpool_info, threadpool_limits

from skrd import FCNNRegressor, PSBCClassifier, simulate
from skrd._threads import one_thread_if, torch_threads_only


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


class Counts(torch.overrides.TorchFunctionMode):
    """Notes the number of threads at each call of these torch functions."""

    def __init__(self, *functions):
        self.functions, self.seen = functions, set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in self.functions:
            self.seen.add(torch.get_num_threads())
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("substeps", [2, "auto"])
@pytest.mark.parametrize(("side", "n_threads"), [(20, 1), (200, 2)])
def test_only_a_large_solve_takes_more_than_one_thread(side, n_threads, substeps):
    with Counts(torch.lerp) as counts:
        simulate("u_t = Δu - u³", rough(side, side), dt=0.01, substeps=substeps, compile=False)
    assert counts.seen == {n_threads}
    assert torch.get_num_threads() == 2


@pytest.mark.filterwarnings("ignore::skrd.exceptions.SkrdWarning")  # three epochs fit nothing
def test_small_fits_take_one_thread():
    u, table = rough(20, 20), rough(40, 3)
    later = simulate("u_t = 0.1 Δu", u, substeps=1)
    for model, data in [
        (FCNNRegressor(solver="adam", degree=1, max_iter=3), (u, later)),
        (PSBCClassifier(max_iter=1), (table, table[:, 0] > 0)),
    ]:
        with Counts(torch.Tensor.backward, torch.autograd.backward) as counts:
            model.fit(*data)
        assert counts.seen == {1}
        assert torch.get_num_threads() == 2


def test_the_limit_reaches_no_other_thread_and_ends_with_an_error():
    def limited():
        with one_thread_if(True), ThreadPoolExecutor(1) as pool:
            counts = torch.get_num_threads(), pool.submit(torch.get_num_threads).result()
        with pytest.raises(FloatingPointError):
            simulate("u_t = u²", np.full(5, 10.0))
        return *counts, torch.get_num_threads()

    with ThreadPoolExecutor(1) as pool:  # a thread that has not used torch before
        assert pool.submit(limited).result() == (1, 2, 2)


def test_overlapping_fits_leave_blas_as_it_was():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = torch_threads_only(), torch_threads_only()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() == {1}
        assert counts() == {2}
