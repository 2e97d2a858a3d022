"""``python -m skrd``: learn a law from one pair, forecast a star, and classify two digits."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skrd import FCNNRegressor, PSBCClassifier, equations
from skrd.datasets import make_initial_condition, make_snapshots


def main() -> None:
    from skrd.plot import RolloutDisplay  # only this needs the `plot` extra

    truth = equations.allen_cahn()
    u0, u1 = make_snapshots(truth, dx=0.01, dt=1e-5, random_state=0)
    model = FCNNRegressor(dx=0.01, dt=1e-5).fit(u0, u1)
    print("Learned from one pair:", model.equation_)

    display = RolloutDisplay.from_estimator(
        model, make_initial_condition("star"), 1000, truth=truth
    )
    display.figure_.savefig("star.png", dpi=90)
    print(f"Saved star.png; the largest error is {abs(display.forecast - display.truth).max():.0e}")

    X, y = load_digits(return_X_y=True)
    pair = (y == 4) | (y == 9)
    X_train, X_test, y_train, y_test = train_test_split(X[pair], y[pair], random_state=0)
    classifier = PSBCClassifier(random_state=0).fit(X_train, y_train)
    print(f"Digits 4 v 9: {classifier.score(X_test, y_test):.1%} correct")


if __name__ == "__main__":
    main()
