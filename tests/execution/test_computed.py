import dask
import dask.array as da
import numpy as np
import oracle
import pytest
import zarr
from distributed import get_task_stream, wait
from numpy.testing import assert_array_equal

from daskfcm import FuzzyCMeans
from daskfcm.execution.dataset import Dataset
from daskfcm.execution.guest import active_runner
from daskfcm.execution.reduction import Reduction
from daskfcm.sources.objects.dask_array import DaskSource

X = oracle.blobs(600, 4, 3)[0]


class Listing(Reduction):
    def summarise(self, chunk):
        return [(chunk.place.region[0].start, chunk.block.values)]


def assert_a_pass_gives(array, expected):
    with active_runner() as runner:
        data = Dataset([DaskSource(array, None, ("row",))], runner)
    for _ in range(2):
        starts, blocks = zip(*data.reduce(Listing(), ""), strict=True)
        assert_array_equal(starts, np.cumsum([0, *array.chunks[0][:-1]]))
        assert_array_equal(np.vstack(blocks), expected)


def lazy(chunks=(10, 4)):
    return da.from_array(X, chunks=chunks)


def negated_often():
    array = lazy((30, 4))
    for _ in range(100):
        array = -array
    return array


GRAPHS = {
    "values": (lazy, X),
    "split features": (lambda: lazy((10, 1)) * 2, X * 2),
    "persisted": (lambda: lazy().persist() + 1, X + 1),
    "half persisted": (lambda: da.concatenate([lazy().persist(), lazy() + 1]), [*X, *(X + 1)]),
    "repeated blocks": (lambda: da.concatenate([lazy(), lazy()]), [*X, *X]),
    "a shared reduction": (lambda: lazy() - lazy().max(axis=0), X - X.max(axis=0)),
    "neighbours": (lambda: da.diff(lazy(), axis=0), np.diff(X, axis=0)),
    "a long chain": (negated_often, X),
}


@pytest.mark.parametrize("fuses", [True, False])
@pytest.mark.parametrize("name", GRAPHS)
def test_any_graph_gives_its_rows_in_order(anywhere, name, fuses):
    make, expected = GRAPHS[name]
    with dask.config.set({"optimization.fuse.active": fuses}):
        assert_a_pass_gives(make(), expected)


def test_a_shuffle_and_a_scattered_argument(client):
    assert_a_pass_gives(lazy((600, 1)).rechunk((10, 4), method="p2p"), X)
    shift = client.scatter(np.arange(4.0))
    assert_a_pass_gives(lazy().map_blocks(np.add, shift, meta=X[:0]), X + np.arange(4))


def test_a_task_covers_a_run_of_chunks(client, tmp_path):
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(2, 2))
    with get_task_stream(client) as stream:
        assert_a_pass_gives(da.from_zarr(stored) * 2, X * 2)
    assert 2 < len(stream.data) < 100  # for two passes over 600 stored chunks


def test_a_worker_reduces_its_persisted_chunks_in_a_few_tasks_and_keeps_them(client):
    array = lazy((2, 4)).persist()
    wait(array)
    homes = client.who_has(array)
    with get_task_stream(client) as stream:
        assert_a_pass_gives(array * 2, X * 2)
    assert 2 < len(stream.data) < 100  # for two passes over 300 chunks
    assert client.who_has(array) == homes


def test_persisted_chunks_give_the_same_bits_as_on_threads(client):
    array = lazy((7, 4))
    with dask.config.set(scheduler="threads"):
        expected = FuzzyCMeans(3).fit(array).cluster_centers_
    wait(persisted := array.persist())
    assert_array_equal(FuzzyCMeans(3).fit(persisted).cluster_centers_, expected)


def test_shared_work_is_done_once_in_a_pass():
    calls = []

    def counted(block):
        calls.append(len(block))
        return block

    array = lazy((60, 4)).map_blocks(counted, meta=X[:0]).rechunk((2, 4), method="tasks")
    assert_a_pass_gives(array, X)
    assert calls == [60] * 20
