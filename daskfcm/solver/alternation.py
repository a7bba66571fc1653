"""The one solver loop, and the second update equation: centres from memberships."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from daskfcm.kernels.statistics import Statistics


@dataclass(frozen=True)
class Point:
    """Centres, with the data's statistics at them."""

    centers: np.ndarray
    statistics: Statistics

    @property
    def objective(self) -> float:
        return self.statistics.objective


@dataclass(frozen=True)
class Solution(Point):
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class Stopping:
    tolerance: float  # on the furthest that the plain step moves a centre
    max_iter: int
    rounding: float  # relative error of the statistics

    def is_fixed(self, point: Point) -> bool:
        moves = np.linalg.norm(plain_step(point) - point.centers, axis=1)
        noise = self.rounding * np.linalg.norm(point.centers, axis=1)
        return bool(np.maximum(moves - noise, 0).max() < self.tolerance)


# From the best point so far, and the last proposal if it was dropped, to the centres to try next.
Proposer = Callable[[Point, Point | None], np.ndarray]
_MOST_DROPPED_IN_A_ROW = 2
_ROUNDING = 1e-14


def plain_step(point: Point) -> np.ndarray:
    """vₖ = Σ w·uᵐ·x / Σ w·uᵐ. A centre in which no row has a share stays where it is."""
    sums, weights = point.statistics.sums, point.statistics.weights
    means = np.divide(sums, weights, out=point.centers.copy(), where=weights > 0)
    # On a fill value such as −3.4e38, a move by rounding alone would swamp the rest of J.
    return np.where(np.abs(means - point.centers) > _ROUNDING * np.abs(means), means, point.centers)


def alternate(
    point: Point, propose: Proposer | None, stopping: Stopping
) -> Generator[np.ndarray, Statistics, Solution]:
    """Move the centres until they are a fixed point of the plain step.

    A proposal that raises J is dropped. After two of those comes a plain step, which never does.
    """
    dropped: list[Point] = []
    for n_iter in range(stopping.max_iter):
        if stopping.is_fixed(point):
            return Solution(point.centers, point.statistics, n_iter + 1, converged=True)
        if propose is None or len(dropped) == _MOST_DROPPED_IN_A_ROW:
            centers, ceiling = plain_step(point), np.inf
        else:
            centers = propose(point, dropped[-1] if dropped else None)
            ceiling = point.objective + stopping.rounding * abs(point.objective)
        trial = Point(centers, (yield centers))
        point, dropped = (trial, []) if trial.objective <= ceiling else (point, [*dropped, trial])
    return Solution(point.centers, point.statistics, stopping.max_iter, stopping.is_fixed(point))
