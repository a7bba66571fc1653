"""Squared Euclidean distances from a strip's rows to every centre.

They are sums of squared differences. The usual ‖x‖² − 2x·v + ‖v‖² saves a subtraction, but
loses tight clusters that lie far from the origin to cancellation.
"""

from typing import NamedTuple

import numpy as np

from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import step
from daskfcm.kernels.simd.microtiles import padded
from daskfcm.kernels.simd.vectors import SUMS_AT_ONCE, full, load, store
from daskfcm.kernels.tile import Tile, presence_line


class Centers(NamedTuple):
    positions: np.ndarray  # in working precision, with rows of zeros to make whole groups
    size: int

    @classmethod
    def of(cls, centers: np.ndarray, frame: Frame) -> Centers:
        assert centers.shape[1] <= len(frame.origin)  # kernels check no index
        positions = np.zeros((padded(len(centers)), centers.shape[1]), frame.dtype)
        positions[: len(centers)] = centers
        return cls(positions, len(centers))


@step
def squared_distances(tile: Tile, strip: int, centers: np.ndarray, has_gaps: bool) -> None:
    """Set each cluster's line to d² = Σⱼ (xⱼ − vⱼ)², over the features that a row has."""
    if has_gaps:
        _over_present_features(tile, strip, centers)
        return
    for k in range(0, len(centers), SUMS_AT_ONCE):  # which share each load of x
        d0 = d1 = d2 = d3 = full(centers, 0)
        for j in range(centers.shape[1]):
            x = load(tile.features, strip, j)
            d0 += (x - centers[k, j]) * (x - centers[k, j])
            d1 += (x - centers[k + 1, j]) * (x - centers[k + 1, j])
            if SUMS_AT_ONCE == 4:
                d2 += (x - centers[k + 2, j]) * (x - centers[k + 2, j])
                d3 += (x - centers[k + 3, j]) * (x - centers[k + 3, j])
        store(tile.clusters, strip, k, d0)
        store(tile.clusters, strip, k + 1, d1)
        if SUMS_AT_ONCE == 4:
            store(tile.clusters, strip, k + 2, d2)
            store(tile.clusters, strip, k + 3, d3)


@step
def _over_present_features(tile: Tile, strip: int, centers: np.ndarray) -> None:
    for k in range(len(centers)):
        distance = full(centers, 0)
        for j in range(centers.shape[1]):
            present = load(tile.features, strip, presence_line(tile, j))
            gap = load(tile.features, strip, j) - present * centers[k, j]
            distance += gap * gap
        store(tile.clusters, strip, k, distance)
