"""One fused pass over a block: distances, memberships and weighted sums, tile by tile."""

from dataclasses import dataclass

import numpy as np

from daskfcm.block import Block
from daskfcm.kernels.distances import Centers
from daskfcm.kernels.few_pulls import FewPulls, add_listed, list_pulls
from daskfcm.kernels.forms import in_any_form
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import kernel, step
from daskfcm.kernels.rule import Rule, measure, weigh
from daskfcm.kernels.simd.microtiles import GROUP, add_totals, load_microtile, load_repeated, padded
from daskfcm.kernels.simd.vectors import (
    SUMS_AT_ONCE,
    Vector,
    full,
    lanes,
    load,
    store,
    total,
    where,
)
from daskfcm.kernels.tile import STRETCH, WEIGHT, Rows, Tile, load_strip, look_ahead, vectors

_CLUSTERS_IN_CACHE = 256  # whose lines stay in the second cache while all features pass them
_TILES_PER_TRIAL = 16  # once a tile's pulls were too many to list


@dataclass(frozen=True)
class Statistics:
    """All that the solver needs of the data. Statistics of separate rows add up."""

    sums: np.ndarray  # S = Σ w·uᵐ·x, clusters × features
    weights: np.ndarray  # W = Σ w·uᵐ, clusters × 1, or per feature if rows may be partial
    objective: float  # J = Σ w·uᵐ·d²

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(
            self.sums + other.sums, self.weights + other.weights, self.objective + other.objective
        )


