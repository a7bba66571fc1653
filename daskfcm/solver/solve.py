"""A whole fit: seeds, the choice of m, and the passes over the full data."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from daskfcm.errors import DaskFCMError
from daskfcm.kernels.statistics import Statistics
from daskfcm.options import Parameters
from daskfcm.solver.alternation import Point, Solution, Stopping, alternate
from daskfcm.solver.correction import Correction
from daskfcm.solver.fuzzifier import LADDER, largest_safe_m, merged
from daskfcm.solver.sample import Sample, projection
from daskfcm.solver.search import fuzzy_swaps, hard_seeds, search_size
from daskfcm.solver.seeding import kmeans_plus_plus

_PATIENCE = 4
_MOST_RADII = 100


@dataclass(frozen=True)
class Request:
    """One pass over the full data, at each of some sets of centres."""

    centers: tuple[np.ndarray, ...]
    m: float
    scout: bool = False  # also bring back rows that the first set fits badly


@dataclass(frozen=True)
class Reply:
    statistics: tuple[Statistics, ...]
    remote: Sample | None = None  # stands for all the rows whose d²min is above `beyond`
    beyond: float = np.inf


@dataclass(frozen=True)
class Outcome:
    solution: Solution
    m: float
    n_merged: int
    safe_m: float | None  # an m that keeps the centres apart, if they merged


Result = TypeVar("Result")
Passes = Generator[Request, Reply, Result]


class Solver:
    """Fits `n_clusters` centres to the data that `sample` stands for."""

    def __init__(
        self,
        sample: Sample,
        is_whole: bool,
        given: np.ndarray | None,
        tolerance: float,
        parameters: Parameters,
    ) -> None:
        self._sample, self._is_whole, self._given = sample, is_whole, given
        self._parameters = parameters
        self._n_clusters = parameters.n_clusters
        self._stopping = Stopping(tolerance, parameters.max_iter, sample.rounding)
        self._rng = np.random.default_rng(parameters.random_state)

    def solve(self) -> Passes[Outcome]:
        yield from self._find_enough_rows()
        asked = self._parameters.m
        m = self._safe_m() if asked == "auto" else asked
        solution = yield from self._fit(m, self._stopping)
        while (n_merged := int(merged(self._sample, solution.centers).sum())) and asked == "auto":
            # The trial ran on few rows, whose noise can hold apart centres that the data merges.
            left = self._stopping.max_iter - solution.n_iter
            if m == LADDER[-1] or not left:
                break
            m, used = self._safe_m(below=m), solution.n_iter
            solution = yield from self._fit(m, replace(self._stopping, max_iter=left))
            solution = replace(solution, n_iter=used + solution.n_iter)
        safe_m = self._safe_m(below=m) if n_merged and m > LADDER[-1] else None
        return Outcome(self._numbered(solution), m, n_merged, safe_m)

    def _find_enough_rows(self) -> Passes[None]:
        """Where nearly all rows are equal, the sample may lack the few that differ."""
        while len(self._sample) < self._n_clusters:
            found = len(self._sample)
            if not self._is_whole:
                yield from self._scout((self._sample.filled.astype(float),), m=1)
                self._sample = self._sample.distinct()
            if len(self._sample) == found:
                raise DaskFCMError(
                    f"The data has only {found} distinct row{'s' * (found != 1)}, too few for "
                    f"{self._n_clusters} clusters. Ask for {found} or fewer."
                )

    def _fit(self, m: float, stopping: Stopping) -> Passes[Solution]:
        point = yield from self._first_point(m)
        if self._parameters.solver == "plain":
            steps = alternate(point, None, stopping)
        else:
            stopping = replace(stopping, tolerance=self._tolerance(point.centers))
            correction = Correction(self._sample, m, stopping.tolerance, point)
            steps = alternate(point, correction, stopping)
        try:
            centers = next(steps)
            while True:
                centers = steps.send((yield Request((centers,), m)).statistics[0])
        except StopIteration as stop:
            return stop.value

    def _first_point(self, m: float) -> Passes[Point]:
        searches = self._parameters.init == "auto"
        if self._given is not None:
            starts = [self._given]
        elif searches:
            starts = [self._seeds]
        else:
            starts = [kmeans_plus_plus(self._search_rows, self._n_clusters, self._rng)]

        if self._parameters.solver == "auto":
            # Given centres compete, so that a sample that misleads cannot make them worse.
            rivals = [] if self._given is None else starts
            start = self._converged_on_sample(starts[0], m)
            if searches and (better := self._swapped(start, m, _PATIENCE)) is not None:
                start = better
            starts = [start, *rivals]
        elif not searches:
            return Point(starts[0], (yield Request((starts[0],), m)).statistics[0])

        point = min((yield from self._scout(tuple(starts), m)), key=lambda point: point.objective)
        looks_again = searches and not (self._is_whole and self._parameters.solver == "auto")
        if looks_again and (better := self._swapped(point.centers, m, patience=1)) is not None:
            trial = Point(better, (yield Request((better,), m)).statistics[0])
            point = min(point, trial, key=lambda point: point.objective)
        return point

    def _scout(self, starts: tuple[np.ndarray, ...], m: float) -> Passes[list[Point]]:
        """A pass that also gives the sample the remote rows that it lacks."""
        reply = yield Request(starts, m, scout=not self._is_whole)
        if reply.remote is not None:
            near = self._sample[self._sample.errors(starts[0]) <= reply.beyond]
            self._sample = near + reply.remote
        return [Point(*pair) for pair in zip(starts, reply.statistics, strict=True)]

    def _swapped(self, centers: np.ndarray, m: float, patience: int) -> np.ndarray | None:
        """Centres with a lower J on the sample than these, if swaps find any."""
        if not 1 < self._n_clusters < len(self._sample):
            return None
        rows = self._sample.coreset(search_size(self._n_clusters), centers, self._rng)
        better = fuzzy_swaps(rows, centers, m, self._rng, patience)
        if better is None:
            return None
        better = self._converged_on_sample(better, m)
        before, after = (self._sample.statistics(each, m).objective for each in (centers, better))
        return better if after < before * (1 - 1e-4) else None

    def _converged_on_sample(self, centers: np.ndarray, m: float) -> np.ndarray:
        tolerance = self._tolerance(centers) / 100
        if not self._is_whole:  # the sample's own error is far larger than this
            tolerance = max(tolerance, self._sample.radius(centers) / 10_000)
        return self._sample.converge(centers, m, tolerance).centers

    def _tolerance(self, centers: np.ndarray) -> float:
        """Tighter than asked where wild values make the data's spread dwarf the clusters."""
        widest = _MOST_RADII * self._sample.radius(centers)
        asked = self._stopping.tolerance
        return min(asked, self._parameters.tol * widest) if widest else asked

    def _safe_m(self, below: float = np.inf) -> float:
        return largest_safe_m(self._search_rows, self._seeds, below)

    @cached_property
    def _search_rows(self) -> Sample:
        origin = np.zeros((1, self._sample.rows.shape[1]))
        return self._sample.coreset(search_size(self._n_clusters), origin, self._rng)

    @cached_property
    def _seeds(self) -> np.ndarray:
        return hard_seeds(self._search_rows, self._n_clusters, self._rng)

    def _numbered(self, solution: Solution) -> Solution:
        """The clusters in an order that depends on the optimum alone, unless they were given."""
        if self._given is not None:
            return solution
        order = np.argsort(projection(solution.centers))
        found = solution.statistics
        ordered = Statistics(found.sums[order], found.weights[order], found.objective)
        return replace(solution, centers=solution.centers[order], statistics=ordered)
