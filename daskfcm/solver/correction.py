"""Defect correction: iterate on the sample, and let full passes correct its error.

At centres V a full pass gives S and W, and the sample gives s and w. The sample's error in the
gradient is e = (S − W·V) − (s − w·V). The next centres V + Δ minimise, on the sample alone,

    j(V + Δ) − 2⟨e, Δ⟩ + ⟨Δ, B·Δ⟩

whose gradient at V is the full data's. B is the curvature that the sample lacks. It starts as
the weight that the sample lacks, max(W − w, 0), without which a centre whose rows the sample
missed would run off to infinity. How e changed between passes refines it.

Where the optimum is nearly flat, the sample's noise outweighs J's own curvature and such steps
fail. Then L-BFGS takes over the full passes.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from daskfcm.kernels.statistics import Statistics
from daskfcm.solver import constants
from daskfcm.solver.method import Iterate
from daskfcm.solver.objective import Objective
from daskfcm.solver.quasi_newton import QuasiNewton, dot, half_gradient, inverse, longest
from daskfcm.solver.sample import Sample


@dataclass(frozen=True)
class _Defect:
    centers: np.ndarray
    error: np.ndarray
    lacking: np.ndarray


class _Curvature:
    """B, by Powell's symmetric updates: the least change that explains an earlier pass's error.

    The sample's error is noise, so bolder updates (rank one, BFGS) would guess wrong.
    """

    def __init__(self, here: _Defect, others: Iterable[_Defect], weights: np.ndarray) -> None:
        self.diagonal = here.lacking
        self._terms: list[tuple[np.ndarray, np.ndarray]] = []  # B has a·bᵀ + b·aᵀ for each
        for other in others:
            shift = other.centers - here.centers
            residual = here.error - other.error - self.times(shift)
            dual = weights * shift / (dot(shift, weights * shift) or np.inf)
            self._terms.append((residual - dual * dot(residual, shift) / 2, dual))

    def times(self, shift: np.ndarray) -> np.ndarray:
        terms = (a * dot(b, shift) + b * dot(a, shift) for a, b in self._terms)
        return sum(terms, self.diagonal * shift)


class Correction:
    """A proposer."""

    def __init__(
        self, sample: Sample, objective: Objective, tolerance: float, radius: float, start: Iterate
    ) -> None:
        self._sample = _calibrated(sample, objective, start)
        self._objective, self._tolerance, self._radius = objective, tolerance, radius
        self._fallback = QuasiNewton(self._radius, constants.FALLBACK_MEMORY)
        self._earlier: deque[_Defect] = deque(maxlen=constants.CORRECTIONS_KEPT)
        self._failures = 0
        # With few rows for each unknown, the sample's curvature is too noisy to follow far.
        n_clusters, n_features = start.centers.shape
        trusted = constants.ITERATIONS_PER_ROW * len(sample) // (n_clusters * n_features)
        self._inner_iterations = int(np.clip(trusted, *constants.INNER_ITERATIONS))
        self._last: tuple[Iterate, _Defect] | None = None

    def __call__(self, point: Iterate, rejected: Iterate | None) -> np.ndarray:
        if self._failures > constants.MOST_FAILURES:
            return self._fallback(point, rejected)
        here = newest = self._defect(rejected or point)
        if self._last is not None:
            before, there = self._last
            self._failures += rejected is not None or not _beats_plain_step(before, point)
            self._earlier.append(newest if rejected else there)
            here = there if rejected else newest
        self._last = point, here
        if self._failures > constants.MOST_FAILURES:
            return self._fallback(point, None)

        move = point.step_lengths.max()
        trusted = self._radius if rejected is None else longest(rejected.centers - point.centers)
        curvature = _Curvature(here, self._earlier, point.statistics.weights)
        tolerance = max(move * constants.INNER_TOLERANCE, self._tolerance / 10)
        return self._minimum(
            point, here.error, curvature, max(trusted, constants.TRUSTED_STEPS * move), tolerance
        )

    def _minimum(
        self,
        point: Iterate,
        error: np.ndarray,
        curvature: _Curvature,
        reach: float,
        tolerance: float,
    ) -> np.ndarray:
        def adjust(trial: Iterate) -> Statistics:
            shift = trial.centers - point.centers
            # A quartic term: nothing nearby, and a wall where the model can't be trusted.
            squares = (shift**2).sum(axis=1, keepdims=True)
            wall = point.statistics.weights * squares / (reach or 1) ** 2
            bend = curvature.times(shift)
            weights = curvature.diagonal + 3 * wall
            sums = error - bend - wall * shift + weights * trial.centers
            penalty = dot(shift, bend + wall * shift / 2 - 2 * error)
            if self._objective.has_moments:  # then there is no J to guard the inner steps by
                penalty = -trial.objective
            return trial.statistics + Statistics(sums, weights, penalty)

        found = self._sample.converge(
            point.centers,
            self._objective,
            tolerance,
            self._radius,
            self._inner_iterations,
            adjust,
        )
        return found.centers

    def _defect(self, point: Iterate) -> _Defect:
        full, sampled = point.statistics, self._sample.statistics(point.centers, self._objective)
        lacking = full.weights - sampled.weights
        error = full.sums - sampled.sums - lacking * point.centers
        return _Defect(point.centers, error, np.maximum(lacking, 0))


def forecast(sample: Sample, objective: Objective, known: Iterate, centers: np.ndarray) -> Iterate:
    """What a full pass at `centers` might give, with an error as large as the sample's own.

    A random half of the sample differs from the whole by as much as that does from all the rows.
    """
    half = sample[np.random.default_rng(0).random(len(sample)) < 0.5]
    before, after = (half.statistics(at, objective) for at in (known.centers, centers))
    change = Statistics(2 * (after.sums - before.sums), 2 * (after.weights - before.weights), 0)
    return Iterate(centers, known.statistics + change)


def _beats_plain_step(before: Iterate, after: Iterate) -> bool:
    """Whether J fell by clearly more than the Σ W·‖step‖² that a plain step is sure to gain.

    The fall is taken from the gradients at both ends, since J itself is too noisy by now.
    """
    gradient = half_gradient(before)
    fall = dot(gradient + half_gradient(after), before.centers - after.centers)
    return fall > -2 * dot(gradient, before.steps)


def _calibrated(sample: Sample, objective: Objective, point: Iterate) -> Sample:
    """The sample, less the excess weight of any small cluster that it drew too many rows of."""
    sampled = sample.statistics(point.centers, objective).weights.sum(axis=1)
    shares = np.minimum(point.statistics.weights.sum(axis=1) * inverse(sampled), 1)
    labels = sample.assign(point.centers, "labels", objective=objective).labels
    shares = np.where(labels < 0, 1, shares[np.maximum(labels, 0)])
    return Sample(sample.rows, sample.weights * shares, sample.partial)
