"""Arrays with named dimensions, in groups, as NetCDF and Zarr have: data and its coordinates."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from daskfcm.sources.base import Region
from daskfcm.sources.grids import cf
from daskfcm.sources.grids.axes import is_geographic
from daskfcm.sources.grids.grid import Grid, default_dims
from daskfcm.sources.grids.layer import Layer, descriptive

if TYPE_CHECKING:
    import xarray as xr

_LARGE_COORDINATE = 2**20  # values; larger ones are copied to the result in chunks
_LINKS = ("coordinates", "grid_mapping", "bounds", "climatology", "cell_measures", "formula_terms")


@dataclass(frozen=True)
class Variable:
    layer: Layer  # named by its path; one that starts with ../ is there only to be a coordinate
    attrs: Mapping[str, Any]
    decodable: Callable[[Layer], Layer]  # adds the coding, which few of a file's variables need

    @property
    def name(self) -> str:
        return self.layer.name.rpartition("/")[2]

    @property
    def group(self) -> str:
        return self.layer.name.rpartition("/")[0]


def labelled_grid(url: str, variables: Sequence[Variable], listed: str = "") -> Grid:
    """`listed` names coordinates that no variable refers to."""
    variables = _on_maps(variables)
    links = [listed, *(str(x.attrs.get(key, "")) for x in variables for key in _LINKS)]
    linked = {word.rpartition("/")[2] for word in re.findall(r"[^\s:]+", " ".join(links))}
    coordinates = {x.layer.name: x for x in variables if x.name in linked or _is_axis(x)}
    data = [x for x in variables if x.layer.name not in coordinates]
    fields = [x for x in coordinates.values() if _is_field(x.layer, data)]
    layers = [
        replace(
            x.layer,
            is_auxiliary=x.layer.name in coordinates or is_flags(x.attrs),
            attrs=descriptive(x.attrs),
        )
        for x in (*data, *fields)
        if not x.layer.name.startswith("../")
    ]
    by_path = {x.layer.name: x for x in variables}
    opener = partial(_opened, by_path, list(coordinates.values()))
    return Grid(url, layers, files=(url,), has_variables=True, opener=opener)


def is_flags(attrs: Mapping[str, Any]) -> bool:
    return bool({"flag_values", "flag_masks"} & set(attrs))


def _on_maps(variables: Sequence[Variable]) -> list[Variable]:
    """Unnamed dimensions are y and x where they have the shape of a swath's latitudes."""
    maps = {x.layer.array.shape for x in variables if len(x.layer.dims) == 2 and _is_axis(x)}
    return [
        replace(x, layer=replace(x.layer, dims=(*x.layer.dims[:-2], "y", "x")))
        if x.layer.array.shape[-2:] in maps and x.layer.dims == default_dims(len(x.layer.dims))
        else x
        for x in variables
    ]


def _is_axis(variable: Variable) -> bool:
    """A dimension's own coordinate, or a swath's latitudes or longitudes."""
    dims = variable.layer.dims
    return dims == (variable.name,) or (
        len(dims) > 1 and is_geographic(variable.name, variable.attrs)
    )


def _is_field(layer: Layer, data: Sequence[Variable]) -> bool:
    """Whether it lies on the data's grid, as cell areas do and cell bounds do not."""
    return len(layer.dims) > 1 and any({*layer.dims} <= {*x.layer.dims} for x in data)


def _opened(variables: Mapping[str, Variable], coordinates: Sequence[Variable], grid: Grid) -> Grid:
    import xarray as xr

    sizes = {dim: size for layer in grid.layers for dim, size in layer.sizes.items()}
    found: dict[str, xr.Variable] = {}
    for each in _in_reach(variables[grid.layers[0].name].group, coordinates):
        if each.name not in found and each.layer.sizes.items() <= sizes.items():
            found[each.name] = _coordinate(each)
    layers = [variables[layer.name].decodable(layer) for layer in grid.layers]
    return replace(grid, layers=layers, coordinates=xr.Dataset(coords=found) if found else None)


def _in_reach(group: str, coordinates: Sequence[Variable]) -> Iterator[Variable]:
    """The group's own, then those of the groups above it, then a swath's from any group."""
    while True:
        yield from (each for each in coordinates if each.group == group)
        if not group:
            break
        group = group.rpartition("/")[0]
    yield from (each for each in coordinates if each.group.startswith(".."))
    yield from (x for x in coordinates if len(x.layer.dims) > 1 and _is_axis(x))


def _coordinate(variable: Variable) -> xr.Variable:
    import xarray as xr

    layer = variable.decodable(variable.layer)
    attrs = {key: value for key, value in variable.attrs.items() if key not in (*cf.KEYS, *_LINKS)}
    shape = layer.array.shape
    if prod(shape) > _LARGE_COORDINATE and layer.dims != (variable.name,):
        import dask.array as da

        lazy = _Floats(layer, shape, _Floats.of(layer, np.empty(0, layer.array.dtype)).dtype)
        meta = np.empty((0,) * len(shape), lazy.dtype)
        return xr.Variable(layer.dims, da.from_array(lazy, name=False, meta=meta), attrs)
    values = layer.fetch({})
    if values.dtype.kind in "iuf":
        floats = _Floats.of(layer, values)
        # A scalar, such as a CRS, is there for its attributes and is often never written.
        is_kept = not shape or np.array_equal(floats, values)
        values = values.astype(values.dtype.newbyteorder("=")) if is_kept else floats
    elif values.dtype.kind in "SUOT":  # Zarr 3 has no stable type for text of a fixed width
        texts = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in values.flat]
        values = np.array([*map(str, texts)], object).reshape(shape)
    return _with_dates(xr.Variable(layer.dims, values, attrs))


@dataclass(frozen=True)
class _Floats:
    """A layer's values, with NaN for those that are missing."""

    layer: Layer
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, region: Region) -> np.ndarray:
        return self.of(self.layer, np.asarray(self.layer.array[region]))

    @staticmethod
    def of(layer: Layer, stored: np.ndarray) -> np.ndarray:
        values, nodata = layer.coding.decoded(stored)
        return np.where(values == nodata, np.nan, values)


def _with_dates(variable: xr.Variable) -> xr.Variable:
    """Times that xarray cannot decode stay numbers, with units that it will not trip over."""
    import xarray as xr

    try:
        alone = xr.decode_cf(xr.Dataset({"it": variable}), decode_timedelta=False)
        return alone.load().drop_encoding().variables["it"]
    except ValueError, OverflowError:
        variable.attrs["time_units"] = variable.attrs.pop("units")
        return variable
