"""Trees to weighted terms: products are multiplied out, and derivatives go inside sums.

A weight is a tree of numbers and parameters. What it weighs is a product of whole powers of
atoms: species less their centres, derivatives, and anything that is not a polynomial.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce

from .._expression import (
    ONE,
    OPERATORS,
    SPATIAL,
    VARYING,
    ZERO,
    Node,
    add,
    as_monomial,
    derivative,
    flux,
    make,
    multiply,
    number,
    power,
    species,
)
from ._parsing import MAX_POWER

MAX_TERMS = 1000  # in one species' rate
MAX_PRODUCTS = 30_000  # of two terms, while multiplying out
MAX_ORDER = 4
MAX_EXPANDED_POWER = 8  # the terms of a higher power of a sum would cancel each other's digits

Product = frozenset[tuple[Node, int]]
Sum = dict[Product, Node]

_UNIT: Product = frozenset()
_VECTOR_OPS = ("gradient", "divergence")


def expand(rates: Sequence[Node]) -> list[tuple[int, Node, Node]]:
    """Return the terms of each species' rate, as (species, weight, expression)."""
    expansion = _Expansion(_written_centers(rates))
    try:
        terms = [
            (s, weight, _tree(product))
            for s, rate in enumerate(rates)
            for product, weight in expansion.scalar(rate).items()
        ]
    except FloatingPointError as error:
        raise ValueError(str(error)) from None
    if (order := max((term.order for *_, term in terms), default=0)) > MAX_ORDER:
        raise ValueError(f"The limit on derivatives is order {MAX_ORDER}; got {order}.")
    return terms


def _written_centers(rates: Sequence[Node]) -> dict[int, float]:
    """Return for each species the c of its highest power ``(u - c)^p``, with 0 winning a tie.

    Multiplied out about any other centre, ``(u - 300)^9`` would lose every digit.
    """
    best: dict[int, tuple[float, bool, float]] = {}
    for rate in rates:
        for index, exponent, center in _powers(rate):
            rank = (exponent, center == 0, center)
            best[index] = max(rank, best.get(index, rank))
    return {index: center for index, (*_, center) in best.items()}


def _powers(node: Node) -> Iterator[tuple[int, int, float]]:
    """Yield (species, power, centre) for each power of a species that will be multiplied out."""
    if node.op == "pow" and [arg.op for arg in node.args[0].args] == ["number", "species"]:
        base = node.args[0]
        node = Node("pow", (Node(base.op, base.args[::-1]), node.args[1]))
    if (factors := as_monomial(node)) is not None:
        yield from ((index, *factor) for index, factor in factors.items())
    elif node.op in ("add", "mul", "divergence"):
        for arg in node.args:
            yield from _powers(arg)
    elif node.op == "div" or (node.op == "pow" and _is_whole(node.args[1])):
        yield from _powers(node.args[0])
    elif node.op in ("laplace", "derivative", "gradient"):
        yield from (found for found in _powers(node.args[0]) if found[1] > 1)


def _is_whole(exponent: Node) -> bool:
    return exponent.op == "number" and exponent.label >= 0 and exponent.label.is_integer()


