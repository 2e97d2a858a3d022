"""The fitted attributes, the warnings and the summary say what the estimate holds."""

import pickle

import numpy as np
import pytest
import sklearn.exceptions
from estimates import answering, estimate, fitted
from reference import pair

from skrd import Equation, FCNNRegressor
from skrd.exceptions import BadFrameWarning, ConvergenceWarning, SkrdWarning

DATA = pair(12, 12)


def test_plain_coefficients_of_a_written_law_carry_its_errors():
    covariance = np.array([[1e-4, 0, 0], [0, 0.04, 0.03], [0, 0.03, 0.09]])
    law = estimate(
        "u_t = D Δu + r u (1 - u/K)", values={"D": 0.5, "r": 2, "K": 4}, covariance=covariance
    )
    model = fitted(law, *DATA)
    assert str(model.equation_) == "u_t = 0.5 Δu + 2 u - 0.5 u²"
    assert model.parameters_ == {"D": 0.5, "r": 2, "K": 4}
    assert model.parameters_stderr_ == pytest.approx({"D": 0.01, "r": 0.2, "K": 0.3})
    np.testing.assert_allclose(
        [model.diffusion_, model.diffusion_stderr_], [[[0.5] * 2], [[0.01] * 2]]
    )
    np.testing.assert_allclose(model.reaction_coef_, [[0, 2, -0.5]])
    slopes = np.array([0, -1 / 4, 2 / 16])
    errors = [[0, 0.2, np.sqrt(slopes @ covariance @ slopes)]]
    np.testing.assert_allclose(model.reaction_coef_stderr_, errors)
    assert (model.degree_, model.reaction_powers_.tolist()) == (2, [[0], [1], [2]])


def test_powers_about_a_centre_are_multiplied_out():
    text = "u_t = a ∇·((u - 300) ∇u) + b u_yy + c (u - 300)^2"
    model = fitted(estimate(text, [0.1, 0, 0.5], values={"a": 2, "b": 700, "c": 3}), *DATA)
    np.testing.assert_allclose(model.diffusion_coef_, [[[-600, 2], [100, 2]]])
    np.testing.assert_allclose(model.diffusion_stderr_, [[30, 30]])
    np.testing.assert_allclose(model.reaction_coef_, [[270000, -1800, 3]])
    np.testing.assert_allclose(model.reaction_coef_stderr_, [[45000, 300, 0.5]])


def test_dropped_terms_keep_an_error_and_other_kinds_are_no_part_of_them():
    unseen = [(1, "Δv", 0.3), (0, "1", 0.1), (1, "u v", 0.2), (0, "u^9", 1.0)]
    law = estimate("u_t = D Δu + r u_x + r Δv\nv_t = r v²", span=[[-1, -1], [1, 1]], unseen=unseen)
    model = fitted(law, *pair(2, 12, 12), n_species=2, diffusion_degree=1)
    assert model.diffusion_coef_.shape == (2, 2, 2)
    assert model.diffusion_.tolist() == [[0.1, 0.1], [0, 0]]
    assert model.diffusion_stderr_.tolist() == [[0, 0], [0.3, 0.3]]
    assert model.reaction_powers_.tolist() == [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]
    assert model.reaction_coef_.tolist() == [[0] * 6, [0, 0, 0, 0, 0, 0.05]]
    assert model.reaction_coef_stderr_.tolist() == [[0.1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0.2, 0]]


def test_an_unbounded_error_spoils_only_its_own_coefficient():
    model = fitted(estimate("u_t = D Δu + r u", [0.01, np.inf]), *DATA)
    assert model.diffusion_stderr_[0, 0] == pytest.approx(0.01)
    assert model.reaction_coef_stderr_.tolist() == [[0, np.inf]]
    assert "unbounded" in model.summary()


@pytest.mark.parametrize(("substeps", "weight"), [(4, 0.1), ("auto", 0.2)])
def test_the_stencil(substeps, weight):
    model = fitted(estimate("u_t = D Δu + r u", substeps=substeps), *DATA, dx=0.5)
    expected = [[0, weight, 0], [weight, 1 - 4 * weight, weight], [0, weight, 0]]
    np.testing.assert_allclose(model.stencil_, [expected])


def test_complaints_and_bad_frames_warn_at_the_callers_line():
    frames = [f"Frame {i} is blank." for i in range(12)]
    law = estimate(
        "u_t = D Δu + r u",
        complaints=[("ConvergenceWarning", "It stopped.")],
        omissions={"values": {}, "frames": frames},
    )
    with answering(law), pytest.warns(SkrdWarning) as caught:
        FCNNRegressor().fit(*DATA)
    assert [warning.category for warning in caught] == [BadFrameWarning, ConvergenceWarning]
    assert str(caught[0].message).endswith("Frame 9 is blank. summary() names 2 more.")
    assert {warning.filename for warning in caught} == {__file__}
    assert isinstance(caught[1].message, sklearn.exceptions.ConvergenceWarning)


def test_the_summary():
    law = estimate(
        "u_t = D Δu + r u",
        [1e-5, 0.01, 0.5],
        values={"D": 0.1, "r": 0.05, "h": 3},
        boundary={"x-": "u_n = -h u"},
        open_sides=["y+"],
        noise="white, of size 0.01",
        verdict="The residual is noise.",
        omissions={"values": {"outliers": 3}, "frames": []},
        alternatives=[("u_t = <script>&", 12.34)],
    )
    model = fitted(law, *DATA)
    summary = model.summary()
    assert repr(summary) == str(summary)
    assert summary.splitlines()[:5] == [
        "u_t = 0.1 Δu + 0.05 u",
        "",
        "Parameter  Estimate  Std. error  95% interval",
        "D          0.1       1e-05       0.0999804 to 0.10002",
        "r          0.05      0.01        0.0304 to 0.0696",
    ]
    for part in ("(3.0)", "explains y+", "size 0.01", "is noise", "3 values: outliers", "by 12.3"):
        assert part in summary
        assert part in summary._repr_html_()
    assert "<script>" not in summary._repr_html_()
    assert "&lt;script&gt;&amp;" in summary._repr_html_()
    assert model.alternatives_ == [("u_t = <script>&", 12.34)]


def test_a_source_is_a_term_and_is_saved():
    source = DATA[0]
    law = estimate("u_t = D Δu + r u + s", constants={"s": source}, source=source)
    model = pickle.loads(pickle.dumps(fitted(law, *DATA)))
    assert str(model.equation_) == str(Equation("u_t = 0.1 Δu + 0.05 u + s", s=source))
    np.testing.assert_array_equal(model.source_, source)
