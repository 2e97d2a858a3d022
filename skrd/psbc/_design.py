"""The classifier's parameters, validated and with each "auto" settled for the data at hand."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from .._compile import COMPILE_OPTIONS
from .._torch import CPU
from .._validation import (
    check_integer,
    check_memory,
    check_option,
    check_real,
    check_verbose,
    is_keyword,
)
from ._losses import LOSSES
from ._mesh import Mesh
from ._samples import Samples
from ._scaling import Scaling, as_float_tensor, scale
from ._schemes import SCHEMES
from ._stencils import FINAL_CELLS, PADDING, Stage, plan_stages
from ._training import Recipe
from ._weights import Coordinates

Params = Mapping[str, Any]

MAX_FIXED_MESH = 16  # cells along an image's axis, with coarsen="auto"
# Values of the state over a whole fit: minutes of work, of which compiling saves up to a tenth.
MIN_COMPILED_VALUES = 2 * 10**10

# Any other value of one of these asks for the paper's transport: implicit diffusion on one mesh.
STENCIL_SETTINGS = {
    "epsilon": "auto",
    "coarsen": "auto",
    "n_partitions": "auto",
    "share_steps": 1,
    "phase": "subordinate",
    "basis": "partition",
    "coupling": True,
    "scheme": "exponential",
    "center": False,
    "loss": "log",
}
OPTIONS: dict[str, tuple[Any, ...]] = {
    "boundary": ("auto", "absorbing", *PADDING),
    "phase": ("subordinate", "scalar", "none"),
    "basis": ("partition", "pca"),
    "scheme": tuple(SCHEMES),
    "loss": tuple(LOSSES),
    "schedule": ("one_cycle", "decay"),
    "compile": COMPILE_OPTIONS,
    **dict.fromkeys(("coupling", "center", "early_stopping", "warm_start"), (True, False)),
}


def checked(params: Params) -> Params:
    """Return the parameters that need no data to check, with `None` for a number left to "auto"."""
    plain = {name: check_option(params[name], name, options) for name, options in OPTIONS.items()}
    for name in ("n_steps", "n_channels", "n_partitions", "coarsen", "batch_size", "max_iter"):
        plain[name] = None if is_keyword(params[name]) else check_integer(params[name], name)
    for name in ("dt", "phase_learning_rate"):
        plain[name] = None if is_keyword(params[name]) else check_real(params[name], name)
    for name in ("share_steps", "n_iter_no_change"):
        plain[name] = check_integer(params[name], name)
    for name, below in (("learning_rate", math.inf), ("validation_fraction", 1)):
        plain[name] = check_real(params[name], name, below=below)
    for name, below in (("l2_penalty", math.inf), ("max_shift", 0.25)):
        plain[name] = check_real(params[name], name, allow_zero=True, below=below)
    if not (is_keyword(params["epsilon"]) or is_keyword(params["epsilon"], "learn")):
        plain["epsilon"] = check_real(params["epsilon"], "epsilon", allow_zero=True)
    plain["verbose"] = check_verbose(params["verbose"])
    plain["stencils"] = all(params[name] == value for name, value in STENCIL_SETTINGS.items())
    return {**params, **plain}


def choose_structure(
    params: Params,
    n_features: int,
    image_shape: tuple[int, ...] | None,
    colours_first: bool,
    n_classes: int,
) -> dict[str, Any]:
    """Return the saved form of an `Architecture`."""
    if params["phase"] == "none" and n_classes > 2:
        raise ValueError(
            f"phase='none' separates two classes only; got {n_classes}. Keep the phase, or wrap "
            "the classifier in OneVsOneClassifier."
        )
    image = _image(image_shape, colours_first) if image_shape else None
    if params["stencils"]:
        # The columns of a table are like the colours of a single pixel.
        design = _with_stencils(params, image or (1, 1, n_features), colours_first, n_classes)
    else:
        if len(image_shape or ()) == 1:  # averaging would erase a signal's higher frequencies
            params = {**params, "coarsen": params["coarsen"] or 1}
        design = _on_a_fixed_mesh(params, image, n_features, colours_first, n_classes)
    stages, n_outputs = design["stages"], 1 if n_classes == 2 else n_classes
    last = stages[-1]
    values = math.prod(last.grid) * (n_outputs + 8) + last.n_channels
    check_memory(
        200.0 * last.n_channels * (len(stages) * values + math.prod(stages[0].stencil)),
        f"A model with {len(stages)} steps and {last.n_channels} channels",
        "Lower n_steps or n_channels.",
    )
    return design | {
        "mesh": tuple(design["mesh"]),
        "stages": [tuple(stage) for stage in stages],
        "share_steps": min(params["share_steps"], len(stages)),
        "n_outputs": n_outputs,
        "scheme": params["scheme"],
        "dt": params["dt"] or SCHEMES[params["scheme"]].usual_dt(design["is_spatial"]),
    }


def _image(shape: tuple[int, ...], colours_first: bool) -> tuple[int, ...]:
    """Return ``(height, width, colours)``; a signal is one row."""
    if len(shape) < 3:
        return *(1, *shape)[-2:], 1
    return (*shape[1:], shape[0]) if colours_first else shape


def _with_stencils(
    params: Params, image: tuple[int, ...], colours_first: bool, n_classes: int
) -> dict[str, Any]:
    is_spatial = image[:2] != (1, 1)
    # Two halvings bring a small image to the final mesh, and two steps tell two classes apart.
    is_deep = is_spatial and (n_classes > 2 or max(image[:2]) > 4 * FINAL_CELLS)
    n_steps = params["n_steps"] or (3 if is_deep else 2)
    stages = plan_stages(image, n_steps, params["n_channels"] or 64)
    return {
        "mesh": Mesh(image, image[:2], colours_first),
        "stages": stages,
        "n_alphas": 1,
        "n_phases": math.prod(stages[-1].grid),
        "coupled": True,
        "epsilon": 0.0,
        "boundary": "absorbing" if params["boundary"] == "auto" else params["boundary"],
        "is_spatial": is_spatial,
    }


def _on_a_fixed_mesh(
    params: Params,
    image: tuple[int, ...] | None,
    n_features: int,
    colours_first: bool,
    n_classes: int,
) -> dict[str, Any]:
    is_spatial, image = image is not None, image or (n_features, 1, 1)
    blocks = [params["coarsen"] or (-(-n // MAX_FIXED_MESH) if is_spatial else 1) for n in image]
    grid = tuple(-(-n // block) for n, block in zip(image[:2], blocks, strict=False))
    n_cells, n_channels = math.prod(grid), params["n_channels"] or (16 if is_spatial else 12)
    if n_channels < image[2]:
        raise ValueError(
            f"With implicit diffusion, n_channels must be at least {image[2]}, one for each "
            f"colour; got {n_channels}."
        )
    if params["boundary"] == "absorbing":
        raise ValueError(f"With implicit diffusion, boundary must be one of {', '.join(PADDING)}.")
    n_parts = params["n_partitions"] and min(params["n_partitions"], n_cells)
    # By default an image reacts alike everywhere, and only its phase knows about position.
    n_alphas = min(n_cells, 16) if params["basis"] == "pca" else 1 if is_spatial else n_cells
    n_steps = params["n_steps"] or (3 if is_spatial and n_classes > 2 else 2)
    # The columns of a table are not neighbours.
    epsilons = {"auto": None if is_spatial else 0.0, "learn": None}
    return {
        "mesh": Mesh(image, grid, colours_first),
        "stages": [Stage(n_channels, grid, (), ())] * n_steps,
        "n_alphas": n_parts or n_alphas,
        "n_phases": {"subordinate": n_parts or n_cells, "scalar": 1, "none": 0}[params["phase"]],
        "coupled": params["coupling"] and n_channels > 1,
        "epsilon": epsilons.get(params["epsilon"], params["epsilon"]),
        "boundary": "reflect" if params["boundary"] == "auto" else params["boundary"],
        "is_spatial": is_spatial,
    }


def principal_components(
    samples: Samples, scaling: Scaling, mesh: Mesh, n_components: int
) -> np.ndarray:
    if n_components > len(samples.rows):
        raise ValueError(
            f"basis='pca' needs n_partitions <= n_samples; got {n_components} > "
            f"{len(samples.rows)} distinct samples."
        )
    scaled = scale(as_float_tensor(samples.features[samples.rows], CPU), *scaling.tensors(CPU))
    cells = mesh.restrict(mesh.pictures(scaled)).mean(dim=1).flatten(1).numpy()
    return PCA(n_components, random_state=0).fit(cells).components_


def choose_recipe(params: Params, coordinates: Coordinates, n_samples: int) -> Recipe:
    model, rate = coordinates.model, params["learning_rate"]
    return Recipe(
        loss=LOSSES[params["loss"]],
        l2_penalty=params["l2_penalty"],
        learning_rate=rate,
        # P takes a push from every step, so its rate is divided among them.
        phase_learning_rate=params["phase_learning_rate"] or 1.5 * rate / len(model.stages),
        batch_size=params["batch_size"] or coordinates.batch_size(n_samples),
        max_shift=params["max_shift"] if model.is_spatial else 0.0,
        verbose=params["verbose"],
    )


def choose_n_epochs(params: Params, coordinates: Coordinates, n_batches: int) -> int:
    least = math.ceil(coordinates.min_updates / n_batches)
    return params["max_iter"] or max(least, coordinates.n_epochs())


def should_compile(params: Params, coordinates: Coordinates, n_visits: int) -> bool:
    """Go by the size of the job, not by a clock, so that a seed still fixes the result."""
    if params["compile"] != "auto":
        return params["compile"]
    return n_visits * sum(coordinates.model.sizes) >= MIN_COMPILED_VALUES
