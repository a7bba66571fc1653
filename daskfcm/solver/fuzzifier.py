"""Choosing m. With many features, m = 2 pulls the centres together, onto the mean."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from daskfcm.solver import constants
from daskfcm.solver.constants import CLEARLY_APART, LADDER, MERGED
from daskfcm.solver.method import Iterate, updated_centers
from daskfcm.solver.objective import HARD
from daskfcm.solver.sample import Sample
from daskfcm.solver.subspace import serial_blas
from daskfcm.solver.variant import Variant

_CENTERS_AT_ONCE = 1024


def count_merged(
    sample: Sample, centers: np.ndarray, variant: Variant, least: float = MERGED
) -> int:
    if variant.has_moments:
        return 0  # clusters that cross share a position, and still differ
    rows = variant.plain_rows(sample)
    if variant.ceiling < np.inf:
        rows = rows[rows.errors(centers) <= variant.ceiling]
    return int(_merged(rows, centers, least).sum()) if len(rows) else 0


def _merged(sample: Sample, centers: np.ndarray, least: float) -> np.ndarray:
    """Which centres have merged with a neighbour.

    Each centre has a mean: that of the rows nearest to it. Two centres have merged if their
    distance is under `least` times the distance between their means.
    """
    if len(centers) == 1:
        return np.zeros(1, bool)
    neighbours = nearest_neighbours(centers)
    hard = sample.statistics(centers, HARD)
    means = updated_centers(Iterate(centers, hard))
    apart = np.linalg.norm(centers - centers[neighbours], axis=1)
    # Of centres that all but coincide, one takes every row, and the others have no mean.
    has_rows = np.asarray(hard.weights.any(axis=1))
    radius = (hard.objective / sample.total_weight) ** 0.5
    expected = np.linalg.norm(means - means[neighbours], axis=1)
    return apart <= least * np.where(has_rows & has_rows[neighbours], expected, radius)


def largest_safe_m(sample: Sample, seeds: np.ndarray, variant: Variant, below: float) -> float:
    """The first m of the ladder, under `below`, at which centres started at `seeds` stay apart."""
    radius = sample.radius(seeds)
    tolerance = radius * max(
        constants.TRIAL_TOLERANCE, constants.TRIAL_WITHIN_ERROR * sample.error(len(seeds))
    )

    most = sample.affordable_iterations(len(seeds))

    def stay_apart(m: float) -> bool:
        trial, centers = replace(variant, m=m), seeds
        for n_iter in constants.MERGING_ITERATIONS:
            found = sample.converge(centers, trial, tolerance, radius, n_iter)
            if count_merged(sample, centers := found.updated, trial):
                return False
        centers = sample.converge(centers, trial, tolerance, radius, most).centers
        return not count_merged(sample, centers, trial, MERGED if m == LADDER[0] else CLEARLY_APART)

    def outlast_an_update(m: float) -> bool:
        trial = replace(variant, m=m)
        centers = sample.converge(seeds, trial, tolerance, radius, max_iter=0).updated
        return not count_merged(sample, centers, trial, constants.APART_AFTER_AN_UPDATE)

    rungs = [m for m in LADDER[:-1] if m < below]
    if rungs and stay_apart(rungs[0]):
        return rungs[0]
    # The larger m is, the further one update pulls them together, so bisection can skip rungs.
    first = bisect_left(rungs, True, lo=1, key=outlast_an_update)
    return next(filter(stay_apart, rungs[first:]), LADDER[-1])


def nearest_neighbours(centers: np.ndarray) -> np.ndarray:
    """For each centre, the nearest other one."""
    centers = np.asarray(centers, float)
    lengths, found = np.einsum("kj,kj->k", centers, centers), []
    for first in range(0, len(centers), _CENTERS_AT_ONCE):
        with serial_blas():
            distances = lengths - 2 * centers[first : first + _CENTERS_AT_ONCE] @ centers.T
        np.fill_diagonal(distances[:, first:], np.inf)
        found.append(distances.argmin(axis=1))
    return np.concatenate(found)
