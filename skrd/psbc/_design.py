"""The classifier's parameters, validated and with each "auto" settled for the data at hand."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.utils.class_weight import compute_class_weight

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
from ._inputs import Mesh, Scaling
from ._training import Recipe

if TYPE_CHECKING:
    from ._classifier import PSBCClassifier

MIN_UPDATES = {"image": 500, "table": 300}  # small data sets take more epochs to get there


def choose_structure(
    params: "PSBCClassifier", n_features: int, image_shape: tuple[int, ...] | None, n_classes: int
) -> dict[str, Any]:
    """Return the fields of an `Architecture` that can be saved as they are."""
    is_image, n_outputs = image_shape is not None, 1 if n_classes == 2 else n_classes
    mesh = Mesh.of(image_shape, n_features, _integer_or_auto(params.coarsen, "coarsen", None))
    n_channels = _integer_or_auto(params.n_channels, "n_channels", 16 if is_image else 12)
    n_parts = _integer_or_auto(params.n_partitions, "n_partitions", None)
    n_parts = n_parts and min(n_parts, mesh.n_cells)
    if n_channels < mesh.image[2]:
        raise ValueError(
            f"Images of shape {image_shape} need n_channels of at least {mesh.image[2]}, one for "
            f"each colour; got {n_channels}. If the colours are not the last axis, move them there."
        )
    phase = check_option(params.phase, "phase", ("subordinate", "scalar", "none"))
    if phase == "none" and n_classes > 2:
        raise ValueError(
            f"phase='none' separates two classes only; got {n_classes}. Keep the phase, or wrap "
            "the classifier in OneVsOneClassifier."
        )
    if is_keyword(params.epsilon) or is_keyword(params.epsilon, "learn"):
        # The columns of a table are not neighbours.
        epsilon = None if is_image or params.epsilon == "learn" else 0.0
    else:
        epsilon = check_real(params.epsilon, "epsilon", allow_zero=True)
    is_pca = check_option(params.basis, "basis", ("partition", "pca")) == "pca"
    # By default an image reacts alike everywhere, and only its phase knows about position.
    n_alphas = n_parts or (min(mesh.n_cells, 16) if is_pca else 1 if is_image else mesh.n_cells)
    n_steps = _integer_or_auto(params.n_steps, "n_steps", 3 if is_image and n_classes > 2 else 2)
    scheme = check_option(params.scheme, "scheme", ("exponential", "euler"))
    usual_dt = 0.2 if scheme == "euler" else 4.0 if is_image else 1.0
    check_memory(
        200.0 * n_steps * n_channels * (mesh.n_cells * (n_outputs + 8) + n_channels),
        f"A model with {n_steps} steps and {n_channels} channels",
        "Lower n_steps or n_channels, or raise coarsen.",
    )
    return {
        "mesh": tuple(mesh),
        "n_steps": n_steps,
        "share_steps": min(check_integer(params.share_steps, "share_steps"), n_steps),
        "n_channels": n_channels,
        "n_outputs": n_outputs,
        "n_alphas": n_alphas,
        "n_phases": {"subordinate": n_parts or mesh.n_cells, "scalar": 1, "none": 0}[phase],
        "coupled": check_option(params.coupling, "coupling", (True, False)) and n_channels > 1,
        "epsilon": epsilon,
        "scheme": scheme,
        "dt": usual_dt if is_keyword(params.dt) else check_real(params.dt, "dt"),
        "boundary": check_option(params.boundary, "boundary", ("neumann", "periodic")),
    }


def principal_components(
    X: np.ndarray, scaling: Scaling, mesh: Mesh, n_components: int
) -> np.ndarray:
    if n_components > len(X):
        raise ValueError(
            f"basis='pca' needs n_partitions <= n_samples; got {n_components} > {len(X)}."
        )
    cells = mesh.restrict(scaling(X, CPU)).mean(dim=0).flatten(0, 1).T.numpy()
    return PCA(n_components, random_state=0).fit(cells).components_


def choose_recipe(
    params: "PSBCClassifier", classes: np.ndarray, y: np.ndarray, is_image: bool, n_steps: int
) -> Recipe:
    check_option(params.schedule, "schedule", ("one_cycle", "decay"))
    for name in ("early_stopping", "warm_start", "center"):
        check_option(getattr(params, name), name, (True, False))
    check_real(params.validation_fraction, "validation_fraction", below=1)
    check_integer(params.n_iter_no_change, "n_iter_no_change")
    _integer_or_auto(params.max_iter, "max_iter", None)
    max_shift = check_real(params.max_shift, "max_shift", allow_zero=True, below=0.25)
    rate = check_real(params.learning_rate, "learning_rate")
    phase_rate = params.phase_learning_rate
    # P takes a push from every step, so its rate is divided among them.
    phase_rate = (
        1.5 * rate / n_steps
        if is_keyword(phase_rate)
        else check_real(phase_rate, "phase_learning_rate")
    )
    present = np.unique(y)
    class_weight = np.ones(len(classes))
    if is_keyword(params.class_weight, "balanced"):
        class_weight[np.searchsorted(classes, present)] = compute_class_weight(
            "balanced", classes=present, y=y
        )
    elif params.class_weight is not None:
        if not isinstance(params.class_weight, dict):
            raise ValueError(
                f"class_weight must be a dict, 'balanced' or None; got {params.class_weight!r}."
            )
        for weight in params.class_weight.values():
            check_real(weight, "Each class_weight", allow_zero=True)
        class_weight = compute_class_weight(params.class_weight, classes=classes, y=classes)
    return Recipe(
        loss=check_option(params.loss, "loss", ("log", "squared")),
        gain=30.0 if is_image else 10.0,
        l2_penalty=check_real(params.l2_penalty, "l2_penalty", allow_zero=True),
        n_samples=len(y),
        learning_rate=rate,
        phase_learning_rate=phase_rate,
        batch_size=_integer_or_auto(
            params.batch_size, "batch_size", int(np.clip(len(y) // 32, 32, 128))
        ),
        max_shift=max_shift if is_image else 0.0,
        compile=check_option(params.compile, "compile", COMPILE_OPTIONS) is True,
        verbose=check_verbose(params.verbose),
        class_weight=class_weight,
    )


def choose_n_epochs(max_iter: int | str, n_batches: int, is_image: bool, n_classes: int) -> int:
    least = math.ceil(MIN_UPDATES["image" if is_image else "table"] / n_batches)
    return _integer_or_auto(max_iter, "max_iter", max(least, 6 if n_classes == 2 else 12))


def _integer_or_auto(value: Any, name: str, auto: Any) -> Any:
    return auto if is_keyword(value) else check_integer(value, name)
