"""Zarr arrays and groups, in format 2 or 3."""

from typing import Any

import zarr
from zarr.storage import LocalStore, MemoryStore

from daskfcm.errors import DaskFCMError, listing, suggestion
from daskfcm.sources.grid import Grid, default_dims
from daskfcm.sources.layer import Layer
from daskfcm.sources.selection import Selection


def open_grid(url: str, selection: Selection) -> Grid:
    node = zarr.open(url, mode="r")
    if isinstance(node, zarr.Array):
        return from_array(node, url)

    arrays = dict(sorted(node.arrays()))
    names = selection.variable or [name for name, array in arrays.items() if array.ndim > 1]
    if not selection.variable and len(names) != 1:
        raise DaskFCMError(
            f"{url} holds these arrays: {listing(arrays) or 'none'}. Choose with --variable."
        )
    for name in names:
        if name not in arrays:
            raise DaskFCMError(f"{url} has no array '{name}'. {suggestion(name, arrays)}")
    return Grid(url, [_layer(arrays[name], name) for name in names], files=(url,))


def from_array(array: zarr.Array, name: str) -> Grid:
    """The grid of an open array, reopened by its absolute path if it is on a local disk."""
    store = array.store
    files: tuple[str, ...] = ()
    if isinstance(store, LocalStore):
        root = store.root.absolute()
        array = zarr.open_array(root, path=array.path, mode="r")
        files = (str(root / array.path),)
    return Grid(name, [_layer(array, name)], files)


def _layer(array: zarr.Array, name: str) -> Layer:
    attrs: dict[str, Any] = dict(array.attrs)
    dims = getattr(array.metadata, "dimension_names", None) or attrs.get("_ARRAY_DIMENSIONS")
    if isinstance(fill := attrs.get("_FillValue"), str):
        from xarray.backends.zarr import FillValueCoder

        attrs["_FillValue"] = FillValueCoder.decode(fill, array.dtype)
    elif "_ARRAY_DIMENSIONS" in attrs and array.fill_value is not None:
        attrs["_FillValue"] = array.fill_value  # where xarray keeps it in format 2
    return Layer(
        name,
        array,
        tuple(dims) if dims and all(dims) else default_dims(array.ndim),
        stored=array.chunks,
        attrs=attrs,
        residence="memory" if isinstance(array.store, MemoryStore) else "storage",
    )
