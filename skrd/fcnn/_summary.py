"""A fit on one screen, as text and as HTML."""

import math
import textwrap
from html import escape
from typing import Self

import numpy as np
from scipy.special import ndtri

from ._bound import boundary_at, equation_at
from ._contract import Estimate

WIDTH, INDENT = 100, 13
HEADINGS = ("Parameter", "Estimate", "Std. error", "95% interval")


class Summary(str):
    """Text that prints as it is at a prompt, and as tables in a notebook."""

    html: str

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        law = str(equation_at(estimate, estimate.values))
        errors = np.sqrt(np.diagonal(estimate.covariance))
        rows = [HEADINGS, *map(_row, estimate.names, estimate.values, errors)]
        notes = {title: lines for title, lines in _notes(estimate).items() if any(lines)}
        summary = cls("\n\n".join([law, _text_table(rows), _text_notes(notes)]))
        summary.html = _html(law, rows, notes)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def _row(name: str, value: float, error: float) -> tuple[str, ...]:
    if not math.isfinite(error):
        return name, f"{value:.6g}", "unknown" if math.isnan(error) else "unbounded", ""
    # Enough digits to show two of the error's, so that the ends of an interval differ.
    n_digits = int(np.clip(2.5 + math.log10(abs(value) / error), 3, 8)) if value and error else 6
    low, high = value + ndtri([0.025, 0.975]) * error
    return (
        name,
        f"{value:.{n_digits}g}",
        f"{error:.2g}",
        f"{low:.{n_digits}g} to {high:.{n_digits}g}",
    )


def _notes(estimate: Estimate) -> dict[str, list[str]]:
    boundary = boundary_at(estimate, estimate.values)
    if isinstance(boundary, tuple):
        boundary = dict(zip("xyz", boundary, strict=False))
    sides = [boundary] if isinstance(boundary, str) else [f"{k}: {v}" for k, v in boundary.items()]
    if estimate.open_sides:
        sides.append(f"No condition explains {', '.join(estimate.open_sides)}.")
    steps = estimate.substeps
    time = "continuous time" if steps == "auto" else f"Euler's method with substeps={steps}"
    space = "Spectral" if estimate.space_order == "spectral" else "Central differences"
    counts = estimate.omissions.get("values", {})
    left_out = [f"{n} value{'s' * (n != 1)}: {cause}." for cause, n in counts.items()]
    rivals = [(text.replace("\n", "; "), distance) for text, distance in estimate.alternatives]
    return {
        "Boundary": sides or ["neumann"],
        "Scheme": [f"{space} in space, and {time}."],
        "Source": ["A field that is fixed in time; see source_."] * (estimate.source is not None),
        "Noise": [estimate.noise],
        "Test of fit": [estimate.verdict],
        "Unexplained": [f"{100 * estimate.unexplained:.2g}% of the squared change."],
        "Left out": left_out + estimate.omissions.get("frames", []) or ["Nothing."],
        "Warnings": [message for _, message in estimate.complaints],
        "Runners-up": [f"{text}  (score worse by {distance:.3g})" for text, distance in rivals],
    }


def _text_table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _text_notes(notes: dict[str, list[str]]) -> str:
    return "\n".join(
        textwrap.fill(
            line,
            WIDTH,
            initial_indent=(title * (i == 0)).ljust(INDENT),
            subsequent_indent=" " * INDENT,
        )
        for title, lines in notes.items()
        for i, line in enumerate(lines)
    )


def _html(law: str, rows: list[tuple[str, ...]], notes: dict[str, list[str]]) -> str:
    def cell(tag: str, *lines: str) -> str:
        return f'<{tag} style="text-align: left">{"<br>".join(map(escape, lines))}</{tag}>'

    def table(cells: list[list[str]]) -> str:
        return "<table>" + "".join(f"<tr>{''.join(row)}</tr>" for row in cells) + "</table>"

    parameters = [[cell("td" if i else "th", text) for text in row] for i, row in enumerate(rows)]
    remarks = [[cell("th", title), cell("td", *lines)] for title, lines in notes.items()]
    # The class keeps a notebook from reading a user's dollar signs as mathematics.
    body = f"<pre>{escape(law)}</pre>{table(parameters)}{table(remarks)}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
