import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
from job.harness import is_gone, read_until, until, workers_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

from daskfcm import FuzzyCMeans

ROOT = Path(__file__).parents[2]
IRIS = load_iris().data
ENDLESS = ("fit", "blobs:rows=1e9", "-c", 3, "-o", "out.zarr", "--store", "labels")


@pytest.fixture(autouse=True)
def iris(tmp_path):
    np.save(tmp_path / "iris.npy", IRIS)


def test_quickstart(daskfcm):
    done = daskfcm("run", ROOT / "jobs/quickstart.yaml", "-o", "out.zarr")
    assert "of a LocalCluster" in done.stderr
    assert "273,280 used, 0 left out" in done.stdout
    assert xr.open_zarr(daskfcm.folder / "out.zarr").labels.shape == (427, 640)


def test_fit_show_predict(daskfcm):
    done = daskfcm("fit", "iris.npy", "-c", 3, "-o", "out.zarr", "--m", 2)
    assert done.stderr.index("Output: ") < done.stderr.index("Surveying: 100%")
    assert "\x1b" not in done.stderr
    assert "0 50 33.3% 5.004 3.4141 1.483 0.254" in " ".join(done.stdout.split())
    assert daskfcm("show", "out.zarr").stdout == done.stdout

    np.save(daskfcm.folder / "new.npy", IRIS[::-2])
    summary = daskfcm.json("predict", "out.zarr", "new.npy", "-o", "new.zarr")
    model = FuzzyCMeans(3).fit(IRIS)
    assert_allclose(summary["centers"], model.cluster_centers_)
    assert_array_equal(xr.open_zarr(daskfcm.folder / "new.zarr").labels, model.labels_[::-2])

    np.save(daskfcm.folder / "new.npy", IRIS[:, :2])
    assert "has 2 features" in daskfcm.fails("predict", "out.zarr", "new.npy", "-o", "bad.zarr")


def test_three_ways_to_run_give_the_same_bits(daskfcm, cluster):
    ways = [
        (),
        ("--workers", 1),
        ("--cluster", ROOT / "cluster_configs/local.yaml"),
        ("--cluster", cluster.scheduler_address),
    ]
    job = ("fit", "blobs:rows=3e6,spread=3", "-c", 8, "-o", "out.zarr", "--overwrite")
    first, *others = (daskfcm.json(*job, *way) for way in ways)
    for other in others:
        assert (other["centers"], other["sizes"]) == (first["centers"], first["sizes"])


def test_not_converging_is_said(daskfcm):
    done = daskfcm("fit", "iris.npy", "-c", 3, "-o", "o.zarr", "--solver", "plain", "--max-iter", 2)
    assert "NOT converged" in done.stdout
    assert "Warning: The fit stopped at --max-iter 2" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--m", 1), "m must be a number above 1"),
        (("--max-itr", 1), "--max-iter"),
        (("--memory-limit", "lots"), "lots"),
        (("--memory-limit", "10MB"), "Give each at least"),
        (("--cluster", "nowhere.yaml"), "Cannot read nowhere.yaml"),
        (("--init", "nowhere.npy"), "Cannot read nowhere.npy"),
        (("-o", "iris.npy/out.zarr"), "inside the input"),
    ],
)
def test_mistakes_get_a_message(daskfcm, arguments, message):
    output = () if "-o" in arguments else ("-o", "out.zarr")
    assert message in daskfcm.fails("fit", "iris.npy", "-c", 3, *output, *arguments)
    assert os.listdir(daskfcm.folder) == ["iris.npy"]


def _started(daskfcm, *arguments):
    process = daskfcm.start(*arguments, start_new_session=True)
    read_until(process, "Runs on")
    return process, psutil.Process(process.pid).children(recursive=True)


each_way_to_stop = pytest.mark.parametrize(
    "stop",
    [lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGTERM)],
    ids=["Ctrl-C", "kill"],
)


@each_way_to_stop
@pytest.mark.usefixtures("foreground")
def test_stopping_leaves_nothing_behind_and_only_loopback_listens(daskfcm, stop):
    process, children = _started(daskfcm, *ENDLESS, "--workers", 2)
    sockets = [s for p in (psutil.Process(process.pid), *children) for s in p.net_connections()]
    stop(process.pid)
    _, errors = process.communicate(timeout=60)
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert process.returncode != 0
    assert "Traceback" not in errors
    assert len(children) >= 2
    _, alive = psutil.wait_procs(children, timeout=10)
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]
    daskfcm.fails("show", "out.zarr")


@each_way_to_stop
@pytest.mark.usefixtures("foreground")
def test_stopping_while_the_workers_start_is_as_quiet(daskfcm, stop):
    process = daskfcm.start(*ENDLESS, "--workers", 2, start_new_session=True)
    until(lambda: len(workers_of(process)) == 2)
    workers = workers_of(process)
    stop(process.pid)
    _, errors = process.communicate(timeout=60)
    assert errors.endswith("Aborted!\n")
    assert "Traceback" not in errors
    until(lambda: all(map(is_gone, workers)))


def test_a_killed_run_is_not_taken_for_a_result(daskfcm):
    process, _ = _started(daskfcm, *ENDLESS, "--cluster", "threads")
    process.kill()
    process.communicate()
    assert "unfinished" in daskfcm.fails("show", "out.zarr")
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(daskfcm.folder / "out.zarr")


def test_help_loads_no_heavy_library():
    script = "import sys, daskfcm.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"numpy", "dask", "numba", "sklearn", "xarray", "zarr"}
