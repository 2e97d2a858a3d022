"""The paper's open question: a model from a known equation, with no observed u1.

A physics-informed loss asks that a step of the model obey the equation. For an explicit scheme
that step can simply be computed, so any random field gives a training pair.
"""

import numpy as np
from _cli import options

from skrd import Equation, FCNNRegressor, simulate
from skrd.datasets import make_initial_condition
from skrd.metrics import relative_l2_error

options(__doc__)
law = Equation("u_t = 0.1 Δu + 40 sin(pi u)")
units = {"dx": 0.01, "dt": 1e-5}
probe = np.random.default_rng(0).uniform(-1, 1, (100, 100))  # covers the values to be forecast
model = FCNNRegressor(**units).fit(probe, simulate(law, probe, substeps=1, **units))

torus = make_initial_condition("torus")
truth = simulate(law, torus, 1000, substeps=1, **units)
error = relative_l2_error(truth, model.predict(torus, 1000))
print(f"A polynomial of degree {model.degree_} forecasts the torus with an error of {error:.0e}")
