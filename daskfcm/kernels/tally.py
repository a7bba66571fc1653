"""Each hard cluster's size, mean and variance."""

from typing import NamedTuple

import numpy as np

from daskfcm.kernels.jit import step
from daskfcm.kernels.simd.microtiles import GROUP
from daskfcm.kernels.simd.single_rows import add_features, load_across, load_features
from daskfcm.kernels.tile import WEIGHT, Tile, presence_line

_FEATURES_AT_ONCE = 32  # whose lines stay in the nearest cache


class Tally(NamedTuple):
    """Sums over the rows that have each label, about that label's centre."""

    sizes: np.ndarray
    weights: np.ndarray  # clusters × 1, or per feature if rows may be partial
    offsets: np.ndarray  # Σ w·(x − v)
    squares: np.ndarray  # Σ w·(x − v)²

    @classmethod
    def empty(cls, n_clusters: int, n_features: int, partial: bool) -> Tally:
        widths = (n_features if partial else 1, n_features, n_features)
        return cls(np.zeros(n_clusters, np.int64), *(np.zeros((n_clusters, n)) for n in widths))

    def plus(self, other: Tally) -> Tally:
        return Tally(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def rescaled(self, factor: float) -> Tally:
        return self._replace(offsets=self.offsets * factor, squares=self.squares * factor**2)

    def cut_to(self, n_features: int) -> Tally:
        return Tally(self.sizes, *(part[:, :n_features] for part in self[1:]))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's mean less its centre, and its variance. NaN where it has no rows."""
        with np.errstate(invalid="ignore"):
            shift = self.offsets / self.weights
            return shift, np.maximum(self.squares / self.weights - shift**2, 0)


@step
def add_to_tally(
    tally: Tally, tile: Tile, centers: np.ndarray, labels: np.ndarray, partial: bool
) -> None:
    """The tally and the float64 centres have whole groups of features."""
    weights = tile.rows[0, WEIGHT]
    for first in range(0, centers.shape[1], _FEATURES_AT_ONCE):
        last = min(first + _FEATURES_AT_ONCE, centers.shape[1])
        for i in range(len(labels)):
            k, weight = int(labels[i]), np.float64(weights[i])
            if k < 0:
                continue
            if first == 0:
                tally.sizes[k] += 1
                if not partial:
                    tally.weights[k, 0] += weight
            for group in range(first // GROUP, last // GROUP):
                j = group * GROUP
                offset = load_across(tile.features, j, i) - load_features(centers, k, j)
                weighted = weight * offset
                if partial:
                    present = load_across(tile.features, presence_line(tile, j), i)
                    add_features(tally.weights, k, j, weight * present)
                    weighted = weighted * present
                add_features(tally.offsets, k, j, weighted)
                add_features(tally.squares, k, j, weighted * offset)
