"""Adding up chunks' summaries in an order that depends on the chunks alone.

Summaries merge along one fixed binary tree over the chunk numbers. Every task computes a whole
subtree, so the result has the same bits however the tree is cut into tasks.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from daskfcm.execution.allocator import reusing_memory
from daskfcm.execution.layout import Chunk, Place, Span


class Reduction[Summary](ABC):
    """One pass's work. It travels to each worker once."""

    prepare: Any  # a function from a block to the one that `summarise` gets, or None

    @abstractmethod
    def summarise(self, chunk: Chunk) -> Summary: ...

    def merge(self, first: Any, second: Any) -> Summary:
        return first + second


class Storing[Summary](Reduction[Summary]):
    """Work that also stores something for each chunk."""

    @abstractmethod
    def is_intact(self, place: Place) -> bool:
        """Whether all that an earlier run stored for this chunk is still there."""


def reduce_chunks[Summary](reduction: Reduction[Summary], chunks: Iterable[Chunk]) -> Summary:
    subtrees: list[Summary] = []  # one for each 1 in the binary count so far
    prepare = getattr(reduction, "prepare", None)
    for count, chunk in enumerate(reusing_memory(chunks), 1):
        summary = reduction.summarise(
            Chunk(chunk.place, prepare(chunk.block)) if prepare else chunk
        )
        del chunk  # before the next is read
        while count % 2 == 0:
            summary = reduction.merge(subtrees.pop(), summary)
            count //= 2
        subtrees.append(summary)
    summary = subtrees.pop()
    while subtrees:
        summary = reduction.merge(subtrees.pop(), summary)
    return summary


def merge_spans[Summary](
    reduction: Reduction[Summary], span: Span, done: Mapping[Span, Any]
) -> Summary:
    """The summary of a subtree, from those of subtrees of any sizes that cover it."""
    if span in done:
        return done[span]
    return reduction.merge(*(merge_spans(reduction, half, done) for half in halves(span)))


def spans_left(span: Span, done: Iterable[Span]) -> Iterator[Span]:
    """The largest subtrees of `span` that share no chunk with those that are done."""
    start, stop = span
    overlapping = [other for other in done if other[0] < stop and start < other[1]]
    if not overlapping:
        yield span
    elif not any(first <= start and stop <= last for first, last in overlapping):
        for half in halves(span):
            yield from spans_left(half, overlapping)


def halves(span: Span) -> tuple[Span, Span]:
    start, stop = span
    middle = start + (1 << (stop - start - 1).bit_length() - 1)
    return (start, middle), (middle, stop)
