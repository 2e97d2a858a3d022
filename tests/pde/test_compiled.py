import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from reference import cubic, rough, step

from skrd import Equation, _compile, equations, simulate
from skrd.pde import BOUNDARIES
from skrd.pde.engine import _batches, _fused, _fused_stages, _registers, _stepper

LAW = equations.allen_cahn(0.1, 0.05)


@pytest.fixture
def no_eager_mode(monkeypatch):
    monkeypatch.delattr(_stepper, "bind_step")


@pytest.mark.usefixtures("no_eager_mode")
def test_one_kernel_serves_all_sizes_boundaries_and_coefficients():
    simulate(LAW, rough(9, 9), substeps=1, compile=True, device="cpu")
    n_kernels = len(_compile._kernels)
    for boundary in [*BOUNDARIES, ("periodic", "dirichlet")]:
        for shape, n_steps, rate in [
            ((3, 3), 1, 0.05),
            ((97, 21), 37, 0.01),
            ((4, 5, 33), 16, -0.02),
            ((15, 6, 7), 71, 0.03),
        ]:
            u = rough(*shape)
            law = equations.allen_cahn(0.2, rate)
            result = simulate(
                law, u, n_steps, boundary=boundary, substeps=1, compile=True, device="cpu"
            )
            np.testing.assert_allclose(
                result, step(u, 0.2, cubic(rate), boundary, 2, n_steps), atol=1e-13
            )
    assert len(_compile._kernels) == n_kernels


@pytest.mark.parametrize(("has_kernel", "sizes"), [(True, {2, 1}), (False, {5})])
def test_only_a_kernel_gets_batches_that_fit_l2(has_kernel, sizes, monkeypatch):
    u = rough(5, 6, 7)
    per_core = 2.5 * u[0].nbytes / _batches.L2_SHARE / torch.get_num_threads()
    monkeypatch.setattr(_batches, "L2_BYTES", per_core)
    monkeypatch.setattr(_batches, "MIN_L2_BYTES", 0)
    monkeypatch.setattr(_batches, "_stepper", steppers := Mock(wraps=_batches._stepper))
    if not has_kernel:
        monkeypatch.setattr(_fused.FusedSteps, "load", lambda _: False)
    result = simulate(LAW, u, 70, substeps=1, compile=True, device="cpu")
    np.testing.assert_allclose(result, step(u, 0.1, cubic(), n_steps=70), atol=1e-13)
    assert {call.args[1][0] for call in steppers.call_args_list} == sizes


@pytest.mark.parametrize("substeps", [1, "auto"])
def test_a_build_with_wrong_values_is_neither_used_nor_kept(substeps, monkeypatch, tmp_path):
    monkeypatch.setenv("SKRD_CACHE", str(tmp_path))
    monkeypatch.setattr(_compile, "_kernels", {})
    monkeypatch.setattr(_compile, "_ahead_of_time", lambda *arguments: arguments[-1].touch())
    monkeypatch.setattr(_compile, "_load", lambda _: lambda tensors: None)
    u = rough(9, 11)
    runs = [simulate(LAW, u, 5, substeps=substeps, compile=c, device="cpu") for c in (True, False)]
    np.testing.assert_array_equal(*runs)
    assert _compile._kernels
    assert not any(_compile._package_path(name).exists() for name in _compile._kernels)


def test_a_large_volume_can_be_described_to_the_kernel(monkeypatch):
    monkeypatch.setattr(_fused, "get_kernel", asked := Mock(return_value=None))
    u = rough(130, 130, 130).astype(np.float32)
    result = simulate(LAW, u, ndim=3, substeps=1, compile=True)
    np.testing.assert_allclose(result, step(u, 0.1, cubic(), ndim=3), atol=1e-6)
    asked.assert_called_once()


def test_a_threaded_kernel_with_every_kind_of_term(monkeypatch):
    monkeypatch.setattr(_fused, "MAX_STEPS_PER_CALL", 2)
    law = Equation(
        "u_t = ∇·((0.02 + 0.05 u) ∇u) - 0.1 u v² + 0.01 sin(v) - 0.01 u^1.5 log(u)/(1 + v²)",
        "v_t = 0.1 v_xx + 0.05 v_zz + 0.01 u + 0.01 s",
        s=rough(33, 34, 35),
    )
    u = (0.4 + 0.5 * rough(2, 33, 34, 35)).astype(np.float32)
    expected = law.to_torch(substeps=21, dt=21)(torch.tensor(u)).detach()
    np.testing.assert_allclose(simulate(law, u, 21, substeps=1, compile=False), expected, atol=1e-5)
    monkeypatch.delattr(_stepper, "bind_step")
    np.testing.assert_allclose(simulate(law, u, 21, substeps=1, compile=True), expected, atol=1e-5)


