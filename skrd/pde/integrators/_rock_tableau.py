"""The coefficients of ROCK4 (Abdulle, 2002), computed when a number of stages is first needed.

With s stages the stability polynomial is ``R(z) = w(z) P(z)``. P has degree s - 4 and is orthogonal
on ``[-reach, 0]`` under the Chebyshev weight times w², and the quartic w makes R agree with exp(z)
to fourth order. The first s - 4 stages follow P's three-term recurrence. The last four are a
Runge-Kutta method that meets the order conditions of the whole.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz
from scipy.optimize import fsolve

MIN_STAGES = 5
N_REGISTERS = 6  # two for the recurrence, and one for each of the last four stages
N_ROUNDS = 12  # of the fixed point between w and P; only stability depends on it, not the order


class Stage(NamedTuple):
    """``out = x + b (y - x) + μ h f(x)`` between numbered registers, with x at the time ``c h``."""

    out: int
    x: int
    y: int
    b: float
    mu: float
    c: float


def reach(n_stages: int) -> float:
    """Return the largest stable product of step and rate. It leaves ``|R|`` below 0.9."""
    return 0.34 * n_stages**2 - 2.7


def stages_for(stiffness: float) -> int:
    """Return the fewest stages that reach this product of step and rate."""
    return max(MIN_STAGES, math.ceil(math.sqrt((stiffness + 2.7) / 0.34)))


@cache
def tableau(n_stages: int) -> tuple[tuple[Stage, ...], np.ndarray]:
    """Return the stages from register 0, and the weights that give the result and the error.

    Those apply to each register less the last, and then to the last. So a state at rest stays
    exactly as it is.
    """
    m = n_stages - 4
    butcher = np.zeros((n_stages + 1, n_stages))  # of the whole method, with the result last
    stages = []
    for j, (mu, b) in enumerate(_recurrence(n_stages)):
        stages.append(
            Stage(1 - j % 2, j % 2, 1 - j % 2 if j else 0, b, mu, float(butcher[j].sum()))
        )
        butcher[j + 1] = butcher[j] + b * (butcher[max(j - 1, 0)] - butcher[j])
        butcher[j + 1, j] += mu
    # Eight conditions fix ten weights but two, which as zeros let each stage be a `Stage`.
    rows, columns = np.array([(1, 0), (2, 1), (3, 1), (3, 2), (4, 0), (4, 1), (4, 2), (4, 3)]).T + m
    butcher[m:] = butcher[m]

    def defects(weights: np.ndarray) -> np.ndarray:
        butcher[rows, columns] = weights
        return _trees(butcher[:-1]) @ butcher[-1] - 1 / np.array([1, 2, 3, 6, 4, 8, 12, 24])

    guess = (1 - butcher[m].sum()) * np.array([0.4, 0.6, 0, 1, 1 / 6, 1 / 3, 1 / 3, 1 / 6])
    defects(solution := fsolve(defects, guess, xtol=1e-12))
    a21, a32, a42, a43 = solution[:4].tolist()
    last, times = m % 2, butcher[m:-1].sum(axis=1).tolist()
    stages += [
        Stage(2, last, last, 0.0, a21, times[0]),
        Stage(3, 2, last, 1.0, a32, times[1]),
        Stage(4, 3, last, 1 - a42 / a32, a43, times[2]),
        Stage(5, 4, last, 1.0, 1.0, times[3]),
    ]

    # The error is the one mix of the last five slopes that vanishes to third order.
    slopes = np.vstack([np.eye(n_stages)[m:], butcher[m] - butcher[m - 1]])
    weights = _trees(butcher[:-1]) @ slopes.T
    error = np.linalg.svd(weights[:4])[2][-1]
    error /= 24 * np.abs(weights[4:] @ error).max()

    # Each of those slopes is in turn a mix of registers.
    registers, unit = np.zeros((N_REGISTERS, 5)), np.eye(N_REGISTERS)
    registers[1 - last, 4] = -1
    registers[2:5, :4], registers[5, 3] = butcher[m + 1 : -1, m:], 1
    others = np.arange(N_REGISTERS) != last
    to_slopes = np.linalg.solve(registers[others], unit[others] - unit[last])
    mix = np.array([unit[last] + solution[4:] @ to_slopes[:4], error @ to_slopes])
    mix[:, -1] = 1, 0
    return tuple(stages), mix


def _trees(a: np.ndarray) -> np.ndarray:
    """Return each stage's elementary weights for the eight rooted trees up to order 4."""
    c = a.sum(axis=1)
    return np.array([c**0, c, c**2, a @ c, c**3, c * (a @ c), a @ c**2, a @ (a @ c)])


def _recurrence(n_stages: int) -> list[tuple[float, float]]:
    """Return μ and b for each degree of P, by Stieltjes' procedure on Chebyshev nodes."""
    n_nodes = n_stages + 2
    z = reach(n_stages) / 2 * (np.cos(np.pi * (np.arange(n_nodes) + 0.5) / n_nodes) - 1)
    exponential = 1 / np.array([1, 1, 2, 6, 24])
    w = exponential * 0.7 ** np.arange(5)
    for _ in range(N_ROUNDS):
        density = np.polynomial.polynomial.polyval(z, w) ** 2
        # Each polynomial is held at the nodes, and as five terms of its series.
        older, old, older_norm = np.zeros(n_nodes), np.ones(n_nodes), 1.0
        older_series, series = np.zeros(5), np.eye(5)[0]
        coefficients = []
        for _ in range(n_stages - 4):
            weighted = density * old
            norm = weighted @ old
            alpha, beta = weighted @ (z * old) / norm, weighted @ (z * older) / older_norm
            mu = -1 / (alpha + beta)
            older, old, older_norm = old, mu * ((z - alpha) * old - beta * older), norm
            raised = np.concatenate([[0], series[:-1]])
            older_series, series = series, mu * (raised - alpha * series - beta * older_series)
            coefficients.append((float(mu), float(-mu * beta)))
        w = np.linalg.solve(np.tril(toeplitz(series)), exponential)
    return coefficients
