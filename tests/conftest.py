import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from hypothesis import settings
from loopback import LOOPBACK

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `data/` and `reference/`."""
    if not (folder := os.environ.get("DASKFCM_SHARED")):
        pytest.skip("set DASKFCM_SHARED to the folder of real data and reference values")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Makes two worker processes the active client."""
    with Client(cluster) as client:
        yield client


@pytest.fixture(params=["threads", "processes"])
def anywhere(request):
    """Runs the test on local threads, and again on worker processes."""
    if request.param == "processes":
        request.getfixturevalue("client")


@pytest.fixture
def foreground():
    """Lets Ctrl-C through. A shell's background job ignores it, and so does whatever it starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


class Command:
    """The real command line, in a process of its own, in a scratch folder."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "daskfcm", *map(str, arguments)],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=300)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def __call__(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def fails(self, *arguments, **options):
        """What it prints when it refuses, which must be a message and not a traceback."""
        done = self.run(*arguments, **options)
        assert done.returncode != 0, done.stdout
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr


@pytest.fixture
def daskfcm(tmp_path):
    return Command(tmp_path)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a job in this process, in a scratch folder, and opens its result."""
    import xarray as xr

    from daskfcm.execution.progress import Progress
    from daskfcm.job.job import Job
    from daskfcm.job.running import run_job

    monkeypatch.chdir(tmp_path)

    def run(source, n_clusters=2, output="out.zarr", **options):
        source = str(source) if isinstance(source, Path) else source
        values = {"input": source, "n_clusters": n_clusters, "output": output, **options}
        run_job(Job.checked(values), Progress())
        return xr.open_zarr(output)

    return run