@in_any_form
def weighted_sums(
    block: Block,
    frame: Frame,
    rule: Rule,
    centers: np.ndarray,
    n_moments: int = 0,
    with_errors: bool = False,
) -> tuple[Statistics, np.ndarray]:
    """The block's statistics at `centers`, in the frame, and if asked each row's w·d²min.

    That is 0 for a row that is left out. `n_moments` is the number of lines that the rule adds
    after the features, to be summed too.
    """
    errors = vectors((len(block) // lanes(frame.dtype) + 1) * with_errors, 1, frame.dtype)
    frame = frame.spanning(block.values.shape[1])
    n_clusters, ones = len(centers), centers.shape[1] + n_moments
    tile = Tile.empty(frame, n_clusters, n_summed=ones + 1, whole=True)
    blocks = np.zeros((tile.features.shape[1] // GROUP, padded(n_clusters), GROUP))
    rows, placed = Rows.of(block, frame), Centers.of(centers, frame)
    few = FewPulls.empty(tile, n_clusters, ones, getattr(rule, "m", 2))
    objective = _accumulate(rows, frame, rule, placed, ones, tile, blocks, few, errors)
    sums = blocks[:, :n_clusters].swapaxes(0, 1).reshape(n_clusters, -1)
    weights = (
        sums[:, ones : ones + 1] if ones % GROUP else sums[:, ones : ones + GROUP].sum(1)[:, None]
    )
    if frame.partial:
        weights = weights + sums[:, sums.shape[1] // 2 :][:, :ones]
    sums = sums[:, :ones]
    if few.weights.any():
        sums += few.sums[:, :ones]
        weights = weights + few.weights
    return Statistics(sums, weights, objective), errors.reshape(-1)[: len(block)]


@kernel
def _accumulate(
    rows: Rows,
    frame: Frame,
    rule: Rule,
    centers: Centers,
    ones: int,
    tile: Tile,
    sums: np.ndarray,
    few: FewPulls,
    errors: np.ndarray,
) -> float:
    """`sums` is feature groups × clusters × 4. Line `ones` is set to 1, so its sum is W."""
    most_strips, _, width = tile.rows.shape
    objective, n_seen, next_trial = 0.0, 0, 0 if len(few.rows) else rows.size
    for first in range(0, rows.size, most_strips * width):
        strips = min(most_strips, (rows.size - first + width - 1) // width)
        tile_objective = full(tile.rows, 0)
        tile_has_gaps = False
        # One step at a time for all the strips, which the processor can then overlap.
        for strip in range(strips):
            tile_has_gaps |= load_strip(rows, first + strip * width, frame, tile, strip)
        for strip in range(strips):
            measure(rule, tile, strip, centers, tile_has_gaps)
        for strip in range(strips):
            cost, error = weigh_strip(rule, tile, strip, centers)
            tile_objective += cost
            if len(errors):
                store(errors, first // width + strip, 0, error)

        objective += total(tile_objective)
        if first >= next_trial and not tile_has_gaps:
            n_seen += strips * width
            if list_pulls(few, tile, strips, n_seen):
                add_listed(few, tile, strips, ones)
                continue
            next_trial = first + _TILES_PER_TRIAL * strips * width
        if tile_has_gaps or ones % GROUP:
            for strip in range(strips):  # with gaps, W comes from the lines of what is present
                store(tile.features, strip, ones, 0 if tile_has_gaps else 1)
        else:
            _add_pulls(tile, strips, ones // GROUP, sums)
        n_lines = tile.features.shape[1] if tile_has_gaps else ones
        _add_products(
            tile, strips, n_lines, sums, rows, first + 2 * strips * width, len(frame.origin)
        )
    return objective


@step
def weigh_strip(rule: Rule, tile: Tile, strip: int, centers: Centers) -> tuple[Vector, Vector]:
    """Apply the rule to a strip's distances. Returns each row's part of J, and its w·d²min."""
    weight = load(tile.rows, strip, WEIGHT) * load(tile.rows, strip, STRETCH)
    cost, nearest = weigh(rule, tile, strip, centers, weight)
    return where(weight > 0, cost, 0), where(weight > 0, weight * nearest, 0)


@step
def _add_products(
    tile: Tile, strips: int, n_lines: int, sums: np.ndarray, rows: Rows, ahead: int, n_features: int
) -> None:
    """Add cluster line k × feature line j over the tile's rows, for a few k and four j at a time.

    Meanwhile the rows from `ahead` on are fetched.
    """
    width, last = tile.rows.shape[2], tile.clusters.shape[1] - SUMS_AT_ONCE
    n_groups = (n_lines + GROUP - 1) // GROUP
    for turn in range((last // _CLUSTERS_IN_CACHE + 1) * n_groups):
        band, j = turn // n_groups * _CLUSTERS_IN_CACHE, turn % n_groups * GROUP
        for k in range(band, min(band + _CLUSTERS_IN_CACHE, last + 1), SUMS_AT_ONCE):
            s0 = s1 = s2 = s3 = full(tile.features, 0)
            for strip in range(strips):
                # Here, where they are spread out: the processor drops requests that come in bursts.
                if k == 0 and j < n_features:
                    look_ahead(rows, ahead + strip * width, j, tile)
                    look_ahead(rows, ahead + strip * width, j + 1, tile)
                if k == last and j + 2 < n_features:
                    look_ahead(rows, ahead + strip * width, j + 2, tile)
                    look_ahead(rows, ahead + strip * width, j + 3, tile)
                for quarter in range(GROUP):
                    x = load_microtile(tile.features, strip, j, quarter)
                    s0 += x * load_repeated(tile.clusters, strip, k, quarter)
                    s1 += x * load_repeated(tile.clusters, strip, k + 1, quarter)
                    if SUMS_AT_ONCE == 4:
                        s2 += x * load_repeated(tile.clusters, strip, k + 2, quarter)
                        s3 += x * load_repeated(tile.clusters, strip, k + 3, quarter)
            if SUMS_AT_ONCE == 4:
                add_totals(sums, j // GROUP, k, (s0, s1, s2, s3))
            else:
                add_totals(sums, j // GROUP, k, (s0, s1))


@step
def _add_pulls(tile: Tile, strips: int, group: int, sums: np.ndarray) -> None:
    """W, in four parts, where the line of ones would take a microtile of products for itself."""
    for k in range(0, tile.clusters.shape[1], GROUP):
        s0 = s1 = s2 = s3 = full(tile.features, 0)
        for strip in range(strips):
            s0 += load(tile.clusters, strip, k)
            s1 += load(tile.clusters, strip, k + 1)
            s2 += load(tile.clusters, strip, k + 2)
            s3 += load(tile.clusters, strip, k + 3)
        add_totals(sums, group, k, (s0, s1, s2, s3))