class _Expansion:
    def __init__(self, centers: dict[int, float]) -> None:
        self._centers, self._n_products = centers, 0

    def scalar(self, node: Node) -> Sum:
        """Expand what must not be a vector."""
        total = self._expand(node)
        if any(atom.op == "gradient" for product in total for atom, _ in product):
            raise ValueError("∇ gives a vector, so it belongs in ∇·(D ∇u) or in ∇u·∇v.")
        return total

    def _expand(self, node: Node) -> Sum:
        if not node.has(VARYING):
            return _collect([(_UNIT, node)])
        if node.op == "species":
            center = self._centers.get(node.label[0], 0.0)
            shifted = _single(species(*node.label, center=center))
            return _collect([(shifted, ONE), (_UNIT, number(center))])
        if node.op == "add":
            return _collect([term for arg in node.args for term in self._expand(arg).items()])
        if node.op == "mul":
            return reduce(self._multiply, map(self._expand, node.args))
        if node.op == "div":
            return self._multiply(self._expand(node.args[0]), self._inverse(node.args[1]))
        if node.op == "pow" and _is_whole(node.args[1]):
            return self._power(node)
        if node.op == "derivative":
            total = self.scalar(node.args[0])
            for axis, order in enumerate(node.label):
                for _ in range(min(order, MAX_ORDER + 1)):
                    total = self._divergence(total, axis)
            return total
        if node.op in ("gradient", "laplace"):
            gradient = self._gradient(self.scalar(node.args[0]))
            return gradient if node.op == "gradient" else self._divergence(gradient, None)
        if node.op == "divergence":
            return self._divergence(self._expand(node.args[0]), None)
        return {_single(self._atom(node)): ONE}

    def _atom(self, node: Node) -> Node:
        """Return `node` as it was written, but for any vector calculus inside it."""
        if not node.has(_VECTOR_OPS):
            return node
        if node.op == "call" or (node.op == "pow" and not _is_whole(node.args[1])):
            return Node(node.op, tuple(map(self._atom, node.args)), node.label)
        return _sum_tree(self.scalar(node))

    def _multiply(self, first: Sum, second: Sum) -> Sum:
        self._n_products += len(first) * len(second)
        if self._n_products > MAX_PRODUCTS:
            raise ValueError(f"The limit on multiplying out a law is {MAX_PRODUCTS:,} products.")
        return _collect(
            [
                (_times(a, b), multiply(weight, other))
                for a, weight in first.items()
                for b, other in second.items()
            ]
        )

    def _inverse(self, divisor: Node) -> Sum:
        total = self.scalar(divisor)
        if len(total) > 1:
            return {_single(self._atom(divisor), -1): ONE}
        product, weight = next(iter(total.items()), (_UNIT, ZERO))
        return {frozenset((atom, -n) for atom, n in product): make("div", ONE, weight)}

    def _power(self, node: Node) -> Sum:
        base, count = self._expand(node.args[0]), int(node.args[1].label)
        if len(base) == 1 and not node.has(_VECTOR_OPS):
            ((product, weight),) = base.items()
            raised = frozenset((atom, n * count) for atom, n in product)
            return {_times(_UNIT, raised): power(weight, count)}
        if any(weight.op != "number" for weight in base.values()) and not node.has(_VECTOR_OPS):
            return {_single(node): ONE}
        total = reduce(self._multiply, [base] * count, {_UNIT: ONE})
        if count > MAX_EXPANDED_POWER and not node.has(_VECTOR_OPS):
            return {_single(node): ONE}
        return total

    def _gradient(self, total: Sum) -> Sum:
        terms = []
        for product, weight in total.items():
            if (tree := _tree(product)).has(SPATIAL):
                count, rest, operand = _chain_rule(product, tree)
                vector = _times(rest, _single(Node("gradient", (operand,))))
                terms.append((vector, multiply(number(count), weight)))
        return _collect(terms)

    def _divergence(self, total: Sum, axis: int | None) -> Sum:
        """Return the divergence of a vector, or the derivative along one axis of a scalar."""
        terms = []
        coefficients: dict[Node, Sum] = defaultdict(dict)
        slope = None if axis is None else derivative(ONE, axis).label
        for product, weight in total.items():
            slopes = [
                atom
                for atom, n in product
                if n == 1 and (atom.op == "gradient" or (slope and atom.label == slope))
            ]
            if len(slopes) == 1:
                coefficients[slopes[0].args[0]][product - {(slopes[0], 1)}] = weight
            elif axis is None:
                raise ValueError("∇· needs a vector, such as the one in ∇·(D ∇u).")
            elif (tree := _tree(product)).has(SPATIAL):
                count, rest, operand = _chain_rule(product, tree)
                changed = _times(rest, _single(derivative(operand, axis)))
                terms.append((changed, multiply(number(count), weight)))
        for operand, coefficient in coefficients.items():
            parts = [(_tree(product), weight) for product, weight in coefficient.items()]
            # A coefficient is averaged between cells as a whole, so only polynomials are split.
            if len(parts) > 1 and any(as_monomial(part) is None for part, _ in parts):
                parts = [(_sum_tree(coefficient), ONE)]
            terms += [(_single(flux(part, operand, axis)), weight) for part, weight in parts]
        return _collect(terms)


def _chain_rule(product: Product, tree: Node) -> tuple[int, Product, Node]:
    """Return n, a and v such that the product's derivative is n a times that of v."""
    if len(as_monomial(tree) or ()) != 1:
        return 1, _UNIT, tree
    ((atom, count),) = product
    if len(as_monomial(atom) or ()) != 1 or atom.op == "pow":
        return 1, _UNIT, tree
    return count, _times(_UNIT, _single(atom, count - 1)), next(atom.find("species"))


def _single(atom: Node, count: int = 1) -> Product:
    return frozenset([(atom, count)])


def _times(first: Product, second: Product) -> Product:
    counts = Counter(dict(first))
    counts.update(dict(second))
    vectors = [atom for atom, n in counts.items() if atom.op == "gradient" for _ in range(n)]
    if len(vectors) == 2:
        counts.subtract(vectors)
        counts[Node("dot", tuple(sorted((v.args[0] for v in vectors), key=_rank)))] += 1
    if (highest := max(map(abs, counts.values()), default=0)) > MAX_POWER:
        raise ValueError(f"The limit on powers is {MAX_POWER}; multiplied out, one is {highest}.")
    return frozenset(item for item in counts.items() if item[1])


def _collect(terms: list[tuple[Product, Node]]) -> Sum:
    """Add up the weights of equal products."""
    groups = defaultdict(list)
    for product, weight in terms:
        groups[product].append(weight)
    if len(groups) > MAX_TERMS:
        raise ValueError(f"The limit on a rate is {MAX_TERMS} terms once it is multiplied out.")
    total = {}
    for product, weights in groups.items():
        weight = add(*weights)
        if weight.op == "number":  # 0.3 - 0.1 - 0.2 is zero, not a rounding error
            size = max(abs(part.label) for part in weights)
            if abs(weight.label) <= 2 * sys.float_info.epsilon * size:
                continue
        total[product] = weight
    return total


def _rank(atom: Node) -> tuple[int, int, str]:
    """Return a factor's place in a product: constants, species, functions, derivatives."""
    factors = as_monomial(atom)
    if factors:
        return 1, min(factors), ""
    return 3 if atom.has(OPERATORS) else 2 if "species" in atom.ops else 0, 0, _outline(atom)


def _outline(node: Node) -> str:
    label = node.label.name if node.op == "array" else node.label
    return f"{node.op}{label}({','.join(map(_outline, node.args))})"


def _tree(product: Product) -> Node:
    factors = sorted(product, key=lambda factor: _rank(factor[0]))
    top = multiply(*(power(atom, n) for atom, n in factors if n > 0))
    bottom = multiply(*(power(atom, -n) for atom, n in factors if n < 0))
    return top if bottom == ONE else Node("div", (top, bottom))


def _sum_tree(total: Sum) -> Node:
    return add(*(multiply(weight, _tree(product)) for product, weight in total.items()))
