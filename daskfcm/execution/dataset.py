"""Sources and a runner together: the data as something that passes can be made over."""

import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import prod
from typing import Any
from uuid import uuid4

from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from daskfcm.errors import DaskFCMError, logger
from daskfcm.execution.bundling import bundled
from daskfcm.execution.cache import Cache
from daskfcm.execution.checkpoint.journal import Journal
from daskfcm.execution.computed import Computed, Runs
from daskfcm.execution.layout import Layout, Span
from daskfcm.execution.merging import merge_tasks
from daskfcm.execution.progress import Progress
from daskfcm.execution.reduction import (
    Reduction,
    Storing,
    merge_spans,
    reduce_chunks,
    spans_left,
)
from daskfcm.execution.runners import DeadlyTask, Runner, Work, WorkLost
from daskfcm.execution.spans import cut
from daskfcm.sources.base import Chunks, Graph, Source

_MOST_HELD_PER_THREAD = 2**26
_LARGE_BYTES = 2**28
_MOST_RESENDS = 10


def room_to_hold(threads: int, memory: int) -> int:
    """The size of the largest input that workers with these resources keep between passes."""
    return min(memory // 8, threads * _MOST_HELD_PER_THREAD)


class Dataset:
    """A task reads and reduces a run of chunks, and the tasks' summaries merge on the workers."""

    def __init__(
        self,
        sources: Sequence[Source],
        runner: Runner,
        progress: Progress | None = None,
        chunks: Sequence[Chunks] | None = None,
        journal: Journal | None = None,
        cache: Cache | None = None,
    ) -> None:
        self.sources, self.runner, self.progress = sources, runner, progress or Progress()
        self.layout, self.journal = Layout(sources, chunks, cache), journal
        self.n_rows = sum(source.n_rows for source in sources)
        self.nbytes = sum(source.nbytes for source in sources)
        self.n_passes = 0
        self.is_in_pass = False
        computed = sources[0].graph()
        self._computed = computed and Computed(*computed, self.layout)
        self._held = None if computed else self._sent()

    def reduce[Summary](
        self, reduction: Reduction[Summary], label: str, by_task: bool = False
    ) -> Summary:
        """Make one pass, or what the journal lacks of it. It can keep small summaries `by_task`."""
        self.n_passes += 1
        self.is_in_pass, started = True, time.perf_counter()
        whole = (0, len(self.layout))
        done = self.journal.begin(self.layout.chunks, reduction) if self.journal else {}
        for resends in range(_MOST_RESENDS + 1):
            try:
                if done and isinstance(reduction, Storing):
                    done = self._intact(reduction, done)
                    if self.journal and any(spans_left(whole, done)):
                        self.journal.forget_later()  # a later pass may have stored other values
                if any(spans_left(whole, done)):
                    self._complete(reduction, done, label, by_task and bool(self.journal))
                break
            except DeadlyTask as error:
                raise self._blamed(*error.args) from error
            except WorkLost:
                if resends == _MOST_RESENDS or not (sent := self._sent()):
                    raise
                logger.info("A worker was lost with its rows, so they are sent again")
                self._held = sent
        self.is_in_pass = False
        seconds = time.perf_counter() - started
        logger.debug("%s: %d chunks in %.3f s", label, len(self.layout), seconds)
        return merge_spans(reduction, whole, done)

    def hold_if_small(self) -> None:
        """Keep the chunks in memory between passes if they fit with ease.

        Otherwise each pass reads them again, which is faster than spilling.
        """
        is_small = self.nbytes <= room_to_hold(*self.runner.resources())
        if is_small and all(source.residence == "storage" for source in self.sources):
            name, (graph, runs) = f"hold-{uuid4().hex}", self._runs({})
            tasks: Graph = {(name, *s): Task((name, *s), list, run) for s, run in runs.items()}
            refs = {span: TaskRef((name, *span)) for span in runs}
            self._held = self.runner.hold(graph | tasks, list(tasks)), refs

    def rechunked(self, chunks: Sequence[Chunks]) -> Dataset:
        if list(chunks) == self.layout.chunks:
            return self
        return Dataset(self.sources, self.runner, self.progress, chunks, self.journal)

    def thinned(self, count: int) -> Dataset:
        """`count` of the chunks, of sources that are read rather than computed."""
        part = Dataset(self.sources, self.runner)
        part.layout = self.layout.thinned(count)
        part.n_rows = sum(prod(part.layout.place(number).shape) for number in range(count))
        part.nbytes = self.nbytes * part.n_rows // self.n_rows
        return part

    @property
    def is_large(self) -> bool:
        """Whether a read is worth some work to save. That never depends on the workers."""
        is_stored = not self._computed and all(each.residence != "memory" for each in self.sources)
        return is_stored and self.nbytes > _LARGE_BYTES

    def _intact(self, reduction: Storing[Any], done: dict[Span, Any]) -> dict[Span, Any]:
        """After a power failure, the journal may vouch for rows that never reached the disk."""
        token, layout = uuid4().hex, TaskRef(*self._layout_graph)
        work = DataNode(f"reduction-{token}", reduction)
        spans: dict[Key, Span] = {(f"check-{token}", *span): span for span in done}
        checks = {key: Task(key, _is_intact, work.ref(), layout, s) for key, s in spans.items()}
        verdicts: dict[Key, bool] = {}

        def finished(key: Key, verdict: bool) -> None:
            verdicts[key] = verdict
            self.progress.poll()

        graph = self._layout_graph | {work.key: work} | checks
        self.runner.compute(Work(graph, list(checks), [], []), finished)
        return {span: done[span] for key, span in spans.items() if verdicts[key]}

    def _complete(
        self, reduction: Reduction[Any], done: dict[Span, Any], label: str, by_task: bool
    ) -> None:
        """Add the summaries that `done` lacks."""
        token, n_chunks = uuid4().hex, len(self.layout)  # a reused key would get its old value
        graph, runs = self._runs(done)
        work = DataNode(f"reduction-{token}", reduction)
        leaves = {
            span: Task((f"reduce-{token}", *span), reduce_chunks, work.ref(), run)
            for span, run in runs.items()
        }
        inputs = {key for task in leaves.values() for key in task.dependencies}
        homes = self.runner.homes(inputs) if self._computed else {}
        leaves, nodes = bundled(leaves, f"reduce-{token}", homes, work, self.nbytes, n_chunks)
        nodes += leaves.values()
        wanted = watched = {task.key: span for span, task in leaves.items()}
        if not (by_task or done):
            nodes += merge_tasks((0, n_chunks), leaves, work, token)
            wanted = {nodes[-1].key: (0, n_chunks)}
        elif self.journal and self.runner.is_remote:
            self.journal.record({})  # workers may write on after a failure: keep their folder
        n_left = sum(stop - start for start, stop in runs)

        def finished(key: Key, summary: Any) -> None:
            nonlocal n_left
            if key in wanted:
                done[wanted[key]] = summary
                if self.journal:
                    self.journal.record({wanted[key]: summary})
            if key in watched:
                n_left -= watched[key][1] - watched[key][0]
                self.progress.advance(1 - n_left / n_chunks)
            self.progress.poll()

        self.progress.start(label)
        if done:
            self.progress.say(f"{label}: {1 - n_left / n_chunks:.0%} was done before")
        graph = graph | {node.key: node for node in (work, *nodes)}
        longest = max(stop - start for start, stop in leaves)
        last = [task.key for (start, stop), task in leaves.items() if stop - start < longest]
        self.runner.compute(Work(graph, list(wanted), list(watched), last), finished)

    def _runs(self, done: Iterable[Span]) -> tuple[Graph, Runs]:
        """The runs that are not done. They are cut anew for each pass, as workers come and go."""
        graph, held = self._held or ({}, {})
        spans = [left for span in held or self._spans() for left in spans_left(span, done)]
        if all(span in held for span in spans):
            return graph, {span: held[span] for span in spans}
        if self._computed:
            return self._computed.runs(spans)
        layout = TaskRef(*self._layout_graph)
        runs = {s: held[s] if s in held else Task(None, Layout.read, layout, *s) for s in spans}
        return graph | self._layout_graph, runs

    @cached_property
    def _layout_graph(self) -> Graph:
        """The layout stays on the workers, since it can list millions of chunks."""
        node = DataNode(f"layout-{uuid4().hex}", self.layout)
        return self.runner.hold({node.key: node}, [node.key])

    def _spans(self) -> list[Span]:
        threads, _ = self.runner.resources()
        # A task that reads ahead still waits for its first chunk, so such tasks are few.
        per_thread = 1 if self.layout.ahead else self.runner.tasks_per_thread
        return cut(len(self.layout), self.nbytes, threads, per_thread)

    def _sent(self) -> tuple[Graph, Runs] | None:
        """The chunks of a source that only this process has, sent to the workers."""
        if not (self.runner.is_remote and any(s.residence == "memory" for s in self.sources)):
            return None
        token = uuid4().hex
        keys = {span: f"rows-{token}-{span[0]}" for span in self._spans()}
        rows: Graph = {key: list(self.layout.read(*span)) for span, key in keys.items()}
        return self.runner.send(rows), {span: TaskRef(key) for span, key in keys.items()}

    def _blamed(self, key: Any) -> DaskFCMError:
        where = "the same task"
        if isinstance(key, tuple) and key[0].startswith(("reduce-", "hold-")):
            ends = dict.fromkeys(map(self.layout.describe, (key[1], key[2] - 1)))
            where = " to ".join(ends) + " (or on the task that ran before it)"
        return DaskFCMError(
            f"Workers keep dying on {where}, which usually means that they run out of memory. "
            "Raise the memory limit, or store the input in smaller chunks."
        )


def _is_intact(reduction: Storing[Any], layout: Layout, span: Span) -> bool:
    return all(reduction.is_intact(layout.place(number)) for number in range(*span))
