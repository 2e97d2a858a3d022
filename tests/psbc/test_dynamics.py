import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skrd import PSBCClassifier
from skrd.psbc import _design
from skrd.psbc._diffusion import diffusions
from skrd.psbc._model import Architecture
from skrd.psbc._weights import coordinates_for

PADDING = {"absorbing": "constant", "neumann": "edge", "reflect": "reflect", "periodic": "wrap"}
THIRDS = np.full(3, 1 / 3)


def implicit_matrix(n, epsilon, boundary):
    second = np.diff(np.pad(np.eye(n), [(1, 1), (0, 0)], PADDING[boundary]), 2, axis=0)
    return np.linalg.inv(np.eye(n) - epsilon**2 * second)


def react(u, w, dt):
    growth = np.exp(dt * (u - w))
    return u * growth / (1 - u + u * growth)


def coordinates(image_shape=(4, 5), **options):
    params = _design.checked(PSBCClassifier(n_steps=3, n_channels=2, **options).get_params())
    n_features = int(np.prod(image_shape or 5))
    structure = _design.choose_structure(params, n_features, image_shape, False, 3)
    return coordinates_for(Architecture.of(structure))


def tensors(arrays):
    return {name: torch.tensor(value) for name, value in arrays.items()}


def assert_read_out(model, x, U):
    P = 0.5
    for beta in model.beta_.astype(float):
        P = react(P, beta, model.dt_p_)
    U = U.reshape(len(U), -1)
    overlap = np.mean(U * (1 - P) + (1 - U) * P, axis=(1, 2))
    np.testing.assert_allclose(model.phase_, P, atol=1e-6)
    expected = model.gain_ * (overlap - 0.5) + model.intercept_
    np.testing.assert_allclose(model.decision_function(x[None])[0], expected, atol=1e-3)


@pytest.mark.parametrize("boundary", ["neumann", "reflect", "periodic"])
@pytest.mark.parametrize("grid", [(2, 3), (5, 8), (200, 3), (3, 131)])
@pytest.mark.parametrize(
    "epsilon", [*([[e, e]] * 2 for e in (0.0, 1e-9, 0.7, 8.0, 9.0)), [[0.3, 2.0], [1.0, 0.0]]]
)
def test_diffusion_is_the_implicit_solve(boundary, grid, epsilon):
    start = np.random.default_rng(0).random((3, 2, *grid))
    state = diffusions(torch.tensor([epsilon], dtype=float), grid, boundary)[0](torch.tensor(start))
    for channel, strengths in enumerate(epsilon):
        rows, columns = (
            implicit_matrix(n, e, boundary) for n, e in zip(grid, strengths, strict=True)
        )
        np.testing.assert_allclose(state[:, channel], rows @ start[:, channel] @ columns.T)


@pytest.mark.parametrize("phase", ["subordinate", "scalar", "none"])
@pytest.mark.parametrize("boundary", ["auto", "periodic"])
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
    solve = implicit_matrix(11, 0.5, "reflect" if boundary == "auto" else boundary)
    for alpha, beta in zip(alphas, model.beta_[:, 0, 0], strict=True):
        U = (U + model.dt_u_ * U * (1 - U) * (U - alpha)) @ solve.T
        P = P + model.dt_p_ * P * (1 - P) * (P - beta)
    P = 0 if phase == "none" else P if phase == "scalar" else P @ partition
    np.testing.assert_allclose(model.evolve(X)[:, -1, 0], U, atol=1e-6)
    np.testing.assert_allclose(
        model.predict_proba(X)[:, 1], np.mean(U * (1 - P) + (1 - U) * P, axis=1), atol=1e-6
    )


def test_the_model_on_a_fixed_mesh_is_its_documented_equations(digits):
    X, _, y, _ = digits
    model = PSBCClassifier(epsilon="learn", max_iter=1, n_channels=3, random_state=0).fit(X, y)
    U = np.tile(0.01 + 0.98 * X[0].reshape(8, 8) / 16, (3, 1, 1))
    for alpha, coupling, epsilon in zip(model.alpha_, model.coupling_, model.epsilon_, strict=True):
        for channel, strengths in enumerate(epsilon):
            down, across = (implicit_matrix(8, strength, "reflect") for strength in strengths)
            U[channel] = down @ U[channel] @ across.T
        U = react(U, alpha[:, None] + np.tensordot(coupling, U, 1), model.dt_u_)
    assert_read_out(model, X[0], U)


