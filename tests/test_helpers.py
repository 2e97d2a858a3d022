"""The plumbing that the whole package shares: input, limits, devices and stored kernels."""

import datetime
import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

from skrd import _compile, _memory, _torch, _validation, simulate


@pytest.mark.parametrize(
    "data",
    [
        [np.ma.masked_equal([1, 9], 9), np.array([3, 4])],
        [[np.float64(1), np.ma.masked], torch.tensor([3, 4])],
        [[1, pd.NA], [3, 4]],
        [[1, None], [3, 4]],
        pd.DataFrame([[1, pd.NA], [3, 4]], dtype="Int64"),
    ],
)
def test_missing_values_become_nan(data):
    np.testing.assert_array_equal(_torch.as_array(data, "X"), [[1, np.nan], [3, 4]])


@pytest.mark.parametrize(
    "times",
    [
        [0, 90],
        np.array([0, 90], "m8[s]").astype("m8[ns]"),
        np.array(["2020-01-01T00:00", "2020-01-01T00:01:30"], "M8[ms]"),
        pd.to_timedelta([0, 1.5], "min"),
        pd.date_range("2020-01-01", periods=2, freq="90s", tz="UTC"),
        [datetime.timedelta(0), datetime.timedelta(minutes=1.5)],
    ],
)
def test_times_are_read_in_seconds(times):
    np.testing.assert_array_equal(_validation.as_seconds(times, "times"), [0, 90])


def test_an_interval_is_read_in_seconds():
    for dt in (np.timedelta64(90 * 10**9, "ns"), pd.Timedelta("90s"), np.array(90, "m8[s]")):
        assert _validation.check_real(dt, "dt") == 90
    with pytest.raises(ValueError, match="no fixed length"):
        _validation.check_real(np.timedelta64(1, "M"), "dt")
    with pytest.raises(ValueError, match="dt"):
        _validation.check_real(np.datetime64("2020-01-01", "ns"), "dt")


@pytest.mark.parametrize(
    ("line", "folder"), [("0::/job/step", "job"), ("4:memory:/outside/name", "memory")]
)
def test_a_containers_limit_on_memory(line, folder, tmp_path, monkeypatch):
    limit, use, cache = _memory._CGROUP_FILES[line.split(":")[1]]
    (tmp_path / folder).mkdir()
    for name, text in {limit: 10**9, use: 7 * 10**8, "memory.stat": f"{cache} {10**8}"}.items():
        (tmp_path / folder / name).write_text(f"{text}\n")
    (tmp_path / "own").write_text(line)
    monkeypatch.setattr(_memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(_memory, "_CGROUP_ROOT", tmp_path)
    with pytest.raises(ValueError, match=r"0\.4 GB are free"):
        simulate("u_t = Δu", np.zeros((100, 100)), 10_000, save_every=1)


def test_a_card_that_torch_cannot_drive_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("no kernel image")))
    monkeypatch.setattr(_torch, "_cuda_works", _torch._cuda_works.__wrapped__)
    assert _torch.resolve_device(None) == _torch.CPU
    with pytest.raises(ValueError, match="not available"):
        _torch.resolve_device("cuda")


def test_a_forecast_leaves_the_start_method_open():
    script = """
import multiprocessing, skrd
for verbose in (False, True):
    skrd.simulate("u_t = Δu", [0, 1, 0], verbose=verbose)
multiprocessing.set_start_method("spawn")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def builds(monkeypatch):
    """Stand in for the compiler, and list whether each build was in deterministic mode."""
    modes = []

    def build(*arguments):
        modes.append(torch.are_deterministic_algorithms_enabled())
        arguments[-1].write_bytes(b"a whole kernel")

    monkeypatch.setattr(_compile, "_kernels", {})
    monkeypatch.setattr(_compile, "_ahead_of_time", build)
    monkeypatch.setattr(_compile, "_load", lambda path: path.read_bytes())
    return modes


def get_kernel():
    _compile._kernels.clear()
    return _compile.get_kernel("name", print, [torch.zeros(1)], False, lambda _: None)


@pytest.mark.parametrize("damaged", [b"a wh\0\0\0 kernel", b"a who", b""])
def test_a_damaged_kernel_is_built_again(damaged, builds, tmp_path, monkeypatch):
    monkeypatch.setenv("SKRD_CACHE", str(tmp_path))
    assert get_kernel() == get_kernel() == b"a whole kernel"
    assert len(builds) == 1
    (tmp_path / "name.pt2").write_bytes(damaged)
    assert get_kernel() == b"a whole kernel"
    assert len(builds) == 2


def test_no_kernel_is_built_in_deterministic_mode(builds, tmp_path, monkeypatch):
    monkeypatch.setenv("SKRD_CACHE", str(tmp_path))
    torch.set_deterministic_debug_mode("warn")
    try:
        get_kernel()
    finally:
        torch.set_deterministic_debug_mode("default")
    assert builds == [False]


@pytest.mark.parametrize("substeps", [1, "auto"])
@pytest.mark.parametrize("fault", ["missing", "unreadable"])
def test_forecasts_need_no_home_folder(fault, substeps, builds, tmp_path, monkeypatch):
    def run(compile):
        return simulate("u_t = 0.1 Δu - u²", [0, 1, 0], substeps=substeps, compile=compile)

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SKRD_CACHE", raising=False)
    expected = run(False)
    with monkeypatch.context() as patch:
        if fault == "missing":
            patch.setattr(os.path, "expanduser", str)
        else:
            patch.setenv("HOME", str(tmp_path))
            for name in ("stat", "mkdir"):
                patch.setattr(os, name, Mock(side_effect=PermissionError))
        results = run("auto"), run(True)
    np.testing.assert_array_equal(results, [expected] * 2)
    assert not builds
    assert not list(tmp_path.iterdir())


def test_a_kernels_name_follows_the_processor_and_not_the_host(monkeypatch):
    monkeypatch.setattr(_compile, "_machine", _compile._machine.__wrapped__)
    name = _compile.kernel_name([simulate])
    monkeypatch.setattr(_compile.platform, "node", lambda: "another")
    assert _compile.kernel_name([simulate]) == name
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"older": True})
    assert _compile.kernel_name([simulate]) != name


def test_too_many_builds_fall_back_to_eager_mode():
    import torch._dynamo

    compiled = Mock(side_effect=torch._dynamo.exc.FailOnRecompileLimitHit)
    call = _compile._with_fallback(compiled, abs)
    assert (call(-1), call(-2), compiled.call_count) == (1, 2, 1)
