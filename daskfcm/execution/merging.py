"""The tasks that merge a pass's summaries on the workers."""

from collections.abc import Container
from functools import partial
from itertools import chain
from typing import Any

from dask.task_spec import DataNode, Task

from daskfcm.execution.layout import Span
from daskfcm.execution.reduction import Reduction, halves, merge_spans

_MOST_CHUNKS_MERGED_AT_ONCE = 8


def merge_tasks(span: Span, leaves: dict[Span, Task], work: DataNode, token: str) -> list[Task]:
    """The last gives the whole span's summary."""
    if span in leaves:
        return []
    parts = _merged_at_once(span, leaves)
    below = {part: merge_tasks(part, leaves, work, token) for part in parts}
    refs = [(tasks[-1] if tasks else leaves[part]).ref() for part, tasks in below.items()]
    merge = Task((f"merge-{token}", *span), partial(_merged, span, parts), work.ref(), *refs)
    return [*chain(*below.values()), merge]


def _merged_at_once(span: Span, leaves: Container[Span]) -> list[Span]:
    """Up to four subtrees, or all the leaves of a short one, whose summaries are small."""

    def is_short(span: Span) -> bool:
        return span[1] - span[0] <= _MOST_CHUNKS_MERGED_AT_ONCE

    def split(part: Span, depth: int) -> list[Span]:
        if part in leaves or (not is_short(span) and (depth == 2 or is_short(part))):
            return [part]
        return [each for half in halves(part) for each in split(half, depth + 1)]

    return split(span, 0)


def _merged[Summary](
    span: Span, parts: list[Span], reduction: Reduction[Summary], *summaries: Any
) -> Summary:
    return merge_spans(reduction, span, dict(zip(parts, summaries, strict=True)))
