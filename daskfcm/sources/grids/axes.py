"""Which way a dimension runs in the world, by its name or its CF attributes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

_LATITUDES = {"lat", "latitude", "degrees_north", "degree_north"}
_LONGITUDES = {"lon", "longitude", "degrees_east", "degree_east"}
_AXES = {
    "x": {"x", "projection_x_coordinate", "rlon", "grid_longitude", "easting", *_LONGITUDES},
    "y": {"y", "projection_y_coordinate", "rlat", "grid_latitude", "northing", *_LATITUDES},
}


def axis_of(dim: str, coordinates: xr.Dataset | None) -> str | None:
    """'x' or 'y', or None for a dimension that is not horizontal."""
    words = _words(dim, coordinates)
    return next((axis for axis, names in _AXES.items() if words & names), None)


def is_latitude(dim: str, coordinates: xr.Dataset | None) -> bool:
    return bool(_words(dim, coordinates) & _LATITUDES)


def is_geographic(name: str, attrs: Mapping[str, Any]) -> bool:
    """Whether a variable holds latitudes or longitudes."""
    return bool(_told(name, attrs) & (_LATITUDES | _LONGITUDES))


def horizontal_dims(coordinates: xr.Dataset | None) -> set[str]:
    """Those along which a swath's or a curvilinear grid's latitudes and longitudes lie."""
    found: Any = {} if coordinates is None else coordinates.coords
    maps = (x for name, x in found.items() if x.ndim > 1 and is_geographic(name, x.attrs))
    return {dim for each in maps for dim in each.dims[-2:]}


def attributes_with(key: str, coordinates: xr.Dataset | None) -> Mapping[str, Any]:
    """The attributes of the coordinate that has this one, such as a CRS's `crs_wkt`."""
    variables = () if coordinates is None else coordinates.coords.values()
    return next((variable.attrs for variable in variables if key in variable.attrs), {})


def _words(dim: str, coordinates: xr.Dataset | None) -> set[str]:
    attrs = coordinates[dim].attrs if coordinates is not None and dim in coordinates.coords else {}
    return _told(dim, attrs)


def _told(name: str, attrs: Mapping[str, Any]) -> set[str]:
    told = (attrs.get(key, "") for key in ("axis", "standard_name", "units"))
    return {str(word).lower() for word in (name, *told)}
