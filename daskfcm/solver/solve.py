"""A whole fit for one number of clusters: seeds, the choice of m, and passes over the data."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from daskfcm.errors import DaskFCMError
from daskfcm.kernels.statistics import Statistics
from daskfcm.options import Parameters
from daskfcm.solver.alternation import Point, Solution, Stopping, alternate, plain_step
from daskfcm.solver.correction import Correction
from daskfcm.solver.driving import relay
from daskfcm.solver.fcm import FCM, HARD
from daskfcm.solver.fuzzifier import LADDER, count_merged, largest_safe_m
from daskfcm.solver.quasi_newton import longest
from daskfcm.solver.sample import Sample
from daskfcm.solver.search import fuzzy_swaps, hard_seeds, search_size
from daskfcm.solver.seeding import kmeans_plus_plus
from daskfcm.solver.subspace import Subspace

_PATIENCE = 4  # failed swaps before the search ends
_MOST_RADII = 100
_POLISHING = 40  # iterations
_GAIN_PER_PASS = {"auto": 1000, "plain": 3}  # at best, how much smaller the next step is


@dataclass(frozen=True)
class Request:
    """One pass over the full data, at each of some sets of centres."""

    centers: tuple[np.ndarray, ...]
    variant: FCM
    scout: bool = False  # also bring back rows that the first set fits badly
    may_be_last: bool = False  # the fit may well end on the first set


@dataclass(frozen=True)
class Reply:
    statistics: tuple[Statistics, ...]
    remote: Sample | None = None  # stands for all the rows whose d²min is above `beyond`
    beyond: float = np.inf


@dataclass(frozen=True)
class Outcome:
    variant: FCM
    solution: Solution
    history: list[float]  # J after each full pass of the last stage
    n_merged: int
    safe_m: float | None  # an m that keeps the centres apart, if they merged


Result = TypeVar("Result")
Passes = Generator[Request, Reply, Result]


class Solver:
    """Fits centres to the data that `sample` stands for. The variant decides on the stages."""

    def __init__(
        self,
        variant: FCM,
        n_clusters: int,
        sample: Sample,
        is_whole: bool,
        given: np.ndarray | None,
        tolerance: float,
        parameters: Parameters,
    ) -> None:
        self.sample, self.rng = sample, np.random.default_rng(parameters.random_state)
        self.searches = parameters.init == "auto"
        self._variant, self._n_clusters = variant, n_clusters
        self._is_whole, self._given = is_whole, given
        self._tolerance, self._parameters = tolerance, parameters
        self._n_iter = 0
        self._history: list[float] = []

    def find_enough_rows(self, n_features: int) -> Passes[None]:
        """Where nearly all rows are equal, the sample may lack the few that differ."""
        while (found := len(self.sample)) < self._n_clusters:
            if not self._is_whole:
                yield from self._scout(HARD, (self.sample.filled[:, :n_features].astype(float),))
                self.sample = self.sample.distinct()
            if len(self.sample) == found:
                raise DaskFCMError(
                    f"The data has only {found} distinct row{'s' * (found != 1)}, too few for "
                    f"{self._n_clusters} clusters. Ask for {found} or fewer."
                )

    def safe_m(self, below: float = np.inf) -> float:
        rows, variant = self._variant.trial_of_m(self, self._seeds)
        space = Subspace(rows, self._seeds, self.rng)
        return largest_safe_m(space.rows, space.enter(self._seeds), variant, below)

    def solve(self, variant: FCM) -> Passes[Outcome]:
        variant, solution = yield from variant.solve(self)
        n_merged = count_merged(self.sample, solution.centers, variant)
        m_helps = n_merged and variant.m > LADDER[-1] and variant.typicality_rule() is None
        safe_m = self.safe_m(below=variant.m) if m_helps else None
        return Outcome(variant, solution, self._history, n_merged, safe_m)

    # The steps that variants build their stages from

    def start(self) -> np.ndarray:
        if self._given is not None:
            return self._given
        if self.searches:
            return self._seeds
        return kmeans_plus_plus(self.search_rows, self._n_clusters, self.rng)

    def improved(self, variant: FCM, centers: np.ndarray, patience: int = _PATIENCE) -> np.ndarray:
        """Centres with a lower J on the sample, if swaps find any, and else the same ones."""
        if not (self.searches and 1 < self._n_clusters < len(self.sample)):
            return centers
        rows = self.sample.coreset(search_size(self._n_clusters), centers, self.rng, variant)
        better = fuzzy_swaps(rows, centers, variant, self.rng, patience)
        if better is None:
            return centers
        better = self._roughly_converged(variant, better)
        old, new = (self.sample.statistics(each, variant).objective for each in (centers, better))
        return better if new < old * (1 - 1e-4) else centers

    def statistics(
        self, variant: FCM, centers: np.ndarray, may_be_last: bool = False
    ) -> Passes[Statistics]:
        return (yield Request((centers,), variant, may_be_last=may_be_last)).statistics[0]

    def fit(
        self, variant: FCM, start: np.ndarray, may_swap: bool = True, is_last: bool = True
    ) -> Passes[Solution]:
        """Run to a fixed point of the full data. All stages share `max_iter`."""
        point = yield from self._first_point(variant, start, may_swap and self.searches)
        tolerance, propose = self._tolerance, None
        if self._parameters.solver == "auto":
            tolerance = self._tightened(self.sample.radius(point.centers, variant))
            propose = Correction(self.sample, variant, tolerance, point)
        left = self._parameters.max_iter - self._n_iter
        points = [point]

        def sweep(centers: np.ndarray) -> Passes[Statistics]:
            move = longest(plain_step(points[-1]) - points[-1].centers)
            is_near = move < tolerance * _GAIN_PER_PASS[self._parameters.solver]
            found = yield from self.statistics(variant, centers, is_last and is_near)
            points.append(Point(centers, found))
            return found

        stopping = Stopping(tolerance, left, self.sample.rounding)
        solution = yield from relay(alternate(point, propose, stopping), sweep)
        self._n_iter += solution.n_iter
        self._history = [each.objective for each in points]
        return replace(solution, n_iter=self._n_iter)

    @cached_property
    def search_rows(self) -> Sample:
        """A few thousand rows, enough to tell a good optimum from a poor one."""
        rows = self._variant.seeding_rows(self.sample, self._n_clusters, self.rng)
        return rows.coreset(search_size(self._n_clusters), rows.origin, self.rng)

    @cached_property
    def _seeds(self) -> np.ndarray:
        return hard_seeds(self.search_rows, self._n_clusters, self.rng)

    def _first_point(self, variant: FCM, start: np.ndarray, swaps: bool) -> Passes[Point]:
        is_plain = self._parameters.solver == "plain"
        if is_plain and not swaps:
            return Point(start, (yield from self.statistics(variant, start)))

        starts: tuple[np.ndarray, ...] = (start,)
        if not is_plain:
            best = self._roughly_converged(variant, start)
            best = self.improved(variant, best) if swaps else best
            best = self._converged(variant, best) if self._is_whole else best
            # Given centres compete, so that a sample that misleads cannot make them worse.
            starts = (best,) if self._given is None else (best, start)
        point = min((yield from self._scout(variant, starts)), key=lambda point: point.objective)

        if swaps and (is_plain or not self._is_whole):  # with the remote rows that the pass found
            better = self.improved(variant, point.centers, patience=1)
            if better is not point.centers:
                trial = Point(better, (yield from self.statistics(variant, better)))
                point = min(point, trial, key=lambda point: point.objective)
        return point

    def _scout(self, variant: FCM, starts: tuple[np.ndarray, ...]) -> Passes[list[Point]]:
        """A pass that also gives the sample the remote rows that it lacks."""
        reply = yield Request(starts, variant, not self._is_whole, may_be_last=self._is_whole)
        if reply.remote is not None:
            near = self.sample[self.sample.errors(starts[0], variant) <= reply.beyond]
            self.sample = near + reply.remote
        return [Point(*pair) for pair in zip(starts, reply.statistics, strict=True)]

    def _roughly_converged(self, variant: FCM, centers: np.ndarray) -> np.ndarray:
        """On the sample, whose own error is far larger than what is left."""
        radius = self.sample.radius(centers, variant)
        return self.sample.converge(centers, variant, radius / 500, radius=radius).centers

    def _converged(self, variant: FCM, centers: np.ndarray) -> np.ndarray:
        """On a sample that has every row: well within the tolerance, if that comes cheaply."""
        radius = self.sample.radius(centers, variant)
        tolerance = self._tightened(radius)
        found = self.sample.converge(centers, variant, tolerance / 100, _POLISHING, radius=radius)
        return self.sample.converge(found.centers, variant, tolerance / 2, radius=radius).centers

    def _tightened(self, radius: float) -> float:
        """The tolerance, made tighter where wild values make the data's spread dwarf a cluster."""
        return min(self._tolerance, self._parameters.tol * _MOST_RADII * radius or np.inf)
