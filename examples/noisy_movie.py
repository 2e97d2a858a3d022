"""Find a law, with error bars, in a movie that has noise in every frame and missing cells."""

import numpy as np
from _cli import options
from scipy.ndimage import gaussian_filter
from systems import with_noise

from skrd import Equation, FCNNRegressor, simulate
from skrd.plot import DiagnosticDisplay, ReactionDisplay

arguments = options(__doc__, draws=(0, "also count how often the 95% intervals hold the truth"))
rng = np.random.default_rng(0)
units = {"dx": 0.1, "dt": 0.2}
truth = Equation("u_t = 0.02 Δu + u - u³")
start = 2 * gaussian_filter(rng.normal(size=(32, 32) if arguments.small else (64, 64)), 3)
clean = simulate(truth, start, 20, save_every=1, **units)

movie = with_noise(clean, 0.05)
movie[rng.random(movie.shape) < 0.1] = np.nan
model = FCNNRegressor(nan_policy="omit", **units).fit(movie)
print(f"true:    {truth}\nlearned: {model.equation_:.4g}")
print(f"D = {model.diffusion_[0, 0]:.5f} ± {model.diffusion_stderr_[0, 0]:.5f}")

labels = ("mm", "h", "")
ReactionDisplay.from_estimator(model, truth=truth, units=labels).figure_.savefig(
    arguments.out / "reaction.png"
)
diagnosis = DiagnosticDisplay.from_estimator(model, movie, units=labels)
diagnosis.figure_.savefig(arguments.out / "diagnosis.png")

hits = []
for seed in range(arguments.draws):
    movie = with_noise(clean, 0.05, seed)
    model = FCNNRegressor(**units).fit(movie)
    errors = np.r_[model.diffusion_[0, 0], model.reaction_coef_[0, [1, 3]]] - [0.02, 1, -1]
    hits.append(
        abs(errors)
        < 1.96 * np.r_[model.diffusion_stderr_[0, 0], model.reaction_coef_stderr_[0, [1, 3]]]
    )
if hits:
    print(f"Coverage of D, u and u³ over {len(hits)} draws:", np.mean(hits, axis=0))
