"""The scikit-learn face of FCNN. Saved estimators name this module, so it must not move."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._estimator import Estimator
from .._threads import GRAIN, one_thread_if
from .._torch import default_modes
from .._validation import check_integer, check_option, check_sample_weight, check_seed
from ..pde import Equation, as_fields, check_mask, squeeze_frames
from ._contract import Estimate, Settings
from ._deviation import deviation, fitted_roughness
from ._errors import Errors
from ._fitting import fit_adam, fit_law, fit_more
from ._forecast import Forecaster
from ._migration import from_format_1
from ._parameters import LEARNING_RATE, check_number, check_settings
from ._report import fitted_attributes, warn_about, warn_about_start
from ._summary import Summary
from .data import (
    Labels,
    Layout,
    Reader,
    Snapshots,
    check_values,
    is_interval,
    spans_of,
    survey,
    times_after,
)

DESCRIPTION = ("dx", "dt", "ndim", "grid_shape", "n_species", "mask", "nan_policy")
FEW_VALUES = 2**20  # in small frames; a fit of no more was no quicker on two threads than on one


class FCNNRegressor(RegressorMixin, Estimator):
    """Learn a law from a movie or from pairs of snapshots, and forecast with it.

    The law is found among reaction, diffusion and transport terms, or has the form that
    `equation` gives. One explicit five-point step of it is the network of Kim and Choi's FCNN.

    Parameters
    ----------
    degree : int or "auto", default="auto"
        Highest power in the reaction, at most 30.
    terms : {"auto", "reaction-diffusion"}, default="auto"
        Search every kind of term, or only diffusion and a polynomial reaction.
    diffusion_degree : int or "auto", default="auto"
        Highest power in D(u), at most 4.
    sparse : bool, default=True
        Drop terms that the data do not support, and tie the axes' diffusion when they agree.
    equation : str or list of str, optional
        A law whose unknown names are the parameters to fit, such as
        ``"u_t = D Δu + r u (1 - u/K)"``; or rival laws, of which the best is kept.
    constants : dict, optional
        Fixed numbers, or arrays on the grid, for names in `equation`.
    start : dict, optional
        First guesses of its parameters. An ordinary fit needs none.
    bounds : dict, optional
        ``(low, high)`` for any of its parameters, with `None` for no limit.
    dx : float or sequence of float, optional
        The cell size, or one for each axis. By default from xarray's coordinates, and else 1.
    dt : float or timedelta, optional
        The time between snapshots, and the step of a forecast. By default the median interval
        of `times` or of xarray's coordinate, and else 1.
    boundary : str, sequence or dict, default="auto"
        As for `simulate`, where "auto" may stand for all sides or for some. A condition may hold
        parameters to fit, as ``{"x": "u_n = -h u"}`` does.
    mask : array-like of bool, optional
        True inside the domain, whose walls have no flux. Cells outside may hold anything, and are
        NaN in a forecast.
    ndim : int, optional
        Space dimensions, 1 to 3. By default 2, or what `grid_shape` or xarray's names show.
    grid_shape : tuple of int, optional
        Set it when each row of a 2-D `X` is a flattened field.
    n_species : int, default=1
        Coupled fields, on the axis just before the grid axes.
    substeps : int or "auto", default="auto"
        Euler steps inside one snapshot interval. "auto" takes time to be continuous, unless the
        data shows the steps that made it.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", cells that are NaN count as not observed.
    solver : {"auto", "adam"}, default="auto"
        Least squares, or the paper's training of one explicit step.
    learning_rate : float, default=0.01
        Adam's step size.
    max_iter : int, default=10000
        The most epochs of Adam, or rounds of Gauss-Newton.
    tol : float, default=1e-24
        The fit stops once the mean squared error, with the data scaled to [-1, 1], is below this.
    n_jobs : int, optional
        Workers, through joblib, for the passes over a large movie.
    device : str or torch.device, optional
        Where forecasts and Adam run. By default CUDA when present, and else the CPU.
    compile : bool or "auto", default="auto"
        Whether to compile the step for forecasts. "auto" does so when the job repays it.
    random_state : int or RandomState, optional
        Seeds Adam's start and its held-out cells. All else is deterministic.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    equation_ : Equation
        The law, in the units of `dx` and `dt` like all the coefficients below.
    parameters_, parameters_stderr_ : dict of float
        Every coefficient and its standard error, by its name in `equation` or by its term's text.
    covariance_ : ndarray of shape (n_parameters, n_parameters)
        Their covariance, in that order. It is NaN for Adam.
    alternatives_ : list of (str, float)
        The runners-up, each with how much worse it scored.
    source_ : ndarray or None
        A source field that is fixed in time, if the data needs one.
    boundary_, substeps_, space_order_
        The values with which `simulate` reproduces `predict`.
    diffusion_, diffusion_stderr_ : ndarray of shape (n_species, ndim)
        The constant part of each species' own D, and its standard error.
    diffusion_coef_ : ndarray of shape (n_species, ndim, n_powers)
        All coefficients of a polynomial D, by rising power.
    reaction_powers_ : ndarray of shape (n_terms, n_species)
        The exponents of each polynomial reaction term, like ``PolynomialFeatures.powers_``.
    reaction_coef_, reaction_coef_stderr_ : ndarray of shape (n_species, n_terms)
        Their coefficients and standard errors. A term that was dropped is 0, and has the error
        that it would have had.
    degree_ : int
        The highest of those powers.
    stencil_ : ndarray of shape (n_species, 3, ..., 3)
        The kernel of one sub-step of constant diffusion, or in continuous time of the longest
        stable one. It sums to 1.
    dx_, dt_ : ndarray of shape (ndim,), float
        The cell sizes, and the step of a forecast.
    unexplained_ : float
        The share of the squared change between snapshots, after averaging, that the law leaves.
    data_range_ : ndarray of shape (n_species, 2)
        The lowest and highest value fitted.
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

    # With metadata routing on, a search hands `times` to both without being asked.
    __metadata_request__fit: ClassVar = {"times": True}
    __metadata_request__score: ClassVar = {"times": True}

    boundary_: Any
    substeps_: int | str
    space_order_: int | str
    diffusion_: np.ndarray
    data_range_: np.ndarray
    dx_: np.ndarray
    dt_: float
    _estimate: dict[str, Any]
    _trusted_range: np.ndarray

    def __init__(
        self,
        degree: int | str = "auto",
        *,
        terms: str = "auto",
        diffusion_degree: int | str = "auto",
        sparse: bool = True,
        equation: str | Sequence[str] | None = None,
        constants: Mapping[str, ArrayLike] | None = None,
        start: Mapping[str, float] | None = None,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        dx: float | Sequence[float] | None = None,
        dt: Any = None,
        boundary: str | Sequence[str] | Mapping[str, str] = "auto",
        mask: ArrayLike | None = None,
        ndim: int | None = None,
        grid_shape: Sequence[int] | None = None,
        n_species: int = 1,
        substeps: int | str = "auto",
        nan_policy: str = "raise",
        solver: str = "auto",
        learning_rate: float = LEARNING_RATE,
        max_iter: int = 10_000,
        tol: float = 1e-24,
        n_jobs: int | None = None,
        device: str | torch.device | None = None,
        compile: bool | str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.degree = degree
        self.terms = terms
        self.diffusion_degree = diffusion_degree
        self.sparse = sparse
        self.equation = equation
        self.constants = constants
        self.start = start
        self.bounds = bounds
        self.dx = dx
        self.dt = dt
        self.boundary = boundary
        self.mask = mask
        self.ndim = ndim
        self.grid_shape = grid_shape
        self.n_species = n_species
        self.substeps = substeps
        self.nan_policy = nan_policy
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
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
        y: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
    ) -> Self:
        """Learn the law of a movie, or the law that takes `X` to `y`.

        Parameters
        ----------
        X : array-like or list of array-like
            Without `y`, a movie ``(n_frames, [n_species,] *grid)`` or a list of movies of any
            sizes. With `y`, the earlier snapshots: fields ``([n,] [n_species,] *grid)``, flattened
            rows ``(n, n_cells)`` with `grid_shape`, or patches ``(n, [n_species,] *window)``.
        y : array-like, optional
            The later snapshots, shaped like `X`; for patches, each centre cell's next value.
        X_val, y_val : array-like, optional
            Data on which ``solver="adam"`` picks its best epoch. By default a tenth of the cells.
        times : array-like, optional
            The time of each frame, or one such array for each movie. With `y` it is ``(n, 2)``:
            the time of each `X` and of its `y`. Dates and durations are read as seconds.
        """
        with self._fitting(afresh=True):
            reader = self._reader(is_fitted=False)
            snapshots = self._read(reader, X, y, times)
            settings = check_settings(vars(self), snapshots, reader)
            if (X_val is not None and self.solver != "adam") or (
                X_val is None and y_val is not None
            ):
                raise ValueError("X_val is for solver='adam' only, and y_val goes with X_val.")
            held = None if X_val is None else self._read(reader, X_val, y_val, None)
            with one_thread_if(_is_small(snapshots)):
                if self.solver == "adam":
                    rng = check_seed(self.random_state)
                    estimate = fit_adam(snapshots, held, settings, rng, float(self.learning_rate))
                else:
                    estimate = fit_law(snapshots, settings)
            self._store(estimate, settings, snapshots, reader)
        return self

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike | None = None, *, times: ArrayLike | None = None
    ) -> Self:
        """Add data to a least-squares fit of one explicit step for each interval.

        The result is that of `fit` on all the data so far, as long as that data is one step.
        """
        is_first = not hasattr(self, "degree_")
        with self._fitting(afresh=is_first):
            reader = self._reader(is_fitted=not is_first)
            snapshots = self._read(reader, X, y, times)
            settings = check_settings(vars(self), snapshots, reader)
            state = None if is_first else self._estimate["state"]
            is_one_step = self.solver != "adam" and (settings.substeps or 1) == 1
            if not is_one_step or settings.equations or state == {}:
                raise ValueError(
                    "partial_fit extends only a least-squares fit of one explicit step, not one "
                    "by Adam, of an equation, or through sub-steps. Use fit, which streams over "
                    "memory maps."
                )
            interval = reader.dt or (snapshots.dt if is_first else self.dt_)
            if not (snapshots.is_even and is_interval(snapshots.dt, interval)):
                raise ValueError(f"partial_fit needs every interval of times to be {interval:g}.")
            with one_thread_if(_is_small(snapshots)):
                estimate = fit_more(snapshots, settings, state, getattr(self, "boundary_", None))
            self._store(estimate, settings, snapshots, reader)
        return self

    def predict(
        self, X: ArrayLike, n_steps: int = 1, *, return_std: bool = False, t0: float = 0.0
    ) -> Any:
        """Forecast `n_steps` intervals of `dt_` ahead, in the layout that `fit` took.

        Parameters
        ----------
        X : array-like
            The snapshots to start from.
        n_steps : int, default=1
            How many intervals to advance.
        return_std : bool, default=False
            Also return the standard deviation of the forecast about the true field. It covers the
            errors of the parameters and the noise in `X`, but not a wrong form of law.
        t0 : float, default=0.0
            The time of `X`, for a law or a boundary condition that holds ``t``.

        Returns
        -------
        mean : ndarray
            The forecast; with `return_std`, a tuple of that and its standard deviation.
        """
        reader, t0 = self._reader(is_fitted=True), check_number(t0, "t0")
        layout, (array, restore) = Layout(*self._layout), reader.arrange(X, "X")
        self._check_features(reader, X, reset=False)
        fields = layout.read(np.asarray(array))
        if layout.kind == "patches" and n_steps != 1:
            raise ValueError("Patches determine one step only. Use rollout to forecast fields.")
        fields, forecaster = self._start_from(layout.stencils(fields))
        results = [forecaster.run(fields, t0, n_steps=n_steps)[:, 0]]
        if check_option(return_std, "return_std", (True, False)):
            with default_modes():
                std = deviation(forecaster, fields, self._roughness, t0, n_steps)
            results.append(std.astype(results[0].dtype))
        results = [restore(layout.write(result, array.shape)) for result in results]
        return tuple(results) if return_std else results[0]

    def rollout(
        self,
        X: ArrayLike,
        n_steps: int = 1,
        save_every: int = 1,
        *,
        times: ArrayLike | None = None,
        t0: float = 0.0,
    ) -> np.ndarray:
        """Forecast a movie from fields ``([n,] [n_species,] *grid)``.

        The frames are `X`, every `save_every`-th step, and step `n_steps`; or else those at
        `times`. `X` is at the time `t0`, or at the first date if `times` holds dates. Time is the
        first axis for one field, and the second for a batch.
        """
        array, restore = self._reader(is_fitted=True).arrange(X, "X", batch_first=True)
        layout, t0 = Layout(*self._layout), check_number(t0, "t0")
        fields, is_batch = as_fields(np.asarray(array), layout.n_species, layout.ndim, "X")
        fields, forecaster = self._start_from(fields)
        if times is None:
            every = check_integer(save_every, "save_every")
            frames = forecaster.run(fields, t0, n_steps=n_steps, save_every=every)
        elif (n_steps, save_every) != (1, 1):
            raise ValueError("times takes the place of n_steps and save_every. Leave those out.")
        else:
            frames = forecaster.run_to(fields, times_after(times, t0), t0)
        movie = np.moveaxis(squeeze_frames(frames, is_batch, True), int(is_batch), 0)
        return np.moveaxis(restore(movie), 0, int(is_batch))

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
    ) -> float:
        """Return R² of the forecast of each next frame, over all cells and averaged over species.

        The data is as for `fit`, and `sample_weight` has one weight for each interval.
        """
        errors = self._errors(X, y, times)
        return errors.r2(check_sample_weight(sample_weight, len(errors.misfit), "interval"))

    def summary(self) -> Summary:
        """Return the law, its intervals, the noise, the test of fit, omissions and runners-up.

        The result is text, and shows as tables in a notebook.
        """
        check_is_fitted(self)
        return Summary.of(Estimate(**self._estimate))

    @property
    def equation_(self) -> Equation:
        return self._forecaster().law

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # a table is no neighbourhood of a field
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        return tags

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        return from_format_1(state)

    def _reader(self, is_fitted: bool) -> Reader:
        """Return a reader of new data, which after a fit must lie as the fitted data did."""
        reader = Reader(**{name: getattr(self, name) for name in DESCRIPTION})
        if is_fitted:
            check_is_fitted(self)
            reader.layout, reader.labels = Layout(*self._layout), Labels(*self._labels)
            reader.usual_dt = self.dt_
        return reader

    def _read(self, reader: Reader, X: Any, y: Any, times: Any) -> Snapshots:
        is_first = reader.layout is None
        if not is_first and y is not None:
            self._check_features(reader, X, reset=False)
        snapshots = reader.read(X, y, times)
        if is_first and y is not None:
            self._check_features(reader, X, reset=True)
        return snapshots

    def _check_features(self, reader: Reader, X: Any, reset: bool) -> None:
        """Keep scikit-learn's record of the columns of rows and patches."""
        if reader.layout and reader.layout.kind != "fields":
            table = X if hasattr(X, "columns") else reader.arrange(X, "X")[0]
            if table.ndim > 1:
                validate_data(self, table, reset=reset, skip_check_array=True)

    def _store(
        self, estimate: Estimate, settings: Settings, snapshots: Snapshots, reader: Reader
    ) -> None:
        dt = reader.dt or snapshots.dt
        if not isinstance(estimate.substeps, str) and not is_interval(snapshots.dt, dt):
            estimate = replace(estimate, substeps=math.ceil(estimate.substeps * dt / snapshots.dt))
        self._assign(fitted_attributes(estimate, settings, snapshots.dx, dt))
        self._layout: tuple[Any, ...] = tuple(reader.layout or ())
        self._labels: tuple[Any, ...] = tuple(reader.labels)
        self._mask, self._roughness = snapshots.mask, fitted_roughness(estimate, snapshots)
        self._is_even = snapshots.is_even and bool(is_interval(snapshots.dt, dt))
        warn_about(estimate)

    def _forecaster(self) -> Forecaster:
        check_is_fitted(self)
        grid = {"dx": self.dx_, "dt": self.dt_, "mask": self._mask}
        engine = {"device": self.device, "compile": self.compile, "verbose": self.verbose}
        return Forecaster(Estimate(**self._estimate), grid | engine)

    def _start_from(self, fields: np.ndarray) -> tuple[np.ndarray, Forecaster]:
        """Return fields without gaps and what runs them, and warn of what cannot be trusted."""
        forecaster, mask = self._forecaster(), self._mask
        inside = fields if mask is None else fields[..., check_mask(mask, fields.shape[2:])]
        span, has_nan = survey(inside)
        check_values(span, has_nan, "X", self.nan_policy)
        warn_about_start(forecaster.estimate, self._trusted_range, span)
        return forecaster.without_gaps(fields), forecaster

    def _errors(self, X: Any, y: Any, times: Any, n_steps: int = 1) -> Errors:
        """Return the errors of forecasts from each frame to that `n_steps` later."""
        snapshots = self._read(self._reader(is_fitted=True), X, y, times)
        forecaster, layout = self._forecaster(), Layout(*self._layout)
        is_placeless = y is not None and forecaster.depends_on_time
        if not snapshots.has_times and (is_placeless or not self._is_even):
            raise ValueError(
                "A score needs times, since the fitted intervals were not all dt_ or the law "
                "holds t. In a search or cross-validation, scikit-learn passes times to the score "
                "only after sklearn.set_config(enable_metadata_routing=True)."
            )
        if not (hops := list(snapshots.hops(n_steps))):
            raise ValueError(
                f"Scoring {n_steps} steps needs that many consecutive pairs of a movie "
                "(y[i] equal to X[i + 1]). Split it without shuffling, or lower n_steps."
            )
        span = survey(*(before for before, *_ in hops))[0]
        check_values(span, False, "X", self.nan_policy)
        warn_about_start(forecaster.estimate, self._trusted_range, span)

        def forecast(fields: np.ndarray, bounds: np.ndarray) -> np.ndarray:
            start = forecaster.without_gaps(layout.stencils(np.asarray(fields)))
            return layout.centers(forecaster.hindcast(start, bounds))

        return Errors.of(
            (np.asarray(after[part]), forecast(before[part], bounds[part]))
            for before, after, bounds in hops
            for part in spans_of(before.shape)
        )


def _is_small(snapshots: Snapshots) -> bool:
    shapes = [before.shape for before, *_ in snapshots.hops()]
    has_small_frames = all(math.prod(shape[1:]) <= GRAIN for shape in shapes)
    return has_small_frames and sum(map(math.prod, shapes)) <= FEW_VALUES
