"""What each row gets from the centres: its label, memberships and distances."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from daskfcm.block import Block
from daskfcm.kernels.distances import Centers
from daskfcm.kernels.forms import in_any_form
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import kernel, step
from daskfcm.kernels.membership_sums import (
    LABEL,
    N_PLACE_LINES,
    N_SCRATCH_LINES,
    HardClusters,
    MembershipSums,
    add_memberships,
)
from daskfcm.kernels.rule import Rule, is_noise, measure, share
from daskfcm.kernels.simd.microtiles import padded
from daskfcm.kernels.simd.vectors import Vector, full, lanes, load, store, store_run, where
from daskfcm.kernels.tally import Tally, add_to_tally
from daskfcm.kernels.tile import STRETCH, Rows, Tile, load_strip, vectors

LEFT_OUT = -1
NOISE = -2
PER_ROW = ("labels", "nearest", "second", "distances", "memberships")


class Assignment(NamedTuple):
    """Per-row results, NaN where a row is left out, and sums. Those not asked for are empty."""

    labels: np.ndarray
    nearest: np.ndarray  # d² to the nearest centre
    second: np.ndarray  # d² to the next nearest
    distances: np.ndarray  # d², rows × clusters
    memberships: np.ndarray  # rows × clusters
    tally: Tally
    membership_sums: MembershipSums

    @classmethod
    def empty(
        cls,
        n_rows: int,
        shape: tuple[int, ...],
        frame: Frame,
        wanted: Collection[str],
        allocate: Callable[..., Any] = np.empty,
    ) -> Assignment:
        """`shape` is that of the centres."""
        n_clusters, n_features = shape
        size = {name: n_rows if name in wanted else 0 for name in PER_ROW}
        return cls(
            allocate(size["labels"], np.int32),
            allocate(size["nearest"], frame.dtype),
            allocate(size["second"], frame.dtype),
            allocate((size["distances"], n_clusters), frame.dtype),
            allocate((size["memberships"], n_clusters), frame.dtype),
            Tally.empty(n_clusters * ("tally" in wanted), padded(n_features), frame.partial),
            MembershipSums.empty(n_clusters * ("membership_sums" in wanted)),
        )


@in_any_form
def assign(
    block: Block,
    frame: Frame,
    rule: Rule,
    centers: np.ndarray,
    wanted: Collection[str],
    earlier: Tally | None = None,
) -> Assignment:
    """The `wanted` fields of the block's assignment. Centres and distances are in the frame.

    The membership_sums includes the silhouette if an `earlier` pass has tallied all the rows.
    """
    frame = frame.spanning(block.values.shape[1])
    placed = Centers.of(centers, frame)
    positions = placed.positions[: placed.size]
    hard = hard_clusters(earlier, positions, placed, lambda at: Centers.of(at, frame))
    return assigned(Rows.of(block, frame), frame, rule, placed, hard, wanted, positions)


def assigned(
    rows: Rows,
    frame: Frame,
    rule: Rule,
    placed: Any,
    hard: HardClusters,
    wanted: Collection[str],
    positions: np.ndarray,
) -> Assignment:
    """`placed` are the centres as `measure` takes them, and the tally is about `positions`."""
    n_clusters, n_features = positions.shape
    room = rows.size + lanes(frame.dtype)  # kernels write whole strips
    result = Assignment.empty(room, positions.shape, frame, wanted)
    anchors = np.zeros_like(result.tally.offsets)
    anchors[:, :n_features] = positions[: len(anchors)]
    tile = Tile.empty(frame, n_clusters)
    scratch = vectors(1, N_SCRATCH_LINES, frame.dtype)
    places = np.empty((N_PLACE_LINES, lanes(frame.dtype)), np.uint32)
    assign_rows(rows, frame, rule, placed, anchors, hard, tile, scratch, places, result)
    *per_row, tally, membership_sums = result
    return Assignment._make(
        [*(each[: rows.size] for each in per_row), tally.cut_to(n_features), membership_sums]
    )


def hard_clusters(
    tally: Tally | None, positions: np.ndarray, placed: Any, place: Callable[[np.ndarray], Any]
) -> HardClusters:
    """From a tally about the `positions`, which `place` has made into `placed`."""
    if tally is None:
        return HardClusters(placed, np.empty(0), np.empty(0))
    shift, variances = tally.moments()
    means = place(positions + np.nan_to_num(shift))
    variance = np.where(tally.weights.any(axis=1), np.nansum(variances, axis=1), np.inf)
    own_factors = tally.sizes / np.where(tally.sizes > 1, tally.sizes - 1, np.nan)
    return HardClusters(means, variance, own_factors)


@kernel
def assign_rows(
    rows: Rows,
    frame: Frame,
    rule: Rule,
    centers: Centers,
    anchors: np.ndarray,
    hard: HardClusters,
    tile: Tile,
    scratch: np.ndarray,
    places: np.ndarray,
    result: Assignment,
) -> None:
    sums_memberships = len(result.membership_sums.fuzzy_sizes) > 0
    for start in range(0, rows.size, tile.rows.shape[2]):
        has_gaps = load_strip(rows, start, frame, tile, 0)
        measure(rule, tile, 0, centers, has_gaps)
        label, nearest, second = _nearest_two(tile.clusters, centers.size)

        stretch = load(tile.rows, 0, STRETCH)
        label = where(is_noise(rule, tile, 0, centers, nearest), NOISE, label)
        label, stretch = where(stretch > 0, label, LEFT_OUT), where(stretch > 0, stretch, math.nan)
        store(scratch, 0, LABEL, label)
        _put(label, result.labels, start)
        _put(nearest * stretch, result.nearest, start)
        _put(second * stretch, result.second, start)
        if len(result.distances):
            store(scratch, 0, 0, stretch)
            _put_lines(tile.clusters, scratch[0, 0], result.distances[start:])
        if len(anchors):
            add_to_tally(result.tally, tile, anchors, scratch[0, LABEL], frame.partial)

        if len(result.memberships) or sums_memberships:
            share(rule, tile, 0, centers, nearest)
        if len(result.memberships):
            store(scratch, 0, 0, stretch / stretch)
            _put_lines(tile.clusters, scratch[0, 0], result.memberships[start:])
        if sums_memberships:
            add_memberships(
                result.membership_sums,
                hard,
                tile,
                scratch,
                places,
                start,
                nearest * stretch,
                has_gaps,
            )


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
def _put(values: Vector, into: np.ndarray, start: int) -> None:
    if len(into):
        store_run(into, start, values)


@step
def _put_lines(lines: np.ndarray, factors: np.ndarray, into: np.ndarray) -> None:
    """into[i, k] = lane i of line k × factor i."""
    for i in range(len(factors)):
        factor = factors[i]
        for k in range(into.shape[1]):
            into[i, k] = lines[0, k, i] * factor
