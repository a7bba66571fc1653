"""Each feature's weighted mean and variance, and a count of what is missing."""

from dataclasses import dataclass

import numpy as np

from daskfcm.block import Block
from daskfcm.kernels.forms import in_any_form
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import kernel
from daskfcm.kernels.simd.vectors import full, lanes, load, store, total, where
from daskfcm.kernels.tile import PRESENT, WEIGHT, Rows, Tile, load_strip, presence_line, vectors

_FLOAT64 = np.dtype(np.float64)
_TOTAL, _MEAN, _SQUARES, _MISSING = range(4)


@dataclass(frozen=True)
class Moments:
    """Per feature, over the rows that are used. Moments of separate rows add up."""

    weight: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # Σ w·(x − mean)²
    missing: np.ndarray  # how many of the rows that hold any value lack this feature
    n_holding: int  # rows that hold any value
    n_used: int
    total_weight: float

    @classmethod
    def of(
        cls, running: np.ndarray, partial: bool, n_holding: float, n_used: float, summed: float
    ) -> Moments:
        """From what `scan_rows` leaves in each lane, and what it returns."""
        totals = running[_TOTAL] if partial else running[_TOTAL, [0] * running.shape[1]]
        weight, mean, squares = _pooled(totals, running[_MEAN], running[_SQUARES])
        missing = running[_MISSING].sum(axis=1)
        return cls(weight, mean, squares, missing, int(n_holding), int(n_used), summed)

    @property
    def variance(self) -> np.ndarray:
        return _ratio(self.squares, self.weight)

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            *_pooled(
                np.stack([self.weight, other.weight], axis=1),
                np.stack([self.mean, other.mean], axis=1),
                np.stack([self.squares, other.squares], axis=1),
            ),
            self.missing + other.missing,
            self.n_holding + other.n_holding,
            self.n_used + other.n_used,
            self.total_weight + other.total_weight,
        )


@in_any_form
def moments(block: Block, partial: bool) -> tuple[Moments, np.ndarray]:
    """The block's moments, and each row's weight: 0 for a row that is left out."""
    n_features = block.values.shape[1]
    frame = Frame.identity(n_features, _FLOAT64, partial=True)
    running = vectors(4, n_features, _FLOAT64)
    weights = vectors(len(block) // lanes(_FLOAT64) + 1, 1, _FLOAT64)
    counts = scan_rows(
        Rows.of(block, frame), frame, partial, Tile.empty(frame, n_clusters=0), running, weights
    )
    return Moments.of(running, partial, *counts), weights.reshape(-1)[: len(block)]


def _pooled(
    weight: np.ndarray, mean: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Chan's formula over the groups along axis 1. A constant keeps a variance of exactly 0."""
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks for overflow
        anchor = np.take_along_axis(mean, weight.argmax(axis=1, keepdims=True), axis=1)
        pooled_weight = weight.sum(axis=1)
        pooled_mean = anchor[:, 0] + _ratio((weight * (mean - anchor)).sum(axis=1), pooled_weight)
        between = weight * (mean - pooled_mean[:, None]) ** 2
        return pooled_weight, pooled_mean, (squares + between).sum(axis=1)


def _ratio(amount: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return amount / np.where(weight > 0, weight, 1)


@kernel
def scan_rows(
    rows: Rows, frame: Frame, partial: bool, tile: Tile, running: np.ndarray, weights: np.ndarray
) -> tuple[float, float, float]:
    """Welford's update, with one running mean for each lane."""
    _, n_features, width = running.shape
    needed = 1 if partial else n_features
    n_holding = n_used = total_weight = full(running, 0)
    for start in range(0, rows.size, width):
        has_gaps = load_strip(rows, start, frame, tile, 0)
        present = load(tile.rows, 0, PRESENT)
        row_weight = where(present < needed, 0, load(tile.rows, 0, WEIGHT))
        store(weights, start // width, 0, row_weight)
        total_weight += row_weight
        n_holding = where(present > 0, n_holding + 1, n_holding)
        n_used = where(present < needed, n_used, n_used + 1)
        # Features that are present in the same rows have the same weights.
        group = 1 if partial else n_features
        for first in range(0, n_features, group):
            weight = row_weight * load(tile.features, 0, presence_line(tile, first))
            summed = load(running, _TOTAL, first) + weight
            store(running, _TOTAL, first, summed)
            share = where(weight > 0, weight / summed, 0)
            for j in range(first, first + group):
                x, before = load(tile.features, 0, j), load(running, _MEAN, j)
                mean = before + (x - before) * share
                squares = load(running, _SQUARES, j) + weight * (x - before) * (x - mean)
                store(running, _MEAN, j, mean)
                store(running, _SQUARES, j, squares)
        for j in range(n_features if has_gaps else 0):
            lacks = where(present > 0, 1 - load(tile.features, 0, presence_line(tile, j)), 0)
            store(running, _MISSING, j, load(running, _MISSING, j) + lacks)
    return total(n_holding), total(n_used), total(total_weight)
