"""The coefficients of an equation, read from its text."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from tokenize import TokenError
from typing import Any

import numpy as np
import sympy
from sympy.parsing import sympy_parser

from ._printing import with_carets

_KNOWN = {
    name: getattr(sympy, name)
    for name in ["sin", "cos", "tan", "exp", "log", "sqrt", "tanh", "sinh", "cosh", "pi"]
}
_TOKEN = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|([^\W\d]\w*)|(\*\*|[-+*/(),])|(\S)")
_RULES = (*sympy_parser.standard_transformations, sympy_parser.implicit_multiplication)
_ALL_AXES = -1
_MAX_POWER = 100
# Diffusion(axis, D, species) stands for the divergence of D times the species' gradient.
_Diffusion = sympy.Function("Diffusion")


def parse(lines: Sequence[str], constants: Mapping[str, float]) -> dict[str, Any]:
    """Return the attributes of the `Equation` that `lines` describe."""
    texts = [text for line in lines for text in re.split(r"[\n;]", str(line)) if text.strip()]
    sides = [re.fullmatch(r"\s*([^\W\d]\w*)_t\s*=(.+)", text) for text in texts]
    species = tuple(side[1] for side in sides if side)
    if not texts or len(set(species)) != len(texts):
        raise ValueError(
            f"Expected one line like 'u_t = Δu + u - u**3' for each species; got {lines!r}."
        )
    if not np.isfinite(np.array(list(constants.values()), float)).all():
        raise ValueError(f"Constants must be finite numbers; got {dict(constants)}.")
    symbols = [sympy.Symbol(name) for name in species]
    names = _KNOWN | {"Diffusion": _Diffusion} | dict(zip(species, symbols, strict=True))
    names |= {name: sympy.Rational(str(float(value))) for name, value in constants.items()}
    rates = [_read(side[2], species, names) for side in sides if side]

    # Expanding (u - 300)**9 would lose every digit, so a shift that is written is kept.
    center = [_shift(rates, symbol) for symbol in symbols]
    shift = {symbol: symbol + c for symbol, c in zip(symbols, center, strict=True)}
    diffusion: dict[tuple[int, int, int], float] = defaultdict(float)
    reaction: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: np.zeros(len(species)))
    other_terms = []
    for s, rate in enumerate(rates):
        for term in sympy.Add.make_args(sympy.expand_mul(rate, deep=False)):
            weight, factor = term.as_independent(*symbols, as_Add=False)
            if term.has(_Diffusion):
                for (axis, power), value in _read_diffusion(factor, symbols[s], shift).items():
                    diffusion[s, axis, power] += float(weight * value)
            elif term.is_polynomial(*symbols):
                for powers, value in sympy.Poly(term.xreplace(shift), *symbols).terms():
                    reaction[powers][s] += float(value)
            else:
                other_terms.append((s, float(weight), factor))
    order = sorted(reaction, key=lambda powers: (sum(powers), [-p for p in powers]))
    return {
        "species": species,
        "center": np.array(center, float),
        "diffusion": _diffusion_array(diffusion, len(species)),
        "powers": np.array(order, int).reshape(-1, len(species)),
        "coef": np.array([reaction[powers] for powers in order]).reshape(-1, len(species)).T,
        "other_terms": tuple(other_terms),
    }


def _read(text: str, species: Sequence[str], names: dict[str, Any]) -> Any:
    code = with_carets(text, "**%s").replace("^", "**").replace("−", "-").replace("π", " pi ")
    name = f"({'|'.join(species)})"
    code = re.sub(rf"(?:Δ|∇\*\*2)\s*{name}\b", rf" Diffusion({_ALL_AXES}, 1, \1)", code)
    code = re.sub(rf"laplace\(\s*{name}\s*\)", rf" Diffusion({_ALL_AXES}, 1, \1)", code)
    code = re.sub(rf"∇·\((.+?)\*?\s*∇{name}\)", rf" Diffusion({_ALL_AXES}, \1, \2)", code)
    for axis, x in enumerate("xyz"):
        code = re.sub(rf"(?<![^\W\d]){name}_{x}{x}\b", rf" Diffusion({axis}, 1, \1)", code)
        code = re.sub(rf"∂{x}\((.+?)\*?\s*∂{x}\s*{name}\)", rf" Diffusion({axis}, \1, \2)", code)
    # SymPy evaluates the text as Python, so only numbers, known names and arithmetic may pass.
    tokens = _TOKEN.findall(code)
    for _, word, _, stray in tokens:
        if stray or (word and word not in names):
            raise ValueError(
                f"Unknown {stray or word!r} in {text.strip()!r}. Expected numbers, the species "
                f"{species}, constants given by keyword, or one of {', '.join(_KNOWN)}."
            )
    try:
        rate = sympy_parser.parse_expr(
            " ".join(map("".join, tokens)), dict(names), (*_RULES, sympy_parser.rationalize)
        )
        powers = [power.exp for power in rate.atoms(sympy.Pow) if power.exp.is_number]
    except (SyntaxError, TokenError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"Cannot read {text.strip()!r}; check its brackets and signs.") from error
    if rate.has(sympy.zoo, sympy.nan, sympy.I) or max(powers, default=0) > _MAX_POWER:
        raise ValueError(f"{text.strip()!r} must be real and finite, with powers to {_MAX_POWER}.")
    return rate


def _shift(rates: Sequence[Any], symbol: Any) -> Any:
    """Return c if every polynomial use of `symbol` is inside `symbol - c`, else 0."""
    sums = {part for rate in rates for part in rate.atoms(sympy.Add) if (part - symbol).is_number}
    raised = {
        power.base for rate in rates for power in rate.atoms(sympy.Pow) if power.exp.is_Integer
    }
    shifted = sums & raised
    return symbol - shifted.pop() if len(shifted) == 1 and symbol not in raised else 0


def _read_diffusion(factor: Any, symbol: Any, shift: dict[Any, Any]) -> dict[tuple[int, int], Any]:
    if factor.func is _Diffusion and factor.args[2] == symbol:
        axis, diffusivity, _ = factor.args
        if diffusivity.free_symbols <= {symbol} and diffusivity.is_polynomial(symbol):
            terms = sympy.Poly(diffusivity.xreplace(shift), symbol).terms()
            return {(int(axis), power): value for (power,), value in terms}
    raise ValueError(
        f"Diffusion in the equation of {symbol} must be a number times Δ{symbol}, or "
        f"∇·(D ∇{symbol}) with D a polynomial in {symbol}. Cross-diffusion is not supported."
    )


def _diffusion_array(terms: Mapping[tuple[int, int, int], float], n_species: int) -> np.ndarray:
    last_axis = max((axis for _, axis, _ in terms), default=_ALL_AXES)
    n_axes = 1 if last_axis == _ALL_AXES else max(last_axis + 1, 2)
    array = np.zeros((n_species, n_axes, 1 + max((power for *_, power in terms), default=0)))
    for (s, axis, power), value in terms.items():
        array[s, slice(None) if axis == _ALL_AXES else axis, power] += value
    if array.shape[2] == 1 and (array < 0).any():
        raise ValueError(f"Diffusion must not be negative; got {array.min():g}.")
    return array
