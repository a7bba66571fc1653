"""Polygons as a mask: the cells whose centres lie inside any of them.

They are moved once into the grid's own row and column numbers, and drawn for each chunk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from daskfcm.errors import DaskFCMError
from daskfcm.sources.base import Region
from daskfcm.sources.grids.axes import attributes_with, axis_of, is_latitude
from daskfcm.sources.grids.grid import Grid, described
from daskfcm.sources.grids.layer import Layer
from daskfcm.sources.grids.maps import on_the_ground
from daskfcm.sources.grids.stack import Stack

_PIECES = 512  # of an edge across the grid: in another CRS a straight edge is a curve
_DRAWING = Lock()  # rasterio changes the process's warnings filters as it draws

Move = Callable[[Any, Any], tuple[Any, Any]]


class Outline(NamedTuple):
    name: str
    polygons: np.ndarray  # shapely's, each valid and in one piece
    crs: str
    files: tuple[str, ...]


def inside(outline: Outline, stack: Stack) -> Grid:
    import pyproj
    import shapely

    def moved(shapes: np.ndarray, move: Move) -> np.ndarray:
        return shapely.transform(shapes, lambda points: np.column_stack(move(*points.T)))

    url = outline.name
    place = _Placement.of(on_the_ground(stack), url)
    crs, shapes = pyproj.CRS(outline.crs), outline.polygons
    there = pyproj.Transformer.from_crs(crs, place.crs, always_xy=True)
    back = pyproj.Transformer.from_crs(place.crs, crs, always_xy=True)
    is_geographic = crs.is_geographic
    # Far from the grid, its projection may have no meaning.
    left, bottom, right, top = place.bounds_in(back, is_geographic)
    if np.isfinite([left, bottom, right, top]).all():
        size = max(right - left, top - bottom)
        near = (left - size / 8, bottom - size / 8, right + size / 8, top + size / 8)
        shapes = shapely.clip_by_rect(_around_the_globe(shapes, is_geographic), *near)
        shapes = shapes[~shapely.is_empty(shapes)]
    if len(shapes):
        spans = np.ptp(shapely.total_bounds(shapes).reshape(2, 2), axis=0)
        shapes = moved(shapely.segmentize(shapes, spans.max() / _PIECES), there.transform)
        shapes = shapes[np.isfinite(shapely.area(shapes))]
        is_global = place.crs.is_geographic and not is_geographic
        shapes = moved(_around_the_globe(shapes, is_global), place.to_cells)
        shapes = shapes[shapely.intersects(shapes, shapely.box(0, 0, *place.shape[::-1]))]
    if not len(shapes):
        raise DaskFCMError(
            f"No polygon of {url} touches {stack.name}. Check that it is of this area, that its "
            f"CRS is {crs.name}, and that x or longitude comes first. To "
            "predict outside a model's study area, give --mask none."
        )
    array = _Drawn(shapes, shapely.bounds(shapes), place.shape)
    return Grid(url, [Layer(url, array, place.dims)], outline.files)


def _around_the_globe(shapes: np.ndarray, are_degrees: bool) -> np.ndarray:
    """Longitudes run from −180 in some files, and from 0 in others."""
    import shapely

    turns = (0, 360, -360) if are_degrees else (0,)
    return np.concatenate([shapely.transform(shapes, np.array([x, 0]).__add__) for x in turns])


@dataclass(frozen=True)
class _Placement:
    """Where a grid lies. The first cell spans 0 to 1 in the numbers that `to_cells` gives."""

    dims: tuple[str, str]  # y and x
    shape: tuple[int, int]
    crs: Any
    to_cells: Move
    to_world: Move

    @classmethod
    def of(cls, stack: Stack, url: str) -> _Placement:
        import pyproj
        from affine import Affine

        found: Any = stack.coordinates
        dims = {axis_of(dim, found): dim for dim in stack.sizes}
        y, x = dims.get("y", ""), dims.get("x", "")
        told = attributes_with("crs_wkt", found) or attributes_with("grid_mapping_name", found)
        transform = attributes_with("GeoTransform", found).get("GeoTransform")
        if x and y and (told or is_latitude(y, found)):
            crs = pyproj.CRS.from_cf(dict(told)) if told else pyproj.CRS("OGC:CRS84")
            shape = stack.sizes[y], stack.sizes[x]
            if found is not None and x in found.coords and y in found.coords and min(shape) > 1:
                moves = zip(_along(found[x], crs), _along(found[y], crs), strict=True)
                return cls((y, x), shape, crs, *(_paired(*each) for each in moves))
            if transform:
                place = Affine.from_gdal(*map(float, str(transform).split()))
                return cls((y, x), shape, crs, _affine(~place), _affine(place))
        raise DaskFCMError(
            f"The polygons of {url} cannot be placed on {stack.name} ({described(stack.sizes)}). "
            "That takes x and y with a CRS, or latitude and longitude as dimensions. Give a mask "
            "on its own grid instead."
        )

    def bounds_in(self, transformer: Any, is_geographic: bool) -> tuple[float, ...]:
        height, width = self.shape
        x, y = self.to_world(np.array([0, 0, width, width]), np.array([0, height, 0, height]))
        if self.crs.is_geographic:  # PROJ would wrap the longitudes, or refuse a pole's far side
            is_plain = is_geographic and not self.crs.is_derived
            return (x.min(), y.min(), x.max(), y.max()) if is_plain else (np.nan,) * 4
        left, bottom, right, top = transformer.transform_bounds(x.min(), y.min(), x.max(), y.max())
        return left, bottom, right + 360 * (is_geographic and right < left), top


def _along(coordinate: Any, crs: Any) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """From a coordinate to the cells' numbers, and back. Its steps need not be equal."""
    from scipy.interpolate import make_interp_spline

    places = coordinate.to_numpy().astype(float)
    if crs.is_geographic:
        places = np.unwrap(places, period=360)  # as in 350, 355, 0, 5
    elif coordinate.attrs.get("units") == "km":
        places *= 1000 / crs.axis_info[0].unit_conversion_factor
    steps = np.diff(places)
    if not ((steps > 0).all() or (steps < 0).all()):
        raise DaskFCMError(f"Polygons need '{coordinate.name}' to be in order. Sort the input.")
    cells, order = np.arange(len(places)) + 0.5, np.argsort(places)
    return make_interp_spline(places[order], cells[order], 1), make_interp_spline(cells, places, 1)


