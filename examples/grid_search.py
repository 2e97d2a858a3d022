"""Choose the reaction's degree by cross-validation, from a single noisy pair."""

from _cli import options
from sklearn.model_selection import GridSearchCV

from skrd import FCNNRegressor, equations, extract_patches
from skrd.datasets import make_snapshots

shape = (30, 30) if options(__doc__).small else (100, 100)
u0, u1 = make_snapshots(equations.sine(), shape=shape, dt=1e-4, noise=1e-6, random_state=0)
X, y = extract_patches(u0, u1)
model = FCNNRegressor(dx=0.01, dt=1e-4)
search = GridSearchCV(
    model, {"degree": [1, 3, 5, 7, 9]}, scoring="neg_root_mean_squared_error"
).fit(X, y)
for degree, score in zip(
    search.cv_results_["param_degree"], search.cv_results_["mean_test_score"], strict=True
):
    print(f"degree {degree}: error {-score:.1e}")
print(f"{search.best_estimator_.equation_:.4g}")
