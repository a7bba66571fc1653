"""Acceleration by L-BFGS.

J's gradient is 2W·(v − S/W), so the plain step is a gradient step scaled by 1/2W. L-BFGS starts
from that scaling and learns the rest of the curvature from recent steps. Unlike Anderson
acceleration it uses positive curvature only, so it is not drawn to saddle points.
"""

import numpy as np

from daskfcm.solver import constants
from daskfcm.solver.method import Iterate, lengths


def half_gradient(point: Iterate) -> np.ndarray:
    return -point.statistics.weights * point.steps


class QuasiNewton:
    """A proposer. Its steps are short beside a cluster's `radius`, to stay in the start's basin."""

    def __init__(self, radius: float, memory: int = constants.MEMORY) -> None:
        self._reach = self._most_reach = radius * constants.REACH
        self._memory = memory
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def __call__(self, point: Iterate, rejected: Iterate | None) -> np.ndarray:
        gradient = half_gradient(point)
        if self._last is None:
            self._inverse_hessian = _InverseHessian(self._memory, gradient.size)
        else:
            move = (rejected or point).centers - self._last[0]
            change = (half_gradient(rejected) if rejected else gradient) - self._last[1]
            self._inverse_hessian.learn(move, change)
            if rejected:
                self._reach = longest(move) * constants.REACH_AFTER_REJECTION
            elif self._reach < self._most_reach:
                self._reach = min(max(self._reach, 2 * longest(move)), self._most_reach)
        self._last = point.centers, gradient
        if point.step_lengths.max() >= self._reach:
            return point.updated
        step = self._inverse_hessian.times(gradient, inverse(point.statistics.weights))
        return point.centers - step * (self._reach / max(longest(step), self._reach))


class _InverseHessian:
    """Nocedal's two loops as products with all the remembered steps at once (Byrd and others).

    S holds the moves, Y the gradient's changes, and R is the upper triangle of S·Yᵀ, in the order
    of age. A new step takes the oldest one's place.
    """

    def __init__(self, memory: int, size: int) -> None:
        self._moves, self._changes = np.empty((2, memory, size))
        self._curvatures, self._inverse_r = np.zeros(memory), np.zeros((memory, memory))
        self._count = 0

    def learn(self, move: np.ndarray, change: np.ndarray) -> None:
        if (curvature := dot(move, change)) > 0:
            newest, self._count = self._count % len(self._moves), self._count + 1
            self._moves[newest], self._changes[newest] = move.ravel(), change.ravel()
            self._curvatures[newest], inverse_r = curvature, self._inverse_r[: self._count]
            inverse_r[newest] = 0
            overlaps = _along(self._moves[: self._count], change.ravel())
            inverse_r[:, newest] = _along(inverse_r[:, : self._count], overlaps) / -curvature
            inverse_r[newest, newest] = 1 / curvature

    def times(self, gradient: np.ndarray, initial: np.ndarray) -> np.ndarray:
        """It starts as `initial`, longer by as much as J was flatter along the last step."""
        if not (count := self._count):
            return initial * gradient
        moves, changes, newest = (
            self._moves[:count],
            self._changes[:count],
            (count - 1) % len(self._moves),
        )
        inverse_r, change = self._inverse_r[:count, :count], changes[newest].reshape(gradient.shape)
        stretch = max(self._curvatures[newest] / (dot(change, initial * change) or np.inf), 1)
        shares = _along(inverse_r, _along(moves, gradient.ravel()))
        rest = gradient - _along(changes.T, shares).reshape(gradient.shape)
        rest *= stretch * initial
        shares = _along(
            inverse_r.T, self._curvatures[:count] * shares - _along(changes, rest.ravel())
        )
        return rest + _along(moves.T, shares).reshape(gradient.shape)


def _along(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.einsum("ij,j->i", matrix, vector)


def dot(first: np.ndarray, second: np.ndarray) -> float:
    # Not BLAS, whose sums depend on how many threads it has.
    return float(np.einsum("kj,kj->", first, second))


def inverse(weights: np.ndarray) -> np.ndarray:
    return np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)


def longest(steps: np.ndarray) -> float:
    return float(lengths(steps).max())
