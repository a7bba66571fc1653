"""Escaping poor optima by swapping centres, after Fritzke's breathing k-means.

Add centres where the error is large, refine, remove as many of the least useful, refine again,
and keep the change if the objective fell.
"""

import numpy as np
from scipy.sparse import csr_array

from daskfcm.block import as_dense
from daskfcm.solver import constants
from daskfcm.solver.fuzzifier import count_merged, nearest_neighbours
from daskfcm.solver.method import Iterate
from daskfcm.solver.objective import HARD, Objective
from daskfcm.solver.sample import Narrowed, Sample
from daskfcm.solver.seeding import add_centers, kmeans_plus_plus
from daskfcm.solver.subspace import Subspace, principal_components
from daskfcm.solver.variant import Variant


def search_size(n_clusters: int) -> int:
    """How many rows a search works on."""
    return max(constants.LEAST_SEARCH_ROWS, constants.SEARCH_ROWS_PER_CLUSTER * n_clusters)


def hard_seeds(sample: Sample, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Centres at a good optimum of hard k-means."""
    if (used := Narrowed(sample, sample.origin)).rows is not sample:
        return used.leave(hard_seeds(used.rows, n_clusters, rng))
    if sample.rows.shape[1] <= max(constants.MANY_FEATURES, n_clusters):
        return _breathe(sample, n_clusters, rng)
    # Noise in many features stalls the search, and c centres span at most c directions.
    projected = principal_components(sample, max(n_clusters, constants.LEAST_DIRECTIONS), rng)
    labels = projected.assign(_breathe(projected, n_clusters, rng), "labels").labels
    centers = _cluster_means(sample, labels)
    centers = add_centers(sample, centers, n_clusters - len(centers), constants.CANDIDATE_ROWS, rng)
    return sample.refine(centers, HARD).centers


def fuzzy_swaps(
    sample: Sample,
    centers: np.ndarray,
    variant: Variant,
    rng: np.random.Generator,
    patience: int,
) -> np.ndarray | None:
    """Centres with a lower fuzzy J, found by moving one at a time, if there are any.

    The fuzzy J values centres in the bulk of the data more, and remote ones less, than k-means.
    """
    space = Subspace(sample, centers, rng)
    sample = space.rows
    start: Iterate
    start = best = sample.refine(space.enter(centers), variant)
    failures = 0
    while failures < patience:
        trials = (
            1 if failures else constants.CANDIDATE_ROWS
        )  # the greediest choice first, and then others
        grown = sample.refine(
            add_centers(sample, best.centers, 1, trials, rng, variant), variant
        ).centers
        # The new centre stays, since the others may need to move before its gain shows.
        shortlist = np.argsort(utilities(sample, grown, variant)[:-1])[: constants.SHORTLIST]
        options = [np.delete(grown, k, axis=0) for k in shortlist]
        shrunk = min(options, key=lambda option: sample.statistics(option, variant).objective)
        trial = sample.refine(shrunk, variant)
        if _is_gain(trial, best, constants.LEAST_GAIN) and not count_merged(
            sample, trial.centers, variant
        ):
            best = trial
        else:
            failures += 1
    return None if best is start else space.leave(best.centers)


def _breathe(sample: Sample, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    # Seeding takes a sweep for each centre, and swaps mend what its fewer rows get wrong.
    fewer = sample.coreset(search_size(n_clusters // 4), sample.origin, rng)
    best = sample.refine(kmeans_plus_plus(fewer, n_clusters, rng), HARD)
    depth = min(
        max(constants.LEAST_SWAPPED, int(n_clusters**0.5)), n_clusters - 1, len(sample) - n_clusters
    )
    while depth > 0:
        grown = sample.refine(
            add_centers(sample, best.centers, depth, constants.CANDIDATE_ROWS, rng), HARD
        )
        trial = sample.refine(_without_least_useful(sample, grown.centers, depth), HARD)
        has_paid = _is_gain(trial, best, constants.WORTH_A_SWAP * depth)
        best = min(best, trial, key=lambda each: each.objective)
        if not has_paid:
            if sample.affordable_iterations(n_clusters) == constants.SAMPLE_ITERATIONS[0]:
                break  # a round costs too much to try again with fewer swaps
            depth = depth - 1 if depth <= constants.FEW_SWAPPED else depth // 2
    return best.centers


def _is_gain(trial: Iterate, best: Iterate, least: float) -> bool:
    return trial.objective < best.objective * (1 - least / len(best.centers))


def utilities(sample: Sample, centers: np.ndarray, variant: Objective = HARD) -> np.ndarray:
    """How much the k-means error would rise without each centre."""
    rows = sample.assign(centers, "labels", "nearest", "second")
    rise = np.minimum(rows.second, variant.ceiling) - np.minimum(rows.nearest, variant.ceiling)
    return np.bincount(rows.labels, sample.weights * rise, len(centers))


def _without_least_useful(sample: Sample, centers: np.ndarray, count: int) -> np.ndarray:
    while count:
        # Each of two centres that share a cluster looks useless until the other goes.
        neighbours, removed = nearest_neighbours(centers), list[int]()
        for k in np.argsort(utilities(sample, centers))[: (count + 1) // 2]:
            if neighbours[k] not in removed and k not in neighbours[removed]:
                removed.append(k)
        centers, count = np.delete(centers, removed, axis=0), count - len(removed)
    return centers


def _cluster_means(sample: Sample, labels: np.ndarray) -> np.ndarray:
    _, labels = np.unique(labels, return_inverse=True)
    shares = sample.weights / np.bincount(labels, sample.weights)[labels]
    averaging = csr_array((shares.astype(sample.rows.dtype), (labels, np.arange(len(labels)))))
    return as_dense(averaging @ sample.filled).astype(float)
