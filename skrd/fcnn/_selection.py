"""Choice of the degree and of the terms, from a least-squares problem reduced to a small one.

A term must lower the residual by more than noise would. On simulated data that is not enough:
the residual is then discretisation error, and almost any term takes a bite out of it. So the term
must also matter to the dynamics, or else remove most of the residual that is left.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ._basis import Basis
from ._linalg import r_factor
from ._settings import Settings

DECISIVE_RATIO = 4.0
DEGREE_COST = 0.5  # in terms, so that of two equally short laws the lower degree wins
SHIFT_COST = 0.5  # of writing the law in powers of (u - c)


@dataclass
class System:
    """Minimise ``‖target - matrix @ x‖²``, where x is the flattened weights and then any extras.

    Extra columns model errors of the scheme. They compete with the terms, but are not in the law.
    """

    basis: Basis
    matrix: np.ndarray
    target: np.ndarray
    n_rows: int
    n_samples: float  # how many of the rows are independent
    floor: float  # a gain in the squared residual below this means nothing
    relevant: float = 0.0  # a gain above this matters to the dynamics
    rank_tolerance: float = 1e-12
    misfit: float = 0.0  # the part of the least residual that is not noise
    is_rough: bool = False  # no law is true, so choose for forecasts (AIC) and not for truth (BIC)
    extra_limits: tuple[float, ...] = ()  # beyond these, an extra is no error of the scheme


class Model(NamedTuple):
    complexity: float
    rss: float
    basis: Basis
    directions: np.ndarray  # maps `coef` to the flattened weights in `basis`, then the extras
    coef: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        flat = self.directions[: math.prod(self.basis.shape)] @ self.coef
        return flat.reshape(self.basis.shape)

    @property
    def extras(self) -> np.ndarray:
        return (self.directions @ self.coef)[math.prod(self.basis.shape) :]

    @property
    def support(self) -> np.ndarray:
        """The directions of the law's own terms."""
        directions = self.directions[: math.prod(self.basis.shape)]
        return directions[:, directions.any(axis=0)]

    def with_positive_diffusion(self) -> "Model":
        """Return the law with any negative constant of diffusion set to zero."""
        negative = np.zeros(self.basis.shape, bool)
        constants = self.basis.diffusion_constants
        negative[:, constants] = self.weights[:, constants] < 0
        culprits = self.directions[: negative.size][negative.ravel()].any(axis=0)
        return self._replace(coef=np.where(culprits, 0.0, self.coef))

    @property
    def degree(self) -> int:
        return self.basis.degree_of(self.weights)


def select(system: System, settings: Settings) -> tuple[Model, list[str]]:
    """Return the simplest law that no other clearly beats, and what the data cannot show."""
    search = _Search(system, settings)
    degree = search.dense_degree()
    if not settings.sparse:
        basis = system.basis.with_origin(search.origins(degree)[-1])
        return next(search.path(basis, degree)), search.undetermined()
    degrees = {degree}
    if not search.is_exact(degree):
        # A short law of higher degree can beat every full polynomial of a lower one.
        degrees |= set(range(min(max(degree, 3), 7, search.top_degree) + 1))
    models = [
        model
        for degree in sorted(degrees)
        for origin in search.origins(degree)
        for model in search.path(system.basis.with_origin(origin), degree)
    ]
    models.sort(key=lambda model: (model.complexity, model.rss))
    complexity, rss = np.array([(model.complexity, model.rss) for model in models]).T
    return models[search.simplest(rss, complexity, complexity)], search.undetermined()


