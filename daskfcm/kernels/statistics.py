"""One fused pass over a block: distances, memberships and weighted sums, tile by tile."""

from dataclasses import dataclass

import numpy as np

from daskfcm.block import Block
from daskfcm.kernels.distances import Centers
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import kernel, step
from daskfcm.kernels.quads import QUAD, add_quad_totals, load_quad, load_repeated, padded
from daskfcm.kernels.rule import Rule
from daskfcm.kernels.simd import full, lanes, load, store, total, where
from daskfcm.kernels.tile import STRETCH, WEIGHT, Rows, Tile, load_strip, vectors


@dataclass(frozen=True)
class Statistics:
    """All that the solver needs of the data. Statistics of separate rows add up."""

    sums: np.ndarray  # S = Σ w·uᵐ·x, clusters × features
    weights: np.ndarray  # W = Σ w·uᵐ, clusters × 1, or per feature if rows may be partial
    objective: float  # J = Σ w·uᵐ·d²

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.sums + other.sums, self.weights + other.weights, self.objective + other.objective
        )


def statistics(
    block: Block, frame: Frame, rule: Rule, centers: np.ndarray, n_moments: int = 0
) -> Statistics:
    """The block's statistics at `centers`. Both are in the frame's coordinates.

    `n_moments` is the number of lines that the rule adds after the features, to be summed too.
    """
    return _run(block, frame, rule, centers, n_moments, errors=vectors(0, 1, frame.dtype))


def statistics_and_errors(
    block: Block, frame: Frame, rule: Rule, centers: np.ndarray, n_moments: int = 0
) -> tuple[Statistics, np.ndarray]:
    """The statistics, and each row's w·d²min: 0 for a row that is left out."""
    errors = vectors(len(block) // lanes(frame.dtype) + 1, 1, frame.dtype)
    return _run(block, frame, rule, centers, n_moments, errors), errors.reshape(-1)[: len(block)]


def _run(
    block: Block, frame: Frame, rule: Rule, centers: np.ndarray, n_moments: int, errors: np.ndarray
) -> Statistics:
    frame = frame.spanning(block.values.shape[1])
    n_clusters, ones = len(centers), centers.shape[1] + n_moments
    tile = Tile.empty(frame, n_clusters, n_summed=ones + 1, whole=True)
    sums = np.zeros((padded(n_clusters), tile.features.shape[1]))
    objective = _accumulate(
        Rows.of(block, frame), frame, rule, Centers.of(centers, frame), ones, tile, sums, errors
    )
    sums = sums[:n_clusters]
    weights = sums[:, ones : ones + 1]
    if frame.partial:
        weights = weights + sums[:, sums.shape[1] // 2 :][:, :ones]
    return Statistics(sums[:, :ones], weights, objective)


@kernel
def _accumulate(
    rows: Rows,
    frame: Frame,
    rule: Rule,
    centers: Centers,
    ones: int,
    tile: Tile,
    sums: np.ndarray,
    errors: np.ndarray,
) -> float:
    """`ones` is the line after those that are summed. It is set to 1, so that its sum is W."""
    most_strips, _, width = tile.rows.shape
    objective = 0.0
    for first in range(0, rows.size, most_strips * width):
        strips = min(most_strips, (rows.size - first + width - 1) // width)
        tile_objective = full(tile.rows, 0)
        tile_has_gaps = False
        for strip in range(strips):
            has_gaps = load_strip(rows, first + strip * width, frame, tile, strip)
            tile_has_gaps |= has_gaps
            rule.measure(tile, strip, centers, has_gaps)
            weight = load(tile.rows, strip, WEIGHT) * load(tile.rows, strip, STRETCH)
            cost, nearest = rule.weigh(tile, strip, centers, weight)
            tile_objective += where(weight > 0, cost, 0)
            if len(errors):
                store(errors, first // width + strip, 0, where(weight > 0, weight * nearest, 0))

        objective += total(tile_objective)
        for strip in range(strips):  # with gaps, W comes from the lines that say what is present
            store(tile.features, strip, ones, 0 if tile_has_gaps else 1)
        _add_products(tile, strips, sums.shape[1] if tile_has_gaps else ones + 1, sums)
    return objective


@step
def _add_products(tile: Tile, strips: int, n_lines: int, sums: np.ndarray) -> None:
    """sums[k, j] += Σ over the tile's rows of cluster line k × feature line j."""
    for j in range(0, n_lines, QUAD):
        for k in range(0, len(sums), QUAD):
            s0 = s1 = s2 = s3 = full(tile.features, 0)
            for strip in range(strips):
                for quarter in range(QUAD):
                    x = load_quad(tile.features, strip, j, quarter)
                    s0 += x * load_repeated(tile.clusters, strip, k, quarter)
                    s1 += x * load_repeated(tile.clusters, strip, k + 1, quarter)
                    s2 += x * load_repeated(tile.clusters, strip, k + 2, quarter)
                    s3 += x * load_repeated(tile.clusters, strip, k + 3, quarter)
            add_quad_totals(sums, k, j, s0)
            add_quad_totals(sums, k + 1, j, s1)
            add_quad_totals(sums, k + 2, j, s2)
            add_quad_totals(sums, k + 3, j, s3)
