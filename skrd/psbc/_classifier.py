"""The scikit-learn face of PSBC. Saved estimators name this module, so it must not move."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.model_selection import train_test_split
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from .._estimator import Estimator
from .._torch import resolve_device, to_tensor, unwrap
from .._validation import check_seed
from . import _design, _inference
from ._dynamics import Dynamics
from ._inputs import Mesh, Scaling, find_image_shape
from ._model import Architecture
from ._training import EarlyStopping, Schedule, Trainer, one_cycle, open_ended, paper_decay


class PSBCClassifier(ClassifierMixin, Estimator):
    """Classify samples by evolving them under a trained Allen-Cahn equation.

    The features, scaled into [0, 1], are the initial state U. Each step diffuses U and lets it
    react by ``u (1 - u) (u - w)``, whose thresholds w are learned. A phase P separates in the same
    way, and the class is read from the overlap of the two. This is Monteiro's Phase Separation
    Binary Classifier, extended to several channels and classes.

    Parameters
    ----------
    n_steps : int or "auto", default="auto"
        Time steps (layers). "auto" is 3 for images of more than two classes, and else 2.
    n_channels : int or "auto", default="auto"
        Copies of U that evolve side by side. "auto" is 16 for images and 12 for tables.
    n_partitions : int or "auto", default="auto"
        Weights for each step and channel, at most one a cell; a run of consecutive cells shares
        one. "auto" gives each cell its own P, and its own α too unless the samples are images.
    share_steps : int, default=1
        Consecutive steps that share their weights.
    epsilon : float, "learn" or "auto", default="auto"
        Diffusion strength. "learn" trains one for each step, channel and axis. "auto" does so
        for images, and gives tables no diffusion.
    boundary : {"neumann", "periodic"}, default="neumann"
        The boundary condition of diffusion.
    phase : {"subordinate", "scalar", "none"}, default="subordinate"
        One P for each partition, one P in all, or no phase (two classes only).
    basis : {"partition", "pca"}, default="partition"
        With "pca", α is a combination of the leading principal components.
    coupling : bool, default=True
        Let each channel's threshold depend on the other channels at the same cell.
    scheme : {"exponential", "euler"}, default="exponential"
        How the reaction is integrated: exactly for a fixed ``u - w``, or by the paper's Euler
        step with its rule for the time step.
    dt : float or "auto", default="auto"
        The time step of U, which for Euler's scheme is a cap. "auto" is 4 for images, 1 for
        tables, and the paper's 0.2 for Euler's scheme.
    image_shape : tuple, "auto" or None, default="auto"
        ``(height, width)`` or ``(height, width, colours)``. "auto" takes the shape of the samples,
        or a square if the features fill one and neighbours in it correlate. `None` is a 1-D chain.
    coarsen : int or "auto", default="auto"
        U lives on blocks of this many pixels a side. "auto" keeps an image's axes to 16 cells.
    center : bool, default=False
        Subtract the training mean from the features, as the paper does.
    loss : {"log", "squared"}, default="log"
        Cross-entropy, or the paper's squared error of the overlap S.
    l2_penalty : float, default=1.0
        With the log loss, the pull of P towards 1/2; like ``1 / C`` of `LogisticRegression`.
    max_shift : float, default=0.04
        In training, shift and stretch each image at random by up to this share of its size.
    learning_rate : float, default=0.02
        Adam's peak rate for all weights but β.
    phase_learning_rate : float or "auto", default="auto"
        The rate for β. "auto" is ``1.5 * learning_rate / n_steps``.
    schedule : {"one_cycle", "decay"}, default="one_cycle"
        The rates rise and then fall to zero, or shrink by 1% every five updates as in the paper.
    batch_size : int or "auto", default="auto"
        "auto" is 32 to 128, by the number of samples.
    max_iter : int or "auto", default="auto"
        Epochs. "auto" is 6 for two classes and 12 for more, or as many as a small set needs.
    early_stopping : bool, default=False
        Hold out samples, keep the epoch that classifies them best, and stop when none improves.
    validation_fraction : float, default=0.1
        The share that is held out.
    n_iter_no_change : int, default=10
        Epochs without improvement before stopping.
    class_weight : dict or "balanced", optional
        The weight of each class in the loss.
    warm_start : bool, default=False
        Start `fit` from the present weights.
    device : str or torch.device, optional
        By default CUDA when present, and else the CPU.
    compile : bool or "auto", default="auto"
        Whether to compile the reaction for training. "auto" does not: on a CPU it gains nothing.
    random_state : int or RandomState, optional
        Seeds the first weights, the order of the samples and their shifts.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels. Two classes share one output; more have one each.
    alpha_ : ndarray of shape (n_steps, n_channels, n_alphas)
        The thresholds of U.
    beta_ : ndarray of shape (n_steps, n_outputs, n_channels, n_phases)
        The thresholds of P.
    coupling_ : ndarray of shape (n_steps, n_channels, n_channels)
        Channel i has the threshold ``alpha_[step, i] + coupling_[step, i] @ U``.
    epsilon_ : ndarray of shape (n_steps, n_channels, 2)
        Diffusion along the rows' axis and the columns', in cells of the mesh.
    dt_u_, dt_p_ : float
        The time steps.
    gain_, intercept_ : float, ndarray of shape (n_outputs,)
        The decision function is ``gain_ * (S - 1/2) + intercept_``.
    phase_ : ndarray of shape (n_outputs, n_channels, n_phases)
        The final P.
    components_ : ndarray of shape (n_alphas, n_cells) or None
        The basis of α, with ``basis="pca"``.
    image_shape_, mesh_shape_ : tuple
        The images' shape, or `None`, and the grid that U lives on.
    n_weights_ : int
        How many numbers were trained.
    n_iter_, n_samples_seen_ : int
        Epochs run, and samples passed in, over all calls since the weights were drawn.
    loss_curve_, validation_scores_ : list of float
        The mean loss of each epoch and, with early stopping, the held-out accuracy after it.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skrd import PSBCClassifier
    >>> X, y = load_digits(n_class=2, return_X_y=True)
    >>> model = PSBCClassifier(max_iter=10, random_state=0).fit(X[:200], y[:200])
    >>> model.score(X[200:], y[200:]) > 0.97
    True
    >>> model.evolve(X[:5]).shape
    (5, 3, 16, 64)
    """

    alpha_: np.ndarray
    beta_: np.ndarray
    dt_u_: float
    dt_p_: float
    gain_: float
    _scaling: tuple[Any, ...]
    intercept_: np.ndarray

    def __init__(
        self,
        n_steps: int | str = "auto",
        *,
        n_channels: int | str = "auto",
        n_partitions: int | str = "auto",
        share_steps: int = 1,
        epsilon: float | str = "auto",
        boundary: str = "neumann",
        phase: str = "subordinate",
        basis: str = "partition",
        coupling: bool = True,
        scheme: str = "exponential",
        dt: float | str = "auto",
        image_shape: Sequence[int] | str | None = "auto",
        coarsen: int | str = "auto",
        center: bool = False,
        loss: str = "log",
        l2_penalty: float = 1.0,
        max_shift: float = 0.04,
        learning_rate: float = 0.02,
        phase_learning_rate: float | str = "auto",
        schedule: str = "one_cycle",
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        device: str | torch.device | None = None,
        compile: bool | str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_steps = n_steps
        self.n_channels = n_channels
        self.n_partitions = n_partitions
        self.share_steps = share_steps
        self.epsilon = epsilon
        self.boundary = boundary
        self.phase = phase
        self.basis = basis
        self.coupling = coupling
        self.scheme = scheme
        self.dt = dt
        self.image_shape = image_shape
        self.coarsen = coarsen
        self.center = center
        self.loss = loss
        self.l2_penalty = l2_penalty
        self.max_shift = max_shift
        self.learning_rate = learning_rate
        self.phase_learning_rate = phase_learning_rate
        self.schedule = schedule
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.device = device
        self.compile = compile
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Return an unfitted classifier set up as the published ones for MNIST's 784 pixels."""
        model = {
            "n_steps": 2,
            "n_channels": 1,
            "n_partitions": 196,
            "epsilon": 0.0,
            "scheme": "euler",
        }
        data = {"image_shape": None, "coarsen": 1, "center": True, "max_shift": 0.0}
        rates = {"learning_rate": 0.3, "phase_learning_rate": 0.003, "schedule": "decay"}
        training = {"loss": "squared", "batch_size": 32, "max_iter": 20, "early_stopping": True}
        return cls(**{**model, **data, **rates, **training, **overrides})

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on rows ``(n, n_features)`` or images ``(n, height, width[, colours])``."""
        is_new = not (self.warm_start and hasattr(self, "classes_"))
        with self._fitting(afresh=is_new):
            rng = check_seed(self.random_state)
            features, labels, trainer = self._prepare(X, y, None, is_new, rng)
            rows, held = np.arange(len(labels)), None
            if self.early_stopping:
                n_held = max(round(self.validation_fraction * len(rows)), len(self.classes_))
                rows, held = train_test_split(
                    rows, test_size=n_held, random_state=rng, stratify=labels
                )
            n_batches, start = -(-len(rows) // trainer.recipe.batch_size), trainer.adam.n_updates
            n_epochs = _design.choose_n_epochs(
                self.max_iter, n_batches, self.image_shape_ is not None, len(self.classes_)
            )
            rate = one_cycle(n_epochs * n_batches) if self.schedule == "one_cycle" else paper_decay
            self._train(
                trainer,
                features,
                labels,
                rows,
                held,
                n_epochs,
                lambda done: rate(done - start),
                rng,
            )
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Train for one epoch on these samples.

        The first call needs all the `classes`, and its samples fix the scale of the features.
        """
        is_new = not hasattr(self, "classes_")
        if is_new and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit cannot see the balance of the classes. Pass class_weight as a dict."
            )
        with self._fitting(afresh=is_new):
            rng = check_seed(self.random_state)
            features, labels, trainer = self._prepare(X, y, classes, is_new, rng)
            trainer.recipe.n_samples = self.n_samples_seen_
            rng = np.random.RandomState([rng.randint(2**31), trainer.adam.n_updates])
            rate = open_ended if self.schedule == "one_cycle" else paper_decay
            self._train(trainer, features, labels, np.arange(len(labels)), None, 1, rate, rng)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return a score for each class; for two classes, one that is positive for the second."""
        scores = self._scores(self._read(X))
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the label of each sample."""
        best = _best_class(self._scores(self._read(X)))
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class. With the squared loss these are the overlaps S."""
        scores = self._scores(self._read(X))
        if len(self.classes_) == 2:
            scores = np.c_[-scores, scores]
            return expit(scores) if self._loss == "log" else (scores + 0.5).clip(0, 1)
        return softmax(
            scores if self._loss == "log" else np.log((scores + 0.5).clip(1e-12)), axis=1
        )

    def evolve(self, X: ArrayLike) -> np.ndarray:
        """Return U at every step, shaped ``(n, n_steps + 1, n_channels, n_features)``.

        Step 0 is the scaled features. On a coarser mesh, later steps repeat a cell over its pixels.
        """
        features = self._read(X)
        return _inference.trajectory(*self._model(), Scaling(*self._scaling), features)

    @property
    def phase_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._model()[1].phase().numpy(force=True)

    def _read(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        rows, shape = _flatten(X)
        if len(shape) > 1 and self.image_shape_ not in (None, shape):
            raise ValueError(f"Expected images of shape {self.image_shape_}; got {shape}.")
        return validate_data(self, rows, reset=False)

    def _prepare(
        self, X: Any, y: Any, classes: ArrayLike | None, is_new: bool, rng: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray, Trainer]:
        """Return the features, the class numbers and a trainer, and set the model up if new."""
        rows, shape = _flatten(X)
        features, y = validate_data(self, rows, unwrap(y), reset=is_new)
        check_classification_targets(y)
        if is_new:
            self.classes_ = unique_labels(y if classes is None else unwrap(classes))
            if len(self.classes_) < 2:
                raise ValueError("PSBCClassifier needs at least 2 classes; got 1 class.")
            self.image_shape_ = find_image_shape(
                features, self.image_shape, shape or features.shape[1:]
            )
        declared = self.classes_ if classes is None else unique_labels(unwrap(classes))
        if not (np.isin(y, self.classes_).all() and np.array_equal(declared, self.classes_)):
            raise ValueError(f"The classes {self.classes_} cannot change; got {np.unique(y)}.")
        is_image = self.image_shape_ is not None
        structure = _design.choose_structure(
            self, features.shape[1], self.image_shape_, len(self.classes_)
        )
        recipe = _design.choose_recipe(self, self.classes_, y, is_image, structure["n_steps"])
        if is_new:
            self._initialize(structure, recipe.loss, features, rng)
        elif (structure, recipe.loss) != (self._structure, self._loss):
            raise ValueError(
                "The model's structure or loss has changed, so training cannot go on. "
                "Call fit without warm_start."
            )
        self.n_samples_seen_: int = len(y) + (0 if is_new else self.n_samples_seen_)
        trainer = Trainer(self._architecture(), recipe, self._training)
        return features, np.searchsorted(self.classes_, y), trainer

    def _initialize(
        self, structure: dict[str, Any], loss: str, features: np.ndarray, rng: np.random.RandomState
    ) -> None:
        mesh = Mesh(*structure["mesh"])
        scaling = Scaling.of(features, self.image_shape_ is not None, self.center)
        self._structure, self._loss, self._scaling = structure, loss, tuple(scaling)
        self.mesh_shape_, self.components_ = mesh.grid, None
        if self.basis == "pca":
            n_components = structure["n_alphas"]
            self.components_ = _design.principal_components(features, scaling, mesh, n_components)
        model = self._architecture()
        level = float(scaling(features[:: len(features) // 1000 + 1], model.device).mean())
        self._training = Trainer.new_state(model, loss, rng, level)
        self.n_weights_ = sum(value.size for value in self._training["weights"].values())
        self.loss_curve_: list[float] = []
        self.validation_scores_: list[float] = []

    def _train(
        self,
        trainer: Trainer,
        features: np.ndarray,
        labels: np.ndarray,
        rows: np.ndarray,
        held: np.ndarray | None,
        n_epochs: int,
        schedule: Schedule,
        rng: np.random.RandomState,
    ) -> None:
        scaling, device = Scaling(*self._scaling), trainer.architecture.device

        def held_out_accuracy(attributes: dict[str, Any]) -> float:
            self._assign(attributes)
            correct = _best_class(self._scores(features[held])) == labels[held]
            return float(np.average(correct, weights=trainer.recipe.class_weight[labels[held]]))

        def scaled(chosen: np.ndarray) -> torch.Tensor:
            return scaling(features[chosen], device)

        stopping = None if held is None else EarlyStopping(held_out_accuracy, self.n_iter_no_change)
        fitted, losses, scores = trainer.train(
            scaled, labels, rows, n_epochs, schedule, rng, stopping
        )
        self._assign(fitted)
        self.loss_curve_ = [*self.loss_curve_, *losses]
        self.validation_scores_ = [*self.validation_scores_, *scores]
        self.n_iter_ = len(self.loss_curve_)

    def _architecture(self) -> Architecture:
        device = resolve_device(self.device)
        components = (
            None if self.components_ is None else to_tensor(self.components_, np.float32, device)
        )
        fields = {**self._structure, "mesh": Mesh(*self._structure["mesh"])}
        return Architecture(**fields, components=components, device=device)

    def _model(self) -> tuple[Architecture, Dynamics]:
        """Build the equations from the public attributes, so that weights can be set by hand."""
        model = self._architecture()
        steps = {
            name: to_tensor(getattr(self, f"{name}_"), np.float32, model.device)
            for name in ("alpha", "beta", "coupling", "epsilon")
        }
        steps = {
            name: value
            for name, value in steps.items()
            if name == "alpha" or (value.numel() if name == "beta" else value.any())
        }
        return model, model.dynamics(steps, (float(self.dt_u_), float(self.dt_p_)))

    def _scores(self, features: np.ndarray) -> np.ndarray:
        overlap = _inference.overlap(*self._model(), Scaling(*self._scaling), features)
        return self.gain_ * overlap + self.intercept_


def _flatten(X: Any) -> tuple[Any, tuple[int, ...]]:
    """Return images as rows with their shape; anything else is left for scikit-learn to judge."""
    X = unwrap(X)
    if isinstance(X, list | tuple) or getattr(X, "ndim", 0) > 2:
        X = np.asarray(X)
        if X.ndim in (3, 4):
            return X.reshape(len(X), math.prod(X.shape[1:])), X.shape[1:]
    return X, ()


def _best_class(scores: np.ndarray) -> np.ndarray:
    return (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)
