"""What each row gets from the centres: its label, memberships and distances."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from daskfcm.block import Block
from daskfcm.kernels.distances import padded_centers, squared_distances
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import kernel, step
from daskfcm.kernels.memberships import affinities
from daskfcm.kernels.simd import Vector, full, load, store, where
from daskfcm.kernels.tile import STRETCH, Rows, Tile, load_strip, vectors

LEFT_OUT = -1


class Assignment(NamedTuple):
    """Per-row results, NaN where a row is left out. Those not asked for have no rows."""

    labels: np.ndarray
    nearest: np.ndarray  # d² to the nearest centre
    second: np.ndarray  # d² to the next nearest
    distances: np.ndarray  # d², rows × clusters
    memberships: np.ndarray  # rows × clusters


def assign(
    block: Block, frame: Frame, centers: np.ndarray, m: float, wanted: Collection[str]
) -> Assignment:
    """The `wanted` fields of the block's assignment. Centres and distances are in the frame."""
    n_clusters = len(centers)
    size = {name: len(block) if name in wanted else 0 for name in Assignment._fields}
    result = Assignment(
        np.empty(size["labels"], np.int32),
        np.empty(size["nearest"], frame.dtype),
        np.empty(size["second"], frame.dtype),
        np.empty((size["distances"], n_clusters), frame.dtype),
        np.empty((size["memberships"], n_clusters), frame.dtype),
    )
    tile = Tile.empty(frame, n_clusters)
    scratch = vectors(1, 1, frame.dtype)
    _assign(
        Rows.of(block, frame),
        frame,
        padded_centers(centers, frame),
        float(m),
        tile,
        scratch,
        result,
    )
    return result


@kernel
def _assign(
    rows: Rows,
    frame: Frame,
    centers: np.ndarray,
    m: float,
    tile: Tile,
    scratch: np.ndarray,
    result: Assignment,
) -> None:
    n_clusters = result.memberships.shape[1]
    for start in range(0, rows.size, tile.rows.shape[2]):
        squared_distances(tile, 0, centers, load_strip(rows, start, frame, tile, 0))
        label, nearest, second = _nearest_two(tile.clusters, n_clusters)

        stretch = load(tile.rows, 0, STRETCH)
        is_used = stretch > 0
        stretch = where(is_used, stretch, math.nan)
        _put(where(is_used, label, LEFT_OUT), scratch, result.labels, start)
        _put(nearest * stretch, scratch, result.nearest, start)
        _put(second * stretch, scratch, result.second, start)
        _put_lines(tile.clusters, stretch, scratch, result.distances, start)
        if len(result.memberships):
            summed = affinities(tile.clusters, 0, n_clusters, nearest, m, False)
            share = where(is_used, 1 / summed, math.nan)
            _put_lines(tile.clusters, share, scratch, result.memberships, start)


@step
def _nearest_two(lines: np.ndarray, n_clusters: int) -> tuple[Vector, Vector, Vector]:
    label, nearest, second = full(lines, 0), load(lines, 0, 0), full(lines, math.inf)
    for k in range(1, n_clusters):
        distance = load(lines, 0, k)
        is_nearer = distance < nearest
        second = where(is_nearer, nearest, where(distance < second, distance, second))
        label = where(is_nearer, k, label)
        nearest = where(is_nearer, distance, nearest)
    return label, nearest, second


@step
def _put(values: Vector, scratch: np.ndarray, into: np.ndarray, start: int) -> None:
    """into[start:] = values, as far as `into` goes."""
    store(scratch, 0, 0, values)
    rest = into[start:]
    for i in range(min(scratch.shape[2], len(rest))):
        rest[i] = scratch[0, 0, i]


@step
def _put_lines(
    lines: np.ndarray, factor: Vector, scratch: np.ndarray, into: np.ndarray, start: int
) -> None:
    """into[start:, k] = line k × factor, as far as `into` goes."""
    store(scratch, 0, 0, factor)
    rest = into[start:]
    for i in range(min(scratch.shape[2], len(rest))):
        row_factor = scratch[0, 0, i]
        for k in range(into.shape[1]):
            rest[i, k] = lines[0, k, i] * row_factor
