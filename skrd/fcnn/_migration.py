"""A regressor that was saved in format 1, as this version holds it."""

from typing import Any

import numpy as np

from ..pde import Equation
from ._contract import Estimate
from ._report import named_attributes

NEW_PARAMETERS = {
    "terms": "auto",
    **dict.fromkeys(["equation", "constants", "start", "bounds", "mask", "n_jobs"]),
}
BASIS_KEYS = ("origin", "scale", "degree", "diffusion_degree")


def from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes, given those saved. Format 1 kept no correlations and no noise."""
    state: dict[str, Any] = NEW_PARAMETERS | saved
    if "_law" not in state:
        return state
    law = Equation.from_coefficients(*state.pop("_law"))
    sums: list[list[str]] = [[] for _ in law.species]
    names, errors = [], []
    for i, (s, _, term) in enumerate(law.terms):
        sums[s].append(f"c{i} ({term.text})")
        names.append(f"{law.species[s]}_t: " * (law.n_species > 1) + term.text)
        errors.append(_standard_error(saved, law, i))
    covariance = np.full((len(names), len(names)), np.nan)
    np.fill_diagonal(covariance, np.square(errors))
    seen = state.pop("_seen")
    if seen:
        basis = seen["basis"]
        seen = {key: basis[key] for key in BASIS_KEYS} | {
            k: v for k, v in seen.items() if k != "basis"
        }
    lines = (f"{u}_t = {' + '.join(own) or 0}" for u, own in zip(law.species, sums, strict=True))
    estimate = Estimate(
        text="\n".join(lines),
        symbols=[f"c{i}" for i in range(len(names))],
        names=names,
        values=np.array([weight for _, weight, _ in law.terms]),
        covariance=covariance,
        span=saved["data_range_"].T,
        boundary=saved["boundary_"],
        substeps=saved["substeps_"],
        noise_std=np.full(law.n_species, np.nan),
        verdict="Not tested, since an earlier version of skrd made this fit.",
        unexplained=saved["unexplained_"],
        n_iter=saved["n_iter_"],
        state=seen,
    )
    data = {"_labels": (), "_mask": None, "_is_even": True, "_roughness": np.zeros(law.n_species)}
    return state | data | named_attributes(estimate)


def _standard_error(saved: dict[str, Any], law: Equation, i: int) -> float:
    """Return the error of a term's weight, if that weight is one of the plain coefficients."""
    s, _, term = law.terms[i]
    if term.powers is not None and not law.center.any():
        return saved["reaction_coef_stderr_"][
            s, saved["reaction_powers_"].tolist().index([*term.powers])
        ]
    axis, power = term.self_diffusion(s) or (None, None)
    if power == 0 and not (law.center[s] and law.diffusion[s, :, 1:].any()):
        return saved["diffusion_stderr_"][s, axis or 0]
    return np.nan
