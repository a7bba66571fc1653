"""What a model remembers of its rows, so that it can take in more: many small groups' moments."""

from dataclasses import dataclass

import numpy as np

from daskfcm.kernels.frame import Frame
from daskfcm.kernels.moments import Moments
from daskfcm.solver.method import Iterate, updated_centers
from daskfcm.solver.objective import HARD, Objective
from daskfcm.solver.sample import Sample

# Groups for each cluster. Most fits are never updated, and should stay quick and small. Over many
# updates, though, the errors of coarse groups add up.
AFTER_A_FIT, AFTER_AN_UPDATE = 16, 128
_MOST_GROUPS, _MOST_VALUES = 1024, 2**15  # with many features, finer groups are no tighter
_ROWS_PER_GROUP = 32  # on which the groups are found
_LEAST_ROWS = 5  # so that no group gives away a row
_ITERATIONS = 3
_STAND_INS = 16  # for each group
_SHIFTS = 10


@dataclass(frozen=True)
class Microclusters:
    """In the input's units."""

    weights: np.ndarray
    means: np.ndarray  # groups × features
    variances: np.ndarray

    @classmethod
    def of(
        cls, sample: Sample, centers: np.ndarray, frame: Frame, per_cluster: int
    ) -> Microclusters:
        """By a few steps of k-means from random rows. `centers` are in the frame."""
        rng, (n_clusters, n_features) = np.random.default_rng(0), centers.shape
        count = min(per_cluster * n_clusters, _MOST_GROUPS, _MOST_VALUES // n_features)
        count = max(min(count, len(sample) // (3 * _LEAST_ROWS)) - n_clusters, 0)
        rows = sample.coreset(_ROWS_PER_GROUP * (count + n_clusters), centers, rng)
        means = np.vstack([centers, rows.as_centers(rng.choice(len(rows), count, replace=False))])
        for _ in range(_ITERATIONS):
            means = updated_centers(Iterate(means, rows.statistics(means, HARD)))
        # A cluster of a few remote rows stays a group. Its centre tells as much of them already.
        is_small = rows.tally(centers).sizes < 3 * _LEAST_ROWS
        means = np.vstack([means[rows.tally(means).sizes >= _LEAST_ROWS], centers[is_small]])
        means = means if len(means) else centers
        tally = rows.tally(means)
        (shifts, variances), weights = tally.moments(), tally.weights.max(axis=1)
        is_used = weights > 0
        return cls(
            weights[is_used] * (sample.total_weight / weights.sum()),
            frame.leave(means + np.nan_to_num(shifts))[is_used],
            (np.nan_to_num(variances) / frame.scale.astype(float) ** 2)[is_used],
        )

    def moments(self) -> Moments:
        """They count no row, since what is missing is judged among the new rows alone."""
        total, mean = self.weights.sum(), np.average(self.means, axis=0, weights=self.weights)
        squares = np.einsum("g,gj->j", self.weights, self.variances + (self.means - mean) ** 2)
        return Moments(np.full_like(mean, total), mean, squares, np.zeros_like(mean), 0, 0, total)

    def stand_ins(self, frame: Frame, centers: np.ndarray, objective: Objective) -> Sample:
        """Made-up rows with the groups' moments, and with the real rows' optimum, `centers`."""
        n_groups, n_features = self.means.shape
        normal = np.random.default_rng(0).standard_normal((n_groups, _STAND_INS // 2, n_features))
        normal /= np.sqrt((normal**2).mean(axis=1, keepdims=True))
        offsets = np.hstack([normal, -normal]) * np.sqrt(self.variances)[:, None]
        rows = frame.enter((self.means[:, None] + offsets).reshape(-1, n_features))
        weights = np.repeat(self.weights / _STAND_INS, _STAND_INS)
        sample = Sample(rows.astype(frame.dtype), weights, frame.partial)
        labels = sample.assign(centers, "labels").labels
        for _ in range(_SHIFTS):
            pulled_to = updated_centers(Iterate(centers, sample.statistics(centers, objective)))
            rows += (centers - pulled_to)[labels]
            sample = Sample(rows.astype(frame.dtype), weights, frame.partial)
        return sample
