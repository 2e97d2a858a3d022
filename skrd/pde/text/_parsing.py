"""Text to expression trees, by recursive descent. Nothing in the text is ever executed."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from .._expression import AXES, FUNCTIONS, SPATIAL, Node, derivative, make, number, species

MAX_LENGTH = 100_000  # characters
MAX_DEPTH = 40  # of brackets and operators
MAX_POWER = 100
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺"

_LOWER = str.maketrans(SUPERSCRIPTS, "0123456789-+")
_SAME_SIGNS = str.maketrans("∆−–·⋅∙•×∗[]", "Δ--******()")
NAME = rf"_*[^\W\d_Δπ{SUPERSCRIPTS}][^\WΔπ{SUPERSCRIPTS}]*"
_TOKEN = re.compile(
    r"(?P<space>\s*)(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<raised>[⁻⁺]?[{SUPERSCRIPTS[:10]}]+)|(?P<partial>∂_?[xyz])(?![^\s(^*{SUPERSCRIPTS}])"
    rf"|(?P<name>{NAME}|π)|(?P<sign>\*\*|[-+*/^()Δ∇∂√])|(?P<stray>\S))"
)
_QUOTIENT = re.compile(rf"∂([²³⁴]?)({NAME})\s*/\s*∂([xyz])\1")
_LEFT_SIDE = re.compile(rf"({NAME})_t|[d∂]\s*({NAME})\s*/\s*[d∂]t|∂_?t\s*\(?({NAME})\)?")
_SYNONYMS = {"ln": "log", "arctan": "atan"}
_OPERATORS = {"laplace": "laplace", "laplacian": "laplace", "grad": "gradient", "div": "divergence"}
_MINUS = number(-1)


def same_name(name: str) -> str:
    """Return the form that Python gives to a keyword, in which ϕ is φ and µ is μ."""
    return unicodedata.normalize("NFKC", name)


def statements(lines: Sequence[str]) -> list[tuple[str, str]]:
    """Return the two sides of each statement in `lines`."""
    if (length := sum(len(str(line)) for line in lines)) > MAX_LENGTH:
        raise ValueError(f"A text may have at most {MAX_LENGTH:,} characters; got {length:,}.")
    texts = [text for line in lines for text in re.split(r"[\n;]", str(line)) if text.strip()]
    return [(left.strip(), right.strip()) for left, _, right in (t.partition("=") for t in texts)]


def split_law(lines: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """Return the species and the text of each one's rate."""
    sides = statements(lines)
    matches = [_LEFT_SIDE.fullmatch(left) for left, right in sides if right]
    names = tuple("".join(match.groups("")) for match in matches if match)
    if not sides or len(set(map(same_name, names))) != len(sides):
        raise ValueError(
            "Expected one line like 'u_t = Δu + u - u**3' for each species; "
            f"got {_excerpt('; '.join(map(str, lines)))}."
        )
    return names, [right for _, right in sides]


class Scope:
    """What the names in a text mean. If it is `open`, unknown ones become its `parameters`."""

    def __init__(self, names: Sequence[str], constants: Mapping[str, Node], open: bool) -> None:
        self.species, self.open = tuple(names), open
        self.parameters: list[str] = []
        self.conditions: dict[str, Any] = {}  # the boundary texts that have been read
        self.known = {same_name(name): species(i, name) for i, name in enumerate(names)}
        for name, node in constants.items():
            if same_name(name) in self.known:
                raise ValueError(f"The constant {name!r} has the name of a species. Rename it.")
            self.known[same_name(name)] = node

    def parse(self, text: str) -> Node:
        try:
            return _Parser(text, self).parse()
        except FloatingPointError as error:
            raise ValueError(f"Cannot read {_excerpt(text)}. {error}") from None

    def look_up(self, word: str) -> Node | None:
        name = same_name(word)
        if name in self.known:
            return self.known[name]
        if name in ("pi", "π"):
            return number(math.pi)
        if name in ("t", *AXES):
            return Node("time") if name == "t" else Node("coordinate", label=AXES.index(name))
        stem, _, axes = name.rpartition("_")
        if (node := self.known.get(stem)) and node.has(SPATIAL) and axes:
            if set(axes) <= set(AXES):
                return Node("derivative", (node,), tuple(map(axes.count, AXES)))
            if axes in ("t", "n"):
                return None
        if not self.open:
            return None
        self.parameters.append(word)
        return self.known.setdefault(name, Node("parameter", label=word))


class _Token(NamedTuple):
    kind: str
    text: str
    is_spaced: bool

    @property
    def starts_an_atom(self) -> bool:
        return self.kind in ("number", "name", "partial") or self.text in (*"(Δ∇√",)


