"""Where a plane's pixels lie on a picture: north up, and to scale where that has a meaning."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from daskfcm.report.plane import Plane, Window
from daskfcm.report.style import shortened

_MOST_ELONGATION = 10
_SHAPE_WITHOUT_SCALE = 0.7


@dataclass(frozen=True)
class Ruler:
    """Along one dimension, pixel i has its middle at `first + i * step`."""

    title: str
    first: float = 0
    step: float = 1
    unit: str | None = None  # None if it only counts pixels
    grows_upward: bool = False  # pixels are counted from the top, as in any image

    @classmethod
    def of(cls, rows: xr.Dataset, dim: str) -> "Ruler":
        name = shortened(dim)
        if dim not in rows.coords or rows[dim].dtype.kind not in "iuf":
            return cls(name, grows_upward=dim == "z")
        values, attrs = rows[dim].to_numpy().astype(float), rows[dim].attrs
        is_up = attrs.get("positive") != "down"
        step = (values[-1] - values[0]) / (len(values) - 1)
        if not np.abs(values - values[0] - step * np.arange(len(values))).max() < abs(step) / 2:
            return cls(f"{name} (position)", grows_upward=is_up == (step > 0))
        unit = shortened(str(attrs.get("units", "")))
        title = f"{name} ({unit})" if unit else name
        is_angle = dim.lower() in ("lat", "latitude", "lon", "longitude") or "degree" in unit
        return cls(title, values[0], step, "degrees" if is_angle else unit, is_up)

    def edges(self, span: slice) -> tuple[float, float]:
        return self.first + (span.start - 0.5) * self.step, self.first + (
            span.stop - 0.5
        ) * self.step


def rulers(plane: Plane) -> tuple[Ruler, Ruler]:
    """Down, and across."""
    down, across = (Ruler.of(plane.rows, dim) for dim in plane.dims)
    return down, across


def edges(plane: Plane, window: Window) -> list[tuple[float, float]]:
    """Down, and across: where the window starts and ends."""
    return [ruler.edges(window[dim]) for ruler, dim in zip(rulers(plane), plane.dims, strict=True)]


def height_over_width(plane: Plane, window: Window) -> float:
    (down, across), (y, x) = rulers(plane), edges(plane, window)
    if down.unit != across.unit:
        return _SHAPE_WITHOUT_SCALE
    # Meridians draw together towards the poles.
    stretch = 1 / max(np.cos(np.radians(np.mean(y))), 0.1) if down.unit == "degrees" else 1
    shape = stretch * abs((y[1] - y[0]) / (x[1] - x[0]))
    return float(np.clip(shape, 1 / _MOST_ELONGATION, _MOST_ELONGATION))


def cut_name(plane: Plane) -> str:
    """Where the plane cuts its grid, such as "z = 94"."""
    cuts = (dim for dim in plane.at if plane.scene.sizes[dim] > 1)
    return ", ".join(f"{shortened(dim)} = {_place(plane, dim)}" for dim in cuts)


def _place(plane: Plane, dim: str) -> str:
    if dim not in plane.scene.coords:
        return str(plane.at[dim])
    value = plane.rows[dim].to_numpy()
    if value.dtype.kind == "M":
        return str(np.datetime_as_string(value, "auto"))
    return f"{value:.6g}" if value.dtype.kind == "f" else shortened(str(value))
