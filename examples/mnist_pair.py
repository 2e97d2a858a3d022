"""Tell 4 from 9 in a pipeline, and draw the thresholds and a digit separating into phases."""

from _cli import mnist, options
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from skrd import PSBCClassifier
from skrd.plot import PhaseSeparationDisplay, WeightsDisplay

arguments = options(__doc__)
X, X_test, y, y_test = mnist(arguments.small, (4, 9))
classifier = PSBCClassifier(random_state=0, max_iter=3 if arguments.small else "auto")
pipeline = make_pipeline(MinMaxScaler(), classifier).fit(X, y)
print(f"4 v 9: {pipeline.score(X_test, y_test):.2%} with {classifier.n_weights_:,} weights")

WeightsDisplay.from_estimator(classifier).figure_.savefig(
    arguments.out / "classifier_weights.png", dpi=80
)
digit = pipeline[0].transform(X_test[:1])
PhaseSeparationDisplay.from_estimator(classifier, digit).figure_.savefig(
    arguments.out / "classifier_phases.png", dpi=80
)
