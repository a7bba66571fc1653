"""The weighted sums of a tile in which few rows pull on each centre, as when m is near 1.

The pulls that count are listed, cluster by cluster, and only their rows are added. Those that
are left out come to less than the rounding of the cluster's W.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from daskfcm.kernels.jit import step
from daskfcm.kernels.simd.microtiles import GROUP
from daskfcm.kernels.simd.transposing import transpose_microtile
from daskfcm.kernels.simd.vectors import add_run, full, lane_bits, load, total
from daskfcm.kernels.tile import Tile, vectors

_LEAST_CLUSTERS = 24
_MOST_SHARE = 0.4  # of the pulls. A listed one costs some two of a full product's.
_MOST_MAGNIFIED = 100


class FewPulls(NamedTuple):
    """Working memory, and the sums of the tiles that were added in this way."""

    negligible: float  # as a share of a cluster's mean pull
    so_far: np.ndarray  # each cluster's Σ pull over the tiles that were looked at
    ends: np.ndarray  # of each cluster's part of the list
    rows: np.ndarray  # the list: a row's place in the tile,
    pulls: np.ndarray  # and its pull
    features: np.ndarray  # the tile's, flat
    turned: np.ndarray  # a vector of features for each row
    sums: np.ndarray  # clusters × whole vectors of features
    weights: np.ndarray

    @classmethod
    def empty(cls, tile: Tile, n_clusters: int, n_lines: int, m: float) -> FewPulls:
        """With no room in the list where a full product is always quicker."""
        (strips, _, width), dtype = tile.rows.shape, tile.rows.dtype
        n_clusters *= n_clusters >= _LEAST_CLUSTERS
        n_rows, n_lanes = strips * width * bool(n_clusters), -(-n_lines // width) * width
        room = int(n_rows * n_clusters * _MOST_SHARE * n_lines / (n_lanes + width))
        # The power in uᵐ magnifies the rounding of the distances.
        magnified = m / max(m - 1, 1 / _MOST_MAGNIFIED)
        return cls(
            float(np.finfo(dtype).eps) * magnified,
            np.zeros(n_clusters),
            np.empty(n_clusters, np.intp),
            np.empty(room, np.uint32),
            np.empty(room, dtype),
            tile.features.reshape(-1),
            vectors(1, n_rows, dtype),
            np.zeros((n_clusters, n_lanes)),
            np.zeros((n_clusters, 1)),
        )


@step
def list_pulls(few: FewPulls, tile: Tile, strips: int, n_seen: int) -> bool:
    """Says whether there was room for them. `n_seen` rows have been looked at, with these."""
    count, width = 0, tile.rows.shape[2]
    for k in range(len(few.ends)):
        summed = full(tile.rows, 0)
        for strip in range(strips):
            summed += load(tile.clusters, strip, k)
        few.so_far[k] += total(summed)
        floor = few.negligible * few.so_far[k] / n_seen
        for strip in range(strips):
            lanes_left = lane_bits(load(tile.clusters, strip, k) > floor)
            while lanes_left:
                if count == len(few.rows):
                    return False
                lane = trailing_zeros(lanes_left)
                few.rows[count] = strip * width + lane
                few.pulls[count] = tile.clusters[strip, k, lane]
                count += 1
                lanes_left &= lanes_left - 1
        few.ends[k] = count
    return True


@step
def add_listed(few: FewPulls, tile: Tile, strips: int, n_lines: int) -> None:
    """A vector of features at a time, so that the rows stay in the nearest caches."""
    _, lines, width = tile.features.shape
    count = width // GROUP
    for j in range(0, n_lines, width):
        for strip in range(strips):
            # The last quarter may reach into the lines that follow, whose sums nobody reads.
            for quarter in range(min((n_lines - j + count - 1) // count, GROUP)):
                corner = (strip * lines + j + quarter * count) * width
                for i in range(0, width, GROUP):
                    transpose_microtile(
                        few.features, corner + i, width, few.turned, 0, strip * width + i, quarter
                    )
        start = 0
        for k in range(len(few.ends)):
            summed, weight = full(tile.rows, 0), 0.0
            for at in range(start, few.ends[k]):
                pull = few.pulls[np.uintp(at)]
                summed += load(few.turned, 0, few.rows[np.uintp(at)]) * pull
                weight += pull
            if few.ends[k] > start:
                add_run(few.sums, k, j, summed)
                few.weights[k, 0] += weight * (j == 0)
            start = few.ends[k]
