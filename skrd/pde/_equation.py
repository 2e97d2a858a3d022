"""A reaction-diffusion law in physical units."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .text import _printing


class Equation:
    """A reaction-diffusion law, ``u_t = ∇·(D(u)∇u) + f(u)``, for one or more species.

    Parameters
    ----------
    *lines : str
        One equation for each species, written as skrd prints them. Diffusion is ``Δu`` (or
        ``laplace(u)``), ``u_xx``, ``u_yy`` and ``u_zz`` for single axes, or ``∇·(D ∇u)`` with D a
        polynomial in that species. The reaction may use numbers, all species, ``pi``, powers
        (``u**3``, ``u^3``, ``u³``) and ``sin cos tan exp log sqrt tanh sinh cosh``.
    **constants : float
        Values of other names in the text.

    Attributes
    ----------
    species : tuple of str
        The names, in the order of the species axis.
    center : ndarray of shape (n_species,)
        The polynomials below are in powers of ``u - center``.
    diffusion : ndarray of shape (n_species, 1 or ndim, diffusion_degree + 1)
        Coefficients of D, for all axes alike or for each.
    powers : ndarray of shape (n_terms, n_species)
        Exponents of the reaction's polynomial terms.
    coef : ndarray of shape (n_species, n_terms)
        Their coefficients.
    other_terms : tuple of (int, float, sympy.Expr)
        Terms that are not polynomial: the species, the coefficient and the expression.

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
    center: np.ndarray
    diffusion: np.ndarray
    powers: np.ndarray
    coef: np.ndarray
    other_terms: tuple[tuple[int, float, Any], ...]

    def __init__(self, *lines: str, **constants: float) -> None:
        from .text._parsing import parse  # SymPy is slow to import, and a fit does not need it

        vars(self).update(parse(lines, constants))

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
        law.other_terms = ()
        return law

    @property
    def n_species(self) -> int:
        """The number of coupled fields."""
        return len(self.species)

    def reaction(self, *values: ArrayLike) -> np.ndarray:
        """Evaluate f, given one array for each species; several species come out stacked."""
        if len(values) != self.n_species:
            raise ValueError(f"Expected one array for each of {self.species}; got {len(values)}.")
        state = np.stack(np.broadcast_arrays(*values), axis=-1).astype(float)
        rates = np.prod((state - self.center)[..., None, :] ** self.powers, axis=-1) @ self.coef.T
        for index, weight, expression in self.other_terms:
            from sympy import lambdify

            rates[..., index] += weight * lambdify(self.species, expression)(*values)
        return rates[..., 0] if self.n_species == 1 else np.moveaxis(rates, -1, 0)

    def to_sympy(self, ndim: int | None = None) -> Any:
        """Return the law as a `sympy.Eq`, or as a list of them for several species.

        `ndim` is the number of space dimensions, by default 2 unless the law fixes it.
        """
        import sympy

        n_axes = self.diffusion.shape[1]
        time, *space = sympy.symbols(["t", *"xyz"[: ndim or (n_axes if n_axes > 1 else 2)]])
        fields = [sympy.Function(name)(time, *space) for name in self.species]
        shifted = [f - c if c else f for f, c in zip(fields, self.center, strict=True)]
        monomials = [sympy.prod(map(pow, shifted, row)) for row in self.powers.tolist()]
        diffusion = np.broadcast_to(
            self.diffusion, (self.n_species, len(space), self.diffusion.shape[2])
        )
        equations = []
        for s, field in enumerate(fields):
            rate = sum(c * term for c, term in zip(self.coef[s], monomials, strict=True) if c)
            for x, row in zip(space, diffusion[s], strict=True):
                diffusivity = sum(c * shifted[s] ** k for k, c in enumerate(row) if c)
                rate += sympy.diff(diffusivity * field.diff(x), x)
            named = dict(zip(sympy.symbols(self.species), fields, strict=True))
            rate += sum(c * term.subs(named) for i, c, term in self.other_terms if i == s)
            equations.append(sympy.Eq(field.diff(time), rate))
        return equations[0] if self.n_species == 1 else equations

    def __format__(self, spec: str) -> str:
        """Print with another number format: ``f"{law:.3g}"``."""
        return _printing.to_text(self, spec or ".6g")

    def __repr__(self) -> str:
        return format(self)

    def _repr_latex_(self) -> str:
        return _printing.to_latex(self)
