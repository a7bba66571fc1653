"""Each hard cluster's size, mean and variance."""

from typing import NamedTuple

import numpy as np

from daskfcm.kernels.jit import step
from daskfcm.kernels.tile import WEIGHT, Tile, presence_line


class Tally(NamedTuple):
    """Sums over the rows that have each label, about that label's centre."""

    sizes: np.ndarray
    weights: np.ndarray  # clusters × 1, or per feature if rows may be partial
    offsets: np.ndarray  # Σ w·(x − v)
    squares: np.ndarray  # Σ w·(x − v)²

    @classmethod
    def empty(cls, n_clusters: int, n_features: int, partial: bool) -> "Tally":
        widths = (n_features if partial else 1, n_features, n_features)
        return cls(np.zeros(n_clusters, np.int64), *(np.zeros((n_clusters, n)) for n in widths))

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def rescaled(self, factor: float) -> "Tally":
        return self._replace(offsets=self.offsets * factor, squares=self.squares * factor**2)

    def reordered(self, features: list[int]) -> "Tally":
        weights = self.weights[:, features] if self.weights.shape[1] > 1 else self.weights
        return Tally(self.sizes, weights, self.offsets[:, features], self.squares[:, features])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's mean less its centre, and its variance. NaN where it has no rows."""
        with np.errstate(invalid="ignore"):
            shift = self.offsets / self.weights
            return shift, np.maximum(self.squares / self.weights - shift**2, 0)


@step
def add_to_tally(
    tally: Tally, tile: Tile, centers: np.ndarray, labels: np.ndarray, partial: bool
) -> None:
    for i in range(len(labels)):
        k = int(labels[i])
        if k < 0:
            continue
        weight = row_weight = np.float64(tile.rows[0, WEIGHT, i])
        tally.sizes[k] += 1
        if not partial:
            tally.weights[k, 0] += weight
        for j in range(centers.shape[1]):
            if partial:
                weight = row_weight * tile.features[0, presence_line(tile, j), i]
                tally.weights[k, j] += weight
            offset = np.float64(tile.features[0, j, i]) - centers[k, j]
            tally.offsets[k, j] += weight * offset
            tally.squares[k, j] += weight * offset * offset
