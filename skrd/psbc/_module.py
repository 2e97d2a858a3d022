"""A fitted classifier as a torch module, and the public arrays that it is built from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from .._torch import to_array, to_tensor
from ._dynamics import Dynamics
from ._mesh import copy_channels
from ._model import Architecture, Coefficients
from ._scaling import Scaling, scale


class PSBCModule(nn.Module):
    """Maps samples, as rows or images in their own units, to the decision function.

    Its parameters are copies of the estimator's attributes of the same names.
    """

    low: torch.Tensor
    span: torch.Tensor
    contrast: torch.Tensor
    offset: torch.Tensor
    components: torch.Tensor | None

    def __init__(self, fitted: Mapping[str, Any], device: torch.device) -> None:
        super().__init__()

        def tensor(array: Any) -> torch.Tensor:
            return to_tensor(np.array(array), np.float32, device)

        def unless_zero(array: np.ndarray) -> nn.Parameter | None:
            return nn.Parameter(tensor(array)) if np.any(array) else None

        self.architecture = Architecture.of(fitted["_structure"])
        self.time_steps = float(fitted["dt_u_"]), float(fitted["dt_p_"])
        self.gain = float(fitted["gain_"])
        self.alpha = nn.Parameter(tensor(fitted["alpha_"]))
        self.beta = nn.Parameter(tensor(fitted["beta_"]))
        self.intercept = nn.Parameter(tensor(fitted["intercept_"]))
        self.coupling = unless_zero(fitted["coupling_"])
        self.epsilon = unless_zero(fitted["epsilon_"])
        self.stencils = nn.ParameterList(map(tensor, fitted["stencils_"]))
        basis = fitted["components_"]
        self.register_buffer("components", None if basis is None else tensor(basis))
        scaling = Scaling(*fitted["_scaling"]).tensors(device)
        for name, value in zip(("low", "span", "contrast", "offset"), scaling, strict=True):
            self.register_buffer(name, value.clone())

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        dynamics = self.dynamics()
        readout = dynamics.readout(self.architecture.grid)
        return self.scores(dynamics, readout, self.scaled(X)).squeeze(1)

    def dynamics(self) -> Dynamics:
        widths = [stage.n_channels for stage in self.architecture.stages]
        alpha = [values[:n] for values, n in zip(self.alpha, widths, strict=True)]
        matrices = () if self.coupling is None else self.coupling
        coupling = [matrix[:n, :n] for matrix, n in zip(matrices, widths, strict=False)]
        coefficients = Coefficients(
            alpha, self.beta, coupling, list(self.stencils), self.epsilon, self.components
        )
        return self.architecture.dynamics(coefficients, self.time_steps)

    def scaled(self, X: torch.Tensor) -> torch.Tensor:
        if X.ndim < 2 or X.shape[1:].numel() != len(self.low):
            raise ValueError(
                f"Expected a batch of samples with {len(self.low)} features; got {tuple(X.shape)}."
            )
        rows = X.flatten(1).to(torch.promote_types(X.dtype, torch.float32))
        return scale(rows, self.low, self.span, self.contrast, self.offset)

    def initial_state(self, scaled: torch.Tensor) -> torch.Tensor:
        return self.architecture.initial_state(self.architecture.mesh.pictures(scaled))

    def scores(
        self, dynamics: Dynamics, readout: torch.Tensor, scaled: torch.Tensor
    ) -> torch.Tensor:
        final = dynamics.final(self.initial_state(scaled))
        return torch.addmm(self.intercept, final - 0.5, readout.T, alpha=self.gain)


def public_arrays(given: Coefficients) -> dict[str, Any]:
    """Return coefficients with a row for every channel: a copy has the row of its original."""
    n_steps, _, n_channels, _ = given.beta.shape

    def in_turn(rows: torch.Tensor) -> np.ndarray:
        return to_array(copy_channels(rows[None, ..., None], n_channels)[0, ..., 0])

    coupling = np.zeros((n_steps, n_channels, n_channels), np.float32)
    for step, matrix in enumerate(given.coupling):
        coupling[step, :, : len(matrix)] = in_turn(matrix)
    no_epsilon = np.zeros((n_steps, n_channels, 2), np.float32)
    return {
        "alpha_": np.array([in_turn(alpha) for alpha in given.alpha]),
        "beta_": to_array(given.beta),
        "coupling_": coupling,
        "epsilon_": no_epsilon if given.epsilon is None else to_array(given.epsilon),
        "stencils_": [to_array(stencil) for stencil in given.stencils],
    }
