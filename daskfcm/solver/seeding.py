"""Greedy k-means++ (Arthur and Vassilvitskii)."""

import numpy as np

from daskfcm.solver.sample import Sample


def kmeans_plus_plus(sample: Sample, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    first = sample.filled[_draw(sample.weights, 1, rng)].astype(float)
    return add_centers(sample, first, n_clusters - 1, 2 + int(np.log(n_clusters)), rng)


def add_centers(
    sample: Sample, centers: np.ndarray, count: int, trials: int, rng: np.random.Generator
) -> np.ndarray:
    """Add `count` rows as centres, each the best of `trials` drawn with probability ∝ w·d²."""
    errors = sample.errors(centers)
    added = []
    for _ in range(count):
        candidates = sample.filled[_draw(sample.weights * errors, trials, rng)]
        reduced = np.minimum(sample.assign(candidates, "distances").distances, errors[:, None])
        best = np.einsum("i,ik->k", sample.weights, reduced).argmin()
        errors = reduced[:, best]
        added.append(candidates[best])
    return np.vstack([centers, *added])


def _draw(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    cumulative = np.cumsum(shares)
    return np.searchsorted(cumulative, (1 - rng.random(count)) * cumulative[-1])
