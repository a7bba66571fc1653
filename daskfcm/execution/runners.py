"""What can run a graph: this process's threads, a Dask cluster, or another scheduler."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

import dask.local
import dask.threaded
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode
from dask.typing import Key

from daskfcm.errors import DaskFCMError
from daskfcm.execution.machine import memory_size, thread_count
from daskfcm.sources.base import Graph

if TYPE_CHECKING:
    from distributed import Client, Future

Finished = Callable[[Key, Any], None]

_FETCH_SECONDS = 120


class Work(NamedTuple):
    graph: Graph
    wanted: list[Key]  # whose values come back
    watched: list[Key]  # which only report that they have finished
    last: list[Key]  # short tasks, best kept for the end


class DeadlyTask(Exception):
    """Workers keep dying on the task with this key."""


class WorkLost(DaskFCMError):
    """Tasks were dropped, as they are when values from `send` go with their worker."""


class Runner(ABC):
    is_remote: bool  # whether tasks run in other processes
    tasks_per_thread: int  # at least, in a pass: more even out the load, and each has a cost

    def __init__(self, n_jobs: int | None = None) -> None:
        self.own_threads = thread_count(n_jobs)  # for the work in this process

    @abstractmethod
    def resources(self) -> tuple[int, int]:
        """The number of threads and the bytes of memory, in all."""

    @abstractmethod
    def compute(self, work: Work, finished: Finished) -> None:
        """Call `finished` as each wanted or watched key finishes."""

    @abstractmethod
    def hold(self, graph: Graph, keys: Sequence[Key]) -> Graph:
        """A graph in which the values of `keys` stay in memory."""

    def send(self, values: Graph) -> Graph:
        """A graph that has these values from this process's memory."""
        return {key: DataNode(key, value) for key, value in values.items()}

    def homes(self, keys: Iterable[Key]) -> dict[Key, str]:
        """A worker for each of the keys whose value one has."""
        return {}


class Threads(Runner):
    is_remote = False
    tasks_per_thread = 8

    def __str__(self) -> str:
        return f"{self.own_threads} thread{'s' * (self.own_threads > 1)} in this process"

    def resources(self) -> tuple[int, int]:
        return self.own_threads, memory_size()

    def compute(self, work: Work, finished: Finished) -> None:
        watching = {*work.wanted, *work.watched}

        def after_task(key: Key, value: Any, *_: Any) -> None:
            if key in watching:
                finished(key, value)

        self._get(work.graph, work.wanted, [(None, None, None, after_task, None)])

    def hold(self, graph: Graph, keys: Sequence[Key]) -> Graph:
        return self.send(dict(zip(keys, self._get(graph, list(keys)), strict=True)))

    def _get(self, graph: Graph, keys: Any, callbacks: Any = None) -> Any:
        n_tasks = sum(not isinstance(node, DataNode) for node in graph.values())
        if min(self.own_threads, n_tasks) <= 1:
            return dask.local.get_sync(graph, keys, callbacks=callbacks)
        # A pool of our own, so that no task is still running when an error reaches the caller.
        with ThreadPoolExecutor(self.own_threads) as pool:
            return dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks)


class Scheduler(Runner):
    """Any other function that Dask was told to compute with, such as a pool of processes."""

    is_remote = True
    tasks_per_thread = 1

    def __init__(self, get: Callable[..., Any], n_jobs: int | None = None) -> None:
        super().__init__(n_jobs)
        self._get = get

    def resources(self) -> tuple[int, int]:
        return self.own_threads, memory_size()

    def compute(self, work: Work, finished: Finished) -> None:
        values = dict(zip(work.wanted, self._get(work.graph, work.wanted), strict=True))
        for key in dict.fromkeys(work.watched + work.wanted):
            finished(key, values.get(key))

    def hold(self, graph: Graph, keys: Sequence[Key]) -> Graph:
        return graph  # its workers keep nothing


class Cluster(Runner):
    is_remote = True
    tasks_per_thread = 2

    def __init__(
        self,
        client: Client,
        supervise: Callable[[], None] = lambda: None,
        n_jobs: int | None = None,
    ) -> None:
        """`supervise` is called often while tasks run, and raises to stop them."""
        super().__init__(n_jobs)
        self.client, self._supervise = client, supervise

    def __str__(self) -> str:
        count = len(self.client.nthreads())
        kind = type(self.client.cluster).__name__
        place = "Dask cluster" if kind in ("NoneType", "SpecCluster") else kind
        return f"{count} worker{'s' * (count != 1)} of a {place}"

    def resources(self) -> tuple[int, int]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        threads = sum(worker["nthreads"] for worker in workers)
        return max(threads, 1), sum(worker["memory_limit"] or memory_size() for worker in workers)

    def compute(self, work: Work, finished: Finished) -> None:
        keys, fetched = list(dict.fromkeys(work.wanted + work.watched)), set(work.wanted)
        ended: SimpleQueue[Future] = SimpleQueue()
        self._supervise()
        priorities = defaultdict(int, dict.fromkeys(work.last, -1))
        layer = MaterializedLayer(work.graph, annotations={"priority": priorities.__getitem__})
        futures = self.client.get(
            HighLevelGraph({"pass": layer}, {"pass": set()}), keys, sync=False
        )
        pending = dict(zip(keys, futures, strict=True))
        try:
            for future in pending.values():
                future.add_done_callback(ended.put)
            while pending:
                batch = _taken_from(ended)
                self._supervise()  # first, so that nothing is taken from an unchecked worker
                for future in batch:
                    is_needed = future.key in fetched or future.status in ("error", "cancelled")
                    finished(future.key, self._value(future) if is_needed else None)
                    pending.pop(future.key).release()  # or its value would stay on its worker
        finally:
            for future in pending.values():
                future.release()

    def _value(self, future: Future) -> Any:
        from distributed import KilledWorker

        async def fetch() -> Any:
            return await future

        while True:
            try:
                return self.client.sync(fetch, callback_timeout=_FETCH_SECONDS)
            except KilledWorker as error:
                raise DeadlyTask(error.task) from error
            except CancelledError as error:
                self._supervise()
                raise WorkLost("The cluster dropped this job's tasks. Run it again.") from error
            except TimeoutError:
                if future.status == "error":
                    raise
                self._supervise()  # the value went with its worker, which may have been the last

    def hold(self, graph: Graph, keys: Sequence[Key]) -> Graph:
        return dict(zip(keys, self.client.get(graph, list(keys), sync=False), strict=True))

    def send(self, values: Graph) -> Graph:
        self._supervise()
        if not self.client.nthreads():
            self.client.submit(int, pure=False).result()  # an adaptive cluster starts one for this
        return self.client.scatter(values)

    def homes(self, keys: Iterable[Key]) -> dict[Key, str]:
        holders = self.client.sync(self.client.scheduler.who_has, keys=list(keys))
        return {key: workers[0] for key, workers in holders.items() if workers}


def _taken_from(queue: SimpleQueue[Future]) -> list[Future]:
    """All that is in the queue, after waiting a moment for the first."""
    try:
        return [queue.get(timeout=0.5), *(queue.get() for _ in range(queue.qsize()))]
    except Empty:
        return []
