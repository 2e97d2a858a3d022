"""A job cut to fit the cache: many fields into batches, and one large field into bands."""

import math
from collections.abc import Iterator
from itertools import groupby

import torch

from ..._torch import zeros_like
from ._scheme import Scheme
from ._stepper import Stepper

# Bytes of state to step at a time. A GPU has no such limit, but needs a bound on its memory.
BATCH_BYTES = {"cpu": 2**22, "cuda": 2**28}
L2_BYTES = torch.cpu.get_capabilities().get("l2_cache_size", 0)  # of one core
MIN_L2_BYTES = 2**20  # a batch for a smaller cache loses more to threads waiting than it gains
L2_SHARE = 0.4  # for each of the two buffers
BAND_BYTES = 6 * 2**20
MAX_HALO = 32
VECTOR_BYTES = 64 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 32
MANY_STEPS = 64  # fewer do not repay interleaving the cells, or more batches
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
    field_bytes = math.prod(shape[1:]) * like.element_size()
    room = BATCH_BYTES[like.device.type] // field_bytes
    n_lanes = _lanes(shape[0], room, like) if n_steps >= MANY_STEPS * n_frames else 1
    sizes = _sizes(shape[0], room, n_lanes)
    if compile and like.is_cpu and n_steps >= MANY_STEPS and L2_BYTES >= MIN_L2_BYTES:
        # A kernel gains 10 to 60% in L2. Eager calls cost too much for so small a batch.
        l2_room = int(L2_SHARE * L2_BYTES * torch.get_num_threads()) // field_bytes
        small = _sizes(shape[0], l2_room, n_lanes)
        if (
            small[0] < sizes[0]
            and Stepper(scheme, (small[0], *shape[1:]), like, compile, 0, n_lanes).is_compiled
        ):
            sizes = small
    first = 0
    for size, equals in groupby(sizes):
        job_steps = n_steps * (shape[0] - first) / size
        stepper = _stepper(scheme, (size, *shape[1:]), like, compile, n_steps, job_steps, n_lanes)
        for _ in equals:
            yield slice(first, first + size), stepper
            first += size


def _lanes(n_fields: int, room: int, like: torch.Tensor) -> int:
    """Return how many fields to interleave.

    With one field in each lane of a vector, every load is aligned, which gains 10 to 40%.
    """
    n_lanes = VECTOR_BYTES // like.element_size()
    pays = like.is_cpu and n_lanes <= room and -n_fields % n_lanes <= MAX_IDLE_LANES * n_fields
    return n_lanes if pays else 1


def _sizes(n_fields: int, room: int, n_lanes: int) -> list[int]:
    """Return the number of fields in each batch: whole groups, within `room` if any fit."""
    n_groups = -(-n_fields // n_lanes)
    n_batches = -(-n_groups // max(room // n_lanes, 1))
    size, n_longer = divmod(n_groups, n_batches)
    sizes = [n_lanes * (size + (i < n_longer)) for i in range(n_batches)]
    sizes[-1] -= -n_fields % n_lanes
    return sizes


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
