"""How large a grid's cells are: on the ground, in the body, or under the microscope."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from daskfcm.sources.grids.axes import attributes_with, is_latitude
from daskfcm.store.places import has_numbers, map_axes, metres_in, micrometres, micrometres_in

_HECTARE = 1e4  # square metres
_MILLILITRE = 1e12  # cubic micrometres
_WGS84 = 6378137.0, 6356752.314245  # the ellipsoid's two radii
_MOST_DISTORTION = 0.01  # of areas, up to which a projection's own are given, as any GIS does
_LATTICE = 257  # cells along each axis whose area on the ground is worked out

Region = Mapping[str, slice]


@dataclass(frozen=True)
class Cells:
    unit: str
    dims: tuple[str, ...]  # along which they take up space
    size: float | Callable[[Region], xr.Variable]  # of every cell, or of those in a region


def cells_of(rows: xr.Dataset) -> Cells | None:
    """None for rows whose size is not known."""
    dims = tuple(map(str, rows["labels"].dims))
    if space := attributes_with("affine", rows):
        affine = np.array(space["affine"].split(), float).reshape(4, 4)
        length = micrometres(str(space.get("xyz_units"))) or micrometres("mm")
        size = abs(np.linalg.det(affine[:3, :3] * length)) / _MILLILITRE
        return Cells("millilitres", dims, float(size))
    measured = tuple(d for d in dims if _has_steps(rows, d) and micrometres_in(rows[d]))
    if len(measured) in (2, 3):
        size = prod(_widths(rows[dim]).mean() * micrometres_in(rows[dim]) for dim in measured)
        return Cells(f"{('square', 'cubic')[len(measured) - 2]}_micrometres", measured, size)
    return _on_the_ground(rows, *axes) if (axes := map_axes(rows)) else None


def _on_the_ground(rows: xr.Dataset, y: str, x: str) -> Cells | None:
    crs = _crs(rows)
    terms = attributes_with("GeoTransform", rows).get("GeoTransform", "0 0 0 0 0 0").split()
    left, across, lean, top, rise, down = map(float, terms)
    if attributes_with("gcps", rows):
        return None
    if crs and crs.is_projected and (lean or rise):
        height, width = rows.sizes[y], rows.sizes[x]

        def turned(line: Any, column: Any) -> tuple[Any, Any]:
            return left + across * column + lean * line, top + rise * column + down * line

        return _projected(crs, (y, x), (height, width), turned)
    if lean or rise or not (_has_steps(rows, y) and _has_steps(rows, x)):
        return None

    if crs.is_geographic if crs else is_latitude(y, rows):
        radii = (crs.get_geod().a, crs.get_geod().b) if crs else _WGS84
        zones = np.abs(np.diff(_zone_areas(_edges(rows[y].to_numpy()).clip(-90, 90), *radii)))
        longitudes = np.unwrap(rows[x].to_numpy().astype(float), period=360)
        return _outer(y, zones, x, np.radians(_widths(longitudes)))
    north, east = (_edges(rows[dim].to_numpy()) * metres_in(rows[dim], crs) for dim in (y, x))
    if not (north.any() and east.any()):
        return None
    if not crs:
        return _outer(y, np.abs(np.diff(north)), x, np.abs(np.diff(east)))
    if not crs.is_projected:
        return None
    unit = crs.axis_info[0].unit_conversion_factor

    def straight(line: Any, column: Any) -> tuple[Any, Any]:
        along_x = np.interp(column, np.arange(len(east)), east)
        return along_x / unit, np.interp(line, np.arange(len(north)), north) / unit

    return _projected(crs, (y, x), (len(north) - 1, len(east) - 1), straight)


def _crs(rows: xr.Dataset) -> Any:
    mapping = attributes_with("crs_wkt", rows) or attributes_with("grid_mapping_name", rows)
    if not (mapping and find_spec("pyproj")):
        return None
    import pyproj

    try:
        return pyproj.CRS.from_cf(dict(mapping))
    except pyproj.exceptions.CRSError, KeyError:  # it lacks a parameter
        return None


def _zone_areas(latitudes: np.ndarray, major: float, minor: float) -> np.ndarray:
    """From the equator to each latitude, for one radian of longitude, on an ellipsoid."""
    sine = np.sin(np.radians(latitudes))
    e = np.sqrt(1 - (minor / major) ** 2) or 1e-9
    return minor**2 / 2 * (sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e)


def _outer(y: str, heights: np.ndarray, x: str, widths: np.ndarray) -> Cells:
    def sizes(region: Region) -> xr.Variable:
        return xr.Variable((y, x), np.outer(heights[region[y]], widths[region[x]]) / _HECTARE)

    return Cells("hectares", (y, x), sizes)


def _projected(
    crs: Any, dims: tuple[str, str], shape: tuple[int, int], place: Callable[[Any, Any], Any]
) -> Cells | None:
    """`place` gives x and y at a line and a column, which count the edges of cells."""
    import pyproj
    from scipy.interpolate import make_interp_spline

    lines, columns = (np.unique(np.linspace(0, n - 1, _LATTICE).round()) for n in shape)
    line, column = np.meshgrid(lines, columns, indexing="ij")
    x, y = place(np.add.outer([0, 0, 1, 1], line), np.add.outer([0, 1, 1, 0], column))
    unit = crs.axis_info[0].unit_conversion_factor
    on_the_map = _quadrilaterals(np.stack([x, y, 0 * x], axis=-1) * unit)
    geocentric = {"proj": "geocent", "a": crs.get_geod().a, "b": crs.get_geod().b}
    to_space = pyproj.Transformer.from_crs(crs, geocentric, always_xy=True)
    ground = _quadrilaterals(np.stack(to_space.transform(x, y, 0 * x), axis=-1))

    is_on_earth = np.isfinite(ground)  # the corners of a world map are not
    distortion = np.abs(ground / on_the_map - 1)[is_on_earth]
    is_even = np.ptp(on_the_map) < 1e-4 * on_the_map.mean()
    if is_even and (distortion < _MOST_DISTORTION).all():
        return Cells("hectares", dims, float(on_the_map.mean()))
    if not is_on_earth.all():
        return None

    def sizes(region: Region) -> xr.Variable:
        found = ground
        for axis, known in enumerate((lines, columns)):
            wanted = np.arange(*region[dims[axis]].indices(shape[axis]))
            found = make_interp_spline(known, found, min(len(known) - 1, 1), axis=axis)(wanted)
        return xr.Variable(dims, found)

    return Cells("hectares", dims, sizes)


def _quadrilaterals(corners: np.ndarray) -> np.ndarray:
    """Their hectares: half the cross product of the diagonals."""
    with np.errstate(invalid="ignore"):
        normals = np.cross(corners[2] - corners[0], corners[3] - corners[1])
    return np.linalg.norm(normals, axis=-1) / 2 / _HECTARE


def _has_steps(rows: xr.Dataset, dim: str) -> bool:
    return has_numbers(rows, dim) and rows.sizes[dim] > 1


def _edges(centres: np.ndarray) -> np.ndarray:
    """Midway between the centres, and as far beyond the first and the last."""
    padded = np.pad(centres.astype(float), 1, "reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2


def _widths(centres: Any) -> np.ndarray:
    return np.abs(np.diff(_edges(np.asarray(centres))))
