"""The scikit-learn face of FCNN. Saved estimators name this module, so it must not move."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from .._compile import COMPILE_OPTIONS
from .._estimator import Estimator
from .._torch import as_array, resolve_device
from .._validation import (
    check_integer,
    check_option,
    check_real,
    check_seed,
    check_shape,
    check_spacing,
    check_verbose,
    is_keyword,
)
from ..exceptions import ExtrapolationWarning
from ..pde import MAX_SUBSTEPS, Equation, Scheme, as_fields, check_boundary, forecast
from ._adam import fit_adam
from ._fitting import fit_least_squares, fit_more, with_boundary
from ._layout import Layout, detect_layout
from ._missing import fill_fields
from ._one_step import Regression
from ._pairs import Pairs, check_values, survey
from ._report import fitted_attributes, warn_about
from ._settings import MAX_DEGREE, Estimate, Settings


class FCNNRegressor(RegressorMixin, Estimator):
    """Learn a reaction-diffusion law from pairs of snapshots, and forecast with it.

    The law is ``u_t = ∇·(D(u)∇u) + f(u)`` with polynomial D and f. It is run by the explicit
    five-point scheme, which is the network of Kim and Choi's FCNN.

    Parameters
    ----------
    degree : int or "auto", default="auto"
        Highest power in the reaction, at most 30.
    sparse : bool, default=True
        Drop terms that the data do not support, and tie the axes' diffusion when they agree.
    dx : float or sequence of float, default=1.0
        The cell size, or one for each axis.
    dt : float, default=1.0
        The time between snapshots.
    boundary : {"auto", "neumann", "reflect", "periodic", "dirichlet"} or sequence, default="auto"
        The boundary condition, or one for each axis. The ghost cell is the edge cell for
        "neumann" and the second cell for "reflect"; with "dirichlet" edge cells keep their value.
    ndim : int, optional
        Space dimensions, 1 to 3. By default 2, or the length of `grid_shape`.
    grid_shape : tuple of int, optional
        Set it when each row of a 2-D `X` is a flattened field.
    n_species : int, default=1
        Coupled fields, on the axis just before the grid axes.
    substeps : int or "auto", default="auto"
        Time steps inside one snapshot interval.
    diffusion_degree : int, default=0
        Degree of D(u), at most 4.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", cells that are NaN count as not observed.
    solver : {"auto", "adam"}, default="auto"
        Least squares, or the paper's training of one explicit step with all its terms.
    learning_rate : float, default=0.01
        Adam's step size.
    max_iter : int, default=10000
        The most epochs that Adam runs.
    tol : float, default=1e-24
        Adam stops once the mean squared error, with the data scaled to [-1, 1], is below this.
    device : str or torch.device, optional
        Where to step in time. By default CUDA when present, and else the CPU.
    compile : bool or "auto", default="auto"
        Whether to compile the step for forecasts. "auto" does so when the job repays it.
    random_state : int or RandomState, optional
        Seeds Adam's start and its held-out cells. Least squares is deterministic.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    equation_ : Equation
        The law, in the units of `dx` and `dt` like all the coefficients below.
    diffusion_, diffusion_stderr_ : ndarray of shape (n_species, ndim)
        The constant part of D, and its standard error.
    diffusion_coef_ : ndarray of shape (n_species, ndim, diffusion_degree + 1)
        All coefficients of D, by rising power.
    reaction_powers_ : ndarray of shape (n_terms, n_species)
        The exponents of each reaction term, like ``PolynomialFeatures.powers_``.
    reaction_coef_, reaction_coef_stderr_ : ndarray of shape (n_species, n_terms)
        Their coefficients and standard errors. Both are 0 for a term that was dropped.
    stencil_ : ndarray of shape (n_species, 3, ..., 3)
        The kernel of one sub-step of constant diffusion. It sums to 1.
    degree_, substeps_ : int
        The values in use.
    boundary_ : str or tuple of str
        The boundary in use; a tuple if the axes differ.
    dx_, dt_ : ndarray of shape (ndim,), float
        The cell sizes and the interval of the fit.
    unexplained_ : float
        The share of the squared change between snapshots, after averaging, that the law leaves.
    data_range_ : ndarray of shape (n_species, 2)
        The lowest and highest value seen.
    n_iter_ : int
        Adam epochs or Gauss-Newton rounds.

    Examples
    --------
    >>> from skrd import FCNNRegressor, equations
    >>> from skrd.datasets import make_initial_condition, make_snapshots
    >>> u0, u1 = make_snapshots(equations.allen_cahn(), dt=1e-5, random_state=0)
    >>> model = FCNNRegressor(dx=0.01, dt=1e-5).fit(u0, u1)
    >>> print(model.equation_)
    u_t = Δu + 6944 u - 6944 u³
    >>> model.rollout(make_initial_condition("star"), n_steps=1000, save_every=100).shape
    (11, 100, 100)
    """

    boundary_: str | tuple[str, ...]
    substeps_: int
    diffusion_: np.ndarray
    data_range_: np.ndarray
    dx_: np.ndarray
    dt_: float
    _law: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    _trusted_range: np.ndarray

    def __init__(
        self,
        degree: int | str = "auto",
        *,
        sparse: bool = True,
        dx: float | Sequence[float] = 1.0,
        dt: float = 1.0,
        boundary: str | Sequence[str] = "auto",
        ndim: int | None = None,
        grid_shape: Sequence[int] | None = None,
        n_species: int = 1,
        substeps: int | str = "auto",
        diffusion_degree: int = 0,
        nan_policy: str = "raise",
        solver: str = "auto",
        learning_rate: float = 0.01,
        max_iter: int = 10_000,
        tol: float = 1e-24,
        device: str | torch.device | None = None,
        compile: bool | str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.degree = degree
        self.sparse = sparse
        self.dx = dx
        self.dt = dt
        self.boundary = boundary
        self.ndim = ndim
        self.grid_shape = grid_shape
        self.n_species = n_species
        self.substeps = substeps
        self.diffusion_degree = diffusion_degree
        self.nan_policy = nan_policy
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.compile = compile
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Return an unfitted regressor set up as published; its sine and tanh take ``degree=9``."""
        paper = {"degree": 3, "sparse": False, "boundary": "neumann", "substeps": 1}
        units = {"dx": 0.01, "dt": 0.1 / 101**2}
        return cls(**{**paper, **units, "solver": "adam", **overrides})

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Learn the law that takes `X` to `y`.

        Parameters
        ----------
        X : array-like
            The earlier snapshots: fields ``([n,] [n_species,] *grid)``, flattened rows
            ``(n, n_cells)`` with `grid_shape`, or patches ``(n, [n_species,] *window)``.
        y : array-like
            The later snapshots, shaped like `X`; for patches, each centre cell's next value.
        X_val, y_val : array-like, optional
            Pairs on which ``solver="adam"`` picks its best epoch. By default a tenth of the cells.
        """
        with self._fitting(afresh=True):
            pairs = self._read_pairs(X, y, reset=True)
            settings, regression = self._settings(pairs), None
            if self.solver == "adam":
                held = None if X_val is None else self._read_pairs(X_val, y_val, reset=False)
                rng = check_seed(self.random_state)
                estimate = fit_adam(
                    pairs, held, settings, rng, self.learning_rate, self.max_iter, self.tol
                )
                estimate = with_boundary(estimate, pairs, settings)
            else:
                estimate, regression = fit_least_squares(pairs, settings)
            self._store(estimate, regression, pairs.span, settings)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add pairs to a least-squares fit of one explicit step for each interval.

        The result is that of `fit` on all the data so far, as long as that data is one step.
        """
        is_first = not hasattr(self, "degree_")
        with self._fitting(afresh=is_first):
            pairs = self._read_pairs(X, y, reset=is_first)
            settings = self._settings(pairs)
            if (
                self.solver == "adam"
                or (settings.substeps or 1) > 1
                or not (is_first or self._seen)
            ):
                raise ValueError(
                    "partial_fit extends only a least-squares fit of one explicit step, not one "
                    "by Adam or through sub-steps. Use fit, which streams over memory maps."
                )
            earlier = None if is_first else Regression.from_state(self._seen)
            boundary = None if is_first else check_boundary(self.boundary_, len(settings.dx))
            estimate, regression = fit_more(pairs, settings, earlier, boundary)
            self._store(estimate, regression, regression.span, settings)
        return self

    def predict(self, X: ArrayLike, n_steps: int = 1) -> np.ndarray:
        """Forecast `n_steps` snapshot intervals ahead, in the layout that `fit` took."""
        check_is_fitted(self)
        layout, array = Layout(*self._layout), as_array(X, "X")
        if layout.kind != "fields" and array.ndim > 1:
            validate_data(
                self, X if hasattr(X, "columns") else array, reset=False, skip_check_array=True
            )
        fields = layout.read(array)
        if layout.kind != "patches":
            return self._forecast(fields, True, n_steps, None).reshape(array.shape)
        if n_steps != 1:
            raise ValueError("Patches determine one step only. Use rollout to forecast fields.")
        centers = self._forecast(layout.stencils(fields), True, 1, None)
        return centers.reshape(*centers.shape[: -layout.ndim], -1)[..., 3**layout.ndim // 2].copy()

    def rollout(self, X: ArrayLike, n_steps: int = 1, save_every: int = 1) -> np.ndarray:
        """Forecast a movie from fields ``([n,] [n_species,] *grid)``.

        The frames are `X`, every `save_every`-th step, and step `n_steps`. Time is the first
        axis for one field, and the second for a batch.
        """
        check_is_fitted(self)
        layout = Layout(*self._layout)
        fields, is_batch = as_fields(as_array(X, "X"), layout.n_species, layout.ndim, "X")
        return self._forecast(fields, is_batch, n_steps, check_integer(save_every, "save_every"))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² of the forecast over all cells, averaged over the species."""
        predicted, true = self.predict(X), as_array(y, "y")
        layout = Layout(*self._layout)
        if true.shape != predicted.shape and (true.size, layout.kind) != (
            len(predicted),
            "patches",
        ):
            raise ValueError(f"Expected y in the layout {predicted.shape}; got {true.shape}.")
        n_samples = len(predicted if layout.kind == "patches" else layout.read(predicted))
        true, predicted = (
            array.reshape(n_samples, layout.n_species, -1).swapaxes(1, 2).astype(float)
            for array in (true, predicted)
        )
        check_values(*survey(true.swapaxes(1, 2)), "y", self.nan_policy)
        seen = ~np.isnan(true).any(axis=2)
        weights = np.reshape(1.0 if sample_weight is None else sample_weight, (-1, 1)) * seen
        return float(r2_score(true[seen], predicted[seen], sample_weight=weights[seen]))

    @property
    def equation_(self) -> Equation:
        check_is_fitted(self)
        return Equation.from_coefficients(*self._law)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # a table is no neighbourhood of a field
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        return tags

    def _read_pairs(self, X: Any, y: Any, reset: bool) -> Pairs:
        n_species = check_integer(self.n_species, "n_species")
        ndim = None if self.ndim is None else check_integer(self.ndim, "ndim", maximum=3)
        grid = None if self.grid_shape is None else check_shape(self.grid_shape, "grid_shape")
        if y is None:
            raise ValueError("FCNNRegressor requires y to be passed, but the target y is None.")
        before, after = as_array(X, "X"), as_array(y, "y")
        if before.size == 0:
            validate_data(self, before, allow_nd=True)  # scikit-learn's own words for this
        if after.shape == (*before.shape[:1], 1) != before.shape and n_species == 1:
            after = column_or_1d(after, warn=True)
        if reset:
            self._layout: tuple[Any, ...] = tuple(
                detect_layout(before, after, ndim, grid, n_species)
            )
        layout = Layout(*self._layout)
        if layout.kind != "fields":
            validate_data(
                self, X if hasattr(X, "columns") else before, reset=reset, skip_check_array=True
            )
        pairs = layout.pairs(before, after)
        check_values(
            *pairs.survey, "X or y", check_option(self.nan_policy, "nan_policy", ("raise", "omit"))
        )
        return pairs

    def _settings(self, pairs: Pairs) -> Settings:
        check_option(self.compile, "compile", COMPILE_OPTIONS)
        check_option(self.solver, "solver", ("auto", "adam"))
        check_seed(self.random_state)
        check_real(self.dt, "dt")
        check_real(self.learning_rate, "learning_rate")
        check_real(self.tol, "tol", allow_zero=True)
        check_integer(self.max_iter, "max_iter")
        substeps = (
            None
            if is_keyword(self.substeps)
            else check_integer(self.substeps, "substeps", 1, MAX_SUBSTEPS)
        )
        if (substeps or 1) > 1 and (pairs.is_patches or self.solver == "adam"):
            raise ValueError(f"Patches and solver='adam' fit one step; got substeps={substeps}.")
        ndim = len(pairs.grid)
        return Settings(
            degree=None
            if is_keyword(self.degree)
            else check_integer(self.degree, "degree", 0, MAX_DEGREE),
            sparse=check_option(self.sparse, "sparse", (True, False)),
            dx=check_spacing(self.dx, ndim),
            boundary=check_boundary(self.boundary, ndim, "auto"),
            substeps=substeps,
            diffusion_degree=check_integer(self.diffusion_degree, "diffusion_degree", 0, 4),
            device=resolve_device(self.device),
            verbose=check_verbose(self.verbose),
        )

    def _store(
        self,
        estimate: Estimate,
        regression: Regression | None,
        span: np.ndarray,
        settings: Settings,
    ) -> None:
        self._assign(
            fitted_attributes(estimate, span, settings.dx, float(self.dt), settings.degree)
        )
        self._seen: dict[str, Any] = regression.to_state() if regression else {}
        warn_about(estimate)

    def _forecast(
        self, fields: np.ndarray, is_batch: bool, n_steps: int, save_every: int | None
    ) -> np.ndarray:
        span, has_nan = survey(fields)
        check_values(span, has_nan, "X", self.nan_policy)
        low, high = self._trusted_range
        if (outside := (span[0] < low) | (span[1] > high)).any():
            s = int(outside.argmax())
            warnings.warn(
                f"X ranges over [{span[0, s]:.4g}, {span[1, s]:.4g}], but the fitted reaction can "
                f"be trusted only on [{low[s]:.4g}, {high[s]:.4g}]. Fit on data that covers X.",
                ExtrapolationWarning,
                stacklevel=3,
            )
        boundary = check_boundary(self.boundary_, len(self.dx_))
        scheme = Scheme.discretize(self.equation_, self.dx_, self.dt_, boundary, self.substeps_)
        fields = fill_fields(fields) if has_nan else fields
        return forecast(
            scheme, fields, is_batch, n_steps, save_every, self.device, self.compile, self.verbose
        )
