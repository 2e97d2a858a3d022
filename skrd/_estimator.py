"""What both estimators share: a versioned saved state, and fits that happen whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from sklearn.base import BaseEstimator

from ._torch import default_modes

FORMAT_VERSION = 2


class Estimator(BaseEstimator):
    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_format_version")) > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, but this version of "
                f"skrd reads formats up to {FORMAT_VERSION}. Upgrade skrd to open it."
            )
        super().__setstate__(self._from_format_1(state) if version == 1 else state)

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        """Return the attributes that this version would hold, given those saved in format 1."""
        return state

    def _assign(self, attributes: dict[str, Any]) -> None:
        for name, value in attributes.items():
            setattr(self, name, value)

    @contextmanager
    def _fitting(self, *, afresh: bool) -> Iterator[None]:
        """Put the old state back if the block fails. It must replace attributes, not edit them."""
        saved = dict(vars(self))
        try:
            if afresh:
                for name in [name for name in saved if name.endswith("_")]:
                    delattr(self, name)
            with default_modes(), torch.inference_mode(False), torch.enable_grad():
                yield
        except BaseException:
            self.__dict__ = saved
            raise
