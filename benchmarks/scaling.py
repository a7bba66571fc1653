"""What a pass costs the scheduler and the driver, as the workers grow in number."""

import time
from typing import Any

import numpy as np
import psutil

from benchmarks.tools import best, local_cluster, one_pass, table
from daskfcm.block import Block
from daskfcm.execution.dataset import Dataset
from daskfcm.execution.runners import Threads
from daskfcm.sources.base import Region, Source, numbered

CHUNKS, REPEATS = 10_000, 5


class Specks(Source):
    """Chunks of one row each, so that a pass is nothing but overhead."""

    name, dims, features, dtype = "specks", ("row",), numbered(4), np.dtype("f4")
    chunks = ((1,) * CHUNKS,)

    def read(self, region: Region) -> Block:
        return Block(np.ones((1, 4), self.dtype))


def _bytes_on_loopback() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _row(n_workers: int) -> list[Any]:
    with local_cluster(n_workers) as runner:
        data, client = Dataset([Specks()], runner), runner.client
        for _ in range(2):  # until every worker has loaded the kernels
            one_pass(data)

        def counters() -> np.ndarray:
            # The scheduler runs on one thread of this process, and the driver on this one.
            scheduler = client.run_on_scheduler(time.thread_time)
            tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            return np.array([tasks, scheduler, time.thread_time(), _bytes_on_loopback()])

        before = counters()
        seconds = best(lambda: one_pass(data), REPEATS)
        tasks, scheduler, driver, moved = (counters() - before) / REPEATS
    return [n_workers, round(tasks), seconds, 1e3 * scheduler, 1e3 * driver, round(moved / 1e3)]


def main() -> None:
    alone = best(lambda: one_pass(Dataset([Specks()], Threads(1))))
    table("The chunks' own cost", ["seconds on one thread"], [[alone]])
    header = ["workers", "tasks", "seconds", "scheduler's CPU, ms", "driver's CPU, ms", "kB moved"]
    table(f"A pass over {CHUNKS:,} one-row chunks", header, map(_row, (1, 2, 8, 32)))
