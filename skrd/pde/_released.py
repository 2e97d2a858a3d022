"""Names that `skrd.fcnn` still imports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._validation import check_option, per_axis
from ._boundary import BOUNDARIES
from ._forecast import forecast_fields, squeeze_frames


def check_boundary(boundary: Any, ndim: int, *extra: str) -> tuple[str, ...]:
    names = per_axis(boundary, "boundary", ndim)
    return tuple(check_option(name, "boundary", (*extra, *BOUNDARIES)) for name in names)


@dataclass
class Scheme:
    law: Any
    options: dict[str, Any]

    @classmethod
    def discretize(cls, law: Any, dx: Any, dt: Any, boundary: Any, substeps: Any) -> "Scheme":
        return cls(law, {"dx": dx, "dt": dt, "boundary": boundary, "substeps": substeps})


def run(
    scheme: Scheme,
    fields: Any,
    n_steps: int,
    save_every: Any,
    device: Any,
    compile: Any,
    verbose: bool = False,
) -> np.ndarray:
    options = {"device": device, "compile": compile, "verbose": verbose, **scheme.options}
    return forecast_fields(fields, scheme.law, n_steps=n_steps, save_every=save_every, **options)


def forecast(
    scheme: Scheme, fields: Any, is_batch: bool, n_steps: int, save_every: Any, *rest: Any
) -> np.ndarray:
    frames = run(scheme, fields, n_steps, save_every, *rest)
    return squeeze_frames(frames, is_batch, save_every is not None)