class _Search:
    def __init__(self, system: System, settings: Settings) -> None:
        self.system, self.settings = system, settings
        basis = system.basis
        self.n_weights = math.prod(basis.shape)
        self.n_extras = system.matrix.shape[1] - self.n_weights
        # The degree of each column; -1 for diffusion and -2 for the extras.
        row = np.r_[np.full(basis.n_diffusion, -1), basis.powers.sum(axis=1)]
        self.levels = np.r_[np.tile(row, basis.n_species), np.full(self.n_extras, -2)]
        order = np.argsort(np.where(self.levels == -2, 1.5, self.levels), kind="stable")
        order = order[_independent(system.matrix[:, order], system.rank_tolerance)]
        self.usable = np.isin(np.arange(len(self.levels)), order)

        order = order[np.argsort(self.levels[order], kind="stable")]
        r = r_factor(np.c_[system.matrix[:, order], system.target])
        tails = np.r_[np.cumsum(r[::-1, -1] ** 2)[::-1], 0.0]
        self.sizes = np.searchsorted(self.levels[order], np.arange(basis.degree + 1), "right")
        self.top_degree = basis.degree
        if settings.degree is None:
            affordable = np.count_nonzero(self.sizes <= system.n_rows / 4)
            self.top_degree = min(max(int(affordable) - 1, 2), basis.degree)
        sizes = self.sizes[: self.top_degree + 1]
        freedom = max(system.n_samples - sizes[-1], system.n_samples / 2, 1)
        # BIC, with a charge for the number of candidates; or else AIC.
        penalty = max(math.log(max(system.n_samples, 1)), 4) + math.log(max(len(order), 1))
        penalty = 2 if system.is_rough else penalty
        self.threshold = max(penalty * tails[sizes[-1]] / freedom, system.floor)
        if settings.degree is None:
            # Where no polynomial fits, as in most experiments, higher powers only bend to the
            # misfit and forecast worse. Beyond logistic growth, a degree must remove half of it.
            worthwhile = 1 + np.flatnonzero(-np.diff(tails[sizes]) > system.misfit / 2)
            self.top_degree = min(int(worthwhile.max(initial=2)), self.top_degree)
        self.sizes = sizes[: self.top_degree + 1]
        self.dense_rss = tails[self.sizes]

    def simplest(self, rss: np.ndarray, sizes: np.ndarray, steps: np.ndarray) -> int:
        """Of models in order of size, return the first that no larger one is worth replacing."""
        gain, extra = rss[:, None] - rss, steps - steps[:, None]
        significant = gain > self.threshold * (sizes - sizes[:, None])
        decisive = rss[:, None] > rss * DECISIVE_RATIO ** np.minimum(extra, 8)
        beaten = (extra > 0) & significant & (decisive | (gain > self.system.relevant * extra))
        return int(np.argmin(beaten.any(axis=1)))

    def dense_degree(self) -> int:
        if self.settings.degree is not None and not self.settings.sparse:
            return self.settings.degree
        degree = self.simplest(self.dense_rss, self.sizes, np.arange(len(self.sizes)))
        # Euler's error of a linear law has the shape of the law, and can hide the need for it.
        return max(degree, min(self.n_extras, self.top_degree, 1))

    def is_exact(self, degree: int) -> bool:
        return bool(self.dense_rss[degree] <= 100 * self.system.floor)

    def origins(self, degree: int) -> list[np.ndarray]:
        """Return the points to expand about: zero, and the middle of data that lies far from it."""
        basis = self.system.basis
        offset = np.abs(basis.origin / basis.scale).max()
        middle, zero = basis.round_origin(), np.zeros(basis.n_species)
        if not middle.any() or (offset <= 2 and degree <= 5):
            return [zero]
        return [middle] if (2.4 * (1 + 2 * offset)) ** degree > 1e13 else [middle, zero]

    def undetermined(self) -> list[str]:
        asked = min(self.top_degree, 3 if self.settings.degree is None else self.settings.degree)
        missing = self.levels[~self.usable & (self.levels >= -1) & (self.levels <= asked)]
        names = ["the diffusion"] if (missing == -1).any() else []
        if (missing >= 0).any():
            names.append(f"reaction terms of degree {missing[missing >= 0].min()} and above")
        return names

    def path(self, basis: Basis, degree: int) -> Iterator[Model]:
        """Yield ever shorter laws, by backward elimination with swaps."""
        system = self.system
        matrix = system.matrix.copy()
        matrix[:, : self.n_weights] = matrix[:, : self.n_weights] @ basis.conversion(system.basis)
        identity, offered = np.eye(len(self.levels)), self.usable & (self.levels <= degree)
        directions = identity[:, offered]
        if self.settings.sparse and system.is_rough and not basis.origin.any():
            # A source that works from nothing fills empty space, so it too must be decisive.
            without = identity[:, offered & (self.levels != 0)]
            if self._rss(matrix @ without) - self._rss(matrix @ directions) < system.misfit / 2:
                directions = without
        if self.settings.sparse:
            directions = self._tie_axes(matrix, directions)
        columns = matrix @ directions
        norms = np.linalg.norm(columns, axis=0)
        columns, directions = columns / norms, directions / norms
        places = np.argmax(directions != 0, axis=0)
        levels = self.levels[places]
        active, allowed = list(range(len(places))), np.ones(len(places), bool)
        shift_cost = SHIFT_COST * basis.origin.any()
        while True:
            q, r = np.linalg.qr(columns[:, active])
            inverse = np.linalg.inv(r)
            coef = np.linalg.solve(r, q.T @ system.target)
            residual = system.target - columns[:, active] @ coef
            complexity = len(active) + DEGREE_COST * levels[active].max(initial=0) + shift_cost
            model = Model(complexity, residual @ residual, basis, directions[:, active], coef)
            if (place := self._unphysical(model)) is not None:
                culprit = next(j for j in active if directions[place, j])
                allowed[culprit] = False
                active.remove(culprit)
                continue
            yield model
            if not active:
                return
            lengths = np.linalg.norm(inverse, axis=1)
            losses = coef / lengths
            spare = [j for j in np.flatnonzero(allowed).tolist() if j not in active]
            if spare and model.rss > 100 * system.floor:
                within = q.T @ columns[:, spare]
                outside = columns[:, spare] - q @ within
                overlap = inverse @ within / lengths[:, None]
                reach = (outside**2).sum(axis=0) + overlap**2 + 1e-20
                gains = (residual @ outside + overlap * losses[:, None]) ** 2 / reach
                gains -= losses[:, None] ** 2
                out, into = divmod(int(np.argmax(gains)), len(spare))
                if gains[out, into] > 0.1 * self.threshold + 1e-3 * model.rss:
                    active[out], allowed[spare[into]] = spare[into], False  # once, so no cycles
                    continue
            del active[np.argmin(np.abs(losses))]

    def _rss(self, columns: np.ndarray) -> float:
        r = r_factor(np.c_[columns, self.system.target])
        return float(np.sum(r[columns.shape[1] :, -1] ** 2))

    def _tie_axes(self, matrix: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Give a species one diffusivity for all axes, unless the data tells them apart."""
        basis = self.system.basis
        if basis.ndim == 1:
            return directions

        per_axis = np.kron(1 / self.settings.dx[:, None] ** 2, np.eye(basis.diffusion_degree + 1))
        for s in range(basis.n_species):
            rows = slice(s * basis.shape[1], s * basis.shape[1] + basis.n_diffusion)
            own = directions[rows].any(axis=0)
            shared = np.zeros((len(directions), per_axis.shape[1]))
            powers = directions[rows].any(axis=1).reshape(basis.ndim, -1).any(axis=0)
            shared[rows] = per_axis * powers
            tied = np.c_[shared[:, powers], directions[:, ~own]]
            sizes = np.array([tied.shape[1], directions.shape[1]])
            rss = np.array([self._rss(matrix @ tied), self._rss(matrix @ directions)])
            if self.simplest(rss, sizes, sizes) == 0:
                directions = tied
        return directions

    def _unphysical(self, model: Model) -> int | None:
        """Return the place of an extra that is too large, or a weight that makes D negative."""
        if len(beyond := np.flatnonzero(np.abs(model.extras) > self.system.extra_limits)):
            return self.n_weights + int(beyond[0])
        basis, data = model.basis, self.system.basis
        diffusion = basis.split(model.weights)[0]
        bad = np.zeros(basis.shape, bool)
        marks = basis.split(bad)[0].copy()
        marks[..., 0] = diffusion[..., 0] < 0
        if basis.diffusion_degree and not marks.any():
            points = ((data.origin - basis.origin) / basis.scale)[:, None] + np.linspace(-1, 1, 9)
            values = diffusion @ points[:, None] ** np.arange(diffusion.shape[2])[:, None]
            # Slightly below zero is noise at the edge of the range, and the stepper cuts it off.
            marks = (values.min(axis=2) < -0.25 * values.max(axis=2))[..., None] & (diffusion != 0)
        bad[:, : basis.n_diffusion] = marks.reshape(basis.n_species, -1)
        return int(np.flatnonzero(bad)[-1]) if bad.any() else None


def _independent(columns: np.ndarray, tolerance: float) -> list[int]:
    """Return the columns that the ones before them do not span."""
    norms = np.linalg.norm(columns, axis=0)
    kept = np.flatnonzero(norms).tolist()
    while True:
        diagonal = np.abs(np.diag(r_factor(columns[:, kept])))
        weak = np.flatnonzero(diagonal <= tolerance * norms[kept[: len(diagonal)]])
        if not len(weak):
            return kept[: len(diagonal)]
        del kept[weak[0]]
