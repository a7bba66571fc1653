import os
from importlib import import_module

import psutil
import pytest
from harness import (
    ENDLESS_JOB,
    SMALL_JOB,
    essence,
    free_port,
    is_gone,
    read_until,
    save,
    scheduler,
    unbroken,
    until,
    worker,
)

from daskfcm.job.record import Record


@pytest.fixture
def submit(daskfcm):
    """Submits a job, and at the end cancels what is left of it."""
    records = []

    def submit(job, *flags):
        records.append(Record(str(daskfcm.folder / job["output"])))
        daskfcm("submit", save(daskfcm.folder / "job.yaml", job), *flags)
        return records[-1]

    yield submit
    for record in records:
        record.cancel()


def driver_of(record):
    return psutil.Process(int(record.written().driver.split()[1]))


def test_a_detached_job_is_followed_and_cancelled_from_other_shells(daskfcm, submit):
    record = submit(ENDLESS_JOB, "--workers", 1)
    until(lambda: "Pass 2: 100%" in record.log())
    assert daskfcm.json("status", "job.yaml")["state"] == "running"
    assert "Another run is writing" in daskfcm.fails("submit", "job.yaml")
    processes = [driver := driver_of(record), *driver.children()]
    assert daskfcm("cancel", "out.zarr").stdout.startswith("cancelled")
    until(lambda: all(map(is_gone, processes)))
    assert "Runs on 1 worker of a LocalCluster" in daskfcm("logs", "out.zarr").stdout

    submit(ENDLESS_JOB, "--cluster", "threads")
    until(lambda: "Pass" in record.log())
    assert "Continuing" in record.log() and "Pass 2:" not in record.log()
    (driver := driver_of(record)).kill()
    until(lambda: record.status().state == "interrupted")
    assert daskfcm.run("status", "out.zarr").returncode == 1


def test_a_mistake_is_reported_by_submit(daskfcm):
    job = save(daskfcm.folder / "job.yaml", SMALL_JOB | {"input": "nowhere.npy"})
    assert "nowhere.npy does not exist" in daskfcm.fails("submit", job)
    assert "no job or result" in daskfcm.fails("status", "other.zarr")


def test_jobs_share_a_scheduler_and_outlive_the_worker_that_drives_them(daskfcm, submit):
    with scheduler() as head, worker(head.address) as first:
        endless = submit(ENDLESS_JOB | {"output": "endless.zarr"}, "--cluster", head.address)
        until(lambda: "Surveying: 100%" in endless.log())
        assert driver_of(endless).pid == first.pid
        first.kill()
        with worker(head.address):
            small = submit(SMALL_JOB, "--cluster", head.address)
            until(lambda: not small.written().is_active)
            assert small.status().state == "finished", small.log()
            until(lambda: "Continuing" in endless.log())
            assert endless.cancel().state == "cancelled"
    assert essence(small.output) == unbroken(SMALL_JOB)
    assert sorted(os.listdir(f"{small.output}.submitted")) == ["log.txt", "status.json"]


def test_workers_are_awaited_for_a_while_and_checked(daskfcm, tmp_path_factory):
    job, other = save(daskfcm.folder / "job.yaml", ENDLESS_JOB), tmp_path_factory.mktemp("other")
    # It can run tasks. One that could not might die of them before it is checked.
    modules = [*import_module("daskfcm").__path__]
    (other / "daskfcm.py").write_text(f"__version__ = '0.0.1'; __path__ = {modules!r}")
    with scheduler() as head:
        cluster = {"type": "scheduler", "options": {"address": head.address}, "wait_timeout": 1}
        errors = daskfcm.fails("run", job, "--cluster", save(other / "cluster.yaml", cluster))
        assert "Waiting for workers: 0 of 1" in errors and "raise wait_timeout" in errors

        with worker(head.address):
            process = daskfcm.start("run", job, "--cluster", head.address)
            read_until(process, "Runs on")
            with worker(head.address, cwd=other, env=os.environ | {"PYTHONPATH": str(other)}):
                _, errors = process.communicate(timeout=200)
            assert "has daskfcm 0.0.1, but this machine has" in errors


def test_a_scheduler_that_is_not_there(daskfcm):
    job = save(daskfcm.folder / "job.yaml", SMALL_JOB)
    options = {"address": f"127.0.0.1:{free_port()}", "timeout": 1}
    cluster = save(daskfcm.folder / "cluster.yaml", {"type": "scheduler", "options": options})
    assert "Cannot reach the scheduler" in daskfcm.fails("submit", job, "--cluster", cluster)
