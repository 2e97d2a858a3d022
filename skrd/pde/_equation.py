"""A law in physical units: a weighted sum of terms for each species."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._torch import CPU, as_array, default_modes, to_tensor
from ._calculus import Calculus
from ._constants import as_nodes
from ._expression import Node, array_ndim, flux, multiply, power, species
from ._grid import Grid
from ._module import EquationModule, Source
from ._options import RTOL
from ._parts import Parts, by_degree
from ._rates import rates
from ._reading import read_law
from .terms import Term
from .text._parsing import Scope
from .text._printing import Latex, Text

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
        axes = {axis for by_axis in self._parts.diffusion for axis in by_axis if axis is not None}
        return self._parts.diffusion_array(max(*axes, 1) + 1 if axes else 1)

    @cached_property
    def powers(self) -> np.ndarray:
        found = {powers for terms in self._parts.reaction for powers, _ in terms}
        return np.array(sorted(found, key=by_degree), int).reshape(-1, self.n_species)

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

        trees = self._parts.printed_rates()
        needed = max(tree.n_axes for tree in trees)
        if ndim is not None and ndim < needed:
            raise ValueError(f"The equation uses {needed} axes; got ndim={ndim}.")
        ndim = ndim or array_ndim(self._trees) or max(needed, 2)
        equations = to_equations(self.species, trees, ndim)
        return equations[0] if self.n_species == 1 else equations

    def to_torch(
        self,
        *,
        dx: float | Sequence[float] = 1.0,
        dt: float = 1.0,
        boundary: str | Sequence[str] | Mapping[str, str] = "neumann",
        mask: ArrayLike | None = None,
        substeps: int | str = "auto",
        rtol: float = RTOL,
        space_order: int | str = 2,
        ndim: int | None = None,
    ) -> torch.nn.Module:
        """Return a module that advances a tensor by one interval, with the options of `simulate`.

        It is differentiable in the field and in the named constants, which are its parameters:
        ``module.constants["D"]``. Call it as ``module(u)``, or ``module(u, t)`` if the law holds
        the time. Cells outside a mask keep their values.
        """
        grid = {"dx": dx, "boundary": boundary, "mask": mask, "space_order": space_order}
        source = Source(str(self), self._lines, as_nodes(self._constants), self._parts, self._trees)
        return EquationModule(source, dt, substeps, rtol, ndim, grid)

    def __format__(self, spec: str) -> str:
        """Print with another number format: ``f"{law:.3g}"``."""
        return Text(spec or ".6g").law(self.species, self._parts.printed_rates())

    def __repr__(self) -> str:
        return format(self)

    def _repr_latex_(self) -> str:
        return Latex(".4g").law(self.species, self._parts.printed_rates())

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.species, self.terms)

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self.species, as_nodes(self._constants), open=False)

    @cached_property
    def _trees(self) -> list[Node]:
        return [term.expression for *_, term in self.terms]

    @cached_property
    def _other_reactions(self) -> list[tuple[int, float, Node]]:
        return [
            (s, weight, term.expression)
            for s, terms in enumerate(self._parts.rest)
            for weight, term in terms
            if term.expression.ops <= _REACTION_OPS
        ]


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
