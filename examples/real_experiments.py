"""Fit laws of a known form to three real experiments. Needs SKRD_DATA."""

import warnings

from _cli import load, options

from skrd import FCNNRegressor
from skrd.exceptions import PoorFitWarning, UndeterminedWarning

RIVALS = [
    "u_t = D Δu + r u (1 - u/K)",  # Fisher
    "u_t = D ∇·((u/K) ∇u) + r u (1 - u/K)",  # porous Fisher
    "u_t = D Δu + r u (1 - (u/K)^b)",  # Richards
]

small = options(__doc__).small
for category in (PoorFitWarning, UndeterminedWarning):
    warnings.simplefilter("ignore", category)  # each summary gives the test of fit and the rivals

u, units = load("hot_wire_1d")
radial = FCNNRegressor(equation="u_t = D (u_xx + u_x/(x + 0.7))", ndim=1, **units)
print("Glycerol around a hot wire, from 0.7 mm out; D is known to be 0.0924 mm²/s")
print(radial.fit(u).summary())

u, units = load("scratch_assay_1d")
print("\nA scratch assay at three densities, fitted together; µm, hours and cells/µm²")
print(FCNNRegressor(equation=RIVALS, ndim=1, **units).fit(list(u)).summary())

if not small:
    u, units = load("tissue_expansion_2d")
    print("\nAn expanding tissue; µm, hours and cells/mm²")
    print(FCNNRegressor(equation=RIVALS, **units).fit(u).summary())
