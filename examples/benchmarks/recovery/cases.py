"""A case is a movie and its true law: a pure function of a kind of law and a seed."""

import itertools
import math
import zlib
from typing import NamedTuple

import numpy as np

from . import flaws
from .bases import Rod, Waves
from .laws import KINDS, Dice
from .solver import FIELDS, System, split

FIRST_SEED = {"design": 0, "unseen": 1_000_000}
MIN_SHARE = 0.05  # of a field's rate, that each term alone must give
MAX_UNRESOLVED = 0.002  # of a field's deviation, that may be finer than the grid
# By dimension: cells along an axis, the most frames, and cells in the start's smoothing length.
SIZES = {1: ((128, 256), 100, (3, 5)), 2: ((36, 48), 40, (2.6, 3.4)), 3: ((16, 20), 20, (2.3, 2.7))}


class Plan(NamedTuple):
    """What is known of a case before it is solved."""

    kind: str
    seed: int
    grid: tuple[int, ...]
    n_frames: int
    edges: str
    five_point: bool
    noise: float  # as a share of each species' standard deviation
    flaw: str


class Case(NamedTuple):
    plan: Plan
    u: np.ndarray  # (time, [species,] *grid), as recorded
    clean: np.ndarray  # the same frames, forwards in time, before noise and the sensor's flaws
    dx: float
    dt: float  # the median interval
    times: np.ndarray
    ndim: int
    n_species: int
    noise_kind: str
    terms: list[dict[str, float]]  # the true law, in the movie's units and in u - offset
    offset: float
    ends: list[tuple[float, ...]]  # of a rod: a (u - offset) + b u_n = c, as (a, b, c)

    @property
    def settings(self):
        """All that a fit is told."""
        return {"dx": self.dx, "dt": self.dt, "ndim": self.ndim, "n_species": self.n_species}


def seeds(part):
    """Yield the (kind, seed) of a part's cases without end, each kind in turn."""
    kinds = [name for name, kind in KINDS.items() if part == "unseen" or not kind.unseen]
    for seed in itertools.count(FIRST_SEED[part]):
        for name in kinds:
            yield name, seed


def _generator(kind, seed, stream):
    return np.random.default_rng([zlib.crc32(kind.encode()), seed, stream])


def _choose(rng, weights):
    return rng.choice(list(weights), p=np.divide([*weights.values()], sum(weights.values()))).item()


def _log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def plan(kind, seed):
    """Draw the sizes, the edges, the noise level and the flaw of a case."""
    rng, traits = _generator(kind, seed, 0), KINDS[kind]
    ndim = _choose(rng, {n: {1: 4, 2: 5, 3: 1}[n] for n in traits.ndims})
    edges = _choose(
        rng, {e: 3 if e == "rod" else 1 for e in traits.edges if e != "rod" or ndim == 1}
    )
    cells, max_frames, _ = SIZES[ndim]
    grid = rng.integers(*((48, 80) if edges == "rod" else cells), ndim, endpoint=True)
    frames = _choose(rng, {0: 15, 1: 15, 2: 70})
    n_frames = int(rng.integers(*[(2, 8), (9, 16), (17, max_frames)][frames], endpoint=True))
    levels = [0.0, _log_uniform(rng, 0.003, 0.05), rng.uniform(0.05, 0.2)]
    noise = levels[_choose(rng, {0: 12, 1: 68, 2: 20})]
    five_point = traits.group == "plain" and edges != "rod" and rng.random() < 0.25
    flaw = kind if traits.group == "flawed" else "none"
    if flaw == "none" and n_frames >= 9 and rng.random() < 0.44:
        flaw = _choose(rng, flaws.FLAWS)
    return Plan(kind, seed, tuple(grid.tolist()), n_frames, edges, five_point, noise, flaw)


def _rod_end(rng):
    """Draw a fixed value, a closed end, an inflow or a loss to the surroundings."""
    transfer = rng.uniform(0.2, 1)
    conditions = [
        (1.0, 0.0, rng.choice([0.0, rng.uniform(0.2, 1.2)]).item()),
        (0.0, 1.0, 0.0),
        (0.0, 1.0, rng.uniform(0.1, 0.5)),
        (transfer, 1.0, transfer * rng.uniform(0, 0.3)),
    ]
    return conditions[rng.integers(len(conditions))]


