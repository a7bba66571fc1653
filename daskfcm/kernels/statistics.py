"""One fused pass over a block: distances, memberships and weighted sums, tile by tile."""

from dataclasses import dataclass

import numpy as np

from daskfcm.block import Block
from daskfcm.kernels.distances import padded_centers, squared_distances
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import kernel, step
from daskfcm.kernels.memberships import affinities, least, normaliser
from daskfcm.kernels.quads import QUAD, add_quad_totals, load_quad, load_repeated, padded
from daskfcm.kernels.simd import full, lanes, load, store, total, where
from daskfcm.kernels.tile import STRETCH, WEIGHT, Rows, Tile, feature_lines, load_strip, vectors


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


def statistics(block: Block, frame: Frame, centers: np.ndarray, m: float) -> Statistics:
    """The block's statistics at `centers`. Both are in the frame's coordinates."""
    return _run(block, frame, centers, m, errors=vectors(0, 1, frame.dtype))


def statistics_and_errors(
    block: Block, frame: Frame, centers: np.ndarray, m: float
) -> tuple[Statistics, np.ndarray]:
    """The statistics, and each row's w·d²min: 0 for a row that is left out."""
    errors = vectors(len(block) // lanes(frame.dtype) + 1, 1, frame.dtype)
    return _run(block, frame, centers, m, errors), errors.reshape(-1)[: len(block)]


def _run(
    block: Block, frame: Frame, centers: np.ndarray, m: float, errors: np.ndarray
) -> Statistics:
    n_clusters, n_features = centers.shape
    sums = np.zeros((padded(n_clusters), feature_lines(frame)))
    objective = _accumulate(
        Rows.of(block, frame),
        frame,
        padded_centers(centers, frame),
        n_clusters,
        float(m),
        Tile.empty(frame, n_clusters),
        sums,
        errors,
    )
    weights = sums[:n_clusters, n_features : n_features + 1]
    if frame.partial:
        weights = weights + sums[:n_clusters, padded(n_features + 1) :][:, :n_features]
    return Statistics(sums[:n_clusters, :n_features], weights, objective)


@kernel
def _accumulate(
    rows: Rows,
    frame: Frame,
    centers: np.ndarray,
    n_clusters: int,
    m: float,
    tile: Tile,
    sums: np.ndarray,
    errors: np.ndarray,
) -> float:
    most_strips, _, width = tile.rows.shape
    n_features = centers.shape[1]
    objective = 0.0
    for first in range(0, rows.size, most_strips * width):
        strips = min(most_strips, (rows.size - first + width - 1) // width)
        tile_objective = full(centers, 0)
        tile_has_gaps = False
        for strip in range(strips):
            has_gaps = load_strip(rows, first + strip * width, frame, tile, strip)
            tile_has_gaps |= has_gaps
            squared_distances(tile, strip, centers, has_gaps)
            nearest = least(tile.clusters, strip, n_clusters)
            summed = affinities(tile.clusters, strip, n_clusters, nearest, m, True)

            weight = load(tile.rows, strip, WEIGHT) * load(tile.rows, strip, STRETCH)
            factor = weight * normaliser(summed, m)
            for k in range(n_clusters):
                store(tile.clusters, strip, k, load(tile.clusters, strip, k) * factor)  # w·uᵐ
            nearest = where(weight > 0, nearest, 0)
            tile_objective += factor * summed * nearest  # equal to Σₖ w·uₖᵐ·d²ₖ
            if len(errors):
                store(errors, first // width + strip, 0, weight * nearest)

        objective += total(tile_objective)
        if tile_has_gaps:
            for strip in range(strips):  # W comes from the lines that say what is present
                store(tile.features, strip, n_features, 0)
        _add_products(tile, strips, sums.shape[1] if tile_has_gaps else n_features + 1, sums)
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
