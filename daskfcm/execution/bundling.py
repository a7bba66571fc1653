"""Small chunks that are on the workers already, as a persisted array's are.

A task for each would swamp the scheduler, and a task for a run of them would move them. So each
worker gets one task for its share of the run.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

from dask.task_spec import DataNode, List, Task
from dask.typing import Key

from daskfcm.execution.layout import Span
from daskfcm.execution.reduction import Reduction, merge_spans

_MOST_CHUNKS, _MOST_BYTES = 64, 2**25  # of a run, whose summaries all wait to be merged


def bundled(
    leaves: dict[Span, Task],
    name: str,
    homes: Mapping[Key, str],
    work: DataNode,
    nbytes: int,
    n_chunks: int,
) -> tuple[dict[Span, Task], list[Task]]:
    """Fewer leaves, and the tasks below them. `homes` says which worker has a key."""
    most = min(_MOST_BYTES * n_chunks // max(nbytes, 1), _MOST_CHUNKS)
    if most < 2 or not homes:
        return leaves, []
    leaves, below, length = dict(leaves), [], 1 << most.bit_length() - 1
    for start in range(0, n_chunks, length):
        run, shares = (start, min(start + length, n_chunks)), defaultdict(list)
        for span in ((number, number + 1) for number in range(*run)):
            inputs = leaves[span].dependencies - {work.key} if span in leaves else ()
            shares[homes.get(min(inputs, key=str)) if inputs else None].append(span)
        if None in shares or 2 * len(shares) > run[1] - start:
            continue
        spans = [*chain(*shares.values())]
        tasks = [
            Task((name, *run, index), list, List(*(leaves.pop(span) for span in share)))
            for index, share in enumerate(shares.values())
        ]
        merge = partial(_merged, run, spans)
        leaves[run] = Task((name, *run), merge, work.ref(), *(task.ref() for task in tasks))
        below += tasks
    return leaves, below


def _merged(run: Span, spans: list[Span], reduction: Reduction[Any], *shares: list[Any]) -> Any:
    return merge_spans(reduction, run, dict(zip(spans, chain(*shares), strict=True)))
