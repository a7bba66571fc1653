"""Layers on one grid as a source. A rows × features array is the grid with one dimension."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from daskfcm.block import Block
from daskfcm.errors import DaskFCMError, suggestion
from daskfcm.sources.base import Region, Source, numbered, plan_chunks
from daskfcm.sources.layer import Layer

if TYPE_CHECKING:
    import xarray as xr

NO_FEATURE_DIM = "none"
_FEATURE_DIMS = {"band", "bands", "channel", "channels", "c", "feature", "features", "wavelength"}
_SPATIAL_DIMS = {"x", "y", "z", "lat", "lon", "latitude", "longitude"}


@dataclass(frozen=True)
class Grid:
    """What a format's reader finds in a file."""

    name: str
    layers: Sequence[Layer]
    files: tuple[str, ...] = ()
    coordinates: "xr.Dataset | None" = field(default=None, compare=False)


class GridSource(Source):
    """Each layer supplies one feature, or one for each step along `feature_dim`."""

    def __init__(
        self,
        grid: Grid,
        feature_dim: str | None = None,
        nodata: float | None = None,
        weights: Layer | None = None,
    ) -> None:
        self.name, self.files = grid.name, grid.files
        self._layers, self._nodata, self._weights = grid.layers, nodata, weights
        self._coordinates = grid.coordinates

        first = grid.layers[0]
        feature_dim = _feature_dim(grid, feature_dim)
        self.dims = tuple(dim for dim in first.dims if dim != feature_dim)
        if not self.dims:
            raise DaskFCMError(f"{grid.name} has no dimension besides '{feature_dim}' for rows.")
        self.features = numbered(sum(layer.sizes.get(feature_dim, 1) for layer in grid.layers))
        self.dtype = np.result_type(*(layer.dtype for layer in grid.layers))
        self.residence = first.residence
        self.chunks = plan_chunks(
            tuple(first.sizes[dim] for dim in self.dims),
            tuple(first.stored_sizes[dim] for dim in self.dims),
            row_bytes=max(len(self.features), 1) * self.dtype.itemsize,
            stored_bytes=first.stored_bytes,
        )
        if weights is not None:
            self._require_same_grid(weights)

    def read(self, region: Region) -> Block:
        named = dict(zip(self.dims, region, strict=True))
        blocks = [layer.read(named, self._nodata) for layer in self._layers]
        weights = None if self._weights is None else _weights(self._weights.read(named))
        if len(blocks) == 1:
            return Block(blocks[0].values, weights, blocks[0].nodata)
        values = np.concatenate([block.values.T for block in blocks]).T
        nodata = np.concatenate([block.nodata_as(np.dtype(float)) for block in blocks])
        return Block(values, weights, nodata)

    def coordinates(self) -> "xr.Dataset | None":
        return self._coordinates

    def _require_same_grid(self, layer: Layer) -> None:
        sizes = dict(zip(self.dims, self.shape, strict=True))
        if not layer.sizes.items() <= sizes.items():
            raise DaskFCMError(
                f"{layer.name} has the shape {_described(layer.sizes)}, but the rows of "
                f"{self.name} have the shape {_described(sizes)}. They must be on one grid."
            )


def _weights(block: Block) -> np.ndarray:
    """A missing weight is NaN. An infinite one stays, to be refused."""
    return np.where(block.values == block.nodata_as(np.dtype(float)), np.nan, block.values)[:, 0]


def _feature_dim(grid: Grid, given: str | None) -> str:
    sizes = grid.layers[0].sizes
    if given is not None:
        if given not in sizes and given != NO_FEATURE_DIM:
            hint = suggestion(given, [*sizes, NO_FEATURE_DIM])
            raise DaskFCMError(f"{grid.name} has no dimension '{given}'. {hint}")
        return given
    if named := [dim for dim in sizes if dim.lower() in _FEATURE_DIMS]:
        return named[0]
    if len(sizes) == 1 or {dim.lower() for dim in sizes} <= _SPATIAL_DIMS:
        return NO_FEATURE_DIM
    if len(sizes) == 2:
        return list(sizes)[-1]
    raise DaskFCMError(
        f"{grid.name} has the dimensions {_described(sizes)}. Say which holds the features with "
        f"feature_dim (--feature-dim): {', '.join(sizes)}, or {NO_FEATURE_DIM} for one feature."
    )


def _described(sizes: dict[str, int]) -> str:
    return " × ".join(f"{dim} {size:,}" for dim, size in sizes.items())


def default_dims(ndim: int) -> tuple[str, ...]:
    """Names for the dimensions of an array that has none."""
    return ("row", "feature")[:ndim] if ndim <= 2 else tuple(f"dim_{i}" for i in range(ndim))
