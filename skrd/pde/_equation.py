"""A law in physical units: a weighted sum of terms for each species."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._torch import CPU, as_array, default_modes, to_tensor
from ._calculus import Calculus
from ._constants import as_nodes
from ._expression import ONE, Node, add, flux, multiply, power, species
from ._grid import Grid
from ._parts import Parts
from ._rates import rates
from .terms import Term
from .text._expansion import expand
from .text._parsing import Scope, split_law
from .text._printing import Latex, Text, weighted

if TYPE_CHECKING:
    pass

_REACTION_OPS = {"species", "number", "add", "mul", "div", "pow", "call"}


class Equation:
    """A law ``u_t = ...`` for one or more species, such as ``u_t = ∇·(D(u)∇u) + f(u)``.

    Parameters
    ----------
    *lines : str
        One equation for each species, written as skrd prints them. A rate may hold numbers, all
        species, the position ``x``, ``y``, ``z``, the time ``t``, ``pi``, powers (``u**3``,
        ``u^3``, ``u³``), ``sin cos tan atan exp log sqrt tanh sinh cosh erf abs``, and
        derivatives up to the fourth: ``u_x``, ``u_xy``, ``Δ(expr)``, ``Δ²u``, ``∂x(expr)`` and
        ``∇·(expr ∇v)``.
    **constants : float or array-like
        Values of other names in the text or in boundary conditions: numbers, or arrays on the grid.

    Attributes
    ----------
    species : tuple of str
        The names, in the order of the species axis.
    terms : tuple of (int, float, Term)
        The whole law: for each term, the species whose rate it is in, and its weight.
    center : ndarray of shape (n_species,)
        The polynomials below are in powers of ``u - center``.
    diffusion : ndarray of shape (n_species, 1 or ndim, diffusion_degree + 1)
        Coefficients of each species' own polynomial D, for all axes alike or for each.
    powers : ndarray of shape (n_terms, n_species)
        Exponents of the reaction's polynomial terms.
    coef : ndarray of shape (n_species, n_terms)
        Their coefficients.
    other_terms : tuple of (int, float, sympy.Expr)
        The reaction's terms that are not polynomial: species, coefficient and expression.

    Examples
    --------
    >>> from skrd import Equation
    >>> law = Equation("u_t = D Δu + r u (1 - u)", D=0.02, r=10)
    >>> print(law)
    u_t = 0.02 Δu + 10 u - 10 u²
    >>> law.reaction(0.5)
    array(2.5)
    """

    species: tuple[str, ...]
    terms: tuple[tuple[int, float, Term], ...]
    _constants: Mapping[str, Node | float] = {}
    _lines: Sequence[str] = ()  # in which `to_torch` finds the constants again

    def __init__(self, /, *lines: str, **constants: ArrayLike) -> None:
        scope, terms = read_law(lines, nodes := as_nodes(constants), open=False)
        self.species, self._lines, self._constants = scope.species, lines, nodes
        self.terms = tuple((s, weight.label, term) for s, weight, term in terms)

    @classmethod
    def from_terms(cls, species: Sequence[str], terms: Iterable[tuple[int, float, Term]]) -> Self:
        """Build a law from what its attribute `terms` will hold."""
        law = cls.__new__(cls)
        law.species, law.terms = tuple(species), tuple(terms)
        return law

    @classmethod
    def from_coefficients(
        cls,
        diffusion: ArrayLike,
        powers: ArrayLike,
        coef: ArrayLike,
        center: ArrayLike = 0.0,
        species: Sequence[str] | None = None,
    ) -> Self:
        """Build a polynomial law from arrays that are shaped like the attributes."""
        law = cls.__new__(cls)
        law.diffusion, law.coef = np.array(diffusion, float), np.array(coef, float)
        law.powers = np.array(powers, int)
        n = len(law.coef)
        shapes = law.diffusion.shape, law.powers.shape, law.coef.shape
        if law.diffusion.ndim != 3 or len(law.diffusion) != n or shapes[1] != shapes[2][::-1]:
            raise ValueError(
                "Expected diffusion (n_species, n_axes, n_powers), powers (n_terms, n_species) "
                f"and coef (n_species, n_terms); got shapes {shapes}."
            )
        law.center = np.broadcast_to(np.asarray(center, float), n).copy()
        law.species = tuple(species or ("uvw"[:n] if n <= 3 else [f"u{i + 1}" for i in range(n)]))
        if len(set(law.species)) != n or not all(name.isidentifier() for name in law.species):
            raise ValueError(f"species must be {n} distinct names like 'u'; got {species!r}.")
        law.terms = tuple(_polynomial_terms(law))
        return law

    @property
    def n_species(self) -> int:
        """The number of coupled fields."""
        return len(self.species)

    @cached_property
    def center(self) -> np.ndarray:
        return np.array(self._parts.center)

    @cached_property
    def diffusion(self) -> np.ndarray:
        entries = [
            (s, axis, p, weight)
            for s, by_axis in enumerate(self._parts.diffusion)
            for axis, terms in by_axis.items()
            for p, weight in terms
        ]
        n_axes = max((max(axis + 1, 2) for _, axis, *_ in entries if axis is not None), default=1)
        array = np.zeros((self.n_species, n_axes, 1 + max((e[2] for e in entries), default=0)))
        for s, axis, p, weight in entries:
            array[s, slice(None) if axis is None else axis, p] += weight
        return array

    @cached_property
    def powers(self) -> np.ndarray:
        found = {powers for terms in self._parts.reaction for powers, _ in terms}
        return np.array(sorted(found, key=_by_degree), int).reshape(-1, self.n_species)

    @cached_property
    def coef(self) -> np.ndarray:
        places = {tuple(powers): i for i, powers in enumerate(self.powers.tolist())}
        array = np.zeros((self.n_species, len(places)))
        for s, terms in enumerate(self._parts.reaction):
            for powers, weight in terms:
                array[s, places[powers]] += weight
        return array

    @property
    def other_terms(self) -> tuple[tuple[int, float, Any], ...]:
        if not self._other_reactions:
            return ()
        from .text._sympy import to_symbolic

        return tuple((s, weight, to_symbolic(node)) for s, weight, node in self._other_reactions)

    def reaction(self, *values: ArrayLike) -> np.ndarray:
        """Evaluate f, given one array for each species; several species come out stacked.

        f is the sum of the terms that depend on nothing but the species' values.
        """
        if len(values) != self.n_species:
            raise ValueError(f"Expected one array for each of {self.species}; got {len(values)}.")
        arrays = np.broadcast_arrays(*(as_array(value, "values") for value in values))
        state = np.stack(arrays, axis=-1).astype(float)
        rates = np.prod((state - self.center)[..., None, :] ** self.powers, axis=-1) @ self.coef.T
        for s, weight, node in self._other_reactions:
            with default_modes():
                cells = to_tensor(state.reshape(-1, self.n_species, 1), float, CPU)
                term = Term.of(node, self.species).evaluate(cells, Grid((1,)))
            rates[..., s] += weight * term.numpy().reshape(state.shape[:-1])
        return rates[..., 0] if self.n_species == 1 else np.moveaxis(rates, -1, 0)

    def rate(self, state: torch.Tensor, grid: Grid, t: Any = 0.0) -> torch.Tensor:
        """Return ``u_t`` at a state ``(n_fields, n_species, *grid)``, in plain torch."""
        return Calculus(state, grid, t, self._scope).fields(rates(self._parts, grid))

    def to_sympy(self, ndim: int | None = None) -> Any:
        """Return the law as a `sympy.Eq`, or as a list of them for several species.

        `ndim` is the number of space dimensions, by default 2 unless the law fixes it.
        """
        from .text._sympy import to_equations

        trees = self._printed_rates()
        needed = max(tree.n_axes for tree in trees)
        if ndim is not None and ndim < needed:
            raise ValueError(f"The equation uses {needed} axes; got ndim={ndim}.")
        equations = to_equations(self.species, trees, ndim or self._ndim or max(needed, 2))
        return equations[0] if self.n_species == 1 else equations

    def to_torch(
        self,
        *,
        dx: float | Sequence[float] = 1.0,
        dt: float = 1.0,
        boundary: str | Sequence[str] | Mapping[str, str] = "neumann",
        mask: ArrayLike | None = None,
        substeps: int | str = "auto",
        rtol: float = 1e-5,
        space_order: int | str = 2,
        ndim: int | None = None,
    ) -> torch.nn.Module:
        """Return a module that advances a tensor by one interval, with the options of `simulate`.

        It is differentiable in the field and in the named constants, which are its parameters:
        ``module.constants["D"]``. Call it as ``module(u)``, or ``module(u, t)`` if the law holds
        the time. Cells outside a mask keep their values.
        """
        from ._module import EquationModule  # it imports this file

        grid = {"dx": dx, "boundary": boundary, "mask": mask, "space_order": space_order}
        return EquationModule(self, dt, substeps, rtol, ndim, **grid)

    def __format__(self, spec: str) -> str:
        """Print with another number format: ``f"{law:.3g}"``."""
        return Text(spec or ".6g").law(self.species, self._printed_rates())

    def __repr__(self) -> str:
        return format(self)

    def _repr_latex_(self) -> str:
        return Latex(".4g").law(self.species, self._printed_rates())

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.species, self.terms)

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self.species, as_nodes(self._constants), open=False)

    @cached_property
    def _ndim(self) -> int | None:
        """The number of space dimensions, if an array fixes it."""
        arrays = (node for *_, term in self.terms for node in term.expression.find("array"))
        return next((node.label.values.ndim for node in arrays), None)

    @cached_property
    def _other_reactions(self) -> list[tuple[int, float, Node]]:
        return [
            (s, weight, term.expression)
            for s, terms in enumerate(self._parts.rest)
            for weight, term in terms
            if term.expression.ops <= _REACTION_OPS
        ]

    def _printed_rates(self) -> list[Node]:
        """Return each rate in the order of printing: diffusion, transport, then reaction."""
        parts, trees = self._parts, []
        for s, u in enumerate(parts.fields):
            diffusion = []
            for axis, terms in parts.diffusion[s].items():
                ordered = [(p, weight) for p, weight in sorted(terms) if weight]
                if any(p for p, _ in ordered):
                    inner = [weighted(weight, power(parts.shifted[s], p)) for p, weight in ordered]
                    diffusion.append(flux(Node("add", tuple(inner)), u, axis))
                else:
                    diffusion.append(weighted(sum(w for _, w in ordered), flux(ONE, u, axis)))
            reaction = [
                weighted(weight, multiply(*map(power, parts.shifted, powers)))
                for powers, weight in sorted(parts.reaction[s], key=lambda t: _by_degree(t[0]))
            ]
            transport, others = (
                [weighted(w, t.expression) for w, t in parts.rest[s] if bool(t.order) == moves]
                for moves in (True, False)
            )
            trees.append(add(*diffusion, *transport, *reaction, *others))
        return trees


def read_law(
    lines: Sequence[str], constants: Mapping[str, Node], open: bool
) -> tuple[Scope, list[tuple[int, Node, Term]]]:
    """Return the names in a law, and its terms with weights that may hold parameters."""
    names, texts = split_law(lines)
    scope = Scope(names, constants, open)
    terms = expand([scope.parse(text) for text in texts])
    return scope, [(s, weight, Term.of(expression, names)) for s, weight, expression in terms]


def _by_degree(powers: Sequence[int]) -> tuple[int, list[int]]:
    return sum(powers), [-p for p in powers]


def _polynomial_terms(law: Equation) -> Iterable[tuple[int, float, Term]]:
    shifted = [species(s, name, center=law.center[s]) for s, name in enumerate(law.species)]
    for s, rows in enumerate(law.diffusion):
        is_isotropic = (rows == rows[0]).all()
        for axis, p in np.argwhere(rows[:1] if is_isotropic else rows).tolist():
            node = flux(
                power(shifted[s], p), species(s, law.species[s]), None if is_isotropic else axis
            )
            yield s, float(rows[axis, p]), Term.of(node, law.species)
    for s, i in np.argwhere(law.coef).tolist():
        node = multiply(*map(power, shifted, law.powers[i].tolist()))
        yield s, float(law.coef[s, i]), Term.of(node, law.species)
