"""The few rows that a fit is judged on: about as many from each cluster, however small it is."""

from dataclasses import dataclass

import numpy as np

from daskfcm.block import Block, form_of, rows_at
from daskfcm.fit.model import Model
from daskfcm.fit.sampling import SampledRows
from daskfcm.fit.trust.rounding import steps_of, unrounded

_ROWS_PER_CLUSTER, _LEAST_ROWS = 128, 1536
_MANY_CLUSTERS, _ROWS_OF_MANY = 128, 16
_MOST_DISTANCES = 2**24
_FEW_FEATURES = 8  # with more, rounded values do not line up along a border
# Leaving a row out of its own centre raises its d² by twice its share of the cluster. The other
# rows also chose their clusters to suit it, which counts as much again.
_OPTIMISM = 4


@dataclass(frozen=True)
class Witnesses:
    block: Block  # weighted to stand for all the rows
    labels: np.ndarray
    distances: np.ndarray  # d², rows × clusters, as a row that the fit never saw would have them
    unit: float  # their unit of length, in the model's metric

    @property
    def sizes(self) -> np.ndarray:
        """How many of them each cluster has."""
        return np.bincount(self.labels[self.labels >= 0], minlength=self.distances.shape[1])

    @classmethod
    def of(cls, model: Model, sample: SampledRows, total_weight: float) -> Witnesses:
        """`total_weight` is above the sample's if the centres rest on earlier rows too."""
        n_clusters, n_features = model.centers.shape
        labels = model.assign(Block(sample.rows), ["labels"]).labels
        strata = np.where(labels < 0, n_clusters, labels)  # noise rows have one to themselves
        totals = np.bincount(strata, sample.weights)
        thresholds = totals / _rows_per_cluster(n_clusters)
        kept = np.flatnonzero(sample.priorities > thresholds[strata])
        rows, strata = rows_at(sample.rows, kept), strata[kept]
        if n_features <= _FEW_FEATURES and form_of(rows) == "dense":
            rows = unrounded(rows, steps_of(rows), np.random.default_rng(0))
        block = Block(rows, np.maximum(sample.weights[kept], thresholds[strata]))

        found = model.assign(block, ["labels", "distances"])
        labels, distances = found.labels, found.distances
        shares = sample.importance[kept] / totals[strata] * (totals.sum() / total_weight)
        own = np.flatnonzero(labels >= 0)
        optimism = _OPTIMISM + n_features * model.variant.has_moments  # a shape bends to a row too
        if model.variant.is_direction_only:  # a centre is a short mean, stretched to unit length
            optimism /= max(1 - distances[own, labels[own]].mean() / 2, 1e-3)
        distances[own, labels[own]] *= 1 + optimism * shares[own]
        return cls(block, labels, distances, model.placed(block.values.dtype).unit)


def _rows_per_cluster(n_clusters: int) -> float:
    """Every row is measured against every centre, so many clusters get fewer each."""
    usual = max(_ROWS_PER_CLUSTER, _LEAST_ROWS / n_clusters)
    fewer = max(usual * min(_MANY_CLUSTERS / n_clusters, 1) ** 2, _ROWS_OF_MANY)
    return min(fewer, _MOST_DISTANCES / n_clusters**2)
