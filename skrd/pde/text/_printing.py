"""Trees as plain text, which the parser reads back, and as LaTeX."""

import math
from collections.abc import Sequence

from .._expression import AXES, ONE, Node, as_monomial, multiply, number
from ._parsing import SUPERSCRIPTS

_RAISE = str.maketrans("0123456789-+", SUPERSCRIPTS)
_EXACT = ".15g"
_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # how tightly each kind of text binds


def weighted(weight: float, node: Node) -> Node:
    """Return a product that prints as ``2 u/v`` and not as ``2 (u/v)``."""
    if node.op == "div":
        return Node("div", (weighted(weight, node.args[0]), node.args[1]))
    return multiply(number(weight), *(node.args if node.op == "mul" else [node]))


class Text:
    """Prints with numbers in the format `spec`. Its attributes are the notation."""

    space, dot, pi = " ", "·", "pi"
    laplace, nabla, partial = "Δ", "∇", "∂{}"
    term = " {} {}"
    brackets, raised, subscript = "({})", "^{}", "{}_{}"

    def __init__(self, spec: str = _EXACT) -> None:
        self._spec = spec

    def law(self, species: Sequence[str], rates: Sequence[Node]) -> str:
        return "\n".join(f"{u}_t = {self(rate)}" for u, rate in zip(species, rates, strict=True))

    def __call__(self, node: Node, binding: int = _SUM) -> str:
        """Return the text, in brackets if it binds less tightly than `binding`."""
        text, own = self._print(node)
        if own < binding or (binding > _SUM and text.startswith("-")):
            return self.brackets.format(text)
        return text

    def number(self, value: float, spec: str) -> str:
        return self.pi if value == math.pi else format(value, spec).strip()

    def name(self, name: str) -> str:
        return name

    def power(self, base: str, exponent: Node) -> str:
        if exponent.op == "number" and exponent.label.is_integer():
            return base + str(int(exponent.label)).translate(_RAISE)
        return base + self.raised.format(self(exponent, _ATOM))

    def quotient(self, top: Node, bottom: Node) -> str:
        sign, top = _split_sign(top)
        return f"{sign}{self(top, _PRODUCT)}/{self(bottom, _POWER)}"

    def function(self, name: str, argument: Node) -> str:
        return name + self.brackets.format(self(argument))

    def _print(self, node: Node) -> tuple[str, int]:
        match node.op, node.args:
            case "number", _:
                return self.number(node.label, self._spec), _ATOM
            case "add", terms:
                return self._sum(node, terms), _SUM
            case "mul", _:
                return self._product(node), _PRODUCT
            case "div", (top, bottom):
                return self.quotient(top, bottom), _PRODUCT
            case "pow", (base, exponent):
                return self.power(self(base, _ATOM), exponent), _POWER
            case "call", (argument,):
                return self.function(node.label, argument), _ATOM
            case "derivative", (operand,):
                return self._derivative(operand, node.label)
            case "laplace", (operand,) if operand.op == "laplace":
                return self.power(self.laplace, number(2)) + self(operand.args[0], _ATOM), _POWER
            case "laplace", (operand,):
                return self.laplace + self(operand, _ATOM), _POWER
            case "flux", (coefficient, operand):
                return self._flux(coefficient, operand, node.label), _POWER
            case "dot", operands:
                slopes = (self.nabla + self(operand, _ATOM) for operand in operands)
                return self.brackets.format(self.dot.join(slopes)), _ATOM
            case "species", _:
                return self.name(node.label[1]), _ATOM
            case "array", _:
                return self.name(node.label.name), _ATOM
            case "parameter", _:
                return self.name(node.label), _ATOM
        return "t" if node.op == "time" else AXES[node.label], _ATOM

    def _sum(self, node: Node, terms: tuple[Node, ...]) -> str:
        text = self(terms[0])
        for sign, term in map(_split_sign, terms[1:]):
            # Rounding the centre of a polynomial would change the law by more than rounding.
            is_center = len(terms) == 2 and as_monomial(node) is not None
            size = self.number(term.label, _EXACT) if is_center else self(term, _PRODUCT)
            text += self.term.format(sign or "+", size)
        return text

    def _product(self, node: Node) -> str:
        sign, node = _split_sign(node)
        factors = node.args if node.op == "mul" else [node]
        texts = [self(f, _POWER if f.op == "div" and f != node else _PRODUCT) for f in factors]
        texts = [text for text in texts if text != "1"] or ["1"]
        rest = ((self.dot if text[0].isdigit() else self.space) + text for text in texts[1:])
        return sign + texts[0] + "".join(rest)

    def _derivative(self, operand: Node, orders: tuple[int, ...]) -> tuple[str, int]:
        axes = "".join(axis * order for axis, order in zip(AXES, orders, strict=True))
        text = self(operand)
        if operand.op in ("species", "array"):
            return self.subscript.format(text, axes), _ATOM
        for axis in axes:
            text = self.partial.format(axis) + self.brackets.format(text)
        return text, _POWER

    def _flux(self, coefficient: Node, operand: Node, axis: int | None) -> str:
        if axis is None:
            outer, inner = self.nabla + self.dot, self.nabla
        else:
            outer = self.partial.format(AXES[axis])
            inner = outer + self.space
        slope = inner + self(operand, _ATOM)
        binding = _POWER if coefficient.op == "div" else _PRODUCT
        return outer + self.brackets.format(self(coefficient, binding) + self.space + slope)


class Latex(Text):
    space, dot, pi = r"\,", r"\cdot ", r"\pi "
    laplace, nabla, partial = r"\Delta ", r"\nabla ", r"\partial_{}"
    term = "{}{}"
    brackets, subscript = r"\left({}\right)", "{}_{{{}}}"

    def law(self, species: Sequence[str], rates: Sequence[Node]) -> str:
        lines = (f"{self.name(u)}_{{t}}&={self(f)}" for u, f in zip(species, rates, strict=True))
        return r"$$\begin{aligned}" + r"\\".join(lines) + r"\end{aligned}$$"

    def number(self, value: float, spec: str) -> str:
        digits, _, exponent = super().number(value, spec).partition("e")
        return rf"{digits}\times10^{{{int(exponent)}}}" if exponent else digits

    def name(self, name: str) -> str:
        return name.replace("_", r"\_")  # the only sign in a name that LaTeX would read

    def power(self, base: str, exponent: Node) -> str:
        return f"{{{base}}}^{{{self(exponent)}}}" if "^" in base else f"{base}^{{{self(exponent)}}}"

    def quotient(self, top: Node, bottom: Node) -> str:
        sign, top = _split_sign(top)
        return rf"{sign}\frac{{{self(top)}}}{{{self(bottom)}}}"

    def function(self, name: str, argument: Node) -> str:
        if name == "sqrt":
            return rf"\sqrt{{{self(argument)}}}"
        command = rf"\operatorname{{{name}}}" if name in ("abs", "atan", "erf") else "\\" + name
        return super().function(command, argument)


def _split_sign(node: Node) -> tuple[str, Node]:
    """Return the sign that a term starts with, and the rest of it."""
    if node.op == "number" and node.label < 0:
        return "-", number(-node.label)
    if node.op in ("mul", "div"):
        sign, first = _split_sign(node.args[0])
        if sign and node.op == "mul" and first == ONE:
            return sign, multiply(*node.args[1:])
        return sign, Node(node.op, (first, *node.args[1:]))
    return "", node
