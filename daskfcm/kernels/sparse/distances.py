"""Squared distances from sparse rows: ‖x‖² − 2x·v + ‖v‖², or where that cancels, an exact sum.

A tile holds no sparse row, only its number, as its one feature. So the dense kernels load and
mask strips, and apply the rule, as they always do.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from daskfcm.block import Block
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import kernel, step
from daskfcm.kernels.rule import Rule, is_euclidean
from daskfcm.kernels.simd.vectors import full, lanes, load_run, store_run
from daskfcm.kernels.tile import STRETCH, Rows, Tile

NUMBERS = Frame.identity(1, np.dtype(np.float64))  # the frame of the rows' numbers
LANES = lanes(NUMBERS.dtype)
_CANCELLED = 1e-4  # a d² under this share of ‖v‖² has lost four digits


class SparseRows(NamedTuple):
    """A block as kernels take it. They scale its values, and shift the centres instead of them."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, block: Block, frame: Frame, rule: Rule) -> SparseRows:
        rows: csr_array = block.values
        assert is_euclidean(rule) and not frame.partial
        assert rows.shape[1] == len(frame.scale)  # kernels check no index
        parts = [rows.data, rows.indices, rows.indptr, frame.scale.astype(float, copy=False)]
        views = [np.ascontiguousarray(part).view() for part in parts]
        for view in views:
            view.flags.writeable = False  # one type, so one compiled kernel
        return cls(*views)


def shift_of(frame: Frame) -> np.ndarray:
    """From the frame's coordinates to those of the scaled rows."""
    return frame.origin.astype(float) * frame.scale


def gaps_in(rows: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each missing value."""
    at = np.flatnonzero(~np.isfinite(rows.data))
    return np.searchsorted(rows.indptr, at, "right") - 1, rows.indices[at]


def numbers_of(block: Block) -> Rows:
    """The rows' numbers, with NaN for a row that lacks a value, and their weights."""
    numbers = np.arange(len(block), dtype=float)
    numbers[gaps_in(block.values)[0]] = np.nan
    return Rows.of(Block(numbers[:, None], block.weights), NUMBERS)


class SparseCenters(NamedTuple):
    """Takes the place of `Centers`, with the rows that they are measured from."""

    rows: SparseRows
    table: np.ndarray  # features × clusters, flat, and a vector's room after it
    size: int
    squares: np.ndarray  # ‖v‖², and what rounding took from that sum
    counts: np.ndarray  # of each centre's values that are not zero
    line: np.ndarray  # working memory: a number for each cluster, in whole vectors

    @classmethod
    def of(cls, centers: np.ndarray, frame: Frame, rows: SparseRows) -> SparseCenters:
        size, n_features = centers.shape
        assert n_features == len(rows.scale)  # kernels check no index
        table, line = np.zeros(centers.size + LANES), np.zeros(size + LANES)
        placed = cls(rows, table, size, np.zeros((2, size)), np.zeros(size, np.int64), line)
        _fill(np.ascontiguousarray(centers, float), shift_of(frame), table, *placed[3:5])
        return placed

    @staticmethod
    def measure(rule: Rule, tile: Tile, strip: int, centers: SparseCenters, has_gaps: bool) -> None:
        rows, size, line = centers.rows, centers.size, centers.line
        for lane in range(LANES):
            row = int(tile.features[strip, 0, lane])
            first = last = 0
            if tile.rows[strip, STRETCH, lane] > 0:
                first, last = rows.starts[row], rows.starts[row + 1]
            square = 0.0
            for k in range(0, size, LANES):
                square, products = 0.0, full(line, 0)
                for at in range(first, last):
                    j = rows.columns[at]
                    x = rows.values[at] * rows.scale[j]
                    square += x * x
                    products += x * load_run(centers.table, j * size + k, line)
                store_run(line, k, products)
            for k in range(size):
                distance = square - 2 * line[k] + centers.squares[0, k]
                if distance < _CANCELLED * centers.squares[0, k]:
                    distance = _exact(centers, k, first, last)
                tile.clusters[strip, k, lane] = distance


@step
def _exact(centers: SparseCenters, k: int, first: int, last: int) -> float:
    """Σ (x − v)² over a row's stored values, plus Σ v² over the others.

    The second sum is what the stored ones leave of ‖v‖², which is known to twice the digits.
    """
    rows, stored, n_others = centers.rows, 0.0, centers.counts[k]
    others, lost = centers.squares[0, k], centers.squares[1, k]
    for at in range(first, last):
        j = rows.columns[at]
        v = centers.table[j * centers.size + k]
        stored += (rows.values[at] * rows.scale[j] - v) ** 2
        others, error = _two_sum(others, -(v * v))
        lost += error
        n_others -= v != 0
    return stored + max(others + lost, 0.0) if n_others else stored


@step
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b, and its rounding error (Knuth)."""
    summed = a + b
    part = summed - a
    return summed, (a - (summed - part)) + (b - part)


@kernel
def _fill(
    centers: np.ndarray,
    shift: np.ndarray,
    table: np.ndarray,
    squares: np.ndarray,
    counts: np.ndarray,
) -> None:
    size, n_features = centers.shape
    for start in range(0, n_features, 64):  # so many features' part of the table stays in cache
        for k in range(size):
            summed, lost, count = squares[0, k], squares[1, k], counts[k]
            for j in range(start, min(start + 64, n_features)):
                v = table[j * size + k] = centers[k, j] + shift[j]
                summed, error = _two_sum(summed, v * v)
                lost += error
                count += v != 0
            squares[0, k], squares[1, k], counts[k] = summed, lost, count
