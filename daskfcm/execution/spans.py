"""Cutting a pass into tasks. Each takes a run of chunks that is a subtree of the merge order."""

from daskfcm.execution.layout import Span

_MOST_TASK_BYTES = 2**29  # keeps progress moving and retries cheap
_MOST_TASKS_FOR_BYTES = 2048  # the scheduler spends a millisecond or two on each
_TAPER = 4


def cut(n_chunks: int, nbytes: int, threads: int, tasks_per_thread: int) -> list[Span]:
    """The last run of each thread is cut finer, so that all finish at nearly the same time."""
    tasks = max(threads * tasks_per_thread, min(nbytes // _MOST_TASK_BYTES, _MOST_TASKS_FOR_BYTES))
    length = 1 << (max(n_chunks // tasks, 1).bit_length() - 1)
    tail = max(n_chunks // length - threads, 0) * length
    starts = [*range(0, tail, length), *range(tail, n_chunks, max(length // _TAPER, 1))]
    return list(zip(starts, [*starts[1:], n_chunks], strict=True))
