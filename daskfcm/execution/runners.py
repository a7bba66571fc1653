"""The two things that can run a graph: this process's threads, and a Dask cluster."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import dask.config
import dask.threaded
from dask.task_spec import DataNode
from dask.typing import Key

from daskfcm.errors import DaskFCMError
from daskfcm.execution.machine import cpu_count, memory_size
from daskfcm.sources.base import Graph

if TYPE_CHECKING:
    from distributed import Client

Tick = Callable[[], None]


class Runner(ABC):
    is_remote: bool  # whether tasks run in other processes

    @abstractmethod
    def resources(self) -> tuple[int, int]:
        """The number of threads and the bytes of memory, in all."""

    @abstractmethod
    def compute(self, graph: Graph, key: Key, watched: Sequence[Key], tick: Tick) -> Any:
        """The value of `key`. `tick` is called as each of the `watched` keys finishes."""

    @abstractmethod
    def hold(self, graph: Graph, keys: Sequence[Key]) -> Graph:
        """A graph in which the values of `keys` stay in memory."""

    def send(self, values: Graph) -> Graph:
        """A graph that has these values from this process's memory."""
        return {key: DataNode(key, value) for key, value in values.items()}


class Threads(Runner):
    is_remote = False

    def __init__(self, count: int | None = None) -> None:
        self._count = count or dask.config.get("num_workers", None) or cpu_count()

    def __str__(self) -> str:
        return f"{self._count} thread{'s' * (self._count > 1)} in this process"

    def resources(self) -> tuple[int, int]:
        return self._count, memory_size()

    def compute(self, graph: Graph, key: Key, watched: Sequence[Key], tick: Tick) -> Any:
        watching = set(watched)

        def finished(key: Key, *_: Any) -> None:
            if key in watching:
                tick()

        return self._get(graph, key, callbacks=[(None, None, None, finished, None)])

    def hold(self, graph: Graph, keys: Sequence[Key]) -> Graph:
        return self.send(dict(zip(keys, self._get(graph, list(keys)), strict=True)))

    def _get(self, graph: Graph, keys: Any, **options: Any) -> Any:
        # A pool of our own, so that no task is still running when an error reaches the caller.
        with ThreadPoolExecutor(self._count) as pool:
            return dask.threaded.get(graph, keys, pool=pool, **options)


class Cluster(Runner):
    is_remote = True

    def __init__(self, client: "Client") -> None:
        self.client = client

    def __str__(self) -> str:
        count = len(self.client.nthreads())
        place = type(self.client.cluster).__name__ if self.client.cluster else "Dask cluster"
        return f"{count} worker{'s' * (count != 1)} of a {place}"

    def resources(self) -> tuple[int, int]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        threads = sum(worker["nthreads"] for worker in workers)
        return max(threads, 1), sum(worker["memory_limit"] or memory_size() for worker in workers)

    def compute(self, graph: Graph, key: Key, watched: Sequence[Key], tick: Tick) -> Any:
        from distributed import KilledWorker, as_completed

        keys = list(dict.fromkeys([key, *watched]))
        futures = dict(zip(keys, self.client.get(graph, keys, sync=False), strict=True))
        try:
            for step in as_completed([futures[each] for each in watched], loop=self.client.loop):
                if step.status != "finished":
                    step.result()  # raises what went wrong
                if step.key != key:
                    step.release()  # or its value would stay on its worker until the end
                tick()
            return futures[key].result()
        except KilledWorker as error:
            raise DaskFCMError(
                "Workers keep dying on the same chunks, which usually means that they ran out of "
                "memory. Raise the memory limit, or store the input in smaller chunks."
            ) from error
        finally:
            for future in futures.values():
                future.release()

    def hold(self, graph: Graph, keys: Sequence[Key]) -> Graph:
        return dict(zip(keys, self.client.get(graph, list(keys), sync=False), strict=True))

    def send(self, values: Graph) -> Graph:
        self.client.wait_for_workers(1)
        return self.client.scatter(values)


def active_runner() -> Runner:
    """The active `distributed.Client` if there is one, and else local threads."""
    if distributed := sys.modules.get("distributed"):
        try:
            return Cluster(distributed.default_client())
        except ValueError:
            pass
    return Threads()
