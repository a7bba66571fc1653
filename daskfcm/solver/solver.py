"""A whole fit for one number of clusters: seeds, the choice of m, and passes over the data."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from daskfcm.errors import DaskFCMError
from daskfcm.kernels.statistics import Statistics
from daskfcm.options import CommonParameters
from daskfcm.solver import constants
from daskfcm.solver.correction import Correction, forecast
from daskfcm.solver.fuzzifier import largest_safe_m
from daskfcm.solver.method import Iterate, Solution, Stopping, alternate
from daskfcm.solver.objective import HARD, Objective
from daskfcm.solver.quasi_newton import inverse
from daskfcm.solver.sample import Sample
from daskfcm.solver.search import fuzzy_swaps, hard_seeds, search_size, utilities
from daskfcm.solver.seeding import kmeans_plus_plus
from daskfcm.solver.subspace import Subspace
from daskfcm.solver.variant import Variant


class Scouted(NamedTuple):
    starts: tuple[np.ndarray, ...]
    statistics: tuple[Statistics, ...]
    remote: Sample | None = None  # stands for all the rows whose d²min is above `beyond`
    beyond: float = np.inf


class Data(Protocol):
    """All the rows. Each call is a pass over them."""

    is_sampled_whole: bool
    writes_last_pass: bool  # so that a wrong `may_be_last` is costly
    row_weight: float  # the mean

    def statistics(self, centers: np.ndarray, of: Objective, may_be_last: bool) -> Statistics:
        """`may_be_last` says that the fit may well end on these centres."""

    def scout(self, starts: tuple[np.ndarray, ...], of: Objective) -> Scouted:
        """The statistics at each set of centres, and the rows that the first fits worst."""

    def rehearsed(self, of: Objective) -> Scouted | None:
        """The same for centres from a part of the rows, if the survey has found it. No pass."""


class Solver:
    """Fits centres to the data that `sample` stands for."""

    def __init__(
        self,
        data: Data,
        sample: Sample,
        variant: Variant,
        n_clusters: int,
        given: np.ndarray | None,
        tolerance: float,
        parameters: CommonParameters,
    ) -> None:
        self.sample, self._data, self._variant, self._n_clusters = sample, data, variant, n_clusters
        self._given, self._tolerance, self._parameters = given, tolerance, parameters
        self._rng = np.random.default_rng(parameters.random_state)
        self._searches, self._n_iter = parameters.init == "auto" and given is None, 0

    def find_enough_rows(self, n_features: int) -> None:
        """Where nearly all rows are equal, the sample may lack the few that differ."""
        while (found := len(self.sample)) < self._n_clusters:
            if not self._data.is_sampled_whole:
                known = self.sample.filled[:, :n_features].astype(float)
                self._take_in(self._data.scout((known,), HARD), HARD)
                self.sample = self.sample.distinct()
            if len(self.sample) == found:
                raise DaskFCMError(
                    f"The data has only {found} distinct row{'s' * (found != 1)}, too few for "
                    f"{self._n_clusters} clusters. Ask for {found} or fewer."
                )

    def safe_m(self, below: float = np.inf) -> float:
        rows, variant = self._search_rows, Variant(self._variant.m)
        if self.sample.rows.shape[1] > self._seeds.shape[1]:
            # Further columns add to every d² alike, so centres merge sooner than on plain rows.
            variant, size = self._variant, search_size(self._n_clusters)
            rows = self.sample.coreset(size, self._seeds, self._rng, variant)
        space = Subspace(rows, self._seeds, self._rng)
        return largest_safe_m(space.rows, space.enter(self._seeds), variant, below)

    def solve(self, unfitted: Variant) -> tuple[Variant, Solution]:
        """The variant with all its constants, and its centres."""
        seeds, swaps = self._start(), self._searches and not unfitted.has_moments
        variant = unfitted.estimated(self.sample, seeds)
        if variant is not unfitted and swaps:  # seeds that miss a cluster spoil an estimate
            seeds = self._improved(variant, seeds)
            variant = unfitted.estimated(self.sample, seeds)
        start = self._best_start(variant, seeds)
        if (probe := variant.probe()) is None:
            found = self._fit(variant, start, swaps)
        else:
            plain = self._fit(Variant(variant.m), start, swaps, is_last=False)
            probed = self._data.statistics(plain.centers, probe, may_be_last=False)
            variant = variant.calibrated(plain.statistics, probed)
            found = self._fit(variant, plain.centers, swaps=False)
            found = replace(found, converged=found.converged and plain.converged)
        return variant.finished(found.centers), found

    def _fit(
        self, variant: Variant, start: np.ndarray, swaps: bool, is_last: bool = True
    ) -> Solution:
        """Run to a fixed point of all the rows. All stages share `max_iter`."""
        latest = first = self._first_iterate(variant, start, swaps)
        tolerance, propose, errors = self._tolerance, None, None
        if self._parameters.solver == "auto":
            radius = self.sample.radius(first.centers, variant)
            tolerance = self._tightened(radius)
            propose = Correction(self.sample, variant, tolerance, radius, first)
            if self._parameters.tol == "auto" and not self._data.is_sampled_whole:
                errors = np.maximum(self._standard_errors(variant, first), tolerance)
        near = tolerance if errors is None else errors.max()

        stopping = Stopping(tolerance, self.sample.rounding, errors)

        def full_pass(centers: np.ndarray) -> Statistics:
            nonlocal latest
            move = latest.step_lengths.max()
            is_near = move < near * constants.GAIN_PER_PASS[self._parameters.solver]
            if is_near and self._data.writes_last_pass:
                is_near = stopping.is_met(forecast(self.sample, variant, latest, centers))
            latest = Iterate(centers, self._data.statistics(centers, variant, is_last and is_near))
            return latest.statistics

        left = self._parameters.max_iter - self._n_iter
        found = alternate(full_pass, first, stopping, left, propose)
        self._n_iter += found.n_iter
        return replace(found, n_iter=self._n_iter)

    def _standard_errors(self, variant: Variant, at: Iterate) -> np.ndarray:
        """By how much each centre would differ in other rows like these: radius / √rows."""
        positions = variant.kernel_arguments(at.centers).positions
        rows = variant.plain_rows(self.sample)
        found, count = rows.assign(positions, "labels", "nearest"), len(positions)
        weights = rows.weights * (found.nearest <= variant.ceiling)
        squares = np.bincount(found.labels, weights * found.nearest, count)
        n_rows = at.statistics.weights.mean(axis=1) / self._data.row_weight
        return np.sqrt(squares * inverse(np.bincount(found.labels, weights, count) * n_rows))

    def _start(self) -> np.ndarray:
        if self._given is not None:
            return self._given
        if self._searches:
            return self._seeds
        return kmeans_plus_plus(self._search_rows, self._n_clusters, self._rng)

    @cached_property
    def _search_rows(self) -> Sample:
        """A few thousand rows, enough to tell a good optimum from a poor one."""
        rows = self._variant.seeding_rows(self.sample, self._n_clusters, self._rng)
        return rows.coreset(search_size(self._n_clusters), rows.origin, self._rng)

    @cached_property
    def _seeds(self) -> np.ndarray:
        return hard_seeds(self._search_rows, self._n_clusters, self._rng)

    def _best_start(self, variant: Variant, seeds: np.ndarray) -> np.ndarray:
        rows = self._search_rows if self._searches else self.sample
        starts = variant.starts(rows, seeds, self._rng)
        first = next(starts)
        if not self._searches or not (others := list(starts)):
            return first
        trials = (rows.refine(each, variant) for each in (first, *others))
        return min(trials, key=lambda trial: trial.objective).centers

    def _first_iterate(self, variant: Variant, start: np.ndarray, swaps: bool) -> Iterate:
        is_plain, is_whole = self._parameters.solver == "plain", self._data.is_sampled_whole
        if is_plain and not swaps:
            return Iterate(start, self._data.statistics(start, variant, may_be_last=False))

        starts: tuple[np.ndarray, ...] = (start,)
        if not is_plain:
            best = (
                self._improved(variant, start)
                if swaps and variant.m > constants.NEARLY_HARD
                else start
            )
            best = (self._polished if is_whole else self._roughly_converged)(variant, best)
            # Given centres compete, so that a sample that misleads cannot make them worse.
            starts = (best,) if self._given is None else (best, start)
        scouted = self._data.rehearsed(variant)
        if not (scouted and self._is_near_as_good(variant, scouted.starts[0], starts[0])):
            scouted = self._data.scout(starts, variant)
        first = min(self._take_in(scouted, variant), key=lambda each: each.objective)

        if swaps and (is_plain or self._may_hold_a_cluster(scouted.remote, first.centers, variant)):
            better = self._improved(variant, first.centers, patience=1)
            if better is not first.centers:
                better = self._roughly_converged(variant, better)
                trial = Iterate(better, self._data.statistics(better, variant, may_be_last=False))
                first = min(first, trial, key=lambda each: each.objective)
        return first

    def _improved(
        self, variant: Variant, centers: np.ndarray, patience: int = constants.PATIENCE
    ) -> np.ndarray:
        """Centres with a lower J on the sample, if swaps find any, and else the same ones."""
        if not 1 < self._n_clusters < len(self.sample):
            return centers
        rows = self.sample.coreset(search_size(self._n_clusters), centers, self._rng, variant)
        better = fuzzy_swaps(rows, centers, variant, self._rng, patience)
        if better is None:
            return centers
        # The swaps were judged on few rows, and perhaps in few directions.
        old, new = (
            self.sample.refine(x, variant, constants.CHECKING_ITERATIONS) for x in (centers, better)
        )
        is_better = new.objective < old.objective * (1 - constants.LEAST_GAIN_ON_SAMPLE)
        return new.centers if is_better else centers

    def _may_hold_a_cluster(self, remote: Sample | None, centers: np.ndarray, of: Variant) -> bool:
        """Whether the remote rows cost enough to outweigh the least useful centre."""
        if remote is None or not len(remote) or len(centers) == 1:
            return False
        usual = constants.REMOTE_RADII**2 * self.sample.radius(centers, of) ** 2
        cost = (remote.weights * np.maximum(remote.errors(centers, of) - usual, 0)).sum()
        return (
            cost > 0 and cost > constants.REMOTE_SHARE * utilities(self.sample, centers, of).min()
        )

    def _is_near_as_good(self, variant: Variant, centers: np.ndarray, best: np.ndarray) -> bool:
        """Whether the centres lie near an optimum of the sample that is as good as the `best`."""
        least, own = (self.sample.statistics(each, variant).objective for each in (best, centers))
        if own > least * (1 + constants.NEAR_AN_OPTIMUM):
            return False
        own = self.sample.statistics(self._roughly_converged(variant, centers), variant).objective
        return own < least * (1 + constants.LEAST_GAIN_ON_SAMPLE)

    def _take_in(self, found: Scouted, objective: Objective) -> list[Iterate]:
        """Give the sample the remote rows that it lacks."""
        if found.remote is not None:
            is_near = self.sample.errors(found.starts[0], objective) <= found.beyond
            if len(found.remote) or not is_near.all():
                self.sample = self.sample[is_near] + found.remote
        return [Iterate(*pair) for pair in zip(found.starts, found.statistics, strict=True)]

    def _roughly_converged(self, variant: Variant, centers: np.ndarray) -> np.ndarray:
        radius = self.sample.radius(centers, variant)
        share, most = constants.ROUGH, self.sample.affordable_iterations(len(centers))
        if not self._data.is_sampled_whole:
            share = max(share, constants.WITHIN_ERROR * self.sample.error(len(centers)))
        return self.sample.converge(centers, variant, radius * share, radius, most).centers

    def _polished(self, variant: Variant, centers: np.ndarray) -> np.ndarray:
        """On a sample that has every row: well within the tolerance, if that comes cheaply."""
        radius = self.sample.radius(centers, variant)
        converge = partial(self.sample.converge, objective=variant, radius=radius)
        tolerance = self._tightened(radius)
        centers = converge(centers, tolerance=tolerance / 2).centers
        if self.sample.rows.size * len(centers) > constants.MOST_POLISHED:
            return centers
        most = constants.POLISHING_ITERATIONS
        found = converge(centers, tolerance=tolerance * constants.POLISHED, max_iter=most)
        return converge(found.centers, tolerance=tolerance / 2).centers

    def _tightened(self, radius: float) -> float:
        return min(
            self._tolerance, self._parameters.tolerance * constants.MOST_RADII * radius or np.inf
        )
