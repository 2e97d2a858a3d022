"""What the displays share: units on labels, colour scales, and a field drawn on its grid."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._torch import as_array
from .._validation import check_integer
from ..fcnn import FCNNRegressor
from ..pde import as_fields

MAX_ELONGATION = 4  # a longer field is stretched across, so that it can still be seen


class Units(NamedTuple):
    length: str = ""
    time: str = ""
    value: str = ""


def label(name: str, unit: str, separator: str = " ") -> str:
    # A dollar sign would start mathematics.
    return (f"{name}{separator}({unit})" if unit else name).replace("$", r"\$")


def value_colors(values: np.ndarray) -> dict[str, Any]:
    return {"cmap": "viridis", "norm": Normalize(np.nanmin(values), np.nanmax(values))}


def signed_colors(values: np.ndarray, center: float = 0.0) -> dict[str, Any]:
    radius = float(np.nanmax(np.abs(values - center))) or 1.0
    return {"cmap": "coolwarm", "norm": Normalize(center - radius, center + radius)}


def read_fields(estimator: FCNNRegressor, X: ArrayLike, name: str, species: int) -> np.ndarray:
    """Return fields as ``(n, n_species, *grid)``, having checked that `species` is one of them."""
    check_is_fitted(estimator)
    n_species, ndim = estimator.diffusion_.shape
    check_integer(species, "species", 0, n_species - 1)
    return as_fields(as_array(X, name), n_species, ndim, name)[0]


def plane(field: np.ndarray) -> np.ndarray:
    """Return the field, or the middle slice along z of a 3-D one."""
    return field[..., field.shape[-1] // 2] if field.ndim == 3 else field


def panel_shape(grid: tuple[int, ...], dx: np.ndarray) -> float:
    """Return the height of a field's panel over its width."""
    if len(grid) == 1:
        return 0.75
    return float(np.clip(grid[0] * dx[0] / (grid[1] * dx[1]), 1 / MAX_ELONGATION, MAX_ELONGATION))


def draw_field(
    ax: Axes, field: np.ndarray, dx: np.ndarray, colors: dict[str, Any], units: Units
) -> Any:
    """Draw a line, or an image the way up that a viewer shows it, and return the artist."""
    ax.set_box_aspect(panel_shape(field.shape, dx))
    if field.ndim == 1:
        low, high = colors["norm"].vmin, colors["norm"].vmax
        pad = 0.05 * (high - low) or 1.0
        ax.set(
            xlabel=label("x", units.length),
            xlim=(0, len(field) * dx[0]),
            ylim=(low - pad, high + pad),
        )
        return ax.plot((np.arange(len(field)) + 0.5) * dx[0], field)[0]
    # A law calls the first axis x, and that is the one that runs down an image.
    ax.set(xlabel=label("y", units.length), ylabel=label("x", units.length))
    extent = (0, field.shape[1] * dx[1], field.shape[0] * dx[0], 0)
    return ax.imshow(plane(field), origin="upper", extent=extent, aspect="auto", **colors)


def label_values(axes: Any, artist: Any, is_line: bool, text: str) -> None:
    """Name the values of a row of axes: on the vertical axis of lines, or on a colour bar."""
    if is_line:
        axes[0].set_ylabel(text)
    else:
        axes[0].figure.colorbar(artist, ax=list(axes), label=text, shrink=0.85, aspect=15, pad=0.02)
