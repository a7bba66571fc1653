"""Zarr arrays and groups, in format 2 or 3, with the values that xarray gives."""

import re
import struct
import warnings
from base64 import b64decode
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from math import prod
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, MemoryStore

from daskfcm.errors import DaskFCMError, listing, optional
from daskfcm.sources.base import Scratch
from daskfcm.sources.formats import ome_zarr
from daskfcm.sources.grids.axes import axis_of
from daskfcm.sources.grids.cf import with_fill, xarray_decodable
from daskfcm.sources.grids.grid import Grid, default_dims
from daskfcm.sources.grids.handles import Handle, ReopenedArray
from daskfcm.sources.grids.labelled import Variable, labelled_grid
from daskfcm.sources.grids.layer import Layer
from daskfcm.sources.selection import Selection
from daskfcm.urls import filesystem, is_local
from daskfcm.zarr_io import DirectArray

Arrays = Mapping[str, zarr.Array]
_OWN_KEYS = ("_ARRAY_DIMENSIONS", "_CRS")
_MOST_CHUNKS_NAMED = 3


def open_grid(url: str, selection: Selection, scratch: Scratch) -> Grid:
    node = _node(url)
    if isinstance(node, zarr.Group) and ome_zarr.is_image(node):
        grid = ome_zarr.from_group(node, url)
        (layer,) = grid.layers
        array = layer.array.array
        return replace(
            grid, layers=[_as_read(url, array, replace(layer, array=_stored(url, array)))]
        )

    is_array = isinstance(node, zarr.Array)
    own = {url.rpartition("/")[2]: node} if isinstance(node, zarr.Array) else _arrays(node, None)
    if not own and url.startswith("http"):
        raise ValueError(
            "a web server cannot list its arrays. Run zarr.consolidate_metadata on it."
        )
    places = {path: (url, array) for path, array in own.items()}
    if any(map(_dimension_names, own.values())):
        places |= dict(_above(url))
    arrays = {path: array for path, (_, array) in places.items()}
    variables = [
        _variable(path, root, array, arrays, is_told=selection.nodata is not None)
        for path, (root, array) in places.items()
    ]
    grid = labelled_grid(url, variables, str(node.attrs.get("coordinates", "")))
    grid = replace(grid, opener=partial(_opened, grid.opener, arrays))
    if is_array:
        grid = grid.holding(grid.layers or [variables[0].layer])
        return replace(
            grid, layers=[replace(grid.layers[0], name=url, notes=())], has_variables=False
        )
    return grid


def from_array(array: zarr.Array, name: str) -> Grid:
    """The grid of an open array, reopened by its absolute path if it is on a local disk."""
    store = array.store
    files: tuple[str, ...] = ()
    if isinstance(store, LocalStore):
        root = store.root.absolute()
        array = zarr.open_array(root, path=array.path, mode="r")
        files = (str(root / array.path),)
    attrs = _attributes(array, is_zero_missing=False)
    return Grid(name, [xarray_decodable(attrs, _layer(name, array, DirectArray(array)))], files)


def _node(url: str) -> Any:
    """Consolidated metadata can be stale, so it serves only where there are no listings."""
    node = zarr.open(url, mode="r")
    if isinstance(node, zarr.Group) and node.metadata.consolidated_metadata is not None:
        return zarr.open_group(url, mode="r", use_consolidated=url.startswith("http"))
    return node


def _arrays(group: zarr.Group, depth: int | None) -> dict[str, zarr.Array]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")  # such as GDAL's notes
        members = dict(group.members(max_depth=depth))
    return {path: x for path, x in sorted(members.items()) if isinstance(x, zarr.Array)}


def _above(url: str) -> Iterator[tuple[str, tuple[str, zarr.Array]]]:
    """The arrays of the groups that hold this node, nearest first, for their coordinates."""
    up = "../"
    while "::" not in url and (is_local(url) or ".zarr/" in url):
        url = re.sub(r"[/\\][^/\\]*$", "", url)
        try:
            group = _node(url) if url else None
        except FileNotFoundError, PermissionError:
            return
        if not isinstance(group, zarr.Group):
            return
        yield from ((up + name, (url, array)) for name, array in _arrays(group, 0).items())
        up += "../"


def _stored(url: str, array: zarr.Array) -> Any:
    if is_local(url):
        return DirectArray(array)
    # An open remote array would be pickled with the credentials in fsspec's configuration.
    opener = partial(
        zarr.open_array, url, path=array.path, mode="r", zarr_format=array.metadata.zarr_format
    )
    return ReopenedArray(Handle(opener), array.shape, array.dtype)


def _layer(name: str, array: zarr.Array, stored: Any) -> Layer:
    return Layer(
        name,
        stored,
        _dimension_names(array) or default_dims(array.ndim),
        stored=array.chunks,
        residence="memory" if isinstance(array.store, MemoryStore) else "storage",
    )


