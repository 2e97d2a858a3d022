"""The PSBC paper's study on 0 v 1: diffusion, the boundary, and the number of partitions."""

from _cli import mnist, options
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from skrd import PSBCClassifier

small = options(__doc__).small
X, _, y, _ = mnist(small, (0, 1))
grids = [
    {"epsilon": [0.25] if small else [0.0, 0.25, 1.0, 4.0], "boundary": ["reflect", "periodic"]},
    {"n_partitions": [49] if small else [1, 7, 28, 49, 98, 196, 392, 784]},
]
model = PSBCClassifier.from_paper(max_iter=1 if small else 5, random_state=0)
split = ShuffleSplit(1, test_size=0.2, random_state=0)
results = (
    GridSearchCV(model, grids, cv=split, refit=False, n_jobs=1 if small else -1)
    .fit(X, y)
    .cv_results_
)
for setting, score in zip(results["params"], results["mean_test_score"], strict=True):
    print(f"{score:.2%} on held-out training digits with {setting}")
