"""A job cut to fit the cache: many fields into batches, and one large field into bands."""

import math
from collections.abc import Iterator
from itertools import groupby

import torch

from .._torch import zeros_like
from ._scheme import Scheme
from ._stepper import Stepper

# Bytes of state to step at a time. A GPU has no such limit, but needs a bound on its memory.
BATCH_BYTES = {"cpu": 2**22, "cuda": 2**28}
BAND_BYTES = 6 * 2**20
MAX_HALO = 32
VECTOR_BYTES = 64 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 32
MIN_INTERLEAVED_STEPS = 64  # between frames; fewer do not repay moving the cells
MAX_IDLE_LANES = 0.125


def batches(
    scheme: Scheme,
    shape: tuple[int, ...],
    like: torch.Tensor,
    compile: bool | str,
    n_steps: int,
    n_frames: int,
) -> Iterator[tuple[slice, "Stepper | BandedStepper"]]:
    """Yield runs of the fields in `shape`, each with a stepper of its size."""
    sizes, n_lanes = _plan(shape, like, n_steps / n_frames)
    first = 0
    for size, equals in groupby(sizes):
        job_steps = n_steps * (shape[0] - first) / size
        stepper = _stepper(scheme, (size, *shape[1:]), like, compile, n_steps, job_steps, n_lanes)
        for _ in equals:
            yield slice(first, first + size), stepper
            first += size


def _plan(
    shape: tuple[int, ...], like: torch.Tensor, steps_per_frame: float
) -> tuple[list[int], int]:
    """Return the number of fields in each batch, and how many to interleave.

    With one field in each lane of a vector, every load is aligned, which gains 10 to 25%.
    """
    n_fields, field_bytes = shape[0], math.prod(shape[1:]) * like.element_size()
    room = max(BATCH_BYTES[like.device.type] // field_bytes, 1)
    n_lanes = VECTOR_BYTES // like.element_size()
    if not (
        like.is_cpu
        and steps_per_frame >= MIN_INTERLEAVED_STEPS
        and n_lanes <= room
        and -n_fields % n_lanes <= MAX_IDLE_LANES * n_fields
    ):
        n_lanes = 1
    n_groups = -(-n_fields // n_lanes)
    n_batches = -(-n_groups // (room // n_lanes))
    size, n_longer = divmod(n_groups, n_batches)
    sizes = [n_lanes * (size + (i < n_longer)) for i in range(n_batches)]
    sizes[-1] -= -n_fields % n_lanes
    return sizes, n_lanes


def _stepper(
    scheme: Scheme,
    shape: tuple[int, ...],
    like: torch.Tensor,
    compile: bool | str,
    n_steps: int,
    job_steps: float,
    n_lanes: int,
) -> "Stepper | BandedStepper":
    n_bytes = math.prod(shape) * like.element_size()
    if like.is_cpu and n_bytes > 2 * BAND_BYTES and n_steps > 2:
        n_bands = -(-n_bytes // BAND_BYTES)
        # The overlap is wasted work, so it must stay a small part of a band.
        halo = min(MAX_HALO, shape[2] // n_bands // 10, n_steps)
        if halo >= min(4, n_steps):
            return BandedStepper(scheme, shape, like, compile, job_steps, n_bands, halo)
    return Stepper(scheme, shape, like, compile, job_steps, n_lanes)


class BandedStepper:
    """Advances one large field in overlapping bands along its first axis.

    A band is stepped as if it were a whole field. That is wrong at its cut ends, but the error
    moves one row a step, so after `halo` steps all but `halo` rows at each end are right.
    """

    def __init__(
        self,
        scheme: Scheme,
        shape: tuple[int, ...],
        like: torch.Tensor,
        compile: bool | str,
        job_steps: float,
        n_bands: int,
        halo: int,
    ) -> None:
        n_rows = shape[2]
        self._halo, self._height = halo, -(-n_rows // n_bands)
        self._periodic = scheme.boundary[0] == "periodic"
        band_shape = (*shape[:2], self._height + 2 * halo, *shape[3:])
        self._band = Stepper(scheme, band_shape, like, compile, job_steps * n_bands)
        self.fields, self._next = zeros_like(like, 2, *shape)

    def load(self, fields: torch.Tensor) -> None:
        self.fields.copy_(fields)

    def advance(self, n_steps: int) -> None:
        n_rows, width = self.fields.shape[2], self._height + 2 * self._halo
        for done in range(0, n_steps, self._halo):
            for first in range(0, n_rows, self._height):
                top = first - self._halo
                if not self._periodic:
                    top = min(max(top, 0), n_rows - width)
                if 0 <= top <= n_rows - width:
                    self._band.load(self.fields[:, :, top : top + width])
                else:
                    rows = torch.arange(top, top + width, device=self.fields.device) % n_rows
                    self._band.load(self.fields.index_select(2, rows))
                self._band.advance(min(self._halo, n_steps - done))
                height = min(self._height, n_rows - first)
                kept = self._band.fields.narrow(2, first - top, height)
                self._next[:, :, first : first + height] = kept
            self.fields, self._next = self._next, self.fields
