"""Adam on all weights as one vector, with Muon's orthogonal steps for some matrices.

`torch.optim.Adam(fused=True)` is no faster on small batches, and takes a second to import.
"""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import torch

from .._torch import to_array, to_tensor

MOMENTUM = 0.9
EPSILON = 1e-8
PARTS = ("weights", "first", "second")
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # the quintic of `torch.optim.Muon`


class Optimizer:
    """Starts from `state`: the weights and their moments as named arrays, and `n_updates`."""

    def __init__(
        self,
        state: dict[str, Any],
        rates: dict[str, float],
        orthogonal: Collection[str],
        memory: float,
        device: torch.device,
    ) -> None:
        self.n_updates: int = state["n_updates"]
        self._memory = memory
        self._shapes = {name: value.shape for name, value in state["weights"].items()}

        def vector(values: dict[str, Any]) -> torch.Tensor:
            runs = [np.broadcast_to(values[name], shape) for name, shape in self._shapes.items()]
            return to_tensor(np.concatenate(runs, axis=None), np.float32, device)

        self._vectors = [vector(state[part]) for part in PARTS]
        self._rates = vector(rates | dict.fromkeys(orthogonal, 0.0))
        self.weights = self._named(self._vectors[0])
        self._gradient = torch.zeros_like(self._rates)
        for name, gradient in self._named(self._gradient).items():
            self.weights[name].requires_grad_().grad = gradient  # which autograd adds to in place
        views = [self._named(vector) for vector in (*self._vectors[:2], self._gradient)]
        self._matrices: list[tuple[Any, ...]] = [
            (rates[name], *(view[name] for view in views)) for name in orthogonal
        ]

    @staticmethod
    def new_state(weights: dict[str, np.ndarray]) -> dict[str, Any]:
        zeros = {name: np.zeros_like(value) for name, value in weights.items()}
        return {"weights": weights, "first": zeros, "second": zeros, "n_updates": 0}

    def state(self) -> dict[str, Any]:
        parts = {
            part: {name: to_array(value) for name, value in self._named(vector).items()}
            for part, vector in zip(PARTS, self._vectors, strict=True)
        }
        return {**parts, "n_updates": self.n_updates}

    def update(self, objective: torch.Tensor, rate_factor: float) -> None:
        weights, first, second = self._vectors
        gradient = self._gradient.zero_()
        torch.autograd.backward(objective)
        self.n_updates += 1
        first.lerp_(gradient, 1 - MOMENTUM)
        for rate, matrix, momentum, latest in self._matrices:
            matrix.sub_(orthogonalised(latest.lerp(momentum, MOMENTUM)), alpha=rate_factor * rate)
            matrix.div_(matrix.norm(dim=1, keepdim=True))
        second.lerp_(gradient.mul_(gradient), 1 - self._memory)
        correction = math.sqrt(1 - self._memory**self.n_updates)
        step = rate_factor * correction / (1 - MOMENTUM**self.n_updates)
        weights.addcdiv_(first * self._rates, second.sqrt().add_(EPSILON * correction), value=-step)

    def _named(self, vector: torch.Tensor) -> dict[str, torch.Tensor]:
        runs = vector.split([math.prod(shape) for shape in self._shapes.values()])
        return {
            name: run.view(shape).detach()
            for (name, shape), run in zip(self._shapes.items(), runs, strict=True)
        }


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Bring the singular values near to 1, by ``X ← a X + b (X Xᵀ) X + c (X Xᵀ)² X``.

    `torch.optim.Muon` does this in bfloat16, which most processors only emulate.
    """
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + EPSILON)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
