"""Implicit diffusion, ``(I - ε² L)⁻¹``, one axis at a time.

States are ``(n_channels, height, width, n_samples)``. With the samples last, each axis is a
batch of matrix products and nothing is transposed.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import torch

MAX_DENSE = 128  # longer axes go through the FFT, whose cost is not quadratic
MAX_LOCAL = 8.0  # or, for a fixed ε up to this, through a band of the matrix

Solve = Callable[[torch.Tensor], torch.Tensor]


def diffusion_solves(
    epsilon: torch.Tensor, grid: tuple[int, ...], boundary: str
) -> list[list[Solve]]:
    """Return each step's solve along each axis; `epsilon` is ``(n_steps, n_channels, 2)``."""
    solves: list[list[Solve]] = [[] for _ in epsilon]
    for axis, (n, strength) in enumerate(zip(grid, epsilon.square().unbind(2), strict=True), 1):
        if n == 1:
            continue
        if n > MAX_DENSE and not strength.requires_grad:
            least, most = map(float, strength.aminmax())
            if 0 < least == most <= MAX_LOCAL**2:
                band = _band(n, boundary, most, epsilon.dtype, epsilon.device)
                for step in solves:
                    step.append(partial(_solve_banded, *band, axis))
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


def _solve_banded(
    matrix: torch.Tensor, windows: torch.Tensor, axis: int, state: torch.Tensor
) -> torch.Tensor:
    lines = state.movedim(axis, 0)
    pieces = lines.flatten(1).contiguous().index_select(0, windows)
    pieces = pieces.unflatten(0, (-1, matrix.shape[1]))
    solved = torch.bmm(matrix.expand(len(pieces), -1, -1), pieces).flatten(0, 1)
    return solved[: len(lines)].view(lines.shape).movedim(0, axis)


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _band(
    n: int, boundary: str, strength: float, dtype: torch.dtype, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the matrix from a window to its middle cells, and the cells of all windows.

    On the mirrored or wrapped line, a cell's weight falls by a constant ratio with its distance.
    """
    ratio = 2 * strength / (1 + 2 * strength + math.sqrt(1 + 4 * strength))
    reach = math.ceil(math.log(torch.finfo(dtype).eps / 2) / math.log(ratio))
    size = max(2 * reach, 32)
    window = torch.arange(-reach, size + reach)
    distance = (window - torch.arange(size)[:, None]).abs()
    matrix = ratio ** distance.double() * (distance <= reach)
    period = _period(n, boundary)
    cells = (torch.arange(0, n, size)[:, None] + window).flatten() % period
    cells = torch.where(cells < n, cells, period - cells)
    return (matrix / matrix.sum(dim=1, keepdim=True)).to(device, dtype), cells.to(device)


def _period(n: int, boundary: str) -> int:
    return n if boundary == "periodic" else 2 * n - 2


def _angles(n: int, boundary: str) -> torch.Tensor:
    return torch.arange(n, dtype=torch.float64) * (2 * math.pi / _period(n, boundary))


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