@pytest.mark.parametrize("boundary", PADDING)
def test_the_default_model_is_its_documented_equations(boundary):
    X = np.random.default_rng(0).integers(256, size=(30, 20, 12, 3))
    model = PSBCClassifier(max_iter=3, n_channels=16, boundary=boundary, random_state=0)
    model.fit(X, np.arange(30) % 3)
    assert [len(stencils) for stencils in model.stencils_] == [8, 16, 16]
    U, states = 0.01 + 0.98 * X[0].transpose(2, 0, 1) / 255, model.evolve(X[:1])[0]
    np.testing.assert_allclose(states[0, 5], U.transpose(1, 2, 0).ravel(), atol=1e-6)
    for step, (down, across) in enumerate([(2, 2), (2, 1), (1, 1)]):
        stencils = model.stencils_[step][np.arange(16) % len(model.stencils_[step])]
        assert stencils.min() >= 0
        np.testing.assert_allclose(stencils.sum(axis=(1, 2, 3)), 1, rtol=1e-5)
        size = stencils.shape[2:]
        padded = np.pad(U, [(0, 0), *((n // 2, n // 2) for n in size)], PADDING[boundary])
        near = np.lib.stride_tricks.sliding_window_view(padded, size, (1, 2))[:, ::down, ::across]
        U = np.einsum("csab,cijab->cij" if step else "csab,sijab->cij", stencils, near)
        threshold = model.alpha_[step][:, None] + np.tensordot(model.coupling_[step], U, 1)
        U = react(U, threshold, model.dt_u_)
        pixels = U.repeat(20 // U.shape[1], axis=1).repeat(12 // U.shape[2], axis=2)
        np.testing.assert_allclose(states[step + 1], pixels.repeat(3).reshape(16, -1), atol=1e-3)
    assert_read_out(model, X[0], U)


def test_folded_coefficients_give_the_states_that_were_trained():
    design, rng = coordinates((20, 12)), np.random.RandomState(0)
    weights, statistics = tensors(design.draw(rng, 0.5)), tensors(design.first_statistics(THIRDS))
    initial = torch.tensor(rng.rand(200, 1, 20, 12))
    trained = design.dynamics(weights, statistics, 1.0, False).final(initial)
    folded = design.model.dynamics(design.coefficients(weights, statistics)).final(initial)
    np.testing.assert_allclose(folded, trained, atol=2e-3)


DESIGNS = [
    {},
    {"boundary": "periodic"},
    {"image_shape": None},
    {"image_shape": (37,)},
    {"n_partitions": 7, "share_steps": 2, "dt": 4},
    {"n_partitions": 7, "scheme": "euler", "dt": 4},
    {"image_shape": (130, 1), "coarsen": 1, "n_partitions": 3, "boundary": "neumann"},
]


@given(options=st.sampled_from(DESIGNS), size=st.floats(1e-3, 1e3), seed=st.integers(0, 1000))
def test_u_and_p_stay_in_the_unit_interval_for_any_weights(options, size, seed):
    design, rng = coordinates(**options), np.random.RandomState(seed)
    weights = {
        name: torch.tensor(rng.normal(0, min(size, 3) if "log" in name else size, value.shape))
        for name, value in design.draw(rng, 0.5).items()
    }
    model = design.model
    dynamics = model.dynamics(
        design.coefficients(weights, tensors(design.first_statistics(THIRDS)))
    )
    features = torch.tensor(rng.uniform(-0.5, 1.5, (9, np.prod(model.mesh.image))).clip(0, 1))
    # These are the states themselves, since `evolve` would clip them. So would a logit, so each
    # transport is also taken alone.
    states = [model.initial_state(model.mesh.pictures(features))]
    states += dynamics.states(states[0])
    moved = [move(state) for move, state in zip(dynamics.transports, states, strict=False)]
    for state in [*states, *moved, dynamics.phase()]:
        assert state.min() >= -1e-12
        assert state.max() <= 1 + 1e-12


@pytest.mark.parametrize("options", DESIGNS)
def test_gradients(options):
    design, rng = coordinates(**options | {"dt": 0.01}), np.random.RandomState(0)
    model, first = design.model, design.draw(rng, 0.5)
    features = torch.tensor(rng.uniform(0.1, 0.9, (2, np.prod(model.mesh.image))))

    def overlap(*values):
        weights, statistics = dict(zip(first, values, strict=True)), design.first_statistics(THIRDS)
        dynamics = design.dynamics(weights, tensors(statistics), 0.1, False)
        dynamics.dt_p = 0.3  # Euler's rule for it is not differentiated
        final = dynamics.final(model.initial_state(model.mesh.pictures(features)))
        return final @ dynamics.readout(model.grid).T

    weights = [value.requires_grad_() for value in tensors(first).values()]
    assert torch.autograd.gradcheck(overlap, weights, atol=1e-8, fast_mode=True)
