"""Linear maps along one axis of a field, which a matrix or the FFT can carry out."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.fft import next_fast_len

from ._tape import Calls

# Cells up to which a matrix beats one FFT, the two of a derivative, and any whose length has a
# large prime factor.
DENSE_TRANSFORM, DENSE_DERIVATIVE, DENSE_IF_AWKWARD = 64, 192, 384


class Line(NamedTuple):
    """A field along an axis that is periodic or mirrored at both ends."""

    n: int
    side: str
    dx: float
    is_odd: bool  # whether the field changes its sign in a mirror

    def derivative(self, cells: torch.Tensor, dim: int, order: int, call: Calls) -> torch.Tensor:
        """Differentiate the Fourier series of the unfolded axis."""
        places = torch.from_numpy(unfolded(self.n, self.side)).to(cells.device)
        if self.side != "periodic":
            image = call(take, cells, dim, places[self.n :])
            cells = call(torch.cat, [cells, call(torch.neg, image) if self.is_odd else image], dim)
        k = 2 * np.pi * torch.fft.rfftfreq(len(places), self.dx, dtype=cells.dtype)
        symbol = (1j**order * k**order).reshape(-1, *[1] * (-1 - dim))
        modes = call(torch.mul, call(torch.fft.rfft, cells, dim=dim), symbol.to(cells.device))
        return call(torch.fft.irfft, modes, n=len(places), dim=dim).narrow(dim, 0, self.n)

    @lru_cache(maxsize=32)  # noqa: B019 - a line is a few numbers
    @torch.inference_mode(False)  # autograd may need it later
    def derivative_matrix(self, order: int) -> torch.Tensor:
        identity = torch.eye(self.n, dtype=torch.float64, device="cpu")
        return self.derivative(identity, -2, order, Calls()).contiguous()


def unfolded(n: int, side: str) -> np.ndarray:
    """Return the cells of one period of an axis: a no-flux axis is joined to its mirror image."""
    cells = np.arange(n)
    return np.r_[cells, {"periodic": cells[:0], "reflect": cells[-2:0:-1]}.get(side, cells[::-1])]


def prefers_matrix(n: int, side: str, limit: int) -> bool:
    """Whether a product with a matrix is quicker than the FFT along an axis of `n` cells."""
    length = n - (side == "reflect")
    return n <= (limit if next_fast_len(length) == length else DENSE_IF_AWKWARD)


def apply_matrix(
    matrix: torch.Tensor, values: torch.Tensor, dim: int, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Multiply each line along the axis `dim`, which counts from the end, by a square matrix."""
    if dim == -1:
        return torch.matmul(values, matrix.T, out=out)
    lines = None if out is None else out.view(*out.shape[: dim + 1], -1)
    return torch.matmul(matrix, values.flatten(dim + 1), out=lines).view(values.shape)


def take(
    values: torch.Tensor, dim: int, places: torch.Tensor, out: torch.Tensor | None = None
) -> torch.Tensor:
    """`torch.index_select`, which along the last axis is five times slower than a gather."""
    if dim == -1:
        return torch.gather(values, dim, places.expand(*values.shape[:-1], -1), out=out)
    return torch.index_select(values, dim, places, out=out)
