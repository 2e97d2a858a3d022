"""An exponential Adams predictor-corrector of fifth order, for ``u_t = L u + N(u, t)``.

L is integrated exactly, however stiff, and N is replaced by a polynomial in θ, the time in units of
the step h. With ``z = hL`` and ``φ_m(z) = Σ z^j / (j + m)!``, the polynomial ``Σ c_m θ^m`` gives

    u(h) = exp(z) u(0) + h Σ m! φ_{m+1}(z) c_m.

The predictor takes the polynomial through the last four values of N. The corrector also takes it
through N at the prediction, and the difference between the two is the error. A step costs two
evaluations. The method starts at second order, and gains one with each step.
"""

from functools import lru_cache, reduce
from typing import Any

import numpy as np
import torch
from scipy.special import factorial

from .._expression import ONE, multiply
from ._modes import Modes
from ._split import Derivatives
from ._system import System

N_PAST = 4
PHI_VALUES = 2**16  # at a time, so that the many temporaries of φ stay in the cache
SERIES_BELOW, N_SERIES_TERMS = 0.1, 6  # here both the series and the closed form are good to 1e-11
_FACTORIALS = factorial(np.arange(N_PAST + N_SERIES_TERMS + 1))


class Exponential:
    max_growth = 3.0  # of the step; more would extrapolate the polynomial too far
    min_growth = 1.4  # less does not repay new values of φ

    def __init__(self, system: System, state: torch.Tensor) -> None:
        self._system, self._modes = system, Modes(system.grid, state.device)
        weights, none = system.calculus(state, 0.0), (0,) * system.grid.ndim

        def symbol(derivatives: Derivatives) -> Any:
            terms = (weights.value(w) * self._modes.symbol(orders) for orders, w in derivatives)
            return sum(terms, 0 * self._modes.symbol(none))

        pace = 1 if system.pace is None else system.pace[:, None]
        self._linear = torch.stack([symbol(part.linear) for part in system.splits]) * pace
        nodes = (node for part in system.splits for node in part.others)
        self._fields = tuple(multiply(node, system.factor) for node in nodes)
        self._state, self._spectrum = state, self._modes.forward(state)
        self._symbols = [
            [
                None if derivatives == [(none, ONE)] else symbol(derivatives).to(self._spectrum)
                for derivatives in part.others.values()
            ]
            for part in system.splits
        ]
        self._times: list[float] = []  # of the rows of `_past`, in no order
        self._past = self._spectrum.new_zeros(N_PAST, *self._spectrum.shape)
        self._powers = self._spectrum.new_empty(N_PAST + 1, *self._spectrum.shape)
        self._stack = self._spectrum.new_empty(N_PAST + 2, *self._linear.shape)
        self._h, self._n_steps, self._trial = 0.0, 0, self._spectrum

    @property
    def order(self) -> int:
        """The power of the step to which the last estimate of the error was proportional."""
        return max(len(self._times), 1) + 1

    def step(
        self, state: torch.Tensor, time: float, h: float, radius: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the state a time `h` later, and its difference from the prediction.

        `state` is the last result if that was accepted, and else the same as the last time.
        """
        self._system.charge(2)
        if state is not self._state or not self._times:
            self._accept(state, time)
        if abs(h - self._h) > 1e-12 * h:
            self._set_step(h)
        n = len(self._times)
        to_powers, newton = _polynomials(tuple(round((t - time) / h, 11) for t in self._times))
        *powers, expected = _combine(
            to_powers, self._past[:n], None if self._system.is_plain else self._powers[: n + 1]
        )
        modes = self._spectrum * self._weights[0]
        for power, weight in zip(powers, self._weights[1:], strict=False):
            modes.addcmul_(power, weight, value=h)
        predicted = self._modes.inverse(modes)
        surprise = self._forcing(predicted, time + h) - expected
        self._trial = torch.addcmul(
            modes, surprise, _combine(h * newton, self._stack[1 : n + 2])[0]
        )
        corrected = self._modes.inverse(self._trial)
        return corrected, corrected - predicted

    def _set_step(self, h: float) -> None:
        self._h, self._stack = h, self._reusable(self._stack)
        linear, rows = self._linear.flatten(), self._stack.flatten(1)
        size = PHI_VALUES if linear.is_cpu and not self._system.is_plain else len(linear)
        for first in range(0, len(linear), size):
            for row, phi in enumerate(_phi(linear[first : first + size] * h)):
                rows[row, first : first + size] = phi
        self._weights = self._stack.unbind()

    def _accept(self, state: torch.Tensor, time: float) -> None:
        self._state, self._spectrum = state, self._trial
        row, self._n_steps = self._n_steps % N_PAST, self._n_steps + 1
        self._times[row : row + 1] = [time]
        self._past = self._reusable(self._past)
        self._past[row] = self._forcing(state, time)

    def _reusable(self, buffer: torch.Tensor) -> torch.Tensor:
        """A new large buffer costs more than filling it, but autograd needs the old one intact."""
        return buffer.clone() if self._system.is_plain else buffer

    def _forcing(self, state: torch.Tensor, time: float) -> torch.Tensor:
        """Return the modes of N."""
        modes = self._modes.forward(self._system.evaluate(self._fields, state, time))
        if all(len(symbols) == 1 and symbols[0] is None for symbols in self._symbols):
            return modes
        fields, rates = iter(modes.unbind(1)), []
        for symbols in self._symbols:
            terms = [next(fields) if s is None else next(fields) * s for s in symbols]
            rates.append(sum(terms[1:], terms[0]))
        return rates[0][:, None] if len(rates) == 1 else torch.stack(rates, 1)


def _phi(z: torch.Tensor) -> list[torch.Tensor]:
    """Return ``exp(z)``, and then φ₁ to φ₅, by ``φ_m = z φ_{m+1} + 1/m!`` up or down."""
    inverse_factorials = torch.from_numpy(1 / _FACTORIALS).to(z).unbind()
    is_small = (z.abs() < SERIES_BELOW).to(z.dtype)
    small, inverse = z * is_small, (z + is_small).reciprocal()
    series = [inverse_factorials[-1]]
    for term in inverse_factorials[-2:0:-1]:
        series.append(torch.addcmul(term, small, series[-1]))
        del series[: -N_PAST - 1]
    phis = [z.exp()]
    for term in inverse_factorials[: N_PAST + 1]:
        phis.append(torch.lerp((phis[-1] - term) * inverse, series.pop(), is_small))
    return phis


@lru_cache(maxsize=256)
def _polynomials(nodes: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return two matrices for values at these θ.

    The first gives ``m! c_m``, and then the value at θ = 1. The second holds ``m! c_m`` for the
    polynomial that is 0 at the nodes and 1 at θ = 1.
    """
    n, factorials = len(nodes), _FACTORIALS[:, None]
    inverse = np.linalg.inv(np.vander(nodes, increasing=True))
    newton = reduce(np.convolve, [(-node, 1.0) for node in nodes], np.ones(1))
    to_powers = np.vstack([factorials[:n] * inverse, inverse.sum(axis=0)])
    return to_powers, factorials[: n + 1].T * newton / newton.sum()


def _combine(
    matrix: np.ndarray, rows: torch.Tensor, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Return the product of a small real matrix with a stack of arrays."""

    def flat(stack: torch.Tensor) -> torch.Tensor:
        return (torch.view_as_real(stack) if stack.is_complex() else stack).flatten(1)

    weights = torch.from_numpy(matrix).to(rows.device)
    product = torch.mm(weights, flat(rows), out=None if out is None else flat(out))
    if rows.is_complex():
        product = torch.view_as_complex(product.view(len(matrix), -1, 2))
    return product.view(len(matrix), *rows.shape[1:])
