import os
import signal

import dask
import pytest
from distributed import Client, Status, WorkerPlugin
from loopback import LOOPBACK
from test_passes import Bracketing, Counting, binary_tree

from daskfcm import DaskFCMError
from daskfcm.deploy.clusters import connect
from daskfcm.deploy.config import ClusterConfig
from daskfcm.deploy.needs import Needs
from daskfcm.execution.dataset import Dataset
from daskfcm.execution.progress import Progress
from daskfcm.execution.runners import Cluster

LOST_WORKER_TIMEOUT = "distributed.deploy.lost-worker-timeout"
ONE_WORKER = ClusterConfig(type="local", options={"n_workers": 1}, wait_timeout=60)


class Deadly(Counting):
    def read(self, region):
        if region[0].start == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().read(region)


@pytest.fixture(scope="module")
def runner():
    settings = {"allowed-failures": 1, "worker-saturation": 1}
    with (
        dask.config.set({f"distributed.scheduler.{key}": each for key, each in settings.items()}),
        dask.config.set({LOST_WORKER_TIMEOUT: "1 day"}),  # or a restart might be cut short
        Client(n_workers=1, threads_per_worker=1, set_as_default=False, **LOOPBACK) as client,
    ):
        yield Cluster(client)


def test_rows_that_went_with_their_worker_are_sent_again(runner):
    source = Counting(8)
    source.residence = "memory"
    data = Dataset([source], runner)
    os.kill(*runner.client.run(os.getpid).values(), signal.SIGKILL)
    assert data.reduce(Bracketing(), "") == binary_tree(0, 8)


def test_a_chunk_that_kills_its_workers_is_named(runner):
    with pytest.raises(DaskFCMError, match=r"dying on counting at row 3:4.*memory"):
        Dataset([Deadly(4)], runner).reduce(Bracketing(), "")


def test_a_local_worker_comes_back_however_long_its_restart_takes():
    with (
        dask.config.set({LOST_WORKER_TIMEOUT: "100ms"}),
        connect(ONE_WORKER, Needs(), Progress()) as runner,
    ):
        os.kill(*runner.client.run(os.getpid).values(), signal.SIGKILL)
        assert Dataset([Counting(8)], runner).reduce(Bracketing(), "") == binary_tree(0, 8)


def test_local_workers_leave_ctrl_c_to_the_driver_after_a_restart_too():
    with connect(ONE_WORKER, Needs(), Progress()) as runner:
        for _ in ("started", "restarted"):
            pid = runner.client.submit(os.getpid, pure=False).result(60)
            os.kill(pid, signal.SIGINT)
            assert Dataset([Counting(8)], runner).reduce(Bracketing(), "") == binary_tree(0, 8)
            assert list(runner.client.run(os.getpid).values()) == [pid]
            os.kill(pid, signal.SIGKILL)


class InterruptingTheClose(WorkerPlugin):
    def teardown(self, worker):
        os.kill(os.getppid(), signal.SIGINT)


@pytest.mark.usefixtures("foreground")
def test_a_local_cluster_closes_though_that_is_interrupted():
    with pytest.raises(KeyboardInterrupt), connect(ONE_WORKER, Needs(), Progress()) as runner:
        cluster = runner.client.cluster
        runner.client.register_plugin(InterruptingTheClose())
    assert cluster.status == Status.closed