def _paired(across: Callable[[Any], Any], down: Callable[[Any], Any]) -> Move:
    return lambda x, y: (across(x), down(y))


def _affine(matrix: Any) -> Move:
    a, b, c, d, e, f = matrix[:6]
    return lambda x, y: (a * x + b * y + c, d * x + e * y + f)


@dataclass(frozen=True)
class _Drawn:
    shapes: np.ndarray
    bounds: np.ndarray
    shape: tuple[int, int]
    dtype = np.dtype("uint8")

    def __getitem__(self, region: Region) -> np.ndarray:
        import shapely
        from affine import Affine
        from rasterio.features import rasterize

        y, x = (range(size)[part] for size, part in zip(self.shape, region, strict=True))
        window = np.array([x.start - 1, y.start - 1, x.stop + 1, y.stop + 1])
        is_near = ((self.bounds[:, :2] < window[2:]) & (self.bounds[:, 2:] > window[:2])).all(1)
        near = shapely.get_parts(shapely.clip_by_rect(self.shapes[is_near], *window))
        if not len(near := near[shapely.area(near) > 0]):
            return np.zeros((len(y), len(x)), self.dtype)
        # Doubled, since GDAL takes the identity for no place at all.
        near = shapely.transform(near, lambda points: 2 * points)
        place = Affine(2, 0, 2 * x.start, 0, 2, 2 * y.start)
        with _DRAWING:
            return rasterize(near, (len(y), len(x)), transform=place, dtype=self.dtype)
