"""What a fit chooses from: the library of candidate terms, or a user's equation."""

from ._family import Family, Model, Scheme
from ._library import Library
from ._written import Written

__all__ = ["Family", "Library", "Model", "Scheme", "Written"]
