"""Weighted rows in memory that stand for all the data."""

import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property, reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from daskfcm.block import Block, as_dense, form_of, rows_at, stacked
from daskfcm.kernels.algebra import along, differ, features_in_use
from daskfcm.kernels.assignment import Assignment, assign
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.priorities import priority_threshold, stands_for
from daskfcm.kernels.statistics import Statistics, weighted_sums
from daskfcm.kernels.tally import Tally
from daskfcm.solver import constants
from daskfcm.solver.method import Iterate, Solution, Stopping, alternate
from daskfcm.solver.objective import HARD, Objective
from daskfcm.solver.quasi_newton import QuasiNewton
from daskfcm.solver.threads import shared_out


class Sample:
    """Rows in the frame's coordinates and precision. NaN marks a gap in a partial row."""

    def __init__(self, rows: np.ndarray, weights: np.ndarray, partial: bool = False) -> None:
        self.rows, self.weights, self.partial = rows, weights, partial
        self._frame = Frame.identity(rows.shape[1], rows.dtype, partial)
        self._block = Block(rows, weights)
        self._cuts: dict[int, list[Block]] = {}
        self._last: tuple[np.ndarray, Objective, Statistics] | None = None

    def __len__(self) -> int:
        return self.rows.shape[0]

    def __getitem__(self, index: np.ndarray) -> Sample:
        return type(self)(rows_at(self.rows, index), self.weights[index], self.partial)

    def __add__(self, other: Sample) -> Sample:
        rows = stacked([self.rows, other.rows])
        return Sample(rows, np.concatenate([self.weights, other.weights]), self.partial)

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def filled(self) -> np.ndarray:
        """The rows with each gap set to the frame's origin, so that they can serve as centres."""
        return np.nan_to_num(self.rows) if self.partial else self.rows

    @property
    def origin(self) -> np.ndarray:
        """The frame's origin, as a lone centre."""
        return np.zeros((1, self.rows.shape[1]))

    def as_centers(self, index: np.ndarray) -> np.ndarray:
        return as_dense(self.filled[index]).astype(float)

    @property
    def rounding(self) -> float:
        """The relative error of statistics in this precision."""
        return 2 * float(np.finfo(self.rows.dtype).eps)

    def statistics(self, centers: np.ndarray, objective: Objective) -> Statistics:
        """One step often starts where the last one ended, so the last answer is kept."""
        if self._last is None or self._last[0] is not centers or self._last[1] is not objective:
            self._last = (
                centers,
                objective,
                objective.completed(self._statistics(centers, objective)),
            )
        return self._last[2]

    def _statistics(self, centers: np.ndarray, objective: Objective) -> Statistics:
        arguments, pieces = objective.kernel_arguments(centers), self.pieces(len(centers))
        found = shared_out(lambda rows: weighted_sums(rows, self._frame, *arguments)[0], pieces)
        return reduce(add, found)

    def _assigned(
        self, centers: np.ndarray, objective: Objective, wanted: Collection[str]
    ) -> list[Assignment]:
        (rule, positions, _), pieces = (
            objective.kernel_arguments(centers),
            self.pieces(len(centers)),
        )
        return shared_out(lambda rows: assign(rows, self._frame, rule, positions, wanted), pieces)

    def pieces(self, n_clusters: int) -> list[Block]:
        """Their number depends on the work alone, so that the bits of a sweep do too."""
        n_rows = len(self)
        work = (n_clusters + 4) * (self.rows.size + 8 * n_rows) * self.rows.dtype.itemsize
        limits = work // constants.PIECE_WORK, n_rows // constants.PIECE_ROWS
        if (most := min(*limits, self._size_over_centers)) < 2:
            return [self._block]
        count = min(1 << (most.bit_length() - 1), constants.MOST_PIECES)
        if count not in self._cuts:
            edges = pairwise(n_rows * i // count for i in range(count + 1))
            self._cuts[count] = [self._block[start:stop] for start, stop in edges]
        return self._cuts[count]

    @property
    def _size_over_centers(self) -> int:
        """How many steps over all the centres cost as much as a sweep. Dense rows set no limit."""
        if form_of(self.rows) == "dense":
            return sys.maxsize
        return self.rows.size // (constants.STORED_PER_FEATURE * self.rows.shape[1])

    def assign(self, centers: np.ndarray, *wanted: str, objective: Objective = HARD) -> Assignment:
        """The `wanted` results for each row."""
        pieces = self._assigned(centers, objective, wanted)
        if len(pieces) == 1:
            return pieces[0]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in wanted
        }
        return pieces[0]._replace(**joined)

    def tally(self, centers: np.ndarray, objective: Objective = HARD) -> Tally:
        pieces = self._assigned(centers, objective, ["tally"])
        return reduce(Tally.plus, (piece.tally for piece in pieces))

    def errors(self, centers: np.ndarray, objective: Objective = HARD) -> np.ndarray:
        """Each row's d² to its nearest centre."""
        nearest = self.assign(centers, "nearest", objective=objective).nearest
        return np.minimum(nearest, objective.ceiling, dtype=float)

    def radius(self, centers: np.ndarray, objective: Objective = HARD) -> float:
        """The RMS distance from a row to its nearest centre."""
        if objective.ceiling < np.inf:
            return float(np.average(self.errors(centers, objective), weights=self.weights)) ** 0.5
        positions = objective.kernel_arguments(centers).positions
        return (self.statistics(positions, HARD).objective / self.total_weight) ** 0.5

    def error(self, n_clusters: int) -> float:
        """The standard error of a centre of these rows, in radii."""
        return (n_clusters / len(self)) ** 0.5

    def affordable_iterations(self, n_clusters: int) -> int:
        """Where each costs much, passes over all the rows soon gain more than further ones."""
        count = constants.WORK_TO_CONVERGE // (max(self.rows.size, 1) * n_clusters)
        return int(np.clip(count, *constants.SAMPLE_ITERATIONS))

    def converge(
        self,
        centers: np.ndarray,
        objective: Objective,
        tolerance: float,
        radius: float,
        max_iter: int = constants.SAMPLE_ITERATIONS[1],
        adjust: Callable[[Iterate], Statistics] | None = None,
    ) -> Solution:
        """Alternate on the sample, with its statistics `adjust`ed if need be."""
        if not adjust and (used := Narrowed(self, centers)).rows is not self:
            found = used.rows.converge(used.enter(centers), objective, tolerance, radius, max_iter)
            sums = replace(found.statistics, sums=used.leave(found.statistics.sums))
            return replace(found, centers=used.leave(found.centers), statistics=sums)

        def sweep(centers: np.ndarray) -> Statistics:
            found = self.statistics(centers, objective)
            return adjust(Iterate(centers, found)) if adjust else found

        # At m = 1, J has corners, which mislead a method that models its curvature.
        memory = min(max(self._size_over_centers, constants.LEAST_MEMORY), constants.MEMORY)
        propose = None if objective.m == 1 else QuasiNewton(radius, memory=memory)
        tolerance = max(tolerance, self.rounding * (radius or 1))
        start = Iterate(centers, sweep(centers))
        return alternate(sweep, start, Stopping(tolerance, self.rounding), max_iter, propose)

    def refine(
        self, centers: np.ndarray, objective: Objective, most: int = constants.COMPARING_ITERATIONS
    ) -> Solution:
        """Converge just far enough to compare one optimum with another."""
        radius = self.radius(centers, objective)
        share = constants.TO_COMPARE_HARD if objective.m == 1 else constants.TO_COMPARE
        share = max(share, constants.WITHIN_ERROR * self.error(len(centers)))
        most = min(most, self.affordable_iterations(len(centers)))
        return self.converge(centers, objective, radius * share, radius, most)

    def distinct(self) -> Sample:
        """Equal rows as one with their summed weight, in an order that their values decide."""
        positions = projection(self.filled)
        order = np.argsort(positions)
        is_first = np.ones(len(self), bool)
        tied = np.flatnonzero(np.diff(positions[order]) == 0) + 1
        rows, before = (rows_at(self.rows, order[at]) for at in (tied, tied - 1))
        is_first[tied] = differ(rows, before)
        firsts = np.flatnonzero(is_first)
        weights = np.add.reduceat(self.weights[order], firsts)
        return Sample(rows_at(self.rows, order[firsts]), weights, self.partial)

    def coreset(
        self, size: int, centers: np.ndarray, rng: np.random.Generator, objective: Objective = HARD
    ) -> Sample:
        """About `size` rows that stand for these, favouring the rows far from every centre."""
        if len(self) <= size:
            return self
        errors = self.weights * self.errors(centers, objective)
        importance = self.weights / self.total_weight + errors / (errors.sum() or 1)
        priorities = importance / (1 - rng.random(len(self)))
        threshold = priority_threshold(priorities, size)
        kept = np.flatnonzero(priorities > threshold)
        weights = self.weights[kept] * stands_for(importance[kept], threshold)
        return Sample(rows_at(self.rows, kept), weights, self.partial)


class Narrowed:
    """`rows` lack the features that neither they nor the centres use, as most hashed ones are.

    No update moves a centre in such a feature, and yet each would take time over it.
    """

    def __init__(self, rows: Sample, centers: np.ndarray) -> None:
        self.rows, self._width = rows, rows.rows.shape[1]
        self._used = features_in_use(rows.rows, centers)
        if self._used is not None:
            self.rows = Sample(rows.rows[:, self._used], rows.weights)

    def enter(self, centers: np.ndarray) -> np.ndarray:
        return centers if self._used is None else centers.take(self._used, axis=1)

    def leave(self, centers: np.ndarray) -> np.ndarray:
        if self._used is None:
            return centers
        wide = np.zeros((len(centers), self._width))
        wide[:, self._used] = centers
        return wide


def projection(points: np.ndarray) -> np.ndarray:
    """Each point's position along a fixed direction with positive, unrelated entries."""
    direction = 1 + np.sin(np.arange(1, points.shape[1] + 1)) ** 2
    return along(points, direction)
