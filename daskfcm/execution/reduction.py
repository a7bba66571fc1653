"""Adding up chunks' summaries in an order that depends on the chunks alone.

Summaries merge along one fixed binary tree over the chunk numbers. Every task computes a whole
subtree, so the result has the same bits however the tree is cut into tasks.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from daskfcm.execution.layout import Chunk

Summary = TypeVar("Summary")


class Reduction(ABC, Generic[Summary]):
    """One pass's work. It travels to each worker once."""

    @abstractmethod
    def summarise(self, chunk: Chunk) -> Summary: ...

    def merge(self, first: Any, second: Any) -> Summary:
        return first + second


def reduce_chunks(reduction: Reduction[Summary], chunks: Iterable[Chunk]) -> Summary:
    return _fold(reduction, map(reduction.summarise, chunks))


def merge_summaries(reduction: Reduction[Summary], *summaries: Summary) -> Summary:
    return _fold(reduction, summaries)


def _fold(reduction: Reduction[Summary], summaries: Iterable[Summary]) -> Summary:
    subtrees: list[Summary] = []  # one for each 1 in the binary count so far
    for count, summary in enumerate(summaries, 1):
        while count % 2 == 0:
            summary = reduction.merge(subtrees.pop(), summary)
            count //= 2
        subtrees.append(summary)
    summary = subtrees.pop()
    while subtrees:
        summary = reduction.merge(subtrees.pop(), summary)
    return summary
