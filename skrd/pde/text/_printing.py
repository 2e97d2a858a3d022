"""An equation as plain text, which `Equation` reads back, and as LaTeX."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._equation import Equation

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_RAISE = str.maketrans("0123456789", SUPERSCRIPTS)
_LOWER = str.maketrans(SUPERSCRIPTS, "0123456789")
_LATEX = {"Δ": r"\Delta ", "∇": r"\nabla ", "·": r"\cdot ", "∂": r"\partial_", " ": r"\,"}


def with_carets(text: str, template: str) -> str:
    """Replace each run of superscript digits by `template` filled with plain digits."""
    return re.sub(f"[{SUPERSCRIPTS}]+", lambda m: template % m[0].translate(_LOWER), text)


def to_text(law: "Equation", spec: str) -> str:
    others = [(s, c, str(expression)) for s, c, expression in law.other_terms]
    return "\n".join(_line(law, s, spec, others) for s in range(law.n_species))


def to_latex(law: "Equation") -> str:
    from sympy import latex

    others = [(s, c, f"@{i}@") for i, (s, c, _) in enumerate(law.other_terms)]
    text = r" \\ ".join(_line(law, s, ".4g", others) for s in range(law.n_species))
    text = re.sub(r"(?<![\w.])([\d.]+)e\+?(-?)0*(\d+)", r"\1\\times10^{\2\3}", text)
    text = re.sub(r"_(t|xx|yy|zz)\b", r"_{\1}", text)
    text = re.sub(r"_(?!\{)", r"\\_", text)  # an underscore inside a species name stays text
    text = with_carets(text, "^{%s}").replace(" = ", "&=")
    text = re.sub(r" ([-+]|\\\\) ", r"\1", text).translate(str.maketrans(_LATEX))
    text = re.sub(r"@(\d+)@", lambda m: latex(law.other_terms[int(m[1])][2]), text)
    return rf"$$\begin{{aligned}}{text}\end{{aligned}}$$"


def _line(law: "Equation", s: int, spec: str, others: list[tuple[int, float, str]]) -> str:
    name = law.species[s]
    variables = [
        f"({species} {'-' if center > 0 else '+'} {abs(center):.15g})" if center else species
        for species, center in zip(law.species, law.center, strict=True)
    ]
    rows = law.diffusion[s]
    isotropic = (rows == rows[0]).all()
    terms = []
    for row, x in zip(rows[:1] if isotropic else rows, "xyz", strict=False):
        if row[1:].any():
            inner = _sum(((c, _monomial([variables[s]], [k])) for k, c in enumerate(row)), spec)
            flux = f"∇·(({inner}) ∇{name})" if isotropic else f"∂{x}(({inner}) ∂{x} {name})"
            terms.append((1.0, flux))
        else:
            terms.append((row[0], f"Δ{name}" if isotropic else f"{name}_{x}{x}"))
    terms += [(c, _monomial(variables, p)) for c, p in zip(law.coef[s], law.powers, strict=True)]
    terms += [(c, text) for index, c, text in others if index == s]
    return f"{name}_t = {_sum(terms, spec)}"


def _monomial(variables: list[str], powers: Iterable[int]) -> str:
    return " ".join(
        variable + (str(power).translate(_RAISE) if power > 1 else "")
        for variable, power in zip(variables, powers, strict=True)
        if power
    )


def _sum(terms: Iterable[tuple[float, str]], spec: str) -> str:
    text = ""
    for weight, term in terms:
        if weight:
            number = format(abs(weight), spec)
            product = term if number == "1" and term else f"{number} {term}".strip()
            text += f" {'-' if weight < 0 else '+'} {product}"
    return ("-" if text.startswith(" -") else "") + text[3:] or "0"