def _solve(setup, rng):
    """Draw laws until one is resolved and shows all its terms."""
    ndim = len(setup.grid)
    for attempt in range(20):
        dx = 1 / (rng.uniform(*SIZES[ndim][2]) * 1.05**attempt)
        ends = [_rod_end(rng), _rod_end(rng)] if setup.edges == "rod" else []
        periodic, finer = setup.edges == "periodic", 1.5 if ndim == 3 else 2
        basis = (
            Rod(*setup.grid, dx, ends)
            if ends
            else Waves(setup.grid, dx, periodic, setup.five_point, finer)
        )
        law = KINDS[setup.kind].draw(Dice(rng, basis))
        interval = law.duration / max(setup.n_frames - 1, law.min_intervals)
        # The lead lets the start adjust to the law and to the edges.
        times = law.duration / 50 + flaws.frame_times(setup.flaw, setup.n_frames, interval, rng)
        system = System(law.terms, basis, law.damping)
        frames = system.solve(np.stack(law.start), times, law.max_step, law.reaction)
        some = frames[:: math.ceil(len(frames) / 8)]
        unresolved = flaws.per_species(np.std, basis.unresolved(some))
        is_resolved = np.all(unresolved <= MAX_UNRESOLVED * flaws.per_species(np.std, some))
        if is_resolved and system.weakest_share(some) >= MIN_SHARE:
            return law, basis.sample(frames)[:, : KINDS[setup.kind].n_seen], times, dx, ends
    raise RuntimeError(f"No informative movie was found for {setup}.")


def _in_units(terms, length, time, values):
    """Return the law of a movie whose lengths, times and values are multiplied by these."""
    scale = dict.fromkeys(FIELDS, values[0]) | dict(zip(FIELDS, values, strict=False))

    def factor(term):
        operator = split(term)[0]
        order = 2 * operator.count("Δ") + sum(map(operator.count, "∇xyz"))
        return length**order / time / math.prod(scale.get(letter, 1) for letter in term)

    return [
        {term: float(weight * value * factor(term)) for term, weight in row.items()}
        for row, value in zip(terms, values, strict=False)
    ]


def make_case(kind, seed):
    """Return the case with this kind of law and this seed."""
    setup, rng = plan(kind, seed), _generator(kind, seed, 1)
    law, movie, times, dx, ends = _solve(setup, rng)
    movie = flaws.spoil_specimen(setup.flaw, movie, times, dx, law, rng)
    ndim, n_species = len(setup.grid), movie.shape[1]

    noise_kind = _choose(rng, {"white": 5, "poisson": 3 * (movie.min() >= 0), "correlated": 2})
    noise_kind = noise_kind if setup.noise else "none"
    decades = _choose(rng, {0: 3, 2: 6, 5: 1})
    length, time, value = (10 ** rng.uniform(-decades, decades, 3)).tolist()
    values = value * 10 ** (rng.uniform(-1, 1, n_species) * (decades > 0) * (n_species > 1))
    if noise_kind == "poisson":  # values are counts, as many as give the noise its level
        mean, variance = flaws.per_species(np.mean, movie), flaws.per_species(np.var, movie)
        values = np.ravel(mean / variance) / setup.noise**2
    has_offset = KINDS[kind].offset and noise_kind != "poisson" and rng.random() < 0.3
    offset = float(values[0] * _log_uniform(rng, 0.1, 30)) if has_offset else 0.0

    clean = movie * values.reshape(-1, *[1] * ndim) + offset
    u = flaws.add_noise(clean.copy(), noise_kind, setup.noise, rng)
    for frame in np.flatnonzero(np.diff(times) == 0):  # a repeated frame repeats its noise
        u[frame + 1] = u[frame]
    u = flaws.spoil_recording(setup.flaw, u, rng)
    species = 0 if n_species == 1 else slice(None)
    return Case(
        plan=setup,
        u=u[:, species],
        clean=clean[:, species],
        dx=dx * length,
        dt=float(np.median(np.diff(times)) * time),
        times=times * time,
        ndim=ndim,
        n_species=n_species,
        noise_kind=noise_kind,
        terms=_in_units(law.terms, length, time, values),
        offset=offset,
        ends=[(a, b * length, float(c * values[0])) for a, b, c in ends],
    )
