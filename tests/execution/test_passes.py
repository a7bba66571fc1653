import os
import shutil
import signal
import threading

import dask
import dask.array as da
import numpy as np
import oracle
import pytest
import zarr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st
from loopback import LOOPBACK
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from daskfcm import DaskFCMError, FuzzyCMeans
from daskfcm.block import Block
from daskfcm.execution import machine
from daskfcm.execution.dataset import Dataset
from daskfcm.execution.reduction import Reduction
from daskfcm.execution.runners import Threads
from daskfcm.execution.spans import cut
from daskfcm.sources.base import Source


class Counting(Source):
    name, dims, features, dtype = "counting", ("row",), ("x",), np.dtype(float)

    def __init__(self, n_chunks):
        self.chunks = ((1,) * n_chunks,)

    def read(self, region):
        return Block(np.array([[region[0].start]]))


class Bracketing(Reduction):
    def summarise(self, chunk):
        return str(chunk.block.values.item())

    def merge(self, first, second):
        return f"({first} {second})"


def binary_tree(start, stop):
    if stop - start == 1:
        return str(start)
    middle = start + (1 << (stop - start - 1).bit_length() - 1)
    return f"({binary_tree(start, middle)} {binary_tree(middle, stop)})"


@given(st.integers(1, 700), st.integers(1, 40))
def test_summaries_merge_along_one_tree_whatever_the_resources(n_chunks, n_threads):
    data = Dataset([Counting(n_chunks)], Threads(n_threads))
    assert data.reduce(Bracketing(), "") == binary_tree(0, n_chunks)


@pytest.fixture(scope="module")
def X():
    return oracle.blobs(5_000_000, 3, 5, std=3, dtype="f4")[0]


def test_bit_identical_for_any_number_of_workers(X, cluster, tmp_path):
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(262_144, 3), compressors=None)

    def fitted(rows):
        model = FuzzyCMeans(5).fit(rows)
        return model.cluster_centers_.tobytes(), model.objective_, model.n_passes_

    results = set()
    for count in (1, 2, 5):
        with dask.config.set(num_workers=count):
            results |= {fitted(stored), fitted(X)}
    with Client(cluster):
        results |= {fitted(stored), fitted(X)}
    with Client(n_workers=3, threads_per_worker=2, **LOOPBACK):
        results.add(fitted(stored))
    assert len(results) == 1


def test_wide_rows_are_bit_identical_for_any_number_of_threads():
    X = oracle.blobs(30_000, 200, 6, std=15, dtype="f4")[0]
    results = set()
    for count in (1, 2, 7):
        with dask.config.set(num_workers=count), threadpool_limits(count):
            results.add(FuzzyCMeans(9).fit(X).cluster_centers_.tobytes())
    assert len(results) == 1


def test_tasks_are_few_at_any_size_and_short_at_the_end():
    spans = cut(n_chunks=3_800_000, nbytes=16 * 10**12, threads=1000, tasks_per_thread=2)
    lengths = np.diff(spans)[:, 0]
    assert lengths.sum() == 3_800_000
    assert len(spans) < 8000
    assert lengths[-2000:].max() * 4 <= lengths[0]


@pytest.mark.parametrize(("dtype", "error"), [("f8", 1e-10), ("f4", 1e-4)])
def test_equal_to_rounding_for_any_chunking(X, dtype, error):
    rows = X[:400_000].astype(dtype)
    first, *others = (
        FuzzyCMeans(5, standardize=True).fit(da.from_array(rows, chunks=chunks)).cluster_centers_
        for chunks in (-1, (7_001, 2), (131_072, 3))
    )
    for centers in others:
        assert_allclose(centers, first, atol=error * oracle.spread(rows))


def test_small_input_is_read_once(anywhere, X, tmp_path):
    def read(block):
        with open(tmp_path / "reads", "a") as log:
            log.write("x")
        return block

    lazy = da.from_array(X[:200_000], chunks=(50_000, 3)).map_blocks(read, meta=X[:0])
    assert FuzzyCMeans(5).fit(lazy).n_passes_ > 2
    assert (tmp_path / "reads").read_text() == "xxxx"


def test_a_store_that_workers_cannot_see_is_not_read_as_zeros(anywhere, X, tmp_path):
    stored = zarr.create_array(tmp_path / "X.zarr", data=X[:1000])
    labels = FuzzyCMeans(5).fit(stored).labels_
    shutil.rmtree(tmp_path / "X.zarr")
    with pytest.raises(DaskFCMError, match="cannot see"):
        labels.compute()


def test_a_killed_worker_changes_nothing(X, tmp_path):
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(100_000, 3))
    model = FuzzyCMeans(5, solver="plain", init=X[:5], m=2)
    expected = model.fit(stored).cluster_centers_
    with Client(n_workers=2, threads_per_worker=1, **LOOPBACK) as client:
        victim = next(iter(client.run(os.getpid).values()))
        killer = threading.Timer(1, os.kill, (victim, signal.SIGKILL))
        killer.start()
        assert_array_equal(model.fit(stored).cluster_centers_, expected)
        assert killer.finished.is_set()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/memory.max": "5000", "a/b/memory.max": "max", "a/cpu.max": "50 100"}),
        (
            "3:memory:/a\n2:cpu,cpuacct:/a",
            {
                "memory/a/memory.limit_in_bytes": "5000",
                "cpu,cpuacct/a/cpu.cfs_quota_us": "100",
                "cpu,cpuacct/a/cpu.cfs_period_us": "100",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
            },
        ),
    ],
)
def test_limits_of_nested_control_groups(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    assert (machine.cpu_count.__wrapped__(), machine.memory_size.__wrapped__()) == (1, 5000)
