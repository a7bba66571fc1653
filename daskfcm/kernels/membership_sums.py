"""The sums over rows' memberships that validity indices and cluster profiles are made from."""

import math
from typing import NamedTuple

import numpy as np

from daskfcm.kernels.distances import Centers
from daskfcm.kernels.jit import step
from daskfcm.kernels.rule import measure
from daskfcm.kernels.simd.power import log2
from daskfcm.kernels.simd.vectors import (
    Vector,
    count_lanes,
    full,
    load,
    store,
    store_run,
    total,
    where,
)
from daskfcm.kernels.tile import STRETCH, WEIGHT, Tile

AMBIGUITY_BINS = 50
N_TYPICAL = 5
_MOST_CLUSTERS_FOR_OVERLAP = 256  # it takes c² numbers

# The entries of `MembershipSums.totals`.
SQUARES, ENTROPY, MARGIN, SILHOUETTE = range(4)
# The lines of the scratch strip.
LABEL, _SECOND, _NEAREST, N_SCRATCH_LINES = range(1, 5)
# The lines of the scratch strip of whole numbers.
_PAIR, _BIN, _COUNT, N_PLACE_LINES = range(4)


class HardClusters(NamedTuple):
    """What the silhouette needs from an earlier pass.

    The mean d² from x to a cluster's rows is its d² to their mean, plus their variance.
    """

    means: Centers
    variances: np.ndarray  # infinite for a cluster with no rows
    own_factors: np.ndarray  # n/(n − 1), since a row's distance to itself does not count


class MembershipSums(NamedTuple):
    totals: np.ndarray  # Σ w·u², −Σ w·u·log₂ u, Σ w·(u₁ − u₂), and the last times the silhouette
    sizes: np.ndarray
    fuzzy_sizes: np.ndarray  # Σ w·u
    overlap: np.ndarray  # [k, l]: Σ w·u₂ over the rows whose first and second clusters are k and l
    ambiguity: np.ndarray  # a histogram of u₁ over [0, 1]
    typical_distances: np.ndarray  # d² of each cluster's nearest rows, in order
    typical_rows: np.ndarray

    @classmethod
    def empty(cls, n_clusters: int) -> MembershipSums:
        return cls(
            np.zeros(4),
            np.zeros(n_clusters, np.int64),
            np.zeros(n_clusters),
            np.zeros((n_clusters * (n_clusters <= _MOST_CLUSTERS_FOR_OVERLAP),) * 2),
            np.zeros(AMBIGUITY_BINS, np.int64),
            np.full((n_clusters, N_TYPICAL), np.inf),
            np.full((n_clusters, N_TYPICAL), -1),
        )

    def plus(self, other: MembershipSums) -> MembershipSums:
        distances = np.hstack([self.typical_distances, other.typical_distances])
        rows = np.hstack([self.typical_rows, other.typical_rows])
        best = np.lexsort((rows, distances))[:, :N_TYPICAL]
        return MembershipSums(
            self.totals + other.totals,
            self.sizes + other.sizes,
            self.fuzzy_sizes + other.fuzzy_sizes,
            self.overlap + other.overlap,
            self.ambiguity + other.ambiguity,
            np.take_along_axis(distances, best, axis=1),
            np.take_along_axis(rows, best, axis=1),
        )


@step
def add_memberships(
    found: MembershipSums,
    hard: HardClusters,
    tile: Tile,
    scratch: np.ndarray,
    places: np.ndarray,
    start: int,
    nearest: Vector,
    has_gaps: bool,
) -> None:
    """Add a strip whose cluster lines hold memberships, and whose labels are in `scratch`."""
    label, weight = load(scratch, 0, LABEL), load(tile.rows, 0, WEIGHT)
    n_clusters = len(found.fuzzy_sizes)
    # Several loops, since the vectors of one would not fit in the registers.
    first = second = runner_up = full(scratch, 0)
    for k in range(n_clusters):
        u = load(tile.clusters, 0, k)
        found.fuzzy_sizes[k] += total(where(weight > 0, weight * u, 0))
        first = where(label == k, u, first)
        is_second = (label != k) & (u > second)
        second, runner_up = where(is_second, u, second), where(is_second, k, runner_up)
    farthest_typical = full(scratch, 0)
    for k in range(n_clusters):
        found.sizes[k] += count_lanes(label == k)
        farthest_typical = where(label == k, found.typical_distances[k, -1], farthest_typical)
    squares = entropy = full(scratch, 0)
    for k in range(n_clusters):
        u = load(tile.clusters, 0, k)
        squares += u * u
        entropy = entropy - u * log2(u)
    found.totals[SQUARES] += total(where(weight > 0, weight * squares, 0))
    found.totals[ENTROPY] += total(where(weight > 0, weight * entropy, 0))

    counts = (label > -1) & (weight > 0)
    if len(hard.variances):
        margin = where(counts, weight * (first - second), 0)
        silhouettes = _silhouettes(hard, tile, label, has_gaps)
        found.totals[MARGIN] += total(margin)
        found.totals[SILHOUETTE] += total(where(margin > 0, margin * silhouettes, 0))

    # Rows are counted one by one. Those that do not count add 0, which is quicker than a branch.
    last_bin = AMBIGUITY_BINS - 1
    store_run(places[_PAIR], 0, where(counts, label * n_clusters + runner_up, 0))
    store_run(places[_BIN], 0, where(first < 1, where(counts, first, 0) * AMBIGUITY_BINS, last_bin))
    store_run(places[_COUNT], 0, where(counts, full(label, 1), 0))
    store(scratch, 0, _SECOND, where(counts, weight * second, 0))
    overlap, has_overlap = found.overlap.flat, len(found.overlap) > 0
    for i in range(scratch.shape[2]):
        found.ambiguity[places[_BIN, i]] += places[_COUNT, i]
        if has_overlap:
            overlap[places[_PAIR, i]] += scratch[0, _SECOND, i]

    if count_lanes(counts & (nearest < farthest_typical)):
        store(scratch, 0, _NEAREST, where(counts, nearest, math.inf))
        for i in range(scratch.shape[2]):
            k = max(int(scratch[0, LABEL, i]), 0)
            if scratch[0, _NEAREST, i] < found.typical_distances[k, N_TYPICAL - 1]:
                _insert_typical(found, k, scratch[0, _NEAREST, i], start + i)


@step
def _silhouettes(hard: HardClusters, tile: Tile, label: Vector, has_gaps: bool) -> Vector:
    """(b − a)/max(a, b): a is the mean d² to the row's own cluster, and b to the next nearest."""
    measure(hard, tile, 0, hard.means, has_gaps)  # it is no rule, so they are the plain distances
    own, other = full(label, 0), full(label, math.inf)
    for k in range(len(hard.variances)):
        mean = load(tile.clusters, 0, k) * load(tile.rows, 0, STRETCH) + hard.variances[k]
        own = where(label == k, mean * hard.own_factors[k], own)
        other = where((label != k) & (mean < other), mean, other)
    silhouettes = (other - own) / where(own > other, own, other)
    return where(silhouettes == silhouettes, silhouettes, 0)  # a lone row, or a lone cluster


@step
def _insert_typical(found: MembershipSums, k: int, distance: float, row: int) -> None:
    at = N_TYPICAL - 1
    while at > 0 and distance < found.typical_distances[k, at - 1]:
        found.typical_distances[k, at] = found.typical_distances[k, at - 1]
        found.typical_rows[k, at] = found.typical_rows[k, at - 1]
        at -= 1
    found.typical_distances[k, at], found.typical_rows[k, at] = distance, row
