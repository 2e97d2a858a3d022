import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skrd import PSBCClassifier
from skrd.psbc._diffusion import diffusion_solves
from skrd.psbc._dynamics import readout
from skrd.psbc._inputs import Mesh
from skrd.psbc._model import Architecture


def implicit_matrix(n, epsilon, boundary):
    second = np.eye(n, k=1) + np.eye(n, k=-1) - 2 * np.eye(n)
    if boundary == "neumann":
        second[0, 1] = second[-1, -2] = 2
    else:
        second[0, -1] += 1
        second[-1, 0] += 1
    return np.linalg.inv(np.eye(n) - epsilon**2 * second)


def architecture(scheme, boundary="neumann", grid=(4, 5)):
    mesh = Mesh((*grid, 1), grid)
    return Architecture(
        mesh, 3, 2, 2, 3, 7, 6, True, None, scheme, 4.0, boundary, None, torch.device("cpu")
    )


@pytest.mark.parametrize("boundary", ["neumann", "periodic"])
@pytest.mark.parametrize("grid", [(2, 3), (5, 8), (200, 3), (3, 131)])
@pytest.mark.parametrize(
    "epsilon", [*([[e, e]] * 2 for e in (0.0, 1e-9, 0.7, 8.0, 9.0)), [[0.3, 2.0], [1.0, 0.0]]]
)
def test_diffusion_is_the_implicit_solve(boundary, grid, epsilon):
    start = np.random.default_rng(0).random((2, *grid, 3))
    state = torch.tensor(start)
    for solve in diffusion_solves(torch.tensor([epsilon], dtype=float), grid, boundary)[0]:
        state = solve(state)
    for channel, strengths in enumerate(epsilon):
        rows, columns = (
            implicit_matrix(n, e, boundary) for n, e in zip(grid, strengths, strict=True)
        )
        np.testing.assert_allclose(
            state[channel], np.einsum("ia,jb,abn->ijn", rows, columns, start[channel])
        )


@pytest.mark.parametrize("phase", ["subordinate", "scalar", "none"])
@pytest.mark.parametrize("boundary", ["neumann", "periodic"])
@pytest.mark.parametrize("basis", ["partition", "pca"])
def test_from_paper_runs_the_papers_equations(phase, boundary, basis):
    X = np.random.default_rng(0).random((60, 11))
    X[0, :2] = 0, 1
    options = {"phase": phase, "boundary": boundary, "basis": basis, "n_steps": 3, "share_steps": 2}
    model = PSBCClassifier.from_paper(
        n_partitions=4, epsilon=0.5, max_iter=3, random_state=0, **options
    ).fit(X, X[:, 3] > 0.5)
    np.testing.assert_array_equal(model.alpha_[0], model.alpha_[1])
    assert not np.array_equal(model.alpha_[1], model.alpha_[2])

    partition = np.repeat(np.eye(4), [len(run) for run in np.array_split(range(11), 4)], axis=1)
    alphas = model.alpha_[:, 0] @ (model.components_ if basis == "pca" else partition)
    assert model.dt_u_ == pytest.approx(
        min(0.2, 0.57 / np.ptp([0, 1, *alphas.ravel()]) ** 2), rel=1e-5
    )
    U, P = 0.5 + 0.5 * (X - X.mean(axis=0)), 0.5
    for alpha, beta in zip(alphas, model.beta_[:, 0, 0], strict=True):
        U = (U + model.dt_u_ * U * (1 - U) * (U - alpha)) @ implicit_matrix(11, 0.5, boundary).T
        P = P + model.dt_p_ * P * (1 - P) * (P - beta)
    P = 0 if phase == "none" else P if phase == "scalar" else P @ partition
    np.testing.assert_allclose(model.evolve(X)[:, -1, 0], U, atol=1e-6)
    np.testing.assert_allclose(
        model.predict_proba(X)[:, 1], np.mean(U * (1 - P) + (1 - U) * P, axis=1), atol=1e-6
    )


def test_the_default_model_is_its_documented_equations(digits):
    X, _, y, _ = digits
    model = PSBCClassifier(max_iter=2, n_channels=3, random_state=0).fit(X, y)

    def react(u, w, dt):
        growth = np.exp(dt * (u - w))
        return u * growth / (1 - u + u * growth)

    U, P = np.tile(0.01 + 0.98 * X[0].reshape(8, 8) / 16, (3, 1, 1)), 0.5
    for alpha, coupling, epsilon, beta in zip(
        model.alpha_, model.coupling_, model.epsilon_, model.beta_, strict=True
    ):
        for c, (down, across) in enumerate(epsilon):
            U[c] = (
                implicit_matrix(8, down, "neumann") @ U[c] @ implicit_matrix(8, across, "neumann").T
            )
        U, P = (
            react(U, alpha[:, None] + np.tensordot(coupling, U, 1), model.dt_u_),
            react(P, beta, model.dt_p_),
        )
    U = U.reshape(3, 64)
    overlap = np.mean(U * (1 - P) + (1 - U) * P, axis=(1, 2), dtype=float)
    np.testing.assert_allclose(model.phase_, P, atol=1e-6)
    np.testing.assert_allclose(
        model.decision_function(X[:1])[0],
        model.gain_ * (overlap - 0.5) + model.intercept_,
        atol=1e-3,
    )


@given(
    scheme=st.sampled_from(["euler", "exponential"]),
    boundary=st.sampled_from(["neumann", "periodic"]),
    size=st.floats(1e-3, 1e3),
    seed=st.integers(0, 1000),
)
def test_u_and_p_stay_in_the_unit_interval_for_any_weights(scheme, boundary, size, seed):
    rng, model = np.random.default_rng(seed), architecture(scheme, boundary)
    weights = {
        name: torch.tensor(rng.normal(0, size, shape)) for name, shape in model.shapes.items()
    }
    weights["log_epsilon"].clamp_(max=10)
    dynamics = model.dynamics(model.each_step(weights))
    initial = torch.tensor(rng.uniform(-0.5, 1.5, (2, 4, 5, 9)).clip(0, 1))
    for state in [*dynamics.states(initial), dynamics.phase()]:
        assert state.min() >= -1e-12
        assert state.max() <= 1 + 1e-12


@pytest.mark.parametrize(
    ("scheme", "grid"), [("euler", (4, 5)), ("exponential", (4, 5)), ("exponential", (130, 1))]
)
def test_gradients(scheme, grid):
    rng, model = np.random.default_rng(0), architecture(scheme, grid=grid)
    initial = torch.tensor(rng.uniform(0.1, 0.9, (2, *grid, 2)))

    def overlap(*weights):
        dynamics = model.dynamics(
            model.each_step(dict(zip(model.shapes, weights, strict=True))), (0.5, 0.5)
        )
        *_, final = dynamics.states(initial)
        return readout(dynamics.phase(), model.mesh.n_cells) @ final.reshape(-1, 2)

    weights = [
        torch.tensor(rng.normal(0.3, 0.3, shape), requires_grad=True)
        for shape in model.shapes.values()
    ]
    assert torch.autograd.gradcheck(overlap, weights, atol=1e-8)
