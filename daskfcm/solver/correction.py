"""Defect correction: iterate on the sample, and let full passes correct its error.

At centres V a full pass gives S and W, and the sample gives s and w. The sample's error in the
gradient is e = (S − W·V) − (s − w·V). The next centres V + Δ minimise, on the sample alone,

    j(V + Δ) − 2⟨e, Δ⟩ + ⟨Δ, B·Δ⟩

whose gradient at V is the full data's. B is the curvature that the sample lacks. It starts as
the weight that the sample lacks, max(W − w, 0), without which a centre whose rows the sample
missed would run off to infinity. How e changed between passes refines it.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from daskfcm.kernels.statistics import Statistics
from daskfcm.solver.alternation import Point, plain_step
from daskfcm.solver.fcm import FCM
from daskfcm.solver.quasi_newton import QuasiNewton, dot, inverse, longest
from daskfcm.solver.sample import Sample

_MEMORY = 8
_MOST_FAILURES = 5
_MOST_INNER_ITERATIONS = 100


@dataclass(frozen=True)
class _Defect:
    centers: np.ndarray
    error: np.ndarray
    lacking: np.ndarray


class _Curvature:
    """B, by symmetric rank-one updates: each makes it explain one earlier pass's error."""

    def __init__(self, here: _Defect, others: deque[_Defect], weights: np.ndarray) -> None:
        self.diagonal = here.lacking
        self._terms: list[tuple[np.ndarray, float]] = []
        for other in others:
            shift = other.centers - here.centers
            residual = here.error - other.error - self.times(shift)
            size = dot(residual, shift)
            # A term stronger than W, which is the most that J can curve, comes from noise.
            if dot(residual, residual * inverse(weights)) < abs(size) / 2:
                self._terms.append((residual, size))

    def times(self, shift: np.ndarray) -> np.ndarray:
        return self.diagonal * shift + sum(v * (dot(v, shift) / size) for v, size in self._terms)


class Correction:
    """A proposer. If the sample proves a poor guide, it accelerates the full passes instead."""

    def __init__(self, sample: Sample, variant: FCM, tolerance: float, start: Point) -> None:
        self._sample, self._variant, self._tolerance = (
            _calibrated(sample, variant, start),
            variant,
            tolerance,
        )
        self._radius = sample.radius(start.centers, variant)
        self._fallback = QuasiNewton(self._radius)
        self._earlier: deque[_Defect] = deque(maxlen=_MEMORY)
        self._failures = 0
        self._last: Point | None = None

    def __call__(self, point: Point, dropped: Point | None) -> np.ndarray:
        if self._failures > _MOST_FAILURES:
            return self._fallback(point, dropped)
        here = self._defect(point)
        move = longest(plain_step(point) - point.centers)
        if self._last is not None:
            self._failures += dropped is not None or not _beats_plain_step(self._last, point)
        self._last = point
        if dropped is not None:
            self._earlier.append(self._defect(dropped))
        curvature = _Curvature(here, self._earlier, point.statistics.weights)
        if dropped is None:
            self._earlier.append(here)

        trusted = self._radius if dropped is None else longest(dropped.centers - point.centers)
        reach = max(2 * trusted, 4 * move) or 1

        def adjust(trial: Point) -> Statistics:
            shift = trial.centers - here.centers
            # A quartic term: nothing nearby, and a wall where the model can't be trusted.
            wall = point.statistics.weights * (shift**2).sum(axis=1, keepdims=True) / reach**2
            bend = curvature.times(shift)
            weights = curvature.diagonal + 3 * wall
            sums = here.error - bend - wall * shift + weights * trial.centers
            penalty = dot(shift, bend + wall * shift / 2 - 2 * here.error)
            if not self._variant.has_gradient:  # then there is no J to guard the inner steps by
                penalty = -trial.objective
            return trial.statistics + Statistics(sums, weights, penalty)

        # Each correction gains two or three digits, so a finer inner solution would be wasted.
        tolerance = max(move / 1000, self._tolerance / 10)
        found = self._sample.converge(
            point.centers, self._variant, tolerance, _MOST_INNER_ITERATIONS, adjust, self._radius
        )
        return found.centers

    def _defect(self, point: Point) -> _Defect:
        full, sampled = point.statistics, self._sample.statistics(point.centers, self._variant)
        lacking = full.weights - sampled.weights
        error = full.sums - sampled.sums - lacking * point.centers
        return _Defect(point.centers, error, np.maximum(lacking, 0))


def _beats_plain_step(before: Point, after: Point) -> bool:
    """Whether J fell by clearly more than the Σ W·‖step‖² that a plain step is sure to gain.

    The fall is taken from the gradients at both ends, since J itself is too noisy by now.
    """
    steps = [plain_step(point) - point.centers for point in (before, after)]
    slope = before.statistics.weights * steps[0] + after.statistics.weights * steps[1]
    fall = dot(slope, after.centers - before.centers)
    return fall > 2 * dot(before.statistics.weights * steps[0], steps[0])


def _calibrated(sample: Sample, variant: FCM, point: Point) -> Sample:
    """The sample, less the excess weight of any small cluster that it drew too many rows of."""
    sampled = sample.statistics(point.centers, variant).weights.sum(axis=1)
    shares = np.minimum(point.statistics.weights.sum(axis=1) * inverse(sampled), 1)
    labels = sample.assign(point.centers, "labels", variant=variant).labels
    shares = np.where(labels < 0, 1, shares[np.maximum(labels, 0)])
    return Sample(sample.rows, sample.weights * shares, sample.partial)
