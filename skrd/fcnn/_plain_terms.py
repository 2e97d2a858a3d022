"""The diffusion and the polynomial reaction of any law, in plain powers of the species.

Each coefficient is a fixed combination ``M w`` of the terms' weights, which are functions of the
parameters. Its variance follows by the delta method: ``diag(A Σ Aᵀ)`` with ``A = M ∂w/∂θ``.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from ..pde import Equation, Template, Term
from ..pde._expression import Node, as_float
from ._contract import Estimate, Settings

STEP = 1e-6  # relative, of the central difference for a weight that is not just a parameter


class Plain(NamedTuple):
    """The first axis of `diffusion` and `reaction` holds the coefficients and their errors."""

    diffusion: np.ndarray  # (2, n_species, ndim, diffusion_degree + 1)
    reaction: np.ndarray  # (2, n_species, n_terms)
    powers: np.ndarray  # (n_terms, n_species)
    degree: int


def plain_coefficients(
    template: Template, estimate: Estimate, settings: Settings, ndim: int
) -> Plain:
    """Return the coefficients up to the degrees that were set, or else that the law has."""
    named = dict(zip(estimate.symbols, estimate.values.tolist(), strict=True))
    rows: dict[tuple[Any, ...], np.ndarray] = {}  # a coefficient, and then its slope in each θ
    for s, weight, term in template.terms:
        if shares := list(_shares(term, s, ndim)):
            row = _with_slopes(weight, named)
            for key, share in shares:
                rows[key] = rows.get(key, 0) + share * row
    degree = max([settings.degree or 0, *(sum(k[1]) for k in rows if len(k) == 2 and rows[k][0])])
    top = max([settings.diffusion_degree or 0, *(k[2] for k in rows if len(k) == 3 and rows[k][0])])

    table = np.reshape([*rows.values()], (len(rows), 1 + len(named)))
    errors = _errors(table[:, 1:], estimate.covariance)
    found = dict(zip(rows, zip(table[:, 0], errors, strict=True), strict=True))
    for s, text, error in estimate.unseen:
        term = _term(template.species, text)
        for key, share in _shares(term, s, ndim):
            value, known = found.get(key, (0.0, 0.0))
            found[key] = value, known or abs(share) * error

    powers, species = _powers(len(template.species), degree), range(len(template.species))
    diffusion = [found.get(key, (0, 0)) for key in product(species, range(ndim), range(top + 1))]
    reaction = [found.get(key, (0, 0)) for key in product(species, map(tuple, powers.tolist()))]
    return Plain(
        np.array(diffusion, float).T.reshape(2, len(species), ndim, -1),
        np.array(reaction, float).T.reshape(2, len(species), -1),
        powers,
        degree,
    )


def _shares(term: Term, s: int, ndim: int) -> Iterator[tuple[tuple[Any, ...], float]]:
    """Expand a term by the binomial theorem, into keys ``(s, powers)`` or ``(s, axis, power)``."""

    def expansion(species: int, power: int) -> list[tuple[int, float]]:
        center = term.centers.get(species, 0.0)
        lower = range(power + 1) if center else [power]
        return [(k, math.comb(power, k) * (-center) ** (power - k)) for k in lower]

    if term.powers is not None:
        for factors in product(*(expansion(*item) for item in enumerate(term.powers))):
            powers, shares = zip(*factors, strict=True)
            yield (s, powers), math.prod(shares)
    elif (diffusion := term.self_diffusion(s)) is not None:
        axes = range(ndim) if diffusion[0] is None else [diffusion[0]]
        for axis, (power, share) in product(axes, expansion(s, diffusion[1])):
            yield (s, axis, power), share


def _with_slopes(weight: Node, named: dict[str, float]) -> np.ndarray:
    row, places = np.zeros(1 + len(named)), list(named)
    row[0] = as_float(weight, named)
    if weight.op == "parameter":
        row[1 + places.index(weight.label)] = 1
        return row
    for name in {node.label for node in weight.find("parameter")}:
        step = STEP * (abs(named[name]) or STEP)
        try:
            high, low = (as_float(weight, named | {name: named[name] + h}) for h in (step, -step))
        except FloatingPointError:  # such as the root of a parameter that is 0
            high = low = math.nan
        row[1 + places.index(name)] = (high - low) / (2 * step)
    return row


def _errors(slopes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return standard errors, where a variance that is not finite spoils only what it touches."""
    finite = np.where(np.isfinite(covariance), covariance, 0)
    variances = np.sum(slopes @ finite * slopes, axis=1).clip(min=0)
    own = np.diagonal(covariance)
    return np.sqrt(variances + np.where((slopes != 0) & ~np.isfinite(own), own, 0).sum(axis=1))


@lru_cache(maxsize=4096)
def _term(species: tuple[str, ...], text: str) -> Term:
    lines = (f"{name}_t = {text if name == species[0] else 0}" for name in species)
    # A power of (u - c) may come back multiplied out.
    return max((term for *_, term in Equation(*lines).terms), key=lambda t: sum(t.powers or ()))


@lru_cache
def _powers(n_species: int, degree: int) -> np.ndarray:
    return PolynomialFeatures(degree).fit(np.zeros((1, n_species))).powers_.astype(int)
