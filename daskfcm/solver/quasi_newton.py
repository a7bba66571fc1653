"""Acceleration by L-BFGS.

J's gradient is 2W·(v − S/W), so the plain step is a gradient step scaled by 1/2W. L-BFGS starts
from that scaling and learns the rest of the curvature from recent steps. Unlike Anderson
acceleration it uses positive curvature only, so it is not drawn to saddle points.
"""

from collections import deque

import numpy as np

from daskfcm.solver.alternation import Point, plain_step

_MEMORY = 16
_LONGEST_STRIDE = 1024.0


class QuasiNewton:
    """A proposer. Its steps are short beside a cluster's `radius`, to stay in the start's basin."""

    def __init__(self, radius: float) -> None:
        self._reach = radius / 10
        self._history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._stride = 1.0

    def __call__(self, point: Point, dropped: Point | None) -> np.ndarray:
        plain = plain_step(point) - point.centers
        weights = point.statistics.weights
        gradient = -weights * plain
        if dropped is not None:
            self._history.clear()
            self._stride = 1.0
        elif self._last is not None:
            self._learn(point.centers - self._last[0], gradient - self._last[1])
        self._last = point.centers, gradient
        if longest(plain) >= self._reach:
            return point.centers + plain
        step = -self._stride * self._times_inverse_hessian(gradient, inverse(weights))
        return point.centers + step * (self._reach / max(longest(step), self._reach))

    def _learn(self, move: np.ndarray, change: np.ndarray) -> None:
        if (curvature := dot(move, change)) > 0:
            self._history.append((move, change, curvature))
            self._stride = 1.0
        else:
            # Where J curves down, as beside a saddle, longer plain steps get away sooner.
            self._history.clear()
            self._stride = min(2 * self._stride, _LONGEST_STRIDE)

    def _times_inverse_hessian(self, gradient: np.ndarray, initial: np.ndarray) -> np.ndarray:
        """Nocedal's two-loop recursion."""
        direction, shares = gradient, []
        for move, change, curvature in reversed(self._history):
            shares.append(dot(move, direction) / curvature)
            direction = direction - shares[-1] * change
        direction = initial * direction
        for move, change, curvature in self._history:
            direction = direction + (shares.pop() - dot(change, direction) / curvature) * move
        return direction


def dot(first: np.ndarray, second: np.ndarray) -> float:
    # Not BLAS, whose sums depend on how many threads it has.
    return float((first * second).sum())


def inverse(weights: np.ndarray) -> np.ndarray:
    return np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)


def longest(steps: np.ndarray) -> float:
    return float(np.sqrt((steps * steps).sum(axis=1).max()))