def test_one_kernel_serves_error_control_on_all_sizes_and_boundaries(monkeypatch):
    law = Equation("u_t = 3 Δu + (u - 2) - (u - 2)³ - v", "v_t = Δv + 0.1 (u - 2)")
    monkeypatch.setattr(_fused_stages, "MAX_STAGES_PER_CALL", 3)
    cases = [
        (2 + rough(2, 9, 11), "neumann"),
        (2 + rough(3, 2, 70, 5), ("dirichlet", "periodic")),
        (2 + rough(2, 6, 8), {"x-": "u = 1; v_n = 1 - v", "y": "u_n = -u"}),
    ]
    expected = [simulate(law, u, dt=9, boundary=side, compile=False) for u, side in cases]
    simulate(law, cases[0][0], compile=True, device="cpu")
    monkeypatch.delattr(_registers, "bind_step")
    for (u, side), eager in zip(cases, expected, strict=True):
        result = simulate(law, u, dt=9, boundary=side, device="cpu")
        np.testing.assert_allclose(result, eager, atol=1e-9)


def test_torch_compile_as_on_a_gpu_builds_no_more_for_other_lengths(monkeypatch):
    monkeypatch.setattr(_compile, "_kernels", {})
    monkeypatch.setattr(_fused, "STEPS_PER_FULL_CALL", 2)
    for module in (_compile, _fused):
        monkeypatch.setattr(module, "is_ahead_of_time", lambda _: False)
    u = rough(9, 11)
    simulate(LAW, u, 2, substeps=1, compile=True)
    (name,) = _compile._kernels
    _compile._kernels[name] = kernel = Mock(wraps=_compile._kernels[name])
    for n_steps in range(1, 13):
        result = simulate(LAW, u, n_steps, substeps=1, compile=True)
        np.testing.assert_allclose(result, step(u, 0.1, cubic(), n_steps=n_steps), atol=1e-14)
    # The last argument is the count of steps, each value of which would be another build.
    assert {int(call.args[0][-1]) for call in kernel.call_args_list} == {2}
    assert kernel.call_count == sum(n // 2 for n in range(1, 13))


@pytest.mark.parametrize(("build_seconds", "n_builds"), [(1e9, 0), (0.0, 1)])
def test_auto_compiles_only_when_that_pays(build_seconds, n_builds, monkeypatch, tmp_path):
    builds = []
    monkeypatch.setenv("SKRD_CACHE", str(tmp_path))
    monkeypatch.setattr(_compile, "_kernels", {})
    monkeypatch.setattr(_compile, "_build", lambda name, *_: builds.append(name))
    monkeypatch.setattr(_fused.FusedSteps, "build_seconds", lambda _: build_seconds)
    monkeypatch.setattr(_stepper, "_PROBE_SECONDS", 0.0)
    u = rough(9, 11)
    np.testing.assert_allclose(
        simulate(LAW, u, 50, substeps=1), step(u, 0.1, cubic(), n_steps=50), atol=1e-13
    )
    assert len(builds) == n_builds


def test_without_a_compiler_the_results_are_the_same(tmp_path):
    script = """
import numpy as np, skrd
u = np.random.default_rng(0).random((9, 9))
for substeps in (1, "auto"):
    options = {"substeps": substeps, "device": "cpu"}
    runs = [skrd.simulate("u_t = 0.1 Δu - u²", u, compile=c, **options) for c in (True, False)]
    assert np.array_equal(*runs)
y = np.arange(9) % 2
options = {"max_iter": 2, "random_state": 0, "device": "cpu"}
fits = [skrd.PSBCClassifier(compile=c, **options).fit(u, y) for c in (True, False)]
np.testing.assert_allclose(fits[0].alpha_, fits[1].alpha_, atol=1e-4)
"""
    folders = {"SKRD_CACHE": str(tmp_path), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    environment = os.environ | folders | {"CXX": str(tmp_path / "no-compiler")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not list(tmp_path.glob("*.pt2"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("compile", [False, True])
def test_cuda_matches_the_cpu(compile):
    u = rough(3, 65, 33)
    for boundary in BOUNDARIES:
        result = simulate(LAW, u, 37, boundary=boundary, substeps=1, compile=compile, device="cuda")
        np.testing.assert_allclose(result, step(u, 0.1, cubic(), boundary, 2, 37), atol=1e-12)
