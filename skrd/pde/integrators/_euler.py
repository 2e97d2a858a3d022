"""Explicit Euler steps, ``u ← u + h rate(u, t)``: the FCNN paper's scheme."""

from collections.abc import Iterable, Iterator

import torch

from ._system import System


def euler_states(
    system: System, state: torch.Tensor, times: Iterable[float], substeps: int
) -> Iterator[torch.Tensor]:
    """Yield the state at each of the rising `times`, with `substeps` steps from one to the next."""
    start = 0.0
    for number, end in enumerate(times, 1):
        h = (end - start) / substeps
        system.charge(substeps)
        for i in range(substeps if h else 0):
            state = torch.add(state, system.rate(state, start + i * h), alpha=h)
        if not is_finite(state):
            raise blow_up(number)
        start = end
        yield state


def is_finite(fields: torch.Tensor) -> bool:
    return bool(fields.detach().sum().isfinite() or fields.isfinite().all())


def blow_up(step: int) -> FloatingPointError:
    return FloatingPointError(
        f"The solution blew up at step {step}: it is no longer finite. Either the law itself "
        "diverges from this initial condition, or the time step is too long: raise substeps."
    )
