"""Implicit diffusion, ``(I - ε² L)⁻¹``, one axis at a time.

The solves work on ``(n_channels, height, width, n_samples)``. With the samples last, each axis is
a batch of matrix products.
"""

import math
from functools import lru_cache, partial

import torch

from ..pde import unfolded
from ._dynamics import Map
from ._mesh import channels_last

MAX_DENSE = 128  # longer axes go through the FFT, whose cost is not quadratic
MAX_LOCAL = 8.0  # or, for a fixed ε up to this, through a band of the matrix


def diffusions(epsilon: torch.Tensor, grid: tuple[int, ...], boundary: str) -> list[Map]:
    """Return each step's diffusion; `epsilon` is ``(n_steps, n_channels, 2)``."""
    solves: list[list[Map]] = [[] for _ in epsilon]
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
            for step, matrix in zip(solves, (modes * gains[..., None, :n]) @ inverse, strict=True):
                step.append(partial(_solve_dense, matrix, axis))
    return [partial(_solve_in_turn, step) for step in solves]


def _solve_in_turn(solves: list[Map], state: torch.Tensor) -> torch.Tensor:
    state = state.permute(1, 2, 3, 0).contiguous()
    for solve in solves:
        state = solve(state)
    return channels_last(state.permute(3, 0, 1, 2))


def _solve_dense(matrix: torch.Tensor, axis: int, state: torch.Tensor) -> torch.Tensor:
    if axis == 1:
        return torch.bmm(matrix, state.flatten(2)).view(state.shape)
    return (matrix[:, None] @ state).view(state.shape)


def _solve_spectral(
    gain: torch.Tensor, axis: int, boundary: str, state: torch.Tensor
) -> torch.Tensor:
    lines = state.movedim(axis, -1)
    n = lines.shape[-1]
    if boundary != "periodic":
        mirrored = lines[..., 1:-1] if boundary == "reflect" else lines
        lines = torch.cat([lines, mirrored.flip(-1)], dim=-1)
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
    period = torch.from_numpy(unfolded(n, boundary))
    cells = period[(torch.arange(0, n, size)[:, None] + window).flatten() % len(period)]
    return (matrix / matrix.sum(dim=1, keepdim=True)).to(device, dtype), cells.to(device)


def _angles(n: int, boundary: str) -> torch.Tensor:
    """The last is no mode of the line, but the FFT of its mirrored copy has a place for it."""
    return torch.arange(n + 1, dtype=torch.float64) * (2 * math.pi / len(unfolded(n, boundary)))


@lru_cache
@torch.inference_mode(False)
def _eigenvalues(n: int, boundary: str, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return (2 - 2 * _angles(n, boundary).cos()).to(device, dtype)


@lru_cache
@torch.inference_mode(False)
def _modes(
    n: int, boundary: str, dtype: torch.dtype, device: torch.device
) -> tuple[torch.Tensor, ...]:
    phases = (torch.arange(n)[:, None] + (boundary == "neumann") / 2) * _angles(n, boundary)[:n]
    modes = phases.cos() + (phases.sin() if boundary == "periodic" else 0)
    return modes.to(device, dtype), modes.inverse().to(device, dtype)
