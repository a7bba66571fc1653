"""A priority sample of the rows, drawn chunk by chunk."""

from dataclasses import dataclass

import numpy as np

from daskfcm.block import Block, form_of, stacked
from daskfcm.execution.layout import Place
from daskfcm.kernels.algebra import entered
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.priorities import priorities_above, priority_threshold, stands_for
from daskfcm.solver.sample import Sample

_MOST_PARTS = 64
_SAMPLE_VALUES = 2**23


def sample_size(n_rows: int, values_per_row: int, n_clusters: int) -> int:
    """A larger sample costs more to iterate on, and saves passes. Wide rows bound it in bytes."""
    enough = 512 * n_clusters
    wanted = max(min(max(n_rows // 32, 16 * enough, 2**16), 2**18), enough)
    most = _SAMPLE_VALUES // values_per_row
    # Correcting a large part of the rows takes longer than fitting the whole, or a smaller part.
    if n_rows <= min(2 * wanted, most):
        wanted = max(wanted, n_rows)
    else:
        wanted = min(wanted, max(n_rows // 4, enough))
    # With few rows for each cluster a sample is a poor guide, which costs tens of passes.
    stretched = min(enough, n_rows // 16, 2 * most)
    return max(min(wanted, most), stretched, 8 * n_clusters)


@dataclass(frozen=True)
class SampledRows:
    """Candidate rows, with NaN for missing values."""

    rows: np.ndarray
    weights: np.ndarray
    importance: np.ndarray
    priorities: np.ndarray

    def __len__(self) -> int:
        return len(self.weights)

    def in_frame(self, frame: Frame) -> Sample:
        return Sample(entered(self.rows, frame), self.weights, frame.partial)


Candidates = tuple[SampledRows, ...]  # joined only when it has grown large, to save copying


class PrioritySampler:
    """Keeps the `size` rows of highest priority, and the next one, which sets their weights."""

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._seed = size, seed
        # Under this priority no row can win any more. It saves work and never changes the result.
        self._floor = 0.0
        self._seen: tuple[np.ndarray, ...] = ()  # the highest priorities that this process met

    def candidates(self, block: Block, place: Place, importance: np.ndarray) -> Candidates:
        if not len(block):
            return ()
        importance = importance.astype(float, copy=False)
        at, priorities = priorities_above(self._floor, importance, place.line_starts(), self._seed)
        if len(at) > 2 * self._size:
            best = priorities >= priority_threshold(priorities, self._size)
            at, priorities = at[best], priorities[best]
        self._raise_floor(priorities)
        can_win = np.flatnonzero(priorities > self._floor)
        at, priorities = at[can_win], priorities[can_win]
        chosen = block[at]
        weights = np.ones(len(at)) if chosen.weights is None else chosen.weights.astype(float)
        return (SampledRows(chosen.decoded(copy=False), weights, importance[at], priorities),)

    def merge(self, first: Candidates, second: Candidates) -> Candidates:
        candidates = first + second
        if sum(map(len, candidates)) <= 2 * self._size and len(candidates) <= _MOST_PARTS:
            return candidates
        return (_above(candidates, np.nextafter(self._threshold(candidates), 0)),)

    def finish(self, candidates: Candidates) -> tuple[SampledRows, float]:
        """The sample, weighted to stand for all rows, and the priority that a row had to beat.

        That is 0 if every row is in the sample.
        """
        threshold = self._threshold(candidates)
        drawn = _above(candidates, threshold)
        drawn.weights[:] *= stands_for(drawn.importance, threshold)
        return drawn, threshold

    def _threshold(self, candidates: Candidates) -> float:
        return priority_threshold(np.concatenate([x.priorities for x in candidates]), self._size)

    def _raise_floor(self, priorities: np.ndarray) -> None:
        """Threads that race here lose some priorities, which only leaves the floor lower."""
        seen = self._seen = (*self._seen, priorities)
        if sum(map(len, seen)) > 1.25 * self._size or len(seen) > _MOST_PARTS:
            # Distinct ones, since a task that is run again brings the same.
            self._seen = (best,) = (np.unique(np.concatenate(seen))[-self._size - 1 :],)
            if len(best) > self._size:
                self._floor = max(self._floor, float(np.nextafter(best[0], 0)))


def _above(candidates: Candidates, threshold: float) -> SampledRows:
    """The rows with a higher priority, each copied once."""
    kept = [np.flatnonzero(part.priorities > threshold) for part in candidates]
    fields = zip(*(vars(part).values() for part in candidates), strict=True)
    return SampledRows(*(_gathered(parts, kept) for parts in fields))


def _gathered(parts: tuple[np.ndarray, ...], kept: list[np.ndarray]) -> np.ndarray:
    if form_of(parts[0]) == "sparse":
        return stacked([part[index] for part, index in zip(parts, kept, strict=True)])
    ends = np.cumsum([len(index) for index in kept])
    joined = np.empty((ends[-1], *parts[0].shape[1:]), np.result_type(*{p.dtype for p in parts}))
    for part, index, into in zip(parts, kept, np.split(joined, ends[:-1]), strict=True):
        part.astype(joined.dtype, copy=False).take(index, axis=0, out=into, mode="clip")
    return joined
