"""The scikit-learn face of PSBC. Saved estimators name this module, so it must not move."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.model_selection import train_test_split
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from .._estimator import Estimator
from .._torch import default_modes, resolve_device, to_tensor, unwrap
from .._validation import check_sample_weight, check_seed
from . import _design, _inference, _stream
from ._layout import find_image_shape, has_colours_first
from ._losses import LOSSES
from ._migration import from_format_1
from ._model import Architecture
from ._module import PSBCModule
from ._samples import Samples, class_weights
from ._scaling import Scaling
from ._training import (
    EarlyStopping,
    Recipe,
    Run,
    Trainer,
    first_state,
    one_cycle,
    open_ended,
    paper_decay,
)
from ._weights import Coordinates, coordinates_for


class PSBCClassifier(ClassifierMixin, Estimator):
    """Classify samples by evolving them under a trained Allen-Cahn equation.

    The features, scaled into [0, 1], are the initial state U. Each step moves U by diffusion and
    drift, and lets it react by ``u (1 - u) (u - w)``, whose thresholds w are learned. A phase P
    follows the same reaction from 1/2, and the class is read from the overlap of the two. This is
    Monteiro's Phase Separation Binary Classifier, extended to several channels and classes.

    By default the transport is a learned stencil, onto a mesh that coarsens from step to step.
    Changing a parameter marked † selects the paper's: implicit diffusion on a fixed mesh.

    Parameters
    ----------
    n_steps : int or "auto", default="auto"
        Time steps (layers). "auto" is 2, or 3 for images and signals that have more than two
        classes or, with stencils, more than 32 cells along an axis.
    n_channels : int or "auto", default="auto"
        Copies of U that evolve side by side. "auto" is 64; on a fixed mesh, 16 for images and 12
        for tables.
    n_partitions : int or "auto", default="auto"
        † Weights for each step and channel, at most one a cell; a run of consecutive cells shares
        one. "auto" gives each cell its own P, and its own α too unless the samples are images.
    share_steps : int, default=1
        † Consecutive steps that share their weights.
    epsilon : float, "learn" or "auto", default="auto"
        † The strength of implicit diffusion. "learn" trains one for each step, channel and axis.
        On a fixed mesh, "auto" does so for images, and gives tables no diffusion.
    boundary : {"auto", "absorbing", "neumann", "reflect", "periodic"}, default="auto"
        What lies beyond an edge: zero (for stencils only), the edge cell, its neighbour (the
        paper's Neumann condition), or the other end. "auto" is "absorbing" for stencils, and
        "reflect" on a fixed mesh.
    phase : {"subordinate", "scalar", "none"}, default="subordinate"
        † One P for each partition, one P in all, or no phase (two classes only).
    basis : {"partition", "pca"}, default="partition"
        † With "pca", α is a combination of the leading principal components.
    coupling : bool, default=True
        † Let each channel's threshold depend on the other channels at the same cell.
    scheme : {"exponential", "euler"}, default="exponential"
        † How the reaction is integrated: exactly for a fixed ``u - w``, or by the paper's Euler
        step with its rule for the time step.
    dt : float or "auto", default="auto"
        The time step of U, which for Euler's scheme is a cap. "auto" is 4 for images and signals,
        1 for tables, and the paper's 0.2 for Euler's scheme.
    image_shape : tuple, "auto" or None, default="auto"
        ``(length,)`` for a signal, ``(height, width)``, or that with colours last or first.
        "auto" takes the shape of the samples, and finds square images and signals in plain rows.
        `None` is a table, which on a fixed mesh is a 1-D chain.
    coarsen : int or "auto", default="auto"
        † U lives on blocks of this many pixels a side. On a fixed mesh, "auto" keeps an image's
        axes to 16 cells.
    center : bool, default=False
        † Subtract the training mean from the features, as the paper does.
    loss : {"log", "squared"}, default="log"
        † Cross-entropy, or the paper's squared error of the overlap S.
    l2_penalty : float, default=1.0
        With the log loss, the pull of P towards 1/2, and for tables of the couplings towards
        none; like ``1 / C`` of `LogisticRegression`.
    max_shift : float, default=0.05
        In training, shift each image or signal at random by up to this share of its size, and
        stretch and shear an image in proportion.
    learning_rate : float, default=0.02
        The peak rate for all weights but β.
    phase_learning_rate : float or "auto", default="auto"
        The rate for β. "auto" is ``1.5 * learning_rate / n_steps``.
    schedule : {"one_cycle", "decay"}, default="one_cycle"
        The rates rise and then fall to zero, or shrink by 1% every five updates as in the paper.
    batch_size : int or "auto", default="auto"
        "auto" is 32 to 256, by the kind and the number of samples.
    max_iter : int or "auto", default="auto"
        Epochs. "auto" is 6 for images and signals and 20 for tables (on a fixed mesh, 6 for two
        classes and 12 for more), or as many as a small set needs.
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
        Whether to compile the reaction for training. "auto" does so for a fit that is long enough
        to repay it.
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
    stencils_ : list of ndarray of shape (n_distinct, n_sources, height, width)
        Each step's transport; empty on a fixed mesh. The first step's sources are the colours, or
        a table's columns. If a step has only `n_distinct` stencils, channel i is still a copy of
        channel ``i % n_distinct``, and its own α and coupling are not read.
    epsilon_ : ndarray of shape (n_steps, n_channels, 2)
        Implicit diffusion along the rows' axis and the columns', in cells of the mesh.
    dt_u_, dt_p_ : float
        The time steps.
    gain_, intercept_ : float, ndarray of shape (n_outputs,)
        The decision function is ``gain_ * (S - 1/2) + intercept_``.
    phase_ : ndarray of shape (n_outputs, n_channels, n_phases)
        The final P.
    components_ : ndarray of shape (n_alphas, n_cells) or None
        The basis of α, with ``basis="pca"``.
    image_shape_, mesh_shape_ : tuple
        The shape of an image or a signal, or `None`, and the grid that U ends on.
    n_weights_ : int
        How many numbers were trained.
    n_iter_, n_samples_seen_ : int
        Epochs run, and samples passed in, over all calls since the last new `fit`.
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
    (5, 3, 64, 64)
    """

    alpha_: np.ndarray
    beta_: np.ndarray
    coupling_: np.ndarray
    epsilon_: np.ndarray
    stencils_: list[np.ndarray]
    dt_u_: float
    dt_p_: float
    gain_: float
    intercept_: np.ndarray
    _held: _stream.Rows
    _weight_seen: float

    def __init__(
        self,
        n_steps: int | str = "auto",
        *,
        n_channels: int | str = "auto",
        n_partitions: int | str = "auto",
        share_steps: int = 1,
        epsilon: float | str = "auto",
        boundary: str = "auto",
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
        max_shift: float = 0.05,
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

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on rows ``(n, n_features)`` or images ``(n, height, width[, colours])``.

        A `sample_weight` of 2 gives the same model as passing that sample twice.
        """
        is_new = not (self.warm_start and hasattr(self, "classes_"))
        with self._fitting(afresh=is_new):
            params, rng = _design.checked(self.get_params()), check_seed(self.random_state)
            samples = Samples.distinct(*self._read_labelled(X, y, sample_weight, None, is_new))
            if is_new:
                self._initialize(params, samples, rng)
            samples, held_out = self._weighted(samples), None
            self._weight_seen += float(samples.weights.sum())
            self._held, self._is_settled = (), True
            evidence = max(samples.weights.sum(), len(samples.rows))
            if params["early_stopping"]:
                n = len(samples.rows)
                n_held = max(round(params["validation_fraction"] * n), len(self.classes_))
                parts = train_test_split(
                    np.arange(n), test_size=n_held, random_state=rng, stratify=samples.labels
                )
                samples, held_out = map(samples.take, parts)
            samples, coordinates = samples.levelled(), self._coordinates(params)
            recipe = _design.choose_recipe(params, coordinates, len(samples.rows))
            n_batches = -(-len(samples.rows) // recipe.batch_size)
            n_epochs = _design.choose_n_epochs(params, coordinates, n_batches)
            rate = one_cycle(n_epochs * n_batches) if self.schedule == "one_cycle" else paper_decay
            compile = _design.should_compile(params, coordinates, n_epochs * len(samples.rows))
            run = Run(samples, evidence, n_epochs, rate, compile)
            self._train(coordinates, recipe, run, rng, held_out)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on these samples. The first call needs all the `classes`.

        The layout and the scale of the features are settled once 128 samples have come. Until
        then, and while chunks are smaller than a batch, the estimator holds the latest samples.
        """
        is_new = not hasattr(self, "classes_")
        if is_new and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit cannot see the balance of the classes. Pass class_weight as a dict."
            )
        with self._fitting(afresh=is_new):
            params, rng = _design.checked(self.get_params()), check_seed(self.random_state)
            chunk = self._read_labelled(X, y, sample_weight, classes, is_new)
            held, n_new = self._held, len(chunk[0])
            self._weight_seen += float(self._weighted(Samples.distinct(*chunk)).weights.sum())
            is_short = not self._is_settled or n_new < _stream.MIN_BATCH
            pool = _stream.joined(held, chunk) if is_short else ()
            if not self._is_settled and _stream.n_distinct(pool) > _stream.n_distinct(held):
                chunk, held, n_new = pool, (), len(pool[0])
                self._initialize(params, Samples.distinct(*chunk), rng)
            self._is_settled |= self.n_samples_seen_ >= _stream.N_HELD
            is_needed = not self._is_settled or n_new < _stream.MIN_BATCH
            self._held = _stream.latest(pool) if is_needed else ()

            coordinates, n_updates = self._coordinates(params), self._training["n_updates"]
            rng = np.random.RandomState([rng.randint(2**31), n_updates])
            recipe = _design.choose_recipe(params, coordinates, n_new)
            size = min(recipe.batch_size, _stream.MIN_BATCH)
            chunk, novelty = _stream.filled(chunk, held, size, rng), min(n_new / size, 1)
            samples = self._weighted(Samples.distinct(*chunk))
            # A chunk of heavy samples counts for more than a chunk of light ones.
            usual = len(chunk[0]) * self._weight_seen / self.n_samples_seen_
            rate = open_ended if self.schedule == "one_cycle" else paper_decay
            run = Run(
                samples.levelled(samples.weights.sum() / (usual or 1)),
                evidence=max(self._weight_seen, self.n_samples_seen_),
                n_epochs=1,
                schedule=lambda done: rate(novelty * (n_updates + done)),
                compile=params["compile"] is True,
                novelty=novelty,
            )
            self._train(coordinates, recipe, run, rng, None)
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
        return LOSSES[self._loss].probabilities(scores)

    def evolve(self, X: ArrayLike) -> np.ndarray:
        """Return U at every step, shaped ``(n, n_steps + 1, n_channels, n_features)``.

        Step 0 is the scaled features. Later steps repeat each cell over the features in it.
        """
        features = self._read(X)
        return _inference.trajectory(self.to_torch(), features)

    def to_torch(self) -> PSBCModule:
        """Return a module that computes `decision_function` from a tensor of samples.

        It is differentiable in the samples and in its parameters, which are copies of `alpha_`,
        `beta_`, `coupling_`, `stencils_`, `epsilon_` and `intercept_`.
        """
        check_is_fitted(self)
        with default_modes():
            return PSBCModule(vars(self), resolve_device(self.device))

    @property
    def phase_(self) -> np.ndarray:
        with default_modes():
            return self.to_torch().dynamics().phase().numpy(force=True)

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        return from_format_1(state)

    def _read(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, self._rows(X)[0], reset=False)

    def _rows(self, X: Any) -> tuple[Any, tuple[int, ...]]:
        rows, shape = _flatten(X)
        if shape and (known := self._sample_shape or self.image_shape_) not in (None, shape):
            raise ValueError(f"Expected images of shape {known}; got {shape}.")
        return rows, shape

    def _read_labelled(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, is_new: bool
    ) -> _stream.Rows:
        """Return the features, class numbers and weights, and count them as seen."""
        rows, shape = _flatten(X) if is_new else self._rows(X)
        features, y = validate_data(self, rows, unwrap(y), reset=is_new)
        check_classification_targets(y)
        if is_new:
            self.classes_ = unique_labels(y if classes is None else unwrap(classes))
            if len(self.classes_) < 2:
                raise ValueError("PSBCClassifier needs at least 2 classes; got 1 class.")
            self._sample_shape, self._is_settled = shape, False
            self._held = ()
            self.n_samples_seen_, self._weight_seen = 0, 0.0
            self.loss_curve_: list[float] = []
            self.validation_scores_: list[float] = []
        declared = self.classes_ if classes is None else unique_labels(unwrap(classes))
        if not (np.isin(y, self.classes_).all() and np.array_equal(declared, self.classes_)):
            raise ValueError(f"The classes {self.classes_} cannot change; got {np.unique(y)}.")
        self.n_samples_seen_ += len(y)
        weights = check_sample_weight(sample_weight, len(y))
        return features, np.searchsorted(self.classes_, y), weights

    def _weighted(self, samples: Samples) -> Samples:
        of_class = class_weights(self.class_weight, self.classes_, samples)
        return samples._replace(weights=samples.weights * of_class[samples.labels])

    def _initialize(
        self, params: _design.Params, samples: Samples, rng: np.random.RandomState
    ) -> None:
        given = self._sample_shape or (self.n_features_in_,)
        self.image_shape_ = find_image_shape(samples, self.image_shape, given)
        self._colours_first = has_colours_first(self.image_shape_, self.image_shape)
        self._structure, self._loss = self._choose_structure(params), params["loss"]
        model = Architecture.of(self._structure)
        scaling = Scaling.of(
            samples,
            pixels=model.is_spatial,
            standardise=model.has_stencils and not model.is_spatial,
            center=params["center"],
        )
        self._scaling: tuple[Any, ...] = tuple(scaling)
        self.mesh_shape_, self.components_ = model.grid, None
        if params["basis"] == "pca":
            self.components_ = _design.principal_components(
                samples, scaling, model.mesh, model.n_alphas
            )
        self._training = first_state(
            coordinates_for(model), LOSSES[self._loss], self._weighted(samples), scaling, rng
        )
        self.n_weights_ = sum(value.size for value in self._training["weights"].values())

    def _choose_structure(self, params: _design.Params) -> dict[str, Any]:
        return _design.choose_structure(
            params, self.n_features_in_, self.image_shape_, self._colours_first, len(self.classes_)
        )

    def _coordinates(self, params: _design.Params) -> Coordinates:
        if (self._choose_structure(params), params["loss"]) != (self._structure, self._loss):
            raise ValueError(
                "The model's structure or loss has changed, so training cannot go on. "
                "Call fit without warm_start."
            )
        basis, device = self.components_, resolve_device(self.device)
        components = None if basis is None else to_tensor(basis, np.float32, device)
        return coordinates_for(Architecture.of(self._structure), components)

    def _train(
        self,
        coordinates: Coordinates,
        recipe: Recipe,
        run: Run,
        rng: np.random.RandomState,
        held_out: Samples | None,
    ) -> None:
        def accuracy(samples: Samples, attributes: dict[str, Any]) -> float:
            self._assign(attributes)
            best = _best_class(self._scores(samples.features[samples.rows]))
            return float(np.average(best == samples.labels, weights=samples.weights))

        stopping = None
        if held_out is not None:
            stopping = EarlyStopping(partial(accuracy, held_out), self.n_iter_no_change)
        scaling, device = Scaling(*self._scaling), resolve_device(self.device)
        trainer = Trainer(coordinates, recipe, scaling, self._training, device)
        fitted, losses, scores = trainer.train(run, rng, stopping)
        self._assign(fitted)
        self.loss_curve_ = [*self.loss_curve_, *losses]
        self.validation_scores_ = [*self.validation_scores_, *scores]
        self.n_iter_ = len(self.loss_curve_)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        return _inference.scores(self.to_torch(), features)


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
