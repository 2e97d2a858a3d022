"""Tables 2, 3 and 4 of the FCNN paper, with the published errors in brackets."""

import numpy as np
from _cli import options

from skrd import FCNNRegressor, equations, simulate
from skrd.datasets import INITIAL_CONDITIONS, make_initial_condition, make_snapshots
from skrd.metrics import relative_l2_error

UNITS = {"dx": 0.01, "dt": 0.1 / 101**2}
EULER = {**UNITS, "substeps": 1}  # the paper takes its own explicit steps for the truth
# Table 2 (random), then Table 3 (the five shapes).
PUBLISHED = {
    "heat": (8.4e-5, 3.4e-5, 4.4e-5, 1.1e-5, 1.1e-4, 4.9e-5),
    "fisher": (4.0e-5, 8.7e-4, 7.2e-4, 1.9e-4, 1.3e-4, 3.7e-5),
    "allen_cahn": (1.3e-6, 2.6e-7, 2.7e-7, 2.3e-7, 2.0e-7, 1.9e-7),
    "sine": (7.0e-5, 3.7e-4, 2.2e-4, 9.5e-5, 7.5e-5, 4.1e-5),
    "tanh": (1.9e-4, 1.8e-3, 1.4e-3, 6.3e-4, 2.5e-5, 2.9e-5),
}
TABLE_4 = {1e-6: 9.1e-5, 1e-4: 3.3e-4, 1e-2: 1.4e-1}

small = options(__doc__).small
random_fields = np.array(
    [make_initial_condition(random_state=100 + i) for i in range(1 if small else 100)]
)


def mean_error(model, starts, truths):
    return np.mean(
        [relative_l2_error(*ends) for ends in zip(truths, model.predict(starts, 1000), strict=True)]
    )


print("Relative error after 1000 steps:", *INITIAL_CONDITIONS, "from_paper (random)", sep=" | ")
for name, published in list(PUBLISHED.items())[: 2 if small else None]:
    law = getattr(equations, name)()
    u0, u1 = make_snapshots(law, 2, random_state=0)
    model = FCNNRegressor(**UNITS).fit(u0[0], u1[0])
    shapes = [make_initial_condition(kind, random_state=0)[None] for kind in INITIAL_CONDITIONS[1:]]
    cases = [(starts, simulate(law, starts, 1000, **EULER)) for starts in [random_fields, *shapes]]
    cells = [
        f"{mean_error(model, *case):.0e} ({paper:.1e})"
        for case, paper in zip(cases, published, strict=True)
    ]
    adam = FCNNRegressor.from_paper(degree=9 if name in ("sine", "tanh") else 3, random_state=0)
    adam.fit(u0[0], u1[0], X_val=u0[1], y_val=u1[1])
    print(name, *cells, f"{mean_error(adam, *cases[0]):.0e}", sep=" | ")

print("\nAllen-Cahn with noise on u1, median over the draws")
law = equations.allen_cahn()
truths = simulate(law, random_fields, 1000, **EULER)
for noise, paper in TABLE_4.items():
    pairs = [
        make_snapshots(law, noise=noise, random_state=seed) for seed in range(2 if small else 10)
    ]
    errors = [
        mean_error(FCNNRegressor(**UNITS).fit(*pair), random_fields, truths) for pair in pairs
    ]
    print(f"{noise:g} | {np.median(errors):.1e} ({paper:.1e})")
