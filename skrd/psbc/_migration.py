"""Saved states of earlier formats, in today's terms."""

from typing import Any

import numpy as np


def from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had implicit diffusion on one mesh, which `epsilon` now asks for."""
    if state["boundary"] == "neumann":  # which meant "reflect", as "auto" does on a fixed mesh
        state = state | {"boundary": "auto"}
    if "_structure" not in state:
        return state
    old, training = dict(state["_structure"]), dict(state["_training"])
    n_steps, n_channels, grid = old.pop("n_steps"), old.pop("n_channels"), old["mesh"][1]
    structure = old | {
        "mesh": (*old["mesh"], False),
        "stages": [(n_channels, grid, (), ())] * n_steps,
        "boundary": {"neumann": "reflect"}.get(old["boundary"], old["boundary"]),
        "is_spatial": state["image_shape_"] is not None,
    }
    # The channels of a state now come last.
    mean_state = training.pop("mean_state").reshape(n_channels, -1).T.ravel()
    training["statistics"] = {"mean_state": mean_state}
    if state["_loss"] == "log":
        for part in ("weights", "first", "second"):
            training[part] = training[part] | {"shift": np.zeros_like(training[part]["bias"])}
    learned = "learn" if old["epsilon"] is None else old["epsilon"]
    return state | {
        "epsilon": learned if state["epsilon"] == "auto" else state["epsilon"],
        "stencils_": [],
        "_structure": structure,
        "_training": training,
        "_colours_first": False,
        "_sample_shape": state["image_shape_"] or (),
        "_weight_seen": float(state["n_samples_seen_"]),
        "_held": (),
        "_is_settled": True,
    }
