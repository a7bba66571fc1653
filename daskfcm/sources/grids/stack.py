"""Layers on one grid, stacked as the features of a source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from daskfcm.block import Block
from daskfcm.sources.base import Region, Source, plan_chunks
from daskfcm.sources.grids.layer import Layer

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Mask:
    layer: Layer
    keep: Sequence[float] | None = None  # None keeps every value but zero and the missing ones

    def kept(self, block: Block) -> np.ndarray:
        if self.keep is not None:
            return np.isin(block.values[:, 0], self.keep)
        return np.abs(block.decoded()[:, 0]) > 0


@dataclass(frozen=True)
class Stack:
    """Each layer supplies a feature for each step along a dimension that is not in `sizes`."""

    name: str
    layers: Sequence[Layer]
    sizes: Mapping[str, int]  # of the sample dimensions
    features: tuple[str, ...]
    has_feature_names: bool
    coordinates: xr.Dataset | None = None
    files: tuple[str, ...] = ()
    staged: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    picked: Sequence[int] | None = None  # which of the layers' values `features` are, if not all
    nodata: float | None = None
    masks: tuple[Mask, ...] = ()
    weights: Layer | None = None
    zero_is_background: bool = False
    is_named_after_files: bool = False
    numbers: tuple[int, ...] = ()  # each feature's number in its file, if they are not 1, 2, …
    omitted: tuple[str, ...] = ()  # the names and numbers of bands that its reader left out
    unpacking_bytes: int = 0
    maps: xr.Dataset | None = None  # see `Source.feature_maps`
    feature_weights: Mapping[str, float] = field(default_factory=dict)  # zero leaves one out

    @property
    def every_layer(self) -> list[Layer]:
        weights = [] if self.weights is None else [self.weights]
        return [*self.layers, *(mask.layer for mask in self.masks), *weights]

    def block(self, region: Mapping[str, slice], *fetched: np.ndarray) -> Block:
        """The region's rows, from what `every_layer` holds there."""
        arrays = iter(fetched)
        block = _side_by_side([x.rows(next(arrays), region, self.nodata) for x in self.layers])
        kept = [mask.kept(mask.layer.rows(next(arrays), region)) for mask in self.masks]
        weights = weights_in(self.weights.rows(next(arrays), region)) if self.weights else None
        if self.picked is not None:
            picked = list(self.picked)
            block = Block(block.values[:, picked], nodata=_nodata(block)[picked])
        if self.zero_is_background:
            kept.append(self._is_foreground(block.values))
        for is_kept in kept:
            weights = np.where(is_kept, np.float32(1) if weights is None else weights, np.nan)
        return replace(block, weights=weights)

    @property
    def owners(self) -> list[Layer]:
        """The layer that supplies each feature."""
        each = [layer for layer in self.layers for _ in range(layer.width(self.sizes))]
        return each if self.picked is None else [each[index] for index in self.picked]

    def _is_foreground(self, values: np.ndarray) -> np.ndarray:
        """Packing with an offset leaves zero at the value nearest to it that can be stored."""
        if not any(layer.coding.offset for layer in self.layers):
            return np.asarray(values.any(axis=1))
        steps = [abs(x.coding.scale) * (x.array.dtype.kind != "f") for x in self.owners]
        return np.asarray((~(np.abs(values) <= np.array(steps) / 2)).any(axis=1))


class GridSource(Source):
    def __init__(self, stack: Stack) -> None:
        self._stack = replace(stack, coordinates=None, maps=None, feature_weights={})
        self._whole = stack
        self.name, self.dims, self.notes = stack.name, tuple(stack.sizes), stack.notes
        self.files, self.staged = stack.files, stack.staged
        self.unpacking_bytes = stack.unpacking_bytes
        self.features, self.has_feature_names = stack.features, stack.has_feature_names
        self.dtype = np.result_type(*(layer.dtype for layer in stack.layers))
        self.residence = stack.layers[0].residence
        self.is_costly = any(layer.is_costly for layer in stack.layers)
        width = sum(layer.width(self.dims) for layer in stack.layers)
        self.chunks = plan_chunks(
            tuple(stack.sizes.values()),
            tuple(max(x.stored_sizes.get(dim, 1) for x in stack.layers) for dim in self.dims),
            row_bytes=max(width, 1) * self.dtype.itemsize,
            stored_bytes=max(layer.stored_bytes for layer in stack.layers),
        )

    def read(self, region: Region) -> Block:
        named = dict(zip(self.dims, region, strict=True))
        stack = self._stack
        others = [layer.fetch(named) for layer in stack.every_layer[len(stack.layers) :]]
        # Most of a scene may lie outside a study area, and need not be decoded.
        is_outside = any(
            not values.any() and not mask.kept(mask.layer.rows(values, named)).any()
            for mask, values in zip(stack.masks, others, strict=False)
        )
        own = (layer.zeros(named) if is_outside else layer.fetch(named) for layer in stack.layers)
        return stack.block(named, *own, *others)

    def as_stored(self, row: np.ndarray) -> np.ndarray:
        pairs = zip(self._stack.owners, row, strict=True)
        return np.array([x.coding.stored(value, np.dtype(x.array.dtype)) for x, value in pairs])

    def coordinates(self) -> xr.Dataset | None:
        return self._whole.coordinates

    def feature_weights(self) -> Mapping[str, float]:
        return self._whole.feature_weights

    def feature_maps(self) -> xr.Dataset | None:
        return self._whole.maps

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_whole": self._stack}  # the rest is large, and no worker needs it


def _side_by_side(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    values = np.concatenate([block.values.T for block in blocks]).T
    return Block(values, nodata=np.concatenate([_nodata(block) for block in blocks]))


def _nodata(block: Block) -> np.ndarray:
    return block.nodata_as(np.dtype(float))


def weights_in(block: Block) -> np.ndarray:
    """A missing weight is NaN. An infinite one stays, to be refused."""
    return np.where(block.values == _nodata(block), np.nan, block.values)[:, 0]
