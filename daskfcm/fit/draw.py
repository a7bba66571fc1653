"""A priority sample of the rows, drawn chunk by chunk."""

from dataclasses import dataclass

import numpy as np

from daskfcm.block import Block
from daskfcm.execution.layout import Place
from daskfcm.kernels.priorities import priorities_above


@dataclass(frozen=True)
class Drawn:
    """Candidate rows, with NaN for missing values."""

    rows: np.ndarray
    weights: np.ndarray
    importance: np.ndarray
    priorities: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: np.ndarray) -> "Drawn":
        return Drawn(*(column.take(index, axis=0) for column in vars(self).values()))


Pile = tuple[Drawn, ...]  # joined only when it has grown large, to save copying


class Draw:
    """Keeps the `size` rows of highest priority, and the next one, which sets their weights."""

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._seed = size, seed
        # Under this priority no row can win any more. It saves work and never changes the result.
        self._floor = 0.0

    def candidates(self, block: Block, place: Place, importance: np.ndarray) -> Pile:
        if not len(block):
            return ()
        importance = importance.astype(float, copy=False)
        at, priorities = priorities_above(self._floor, importance, place.line_starts(), self._seed)
        best = self._best(priorities)
        chosen = block[at[best]]
        weights = np.ones(len(chosen)) if chosen.weights is None else chosen.weights.astype(float)
        return (Drawn(chosen.decoded(), weights, importance[at[best]], priorities[best]),)

    def merge(self, first: Pile, second: Pile) -> Pile:
        pile = first + second
        return (self._trimmed(pile),) if sum(map(len, pile)) > 1.5 * self._size else pile

    def finish(self, pile: Pile) -> tuple[Drawn, float]:
        """The sample, weighted to stand for all rows, and the priority that a row had to beat.

        That is 0 if every row is in the sample.
        """
        drawn = self._trimmed(pile)
        if len(drawn) <= self._size:
            return drawn, 0.0
        threshold = float(drawn.priorities.min())
        drawn = drawn.take(np.flatnonzero(drawn.priorities > threshold))
        drawn.weights[:] *= np.maximum(1, threshold / drawn.importance)
        return drawn, threshold

    def _trimmed(self, pile: Pile) -> Drawn:
        columns = zip(*(vars(part).values() for part in pile), strict=True)
        joined = Drawn(*map(np.concatenate, columns))
        return joined.take(self._best(joined.priorities))

    def _best(self, priorities: np.ndarray) -> np.ndarray:
        """The positions of the priorities that can still win, in order."""
        if len(priorities) <= self._size:
            return np.arange(len(priorities))
        least = np.partition(priorities, -self._size - 1)[-self._size - 1]
        self._floor = max(self._floor, float(least) * (1 - 1e-9))
        return np.flatnonzero(priorities >= least)
