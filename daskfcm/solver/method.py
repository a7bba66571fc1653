"""Fuzzy c-means (Bezdek): two updates, in turn, until the centres stay where they are.

J = Σᵢ Σₖ wᵢ·uᵢₖᵐ·d²ᵢₖ
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskfcm.kernels.distances import Centers
from daskfcm.kernels.memberships import least, normaliser, raised_affinities, scale_lines
from daskfcm.kernels.simd.vectors import Vector
from daskfcm.kernels.statistics import Statistics
from daskfcm.kernels.tile import Tile
from daskfcm.solver.constants import (
    ENOUGH_PASSES,
    MOST_REJECTED_IN_A_ROW,
    MOVE_BY_ROUNDING,
    NEGLIGIBLE_GAIN,
    NEGLIGIBLE_STEP,
)


@dataclass(frozen=True)
class Iterate:
    """Centres, with the rows' statistics at them: S = Σ w·uᵐ·x, W = Σ w·uᵐ, and J."""

    centers: np.ndarray
    statistics: Statistics

    @property
    def objective(self) -> float:
        return self.statistics.objective

    @cached_property
    def updated(self) -> np.ndarray:
        return updated_centers(self)

    @cached_property
    def steps(self) -> np.ndarray:
        return self.updated - self.centers

    @cached_property
    def step_lengths(self) -> np.ndarray:
        return lengths(self.steps)


@dataclass(frozen=True)
class Solution(Iterate):
    history: tuple[float, ...]  # J at each set of centres that was tried
    n_iter: int
    converged: bool


# From the best iterate so far, and the last proposal if it was rejected, to the next centres.
Proposer = Callable[[Iterate, Iterate | None], np.ndarray]


class FuzzyRule(NamedTuple):
    """The first update, which the kernels apply to every row and then sum."""

    m: float

    def weigh(self, tile: Tile, strip: int, centers: Centers, w: Vector) -> tuple[Vector, Vector]:
        """uₖ = rₖ / Σⱼ rⱼ, with rₖ = (d²min / d²ₖ)^(1/(m−1)). Each d²ₖ becomes w·uₖᵐ."""
        nearest = least(tile.clusters, strip, centers.size)
        summed = raised_affinities(tile, strip, centers.size, nearest, self.m)  # rₖᵐ, and Σ r
        factor = w * normaliser(summed, self.m)  # w / (Σ r)ᵐ
        scale_lines(tile.clusters, strip, centers.size, factor)
        return factor * summed * nearest, nearest  # the row's part of J, and d²min


def updated_centers(at: Iterate) -> np.ndarray:
    """The second update: vₖ = Sₖ / Wₖ. A centre in which no row has a share stays where it is."""
    sums, weights = at.statistics.sums, at.statistics.weights
    means = np.divide(sums, weights, out=at.centers.copy(), where=weights > 0)
    return np.where(abs(means - at.centers) > MOVE_BY_ROUNDING * abs(means), means, at.centers)


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("kj,kj->k", vectors, vectors))


class Stopping(NamedTuple):
    tolerance: float
    rounding: float  # the relative error of the statistics
    standard_errors: np.ndarray | None = None  # of the centres, if that precision will do

    def is_met(self, at: Iterate, n_passes: int = 0) -> bool:
        """Whether the update moves the centres by less than the tolerance, or than chance does."""
        steps = np.maximum(at.step_lengths - self.rounding * lengths(at.centers), 0)
        if self.standard_errors is None or steps.max() < self.tolerance:
            return bool(steps.max() < self.tolerance)
        gain = (at.statistics.weights.mean(axis=1) * steps**2).sum() / (at.objective or 1)
        steps /= self.standard_errors
        is_negligible = gain < NEGLIGIBLE_GAIN and np.mean(steps**2) < NEGLIGIBLE_STEP**2
        return bool(steps.max() < 1 and (is_negligible or n_passes >= ENOUGH_PASSES))


def alternate(
    statistics_at: Callable[[np.ndarray], Statistics],
    best: Iterate,
    stopping: Stopping,
    max_iter: int,
    propose: Proposer | None = None,
) -> Solution:
    """Iterate from `best`. A proposer takes longer steps than the update, but J must not rise."""
    rejected: list[Iterate] = []
    history = [best.objective]
    while not (converged := stopping.is_met(best, len(history))) and len(history) <= max_iter:
        if propose is None or len(rejected) == MOST_REJECTED_IN_A_ROW:
            centers, ceiling = best.updated, np.inf
        else:
            centers = propose(best, rejected[-1] if rejected else None)
            ceiling = best.objective + stopping.rounding * abs(best.objective)
        trial = Iterate(centers, statistics_at(centers))
        history.append(trial.objective)
        best, rejected = (trial, []) if trial.objective <= ceiling else (best, [*rejected, trial])
    n_iter = min(len(history), max_iter)
    return Solution(best.centers, best.statistics, tuple(history), n_iter, converged)
