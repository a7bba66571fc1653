"""Rows that are whole maps: several dimensions hold the features, one in each cell."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from daskfcm.sources.grids.axes import axis_of
from daskfcm.sources.grids.stack import Stack

if TYPE_CHECKING:
    import xarray as xr


def with_maps(stack: Stack, names: Sequence[str], coordinates: xr.Dataset | None) -> Stack:
    """`names` has one for each layer, and the stack must still have all of their features."""
    import xarray as xr

    maps, features, start = xr.Dataset(), np.array(stack.features, object), 0
    if coordinates is not None:
        maps = coordinates.drop_dims(stack.sizes, errors="ignore").coords.to_dataset()
    for name, layer in zip(names, stack.layers, strict=True):
        sizes = {dim: size for dim, size in layer.sizes.items() if dim not in stack.sizes}
        name, stop = re.sub(r"[^\w-]+", "_", name).strip("_"), start + layer.width(stack.sizes)
        while not name or name in (*maps.variables, *sizes, "cluster"):
            name = f"input_{name}"
        cells = features[start:stop].reshape([*sizes.values()])
        maps[name], start = (tuple(sizes), cells, dict(layer.attrs)), stop
    return replace(stack, maps=maps)


def cells_of(stack: Stack) -> Stack:
    """The grid of one map, for a mask or weights to be placed on."""
    assert stack.maps is not None
    sizes = {str(dim): size for dim, size in stack.maps.sizes.items()}
    return replace(stack, sizes=sizes, coordinates=stack.maps.coords.to_dataset())


def on_the_ground(stack: Stack) -> Stack:
    """The rows, unless it is the features that lie from south to north."""
    maps = stack.maps
    is_map = maps is not None and any(axis_of(str(dim), maps) == "y" for dim in maps.dims)
    return cells_of(stack) if is_map else stack


def by_feature(stack: Stack, values: np.ndarray) -> dict[str, float]:
    """From a number for each of `cells_of(stack)`. A map with fewer dimensions takes the most."""
    import xarray as xr

    assert stack.maps is not None
    cells = xr.Variable(tuple(stack.maps.sizes), values.reshape([*stack.maps.sizes.values()]))
    found: dict[str, float] = {}
    for names in stack.maps.data_vars.values():
        own = cells.max([dim for dim in cells.dims if dim not in names.dims])
        found.update(zip(names.values.flat, own.transpose(*names.dims).values.flat, strict=True))
    return found
