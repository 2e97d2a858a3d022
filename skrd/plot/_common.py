"""What the displays share: units on labels, colour scales, and a field drawn on its grid."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

MAX_ELONGATION = 4  # a longer field is stretched across, so that it can still be seen
FEW = 0.002  # of the values, at each end


class Units(NamedTuple):
    length: str = ""
    time: str = ""
    value: str = ""


def as_text(text: str) -> str:
    return text.replace("$", r"\$")  # a dollar sign would start mathematics


def label(name: str, unit: str, separator: str = " ") -> str:
    return as_text(f"{name}{separator}({unit})" if unit else name)


def value_colors(values: np.ndarray) -> dict[str, Any]:
    return {"cmap": "viridis", "norm": Normalize(*_limits(values))}


def signed_colors(values: np.ndarray, center: float = 0.0) -> dict[str, Any]:
    radius = float(np.abs(_limits(values) - center).max()) or 1.0
    return {"cmap": "coolwarm", "norm": Normalize(center - radius, center + radius)}


def _limits(values: np.ndarray) -> np.ndarray:
    """Return the range of the values, less any few that lie as far outside it as hot pixels do."""
    if np.isnan(values).all():
        return np.zeros(2)
    low, high = np.nanquantile(values, [FEW, 1 - FEW], method="nearest")
    reach = 3 * (high - low) or np.inf
    near = values[(low - reach <= values) & (values <= high + reach)]
    return np.array([near.min(), near.max()])


def plane_axes(ndim: int, dims: Sequence[str]) -> list[int]:
    """Return the axes that are drawn. Of three, z is left out, or else the last."""
    names = [name.lower() for name in dims[:ndim]]
    across = names.index("z") if ndim == 3 and "z" in names else 2
    return [axis for axis in range(ndim) if axis != across]


def plane(field: np.ndarray, dims: Sequence[str]) -> np.ndarray:
    """Return the field, or the middle slice of a 3-D one."""
    drawn = plane_axes(field.ndim, dims)
    return field[*(slice(None) if i in drawn else n // 2 for i, n in enumerate(field.shape))]


def span_of(n_cells: int, step: float) -> tuple[float, float]:
    """Return where an axis starts and ends; with a negative step it falls to 0."""
    return (0, n_cells * step) if step > 0 else (-n_cells * step, 0)


def panel_shape(grid: tuple[int, ...], dx: np.ndarray, dims: Sequence[str]) -> float:
    """Return the height of a field's panel over its width."""
    if len(grid) == 1:
        return 0.75
    height, width = np.abs(grid * dx)[plane_axes(len(grid), dims)]
    return float(np.clip(height / width, 1 / MAX_ELONGATION, MAX_ELONGATION))


def draw_field(
    ax: Axes,
    field: np.ndarray,
    dx: np.ndarray,
    colors: dict[str, Any],
    units: Units,
    dims: Sequence[str],
) -> Any:
    """Draw a line, or an image the way up that a viewer shows it, and return the artist."""
    ax.set_box_aspect(panel_shape(field.shape, dx, dims))
    drawn = plane_axes(field.ndim, dims)
    spans = [span_of(field.shape[axis], dx[axis]) for axis in drawn]
    ax.set_xlabel(label(dims[drawn[-1]], units.length))
    if field.ndim == 1:
        low, high = colors["norm"].vmin, colors["norm"].vmax
        pad = 0.05 * (high - low) or 1.0
        ax.set(xlim=sorted(spans[0]), ylim=(low - pad, high + pad))
        return ax.plot(spans[0][0] + (np.arange(len(field)) + 0.5) * dx[0], field)[0]
    ax.set_ylabel(label(dims[drawn[0]], units.length))
    extent = (*spans[1], spans[0][1], spans[0][0])
    return ax.imshow(plane(field, dims), origin="upper", extent=extent, aspect="auto", **colors)


def label_values(axes: Any, artist: Any, is_line: bool, text: str) -> None:
    """Name the values of a row of axes: on the vertical axis of lines, or on a colour bar."""
    if is_line:
        axes[0].set_ylabel(text)
    else:
        axes[0].figure.colorbar(artist, ax=list(axes), label=text, shrink=0.85, aspect=15, pad=0.02)


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
