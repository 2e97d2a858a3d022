"""The kinds of term. Each file here that subclasses `Term` adds one, with no list to keep."""

import importlib
import pkgutil

from ._term import Orders, Search, Term, calculus, candidates, pieces

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{_module.name}", __name__)

__all__ = ["Orders", "Search", "Term", "calculus", "candidates", "pieces"]
