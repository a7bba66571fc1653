"""Starting or joining the cluster that a job names."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.config
from dask.utils import format_bytes, parse_bytes

from daskfcm.errors import DaskFCMError, blaming
from daskfcm.execution.config import ClusterConfig
from daskfcm.execution.machine import cpu_count, memory_size
from daskfcm.execution.runners import Cluster, Runner, Threads

# Below this, starting worker processes takes longer than the fit.
LARGE_INPUT_BYTES = 2**31
_LEAST_WORKER_BYTES = 300 * 10**6  # Python and the libraries take most of this
_ROOMY_WORKER_BYTES = 600 * 10**6
_WAIT_SECONDS = 60

_LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}
_WORKER_SETTINGS = {
    # A worker holds nothing worth spilling, so pausing it would free no memory.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # Dask's low default hands every chunk's memory back to the system, which slows reads.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
}


@contextmanager
def connect(config: ClusterConfig) -> Iterator[Runner]:
    """A runner. A cluster that this starts is shut down on the way out, after an error too."""
    if config.type == "threads":
        yield Threads()
        return

    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        if config.type == "local":
            stack.enter_context(dask.config.set(_WORKER_SETTINGS))
            with blaming("Cannot start a LocalCluster"):
                cluster = stack.enter_context(LocalCluster(**_local_options(config.options)))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        else:
            with blaming("Cannot reach the scheduler"):
                options = {"timeout": 10, **config.options, "set_as_default": False}
                client = stack.enter_context(Client(**options))
            with blaming("The scheduler has no workers"):
                client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        yield Cluster(client)


def _local_options(given: dict[str, Any]) -> dict[str, Any]:
    """One single-threaded worker for each core, as far as the memory goes."""
    memory = memory_size() * 4 // 5  # the rest is for this process and the page cache
    cores = cpu_count() // given.get("threads_per_worker", 1)
    n_workers = given.get("n_workers") or max(min(cores, memory // _ROOMY_WORKER_BYTES), 1)
    limit = given.get("memory_limit", "auto")
    limit = memory // n_workers if limit == "auto" else parse_bytes(limit or 0)
    if 0 < limit < _LEAST_WORKER_BYTES:
        raise DaskFCMError(
            f"Each worker would have {format_bytes(limit)} of memory, too little to load its "
            "libraries. Give each at least 300MB (--memory-limit), or start fewer (--workers)."
        )
    defaults = {"threads_per_worker": 1, "silence_logs": logging.CRITICAL, **_LOOPBACK}
    return defaults | given | {"n_workers": n_workers, "memory_limit": limit}