class _Parser:
    """Reads sums of products of powers of atoms, where a product needs no sign."""

    def __init__(self, text: str, scope: Scope) -> None:
        self._text, self._scope = text, scope
        plain = _QUOTIENT.sub(_as_subscript, text.strip()).translate(_SAME_SIGNS)
        self._tokens = [
            _Token(str(match.lastgroup), match[str(match.lastgroup)], bool(match["space"]))
            for match in _TOKEN.finditer(plain)
        ] + [_Token("end", "", True)]
        self._place = self._depth = 0

    def parse(self) -> Node:
        node = self._sum()
        self._expect("")
        return node

    def _sum(self) -> Node:
        terms = [self._product()]
        while self._next.text in ("+", "-"):
            terms.append(self._product())
        return terms[0] if len(terms) == 1 else make("add", *terms)

    def _product(self) -> Node:
        factors, after_divisor = [self._factor()], False
        divisors: list[Node] = []
        while True:
            token, previous = self._next, self._tokens[self._place - 1]
            if token.text in ("*", "/"):
                self._place += 1
            elif not token.starts_an_atom:
                break
            elif token.kind == previous.kind == "number":
                self._fail(f"{previous.text} is followed by another number, {token.text}.")
            elif after_divisor and not token.is_spaced:
                self._fail(f"It is unclear whether {token.text!r} divides too. Add brackets.")
            after_divisor = token.text == "/"
            (divisors if after_divisor else factors).append(self._factor())
        top = _product_of(factors)
        return make("div", top, _product_of(divisors)) if divisors else top

    def _factor(self) -> Node:
        if (sign := self._take("+", "-")) is not None:
            node = self._nested(self._factor)
            return node if sign == "+" else make("mul", _MINUS, node)
        is_operator = self._next.kind == "partial" or self._next.text in (*"Δ∇√",)
        base = self._nested(self._atom)
        if (exponent := self._exponent()) is None:
            return base
        if is_operator:
            self._fail("A power after an operator needs brackets, as in Δ(u²) or (Δu)².")
        if base.op != "number" and exponent.op == "number" and abs(exponent.label) > MAX_POWER:
            self._fail(f"The limit on powers is {MAX_POWER}.")
        return make("pow", base, exponent)

    def _exponent(self) -> Node | None:
        if self._next.kind == "raised":
            self._place += 1
            return self._number(self._tokens[self._place - 1].text.translate(_LOWER))
        return self._nested(self._factor) if self._take("^", "**") else None

    def _atom(self) -> Node:
        token = self._next
        if not token.starts_an_atom:
            self._expect("a term")
        self._place += 1
        if token.kind == "number":
            return self._number(token.text)
        if token.kind == "name":
            return self._name(token.text)
        if token.text == "(":
            node = self._sum()
            self._expect(")")
            return node
        if token.text == "√":
            return make("call", self._nested(self._atom), label="sqrt")
        if token.text == "∇" and self._take("*"):
            return self._apply("divergence", self._nested(self._atom))
        count = self._operator_power(token.text)
        node = self._nested(self._atom)
        if token.kind == "partial":
            return derivative(self._varying(node), AXES.index(token.text[-1]), count)
        n_laplacians, n_gradients = (count, 0) if token.text == "Δ" else divmod(count, 2)
        for op in ["laplace"] * n_laplacians + ["gradient"] * n_gradients:
            node = self._apply(op, node)
        return node

    def _operator_power(self, operator: str) -> int:
        if self._next.kind != "raised" and not self._take("^", "**"):
            return 1
        if (count := self._next.text.translate(_LOWER)) not in (*"1234",):
            self._fail(f"The power of {operator} must be 1 to 4.")
        self._place += 1
        return int(count)

    def _name(self, word: str) -> Node:
        function = _SYNONYMS.get(word, word)
        is_free = same_name(word) not in self._scope.known
        if is_free and (function in FUNCTIONS or word in _OPERATORS):
            if self._next.text != "(":
                self._fail(f"{word} needs brackets, as in {word}(u).")
            operand = self._nested(self._atom)
            if word in _OPERATORS:
                return self._apply(_OPERATORS[word], operand)
            return make("call", operand, label=function)
        # A function that is not on offer must not pass for a parameter times a bracket.
        is_call = is_free and self._next.text == "(" and not self._next.is_spaced
        is_function = is_call and word != "gamma" and callable(getattr(math, word, None))
        if is_function or (node := self._scope.look_up(word)) is None:
            self._fail_on_unknown(word)
        return node

    def _number(self, text: str) -> Node:
        value = float(text)
        if re.match(r"0\d", text):
            self._fail(f"The number {text} starts with a zero. Is a decimal point missing?")
        if math.isinf(value) or (value == 0 and re.match(r"[0.]*[1-9]", text)):
            self._fail(f"Numbers must be finite, from 1e-308 to 1e308 in size; got {text[:20]}.")
        return number(value)

    def _apply(self, op: str, operand: Node) -> Node:
        return Node(op, (self._varying(operand),))

    def _varying(self, operand: Node) -> Node:
        if not operand.has(SPATIAL):
            self._fail("It differentiates something that is the same everywhere, as Δt or Δ2 do.")
        return operand

    def _nested(self, read: Callable[[], Node]) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._fail(f"The limit on nested brackets and operators is {MAX_DEPTH}.")
        node = read()
        self._depth -= 1
        return node

    @property
    def _next(self) -> _Token:
        return self._tokens[self._place]

    def _take(self, *texts: str) -> str | None:
        if (text := self._next.text) not in texts:
            return None
        self._place += 1
        return text

    def _expect(self, text: str) -> None:
        if self._next.kind == "stray":
            self._fail_on_unknown(self._next.text)
        if self._take(text) is None:
            found = repr(self._next.text) if self._next.text else "the end"
            self._fail(f"Expected {text or 'the end'} but found {found}; check brackets and signs.")

    def _fail_on_unknown(self, word: str) -> NoReturn:
        raise ValueError(
            f"Unknown {word!r} in {_excerpt(self._text)}. Expected numbers, the species "
            f"{self._scope.species} and their derivatives in space, x, y, z, t, pi, constants "
            f"given by keyword, or one of {', '.join(FUNCTIONS)}."
        )

    def _fail(self, reason: str) -> NoReturn:
        raise ValueError(f"Cannot read {_excerpt(self._text)}. {reason}")


def _product_of(factors: list[Node]) -> Node:
    return factors[0] if len(factors) == 1 else make("mul", *factors)


def _as_subscript(match: re.Match[str]) -> str:
    """Turn ``∂²u/∂x²`` into ``u_xx``."""
    return f" {match[2]}_{match[3] * int(match[1].translate(_LOWER) or 1)} "


def _excerpt(text: str) -> str:
    return repr(text if len(text) <= 200 else text[:200] + "…")