def _dimension_names(array: zarr.Array) -> Any:
    dims: Any = getattr(array.metadata, "dimension_names", None)
    dims = dims or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(dims) if dims and all(dims) else ()


def _variable(path: str, url: str, array: zarr.Array, arrays: Arrays, is_told: bool) -> Variable:
    def decodable(layer: Layer) -> Layer:
        is_zero_missing = _is_zero_missing(path, array, arrays, is_told)
        return _as_read(url, array, xarray_decodable(_attributes(array, is_zero_missing), layer))

    attrs = {key: value for key, value in array.attrs.items() if key not in _OWN_KEYS}
    return Variable(_layer(path, array, _stored(url, array)), attrs, decodable)


def _attributes(array: zarr.Array, is_zero_missing: bool) -> dict[str, Any]:
    attrs: dict[str, Any] = dict(array.attrs)
    for key in ("_FillValue", "missing_value"):
        if array.dtype.kind in "iuf" and isinstance(text := attrs.get(key), str):
            # JSON has no NaN. xarray writes a float's bytes, and others write its name.
            attrs[key] = struct.unpack("<d", b64decode(text))[0] if "=" in text else float(text)
    if is_zero_missing:
        return {"_FillValue": 0} | attrs
    is_number = array.dtype.kind in "iuf" and array.fill_value is not None
    return with_fill(attrs, array.fill_value) if is_number else attrs


def _is_zero_missing(path: str, array: zarr.Array, arrays: Arrays, is_told: bool) -> bool:
    """In format 2, xarray declares a missing value as the fill. But a fill of 0 is the default."""
    dims = array.attrs.get("_ARRAY_DIMENSIONS")
    if array.dtype.kind not in "iuf" or array.fill_value != 0 or "_FillValue" in array.attrs:
        return False
    if not isinstance(dims, list) or dims in ([], [path.rpartition("/")[2]]):
        return False
    # Whoever gave the coordinates no fill of 0 did not leave this one by default.
    axes = [x for name, x in arrays.items() if name.rpartition("/")[2] in dims]
    if axes or is_told:
        return any(axis.dtype.kind in "iuf" and axis.fill_value != 0 for axis in axes)
    raise DaskFCMError(
        f"{path} has the fill value 0, which may mark missing cells or be Zarr's default. Give "
        "--nodata 0 if its zeros are missing, or --nodata nan if they are data."
    )


def _as_read(url: str, array: zarr.Array, layer: Layer) -> Layer:
    """With a note of the chunks that have no file, if they are read as data."""
    if array.dtype.kind not in "biuf" or not array.size or url.startswith("http"):
        return layer
    fill, nodata = layer.coding.decoded(np.array([array.fill_value or 0], array.dtype))
    if not np.isfinite(fill[0]) or fill[0] == nodata or layer.dims == (array.basename,):
        return layer
    files, root = filesystem(url)
    folder = f"{root}/{array.path}".rstrip("/")
    present = {file.removeprefix(f"{folder}/") for file in files.find(folder)}
    steps = zip(array.shape, array.shards or array.chunks, strict=True)
    counts = [-(-size // step) for size, step in steps]
    keys = map(array.metadata.encode_chunk_key, np.ndindex(*counts))
    n_absent = prod(counts) - sum(bool(re.fullmatch(r"c?[\d./]+", key)) for key in present)
    if n_absent <= 0 or not array.ndim:
        return layer
    absent = listing(islice((key for key in keys if key not in present), _MOST_CHUNKS_NAMED))
    note = (
        f"{n_absent:,} of the {prod(counts):,} chunks of {layer.name} are absent ({absent}"
        f"{', …' * (n_absent > _MOST_CHUNKS_NAMED)}), and are read as {array.fill_value or 0:g}. "
        f"If they were lost or never written, --nodata {array.fill_value or 0:g} leaves them out"
    )
    return replace(layer, notes=(*layer.notes, note))


def _opened(opener: Any, arrays: Arrays, grid: Grid) -> Grid:
    """With the CRS, which GDAL keeps in an attribute of each array."""
    grid = opener(grid)
    crs: Any = arrays[grid.layers[0].name].attrs.get("_CRS", {})
    if grid.coordinates is None or not (text := crs.get("wkt") or crs.get("url")):
        return grid
    optional("rioxarray", "raster", f"Reading the CRS of {grid.name}")
    found, axes = grid.coordinates, {axis_of(x, grid.coordinates): x for x in grid.layers[0].dims}
    found = found.rio.write_crs(text)
    if {"x", "y"} <= axes.keys():
        found = found.rio.set_spatial_dims(axes["x"], axes["y"]).rio.write_coordinate_system()
    return replace(grid, coordinates=found.drop_encoding())
