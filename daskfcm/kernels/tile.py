"""Tiles: a cache-sized run of rows, transposed so that each vector holds one feature."""

import math
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from daskfcm.block import Block, float_type
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import step
from daskfcm.kernels.simd.microtiles import GROUP, padded
from daskfcm.kernels.simd.transposing import deinterleave, transpose_microtile
from daskfcm.kernels.simd.vectors import (
    CACHE_LINE,
    VECTOR_BYTES,
    count_lanes,
    full,
    lanes,
    load,
    load_run,
    prefetch,
    store,
    where,
)

# Fixed, because the size of a tile decides the order of additions and so the last bits.
_TILE_BYTES = 32 * 1024
_LEAST_TILE_ROWS = 256
_STRIPS_AHEAD = 2

# The lines of `Tile.rows`.
WEIGHT = 0  # 0 for a row that is left out
PRESENT = 1  # how many of its features the row has; 0 if it is masked
STRETCH = 2  # features / present, which scales a partial row's distances; 0 if it is left out


class Rows(NamedTuple):
    """A block as kernels take it: flat, so that one compiled kernel serves every memory order."""

    values: np.ndarray
    size: int
    row_stride: int
    feature_stride: int
    weights: np.ndarray  # empty if all are 1
    nodata: np.ndarray  # empty if no value stands for missing

    @classmethod
    def of(cls, block: Block, frame: Frame) -> Rows:
        values = block.values
        if not values.dtype.isnative or values.dtype.char not in "bBhHiIlLqQfd":
            values = values.astype(float_type(values.dtype))
        if min(values.strides) < 0 or not values.flags.aligned:
            values = values.copy()
        size, n_features = values.shape
        row_stride, feature_stride = (stride // values.itemsize for stride in values.strides)
        if values.flags.forc:
            flat = values.ravel("A")
        else:
            span = (size - 1) * row_stride + (n_features - 1) * feature_stride + 1
            flat = as_strided(values, (span,), (values.itemsize,))
        weights = np.ascontiguousarray(() if block.weights is None else block.weights, float).view()
        flat.flags.writeable = weights.flags.writeable = False  # one type, so one compiled kernel
        nodata = block.nodata_as(frame.dtype) if block.has_nodata else frame.origin[:0]
        return cls(flat, size, row_stride, feature_stride, weights, nodata)


class Tile(NamedTuple):
    """Working memory. Each array is strips × lines × the rows of a strip.

    `features` has each column's values, 0 where they are missing, and room for further lines to
    be summed. If rows may be partial, its second half says which values are present.
    """

    features: np.ndarray
    clusters: np.ndarray  # a line per cluster: d², which later steps replace
    rows: np.ndarray
    spare: np.ndarray  # two more strips like those of `clusters`

    @classmethod
    def empty(cls, frame: Frame, n_clusters: int, n_summed: int = 0, whole: bool = False) -> Tile:
        """One strip, or a `whole` tile of them."""
        dtype, lines = frame.dtype, max(len(frame.origin), n_summed)
        shapes, size = _tile_shapes(lines, n_clusters, dtype.itemsize, frame.partial, whole)
        memory = vectors(1, size, dtype)
        return cls(*[np.ndarray(shape, dtype, memory, start) for shape, start in shapes])


@lru_cache(maxsize=256)
def _tile_shapes(
    n_lines: int, n_clusters: int, itemsize: int, partial: bool, whole: bool
) -> tuple[list[tuple[tuple[int, ...], int]], int]:
    """Each array's shape and first byte, and the number of vectors in all."""
    lines, clusters, width = padded(n_lines), padded(n_clusters), VECTOR_BYTES // itemsize
    strips = _TILE_BYTES // ((lines + clusters) * VECTOR_BYTES)
    strips = max(strips, _LEAST_TILE_ROWS // width) if whole else 1
    shapes = [(strips, lines * (1 + partial)), (strips, clusters), (strips, 3), (2, clusters)]
    *starts, size = accumulate(map(math.prod, shapes), initial=0)
    return [((*x, width), at * VECTOR_BYTES) for x, at in zip(shapes, starts, strict=True)], size


def vectors(strips: int, lines: int, dtype: np.dtype, zeroed: bool = True) -> np.ndarray:
    """Vectors that start on a cache line."""
    size = strips * lines * VECTOR_BYTES
    memory = (np.zeros if zeroed else np.empty)(size + CACHE_LINE, np.uint8)
    start = -memory.__array_interface__["data"][0] % CACHE_LINE
    return np.ndarray((strips, lines, lanes(dtype)), dtype, memory, start)


@step
def presence_line(tile: Tile, feature: int) -> int:
    return tile.features.shape[1] // 2 + feature


@step
def load_strip(rows: Rows, start: int, frame: Frame, tile: Tile, strip: int) -> bool:
    """Fill a strip with the rows from `start` on, in the frame. Says if any is a partial row."""
    n_features = len(frame.origin)
    _copy_values(rows, start, n_features, tile.features, strip)
    _copy_weights(rows, start, tile.rows, strip)

    for j in range(len(rows.nodata)):
        x = load(tile.features, strip, j)
        store(tile.features, strip, j, where(x == rows.nodata[j], math.nan, x))

    probe = load(tile.rows, strip, WEIGHT)  # becomes NaN if anything is missing
    for j in range(n_features):
        look_ahead(rows, start + _STRIPS_AHEAD * tile.rows.shape[2], j, tile)
        x = load(tile.features, strip, j)
        lack = x - x  # NaN for infinity too, which the frame can also make of a value that is there
        store(tile.features, strip, j, (x - frame.origin[j]) * frame.scale[j] + lack)
        probe += lack
    if count_lanes(probe != probe):
        return _mark_gaps(tile, strip, n_features, frame.partial)
    for j in range(n_features if frame.partial else 0):
        store(tile.features, strip, presence_line(tile, j), 1)
    store(tile.rows, strip, PRESENT, n_features)
    store(tile.rows, strip, STRETCH, 1)
    return False


@step
def look_ahead(rows: Rows, start: int, line: int, tile: Tile) -> None:
    """Have one line's worth of the strip from `start` on fetched from memory."""
    stride = tile.rows.shape[2] if rows.feature_stride == 1 else rows.feature_stride
    prefetch(rows.values, start * rows.row_stride + line * stride, tile.rows)


@step
def _mark_gaps(tile: Tile, strip: int, n_features: int, partial: bool) -> bool:
    present = full(tile.rows, 0)
    for j in range(n_features):
        x = load(tile.features, strip, j)
        has_value = x == x
        present = where(has_value, present + 1, present)
        store(tile.features, strip, j, where(has_value, x, 0))
        if partial:
            store(tile.features, strip, presence_line(tile, j), where(has_value, full(x, 1), 0))

    weight = load(tile.rows, strip, WEIGHT)
    present = where(weight == weight, present, 0)
    stretch = where(present < (1 if partial else n_features), 0, n_features / present)
    store(tile.rows, strip, WEIGHT, where(stretch > 0, weight, 0))
    store(tile.rows, strip, PRESENT, present)
    store(tile.rows, strip, STRETCH, stretch)
    return partial and count_lanes(stretch > 1) > 0


@step
def _copy_values(rows: Rows, start: int, n_features: int, into: np.ndarray, strip: int) -> None:
    width = into.shape[2]
    first = start * rows.row_stride
    # A microtile reads up to three numbers past its row, so the block's last strip goes one by one.
    has_room = first + (width - 1) * rows.row_stride + n_features + GROUP <= len(rows.values)
    is_full = start + width <= rows.size
    is_packed = is_full and rows.feature_stride == 1 and rows.row_stride == n_features
    if is_full and rows.row_stride == 1:
        for j in range(n_features):
            store(into, strip, j, load_run(rows.values, first + j * rows.feature_stride, into))
    elif is_packed and n_features == 2:
        deinterleave(rows.values, first, 2, into, strip)
    elif is_packed and n_features == 3:
        deinterleave(rows.values, first, 3, into, strip)
    elif is_packed and n_features == 4:
        deinterleave(rows.values, first, 4, into, strip)
    elif is_full and rows.feature_stride == 1 and has_room:
        for quarter in range(GROUP):
            corner = first + quarter * (width // GROUP) * rows.row_stride
            for j in range(0, n_features, GROUP):
                transpose_microtile(
                    rows.values, corner + j, rows.row_stride, into, strip, j, quarter
                )
    else:
        for i in range(min(width, rows.size - start)):
            row = first + i * rows.row_stride
            for j in range(n_features):
                into[strip, j, i] = rows.values[row + j * rows.feature_stride]


@step
def _copy_weights(rows: Rows, start: int, into: np.ndarray, strip: int) -> None:
    is_weighted = len(rows.weights) > 0
    if start + into.shape[2] > rows.size:
        store(into, strip, WEIGHT, math.nan)  # masks the lanes past the last row
        for i in range(rows.size - start):
            into[strip, WEIGHT, i] = rows.weights[start + i] if is_weighted else 1
    elif is_weighted:
        store(into, strip, WEIGHT, load_run(rows.weights, start, into))
    else:
        store(into, strip, WEIGHT, 1)
