"""Sources and a runner together: the data as something that passes can be made over."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any
from uuid import uuid4

from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from daskfcm.block import Block
from daskfcm.execution.layout import Chunk, Layout, Place
from daskfcm.execution.progress import Progress
from daskfcm.execution.reduction import Reduction, Summary, merge_summaries, reduce_chunks
from daskfcm.execution.runners import Runner
from daskfcm.sources.base import Chunks, Graph, Source

_TASKS_PER_THREAD = 4
_MOST_TASK_BYTES = 2**29  # keeps progress moving and retries cheap
_FAN_IN = 16  # a power of two, so that each merge is a subtree
_MOST_HELD_PER_THREAD = 2**26


class Dataset:
    """A task reads and reduces a run of chunks, and the tasks' summaries merge on the workers."""

    def __init__(
        self,
        sources: Sequence[Source],
        runner: Runner,
        progress: Progress | None = None,
        chunks: Sequence[Chunks] | None = None,
    ) -> None:
        self.sources, self.runner, self.progress = sources, runner, progress or Progress()
        self.layout = Layout(sources, chunks)
        self.n_rows = sum(source.n_rows for source in sources)
        self.nbytes = sum(source.nbytes for source in sources)
        self.n_passes = 0
        self._threads, self._memory = runner.resources()
        # Each run is an expression, in terms of the graph, for an iterable of chunks.
        self._graph, self._runs = self._plan()

    def reduce(self, reduction: Reduction[Summary], label: str) -> Summary:
        """Make one pass."""
        token = uuid4().hex  # a key that came again would be given the last pass's value
        work = DataNode(f"reduction-{token}", reduction)
        level = [
            Task((f"reduce-{token}", i), reduce_chunks, work.ref(), run)
            for i, run in enumerate(self._runs)
        ]
        leaves, nodes = [task.key for task in level], [work, *level]
        while len(level) > 1:
            level = [
                Task((f"merge-{token}", len(nodes), i), merge_summaries, work.ref(), *refs)
                for i, refs in enumerate(_batched([task.ref() for task in level], _FAN_IN))
            ]
            nodes += level

        done = count(1)
        self.n_passes += 1
        self.progress.start(label)
        return self.runner.compute(
            self._graph | {node.key: node for node in nodes},
            level[0].key,
            leaves,
            tick=lambda: self.progress.advance(next(done) / len(leaves)),
        )

    def hold_if_small(self) -> None:
        """Keep the chunks in memory between passes if they fit with ease.

        Otherwise each pass reads them again, which is faster than spilling.
        """
        room = min(self._memory // 8, self._threads * _MOST_HELD_PER_THREAD)
        if self.nbytes <= room and all(source.residence == "storage" for source in self.sources):
            name = f"hold-{uuid4().hex}"
            tasks = [Task((name, i), list, run) for i, run in enumerate(self._runs)]
            keys = [task.key for task in tasks]
            self._graph = self.runner.hold(self._graph | dict(zip(keys, tasks, strict=True)), keys)
            self._runs = [TaskRef(key) for key in keys]

    def rechunked(self, chunks: Sequence[Chunks]) -> "Dataset":
        if list(chunks) == self.layout.chunks:
            return self
        return Dataset(self.sources, self.runner, self.progress, chunks)

    def _plan(self) -> tuple[Graph, list[Any]]:
        layout, token = self.layout, uuid4().hex
        if computed := self.sources[0].graph():
            graph, keys = computed
            return graph, [
                Task(None, _as_run, layout.place(i), TaskRef(key)) for i, key in enumerate(keys)
            ]

        length = self._run_length()
        spans = [(i, min(i + length, len(layout))) for i in range(0, len(layout), length)]
        if self.runner.is_remote and any(source.residence == "memory" for source in self.sources):
            held: dict[Key, Any] = {
                f"rows-{token}-{start}": list(layout.read(start, stop)) for start, stop in spans
            }
            return self.runner.send(held), [TaskRef(key) for key in held]
        node = DataNode(f"layout-{token}", layout)
        return {node.key: node}, [Task(None, Layout.read, node.ref(), *span) for span in spans]

    def _run_length(self) -> int:
        """A power of two, so that each run is a subtree."""
        tasks = max(self._threads * _TASKS_PER_THREAD, self.nbytes // _MOST_TASK_BYTES)
        return 1 << (max(len(self.layout) // tasks, 1).bit_length() - 1)


def _as_run(place: Place, block: Block) -> Iterable[Chunk]:
    return [Chunk(place, block)]


def _batched(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
