"""Fit a case and compare the result with the truth, through skrd's public names only."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import sympy
from sklearn.exceptions import ConvergenceWarning

from skrd import FCNNRegressor
from skrd.exceptions import SkrdWarning

from .solver import FIELDS, split

TOLERANCE = 0.1
ROUNDING = 1e-6
# Movies that no law with constant coefficients and polynomial terms describes, and why.
NO_RIGHT_LAW = {
    "saturating": "and -a u/(b + u)",
    "hidden_species": "with v unseen",
    "two_materials": "with v a fixed step",
}
ONLY_DIFFUSION = {"heater", "immobile"}
# What a warning must say to be no false alarm. Other flaws deserve none.
DESERVED = {
    **dict.fromkeys(["dropped_frames", "repeated_frame"], r"(frame|pair|interval)s? \d"),
    **dict.fromkeys(["log_times", "round_cell", "one_mode"], ""),
    "reversed": "backward|revers",
}


class Verdict(NamedTuple):
    outcome: str  # "right", "warned" (wrong, with a warning), "silent" (wrong, without) or "error"
    false_alarm: bool
    error: float  # of the worst true coefficient, as a share of it
    found: str
    warnings: list[str]


def fit(case, **settings):
    """Return the default fit of a case, and the warnings that it gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = FCNNRegressor(**case.settings, **settings).fit(case.u[:-1], case.u[1:])
    return model, caught


def true_equations(case):
    """Return the true law as a list of `sympy.Eq`, in the values less their offset."""
    time, *space = sympy.symbols(["t", *"xyz"[: case.ndim]])
    fields = {name: sympy.Function(name)(time, *space) for name in FIELDS}

    def expression(term):
        operator, factors = split(term)
        value = sympy.Mul(*[fields[name] for name in factors])
        if "∇" in operator:
            return sum((fields[operator.strip("∇")] * value.diff(x)).diff(x) for x in space)
        for letter in operator:
            value = sum(value.diff(x, 2) for x in space) if letter == "Δ" else value.diff(letter)
        return value

    return [
        sympy.Eq(fields[name].diff(time), sum(c * expression(term) for term, c in row.items()))
        for name, row in zip(FIELDS, case.terms, strict=False)
    ]


def monomials(equations, offset=0.0):
    """Expand a law about `offset` into {(species, product of u, u_x, ...): coefficient}."""
    names = {equation.lhs.expr: name for equation, name in zip(equations, FIELDS, strict=False)}
    weights = {}
    for equation, species in zip(equations, FIELDS, strict=False):
        rate = sympy.sympify(equation.rhs).doit()
        plain = {field: sympy.Symbol(name) + offset for field, name in names.items()}
        for derivative in rate.atoms(sympy.Derivative):
            if derivative.expr in names:
                axes = "".join(sorted(map(str, derivative.variables)))
                plain[derivative] = sympy.Symbol(f"{names[derivative.expr]}_{axes}")
        for term in sympy.Add.make_args(sympy.expand(rate.xreplace(plain))):
            weight, product = term.as_coeff_Mul()
            weights[species, product] = weights.get((species, product), 0) + float(weight)
    return {key: weight for key, weight in weights.items() if weight}


def _is_shift(key, weight, truth, sizes, tolerance):
    """Whether a term is what a small error in the zero of the values makes of a true term."""
    for (species, product), true_weight in truth.items():
        factor = product / key[1]
        is_lower = (
            species == key[0] and factor.free_symbols <= set(sizes) and factor.is_polynomial()
        )
        if is_lower and abs(weight) <= tolerance * abs(true_weight) * factor.xreplace(sizes):
            return True
    return False


def _compare(case, found, truth):
    """Return the error of the worst true coefficient, and the false terms."""
    if case.plan.kind in ONLY_DIFFUSION:
        truth = {key: weight for key, weight in truth.items() if "_" in str(key[1])}
        found = {key: found.get(key, 0) for key in truth}
    values = np.reshape(case.clean - case.offset, (len(case.clean), case.n_species, -1))
    sizes = dict(zip(sympy.symbols([*FIELDS]), np.sqrt(np.mean(values**2, (0, 2))), strict=False))
    tolerance = TOLERANCE if case.offset else ROUNDING
    false_terms = [
        key
        for key, weight in found.items()
        if key not in truth and not _is_shift(key, weight, truth, sizes, tolerance)
    ]
    return max(abs(found.get(key, 0) / weight - 1) for key, weight in truth.items()), false_terms


def judge(case, model, caught):
    """Judge a fitted estimator, given the `warnings.WarningMessage` objects that its fit gave.

    A law is right if it has the true terms only, each within 10%. With a fixed source or an
    immobile fraction, only D is judged. A reversed movie's law may run either way. If the zero of
    the values was moved, the law is expanded about the true zero, and the lower powers that a
    small error in that zero brings are allowed.
    """
    flaw, equations = case.plan.flaw, model.equation_.to_sympy(case.ndim)
    found = monomials([equations] if case.n_species == 1 else equations, case.offset)
    error, is_right = np.inf, False
    if flaw not in NO_RIGHT_LAW:
        truth = monomials(true_equations(case))
        error, false_terms = min(
            (
                _compare(case, found, {key: sign * weight for key, weight in truth.items()})
                for sign in ((1, -1) if flaw == "reversed" else (1,))
            ),
            key=lambda result: result[0],
        )
        is_right = error <= TOLERANCE and not false_terms
    messages = [
        f"{warning.category.__name__}: {warning.message}"
        for warning in caught
        if issubclass(warning.category, SkrdWarning | ConvergenceWarning)
    ]
    undeserved = [
        m for m in messages if flaw not in DESERVED or not re.search(DESERVED[flaw], m, re.I)
    ]
    outcome = "right" if is_right else "warned" if messages else "silent"
    law = f"{model.equation_:.3g}".replace("\n", "; ")
    return Verdict(outcome, is_right and bool(undeserved), float(error), law, messages)


def describe_truth(case):
    """Return the true law as one line of text."""

    def product(names):
        return " ".join(n + "  ²³⁴⁵"[names.count(n)].strip() for n in sorted(set(names)))

    def text(term):
        operator, factors = split(term)
        if "∇" in operator:
            return f"∇·({operator.strip('∇')} ∇{factors})"
        operator = operator if "Δ" in operator or not operator else f"∂{operator}"
        return f"{operator}({product(factors)})" if operator else product(factors)

    rates = [
        " ".join(f"{c:+.3g} {text(term)}".strip() for term, c in row.items()) for row in case.terms
    ]
    notes = [NO_RIGHT_LAW.get(case.plan.flaw), case.offset and f"in u - {case.offset:.4g}"]
    notes.append(case.plan.kind == "heater" and "with v fixed")
    laws = [f"{name}_t = {rate}" for name, rate in zip(FIELDS, rates, strict=False)]
    return "; ".join([*laws, *filter(None, notes)])
