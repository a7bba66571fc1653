"""Where a cut's pixels lie on a picture: north up, and to scale where that has a meaning."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from daskfcm.report.cut import Cut, Window
from daskfcm.report.style import shortened
from daskfcm.sources.grids.axes import is_geographic
from daskfcm.store.places import micrometres_in

_VOXEL_DIMS = ("x", "y", "z")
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
    def of(cls, rows: xr.Dataset, dim: str) -> Ruler:
        if "nifti_space" in rows.coords and dim in _VOXEL_DIMS:
            return cls._of_voxels(rows["nifti_space"].attrs, dim)
        name = shortened(dim)
        if dim not in rows.coords or rows[dim].dtype.kind not in "iuf":
            return cls(name, grows_upward=dim == "z")
        values, attrs = rows[dim].to_numpy().astype(float), rows[dim].attrs
        in_micrometres = micrometres_in(rows[dim])  # on a microscope's axis, where y runs down
        is_up = dim == "z" if in_micrometres else attrs.get("positive") != "down"
        step = (values[-1] - values[0]) / (len(values) - 1)
        if not np.abs(values - values[0] - step * np.arange(len(values))).max() < abs(step) / 2:
            return cls(f"{name} (position)", grows_upward=is_up == (step > 0))
        if in_micrometres:
            first, step = values[0] * in_micrometres, step * in_micrometres
            return cls(f"{name} (µm)", first, step, "µm", is_up)
        unit = shortened(str(attrs.get("units", "")))
        if is_geographic(dim, attrs) or "degree" in unit:
            return cls(f"{name} (°)", values[0], step, "degrees", is_up)
        return cls(f"{name} ({unit})" if unit else name, values[0], step, unit, is_up)

    @classmethod
    def _of_voxels(cls, space: dict, dim: str) -> Ruler:
        """Along the axis of the world that is nearest to the voxels' own."""
        affine = np.array(space["affine"].split(), float).reshape(4, 4)
        direction = affine[:3, _VOXEL_DIMS.index(dim)]
        axis, unit = np.abs(direction).argmax(), space["xyz_units"]
        step = np.copysign(np.linalg.norm(direction) or 1, direction[axis])
        title = dim if unit == "unknown" else f"{dim} ({unit})"
        return cls(title, affine[axis, 3], step, unit, grows_upward=True)

    def edges(self, span: slice) -> tuple[float, float]:
        return self.first + (span.start - 0.5) * self.step, self.first + (
            span.stop - 0.5
        ) * self.step


def rulers(cut: Cut) -> tuple[Ruler, Ruler]:
    """Down, and across."""
    down, across = (Ruler.of(cut.rows, dim) for dim in cut.dims)
    return down, across


def edges(cut: Cut, window: Window) -> list[tuple[float, float]]:
    """Down, and across: where the window starts and ends."""
    return [ruler.edges(window[dim]) for ruler, dim in zip(rulers(cut), cut.dims, strict=True)]


def height_over_width(cut: Cut, window: Window) -> float:
    (down, across), (y, x) = rulers(cut), edges(cut, window)
    if down.unit != across.unit:
        return _SHAPE_WITHOUT_SCALE
    # Meridians draw together towards the poles.
    stretch = 1 / max(np.cos(np.radians(np.mean(y))), 0.1) if down.unit == "degrees" else 1
    shape = stretch * abs((y[1] - y[0]) / (x[1] - x[0]))
    return float(np.clip(shape, 1 / _MOST_ELONGATION, _MOST_ELONGATION))


def cut_name(cut: Cut) -> str:
    """Where the grid is cut, such as "z = 94"."""
    dims = (dim for dim in cut.at if cut.scene.sizes[dim] > 1)
    return ", ".join(f"{shortened(dim)} = {_place(cut, dim)}" for dim in dims)


def _place(cut: Cut, dim: str) -> str:
    if dim not in cut.scene.coords:
        ruler = Ruler.of(cut.scene, dim)
        return f"{ruler.first + cut.at[dim] * ruler.step:.6g}"
    value = cut.rows[dim].to_numpy()
    if value.dtype.kind == "M":
        return str(np.datetime_as_string(value, "auto"))
    return f"{value:.6g}" if value.dtype.kind == "f" else shortened(str(value))
