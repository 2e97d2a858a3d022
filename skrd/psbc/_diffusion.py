"""Implicit diffusion, ``(I - ε² L)⁻¹``, one axis at a time.

States are ``(n_channels, height, width, n_samples)``. With the samples last, each axis is a
batch of matrix products and nothing is transposed.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import torch

MAX_DENSE = 128  # longer axes go through the FFT, whose cost is not quadratic
MAX_CACHED = 1024  # but up to here a product is faster, if its matrix is built only once

Solve = Callable[[torch.Tensor], torch.Tensor]


def diffusion_solves(
    epsilon: torch.Tensor, grid: tuple[int, ...], boundary: str
) -> list[list[Solve]]:
    """Return each step's solve along each axis; `epsilon` is ``(n_steps, n_channels, 2)``."""
    solves: list[list[Solve]] = [[] for _ in epsilon]
    for axis, (n, strength) in enumerate(zip(grid, epsilon.square().unbind(2), strict=True), 1):
        if n == 1:
            continue
        if (
            MAX_DENSE < n <= MAX_CACHED
            and not strength.requires_grad
            and len(strength.unique()) == 1
        ):
            matrix = _fixed_matrix(
                n, boundary, float(strength[0, 0]), epsilon.dtype, epsilon.device
            )
            for step in solves:
                step.append(partial(_solve_dense, matrix.expand(strength.shape[1], n, n), axis))
            continue
        gains = 1 / (
            1 + strength[..., None] * _eigenvalues(n, boundary, epsilon.dtype, epsilon.device)
        )
        if n > MAX_DENSE:
            for step, gain in zip(solves, gains, strict=True):
                step.append(partial(_solve_spectral, gain, axis, boundary))
        else:
            modes, inverse = _modes(n, boundary, epsilon.dtype, epsilon.device)
            for step, matrix in zip(solves, (modes * gains[..., None, :]) @ inverse, strict=True):
                step.append(partial(_solve_dense, matrix, axis))
    return solves


def _solve_dense(matrix: torch.Tensor, axis: int, state: torch.Tensor) -> torch.Tensor:
    if axis == 1:
        return torch.bmm(matrix, state.flatten(2)).view(state.shape)
    return (matrix[:, None] @ state).view(state.shape)


def _solve_spectral(
    gain: torch.Tensor, axis: int, boundary: str, state: torch.Tensor
) -> torch.Tensor:
    lines = state.movedim(axis, -1)
    n = lines.shape[-1]
    if boundary == "neumann":  # rows (-2, 2) are those of the line mirrored about its end points
        lines = torch.cat([lines, lines[..., 1:-1].flip(-1)], dim=-1)
    spectrum = torch.fft.rfft(lines)
    spectrum = spectrum * gain[:, None, None, : spectrum.shape[-1]]
    return torch.fft.irfft(spectrum, lines.shape[-1])[..., :n].movedim(-1, axis).contiguous()


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _fixed_matrix(
    n: int, boundary: str, strength: float, dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    gain = 1 / (1 + strength * _eigenvalues(n, boundary, torch.float64, device))
    identity = torch.eye(n, dtype=torch.float64, device=device)
    return _solve_spectral(gain[None], 1, boundary, identity[None, :, None])[:, :, 0].to(dtype)


def _angles(n: int, boundary: str) -> torch.Tensor:
    period = n if boundary == "periodic" else 2 * n - 2
    return torch.arange(n, dtype=torch.float64) * (2 * math.pi / period)


@lru_cache
@torch.inference_mode(False)
def _eigenvalues(n: int, boundary: str, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return (2 - 2 * _angles(n, boundary).cos()).to(device, dtype)


@lru_cache
@torch.inference_mode(False)
def _modes(
    n: int, boundary: str, dtype: torch.dtype, device: torch.device
) -> tuple[torch.Tensor, ...]:
    phases = torch.arange(n)[:, None] * _angles(n, boundary)
    modes = phases.cos() + (phases.sin() if boundary == "periodic" else 0)
    return modes.to(device, dtype), modes.inverse().to(device, dtype)
