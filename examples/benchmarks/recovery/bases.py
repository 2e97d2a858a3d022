"""Bases in which the Laplacian is diagonal. Each works on a finer grid than the movie's."""

import numpy as np
from scipy import fft
from scipy.linalg import eigh_tridiagonal


class Waves:
    """Fourier modes for periodic edges, or cosines for no flux, with exact derivatives.

    With `five_point`, the grid is the movie's and a second derivative is the central difference.
    """

    inflow = 0.0

    def __init__(self, shape, dx, periodic, five_point, refine):
        self.periodic, self.dx = periodic, dx
        self.shape = shape if five_point else [fft.next_fast_len(int(n * refine)) for n in shape]
        self.axes = tuple(range(-len(shape), 0))
        self.samplers, waves, centres = [], [], []
        for n, fine in zip(shape, self.shape, strict=True):
            x, seen = (np.arange(fine) + 0.5) * n * dx / fine, (np.arange(n) + 0.5) * dx
            if periodic:
                k = 2 * np.pi * fft.fftfreq(fine, n * dx / fine)
                sampler = (np.exp(1j * np.outer(seen, k)) @ np.exp(-1j * np.outer(k, x))).real
            else:
                k = np.pi * np.arange(fine) / (n * dx)
                sampler = 2 * np.cos(np.outer(seen, k)) @ np.cos(np.outer(k, x)) - 1
            self.samplers.append(sampler / fine)
            waves.append(k)
            centres.append(x)
        if periodic:
            waves[-1] = np.abs(waves[-1][: self.shape[-1] // 2 + 1])
        self.k, self.positions = np.ix_(*waves), np.ix_(*centres)
        self.second = [-((2 * np.sin(k * dx / 2) / dx if five_point else k) ** 2) for k in self.k]

    def forward(self, field):
        return (fft.rfftn if self.periodic else fft.dctn)(field, axes=self.axes)

    def backward(self, modes):
        return (fft.irfftn if self.periodic else fft.idctn)(modes, s=self.shape, axes=self.axes)

    def sample(self, fields):
        """Interpolate to the centres of the movie's cells."""
        for axis, sampler in zip(self.axes, self.samplers, strict=True):
            fields = np.moveaxis(np.moveaxis(fields, axis, -1) @ sampler.T, -1, axis)
        return fields

    def unresolved(self, fields):
        """Return the part of the fields that is finer than the movie's grid can hold."""
        too_fine = sum(np.abs(k) > np.pi / self.dx for k in self.k) > 0
        return self.backward(self.forward(fields) * too_fine)


class Rod:
    """Eigenvectors of finite volumes on a much finer 1-D grid, with a condition at each end.

    An end is ``(a, b, c)``, for ``a u + b u_n = c`` on the wall, with u_n the outward derivative.
    The Laplacian of u is then ``second * u + inflow`` in this basis.
    """

    REFINE = 7  # odd, so that the centres of the movie's cells are among the fine ones

    def __init__(self, n, dx, ends):
        self.shape, h = [n * self.REFINE], dx / self.REFINE
        self.positions = [(np.arange(*self.shape) + 0.5) * h]
        diagonal, inflow = np.full(self.shape, -2.0), np.zeros(self.shape)
        for cell, (a, b, c) in zip((0, -1), ends, strict=True):
            diagonal[cell] += (b / h - a / 2) / (b / h + a / 2)
            inflow[cell] = c / (b / h + a / 2)
        values, self.vectors = eigh_tridiagonal(diagonal, np.ones(len(diagonal) - 1))
        self.second, self.inflow = [values / h**2], self.forward(inflow / h**2)

    def forward(self, field):
        return field @ self.vectors

    def backward(self, modes):
        return modes @ self.vectors.T

    def sample(self, fields):
        return fields[..., self.REFINE // 2 :: self.REFINE]

    def unresolved(self, fields):
        """Return nothing: a rod's laws only smooth, and its ends have no spectrum to judge by."""
        return np.zeros_like(fields)
