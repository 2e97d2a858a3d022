"""Solve a law in continuous time by Cox and Matthews' exponential Runge-Kutta method, ETDRK4.

A law has a dict of terms for each of the fields u, v and w; a field with no terms stays fixed. A
term is an operator and a product of fields: "1", "uuv", "Δ u", "ΔΔ u", "x uu" for ∂x(u²),
"xxx u", and "∇u∇ v" for ∇·(u ∇v).
"""

import math
from functools import cache

import numpy as np

FIELDS = "uvw"


def split(term):
    """Return a term's operator and the names of its factors."""
    operator, _, factors = term.rpartition(" ")
    return operator, factors.strip("1")


class System:
    """A law on a basis, as ``modes_t = linear * modes + remainder(modes)``.

    `damping` is a diffusivity that is added to the linear part and taken from the remainder,
    which keeps steps stable when the diffusion is not linear.
    """

    def __init__(self, terms, basis, damping=0.0):
        self.terms, self.basis, self.symbol = terms, basis, cache(self._symbol)
        self.damping = np.stack([damping * bool(row) * self.symbol("Δ") for row in terms])
        self.explicit, linear = [], []
        for name, row, damped in zip(FIELDS, terms, self.damping, strict=False):
            own = [term for term in row if split(term)[1] == name and "∇" not in term]
            linear.append(damped + sum(row[term] * self.symbol(split(term)[0]) for term in own))
            self.explicit.append({term: c for term, c in row.items() if term not in own})
        self.linear = np.stack(linear)
        self.inflow = terms[0].get("Δ u", 0) * basis.inflow

    def _symbol(self, operator):
        symbol = sum(self.basis.second) ** operator.count("Δ")
        for axis, second in enumerate(self.basis.second):
            pairs, odd = divmod(operator.count("xyz"[axis]), 2)
            symbol = symbol * second**pairs * (1j * self.basis.k[axis] if odd else 1)
        return symbol

    def evaluate(self, row, fields):
        """Return the modes of a weighted sum of terms."""
        basis, sums = self.basis, {}
        named = dict(zip(FIELDS, fields, strict=False))

        def add(operator, field):
            sums[operator] = sums.get(operator, 0) + field

        def laplacian(field):
            return basis.backward(self.symbol("Δ") * basis.forward(field))

        for term, weight in row.items():
            operator, factors = split(term)
            v = math.prod([named[name] for name in factors] or [np.ones(basis.shape)])
            if "∇" in operator:  # 2 ∇·(a ∇v) = Δ(a v) + a Δv - v Δa
                a = named[operator.strip("∇")]
                add("Δ", weight / 2 * a * v)
                add("", weight / 2 * (a * laplacian(v) - v * laplacian(a)))
            else:
                add(operator, weight * v)
        return sum(self.symbol(operator) * basis.forward(total) for operator, total in sums.items())

    def remainder(self, modes, reaction):
        fields, rates = self.basis.backward(modes), self.inflow - self.damping * modes
        for index, row in enumerate(self.explicit):
            rates[index] += self.evaluate(row, fields)
        return rates if reaction is None else rates + self.basis.forward(reaction(fields))

    def solve(self, start, times, max_step, reaction=None):
        """Return the fields at the rising `times`; `reaction` is any further function of them."""
        weights = cache(lambda h: _weights(self.linear, h))
        modes, frames = self.basis.forward(start), []
        for interval in np.diff(times, prepend=0):
            n_steps = math.ceil(interval / max_step)
            for _ in range(n_steps):
                whole, half, q, f1, f2, f3 = weights(round(interval / n_steps, 12))
                at_start = self.remainder(modes, reaction)
                a = half * modes + q * at_start
                at_a = self.remainder(a, reaction)
                at_b = self.remainder(half * modes + q * at_a, reaction)
                at_c = self.remainder(half * a + q * (2 * at_b - at_start), reaction)
                modes = whole * modes + f1 * at_start + 2 * f2 * (at_a + at_b) + f3 * at_c
            frames.append(self.basis.backward(modes))
        return np.stack(frames)

    def weakest_share(self, frames):
        """Return the least share of a field's rate that one term gives and no other term can."""
        shares = []
        for row in filter(None, self.terms):
            columns = [
                [self._term_field(term, weight, frame) for frame in frames]
                for term, weight in row.items()
            ]
            columns = np.reshape(columns, (len(row), -1))
            own = np.diag(np.linalg.inv(columns @ columns.T)) ** -0.5
            shares.append(own.min() / np.linalg.norm(columns.sum(0)))
        return min(shares)

    def _term_field(self, term, weight, frame):
        inflow = self.inflow * (term == "Δ u")
        return self.basis.backward(self.evaluate({term: weight}, frame) + inflow)


def _weights(linear, h):
    z = h * linear
    (p1, p2, p3), half = _phi(z), _phi(z / 2)[0]
    stages = half / 2, p1 - 3 * p2 + 4 * p3, p2 - 2 * p3, 4 * p3 - p2
    return np.exp(z), np.exp(z / 2), *(h * weight for weight in stages)


def _phi(z):
    """Return φ₁, φ₂ and φ₃, where φₙ(z) = Σ zᵏ/(k + n)!; by that series near 0."""
    near = np.abs(z) < 0.1
    phi, values = np.exp(z), []
    for n in (1, 2, 3):
        phi = (phi - 1 / math.factorial(n - 1)) / np.where(near, 1, z)
        phi[near] = np.polyval([1 / math.factorial(k + n) for k in range(9, -1, -1)], z[near])
        values.append(phi)
    return values
