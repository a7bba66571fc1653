"""An export or a report replaces a file only with a whole one, and never one that must stay."""

import gzip
import io
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import warnings
from pathlib import Path

import fsspec
import numpy as np
import pytest
import rasterio
import tifffile
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from daskfcm import DaskFCMError
from daskfcm.execution.progress import Progress
from daskfcm.export.exporting import export_result
from daskfcm.job.running import run_with_model
from daskfcm.job.schema import Prediction
from daskfcm.report import write_report
from daskfcm.store.draft import Draft

ENDINGS = (".tif", ".ome.tif", ".nii", ".nii.gz", ".nc", ".csv", ".parquet", ".html")

# A limit on the size of files makes a write fail as a full disk does.
FAILING_WRITES = """
import json, os, random, resource, sys
from pathlib import Path
from daskfcm import DaskFCMError
from daskfcm.export.exporting import export_result
from daskfcm.report import page

def write(path):
    if path.suffix == ".html":
        page.write_report("out.zarr", path, overwrite=True)
    else:
        export_result("out.zarr", str(path), "memberships", overwrite=True)

drawn = page._page(page.View.of("out.zarr"))
page._page = lambda result: drawn  # once is enough
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
for ending in sys.argv[1:]:
    write(path := Path("new" + ending))
    size, rng = path.stat().st_size, random.Random(ending)
    for limit in (0, 7, size - 1, size - 99, *rng.sample(range(size), 6), 9 * size):
        (path := Path(f"{limit}{ending}")).write_text("old")
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, most))
        try:
            write(path)
            message = None
        except DaskFCMError as error:
            message = str(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        print(json.dumps([str(path), ending, message]))
"""


@pytest.fixture
def result(run):
    cube = np.random.default_rng(0).random((2, 150, 300), "f4")
    xr.DataArray(cube, dims=("band", "y", "x"), name="v").to_netcdf("in.nc", engine="h5netcdf")
    return run("in.nc", 3)


def write(output, result="out.zarr", overwrite=True):
    if output.endswith((".html", ".json", ".npy", "/0")):
        return write_report(result, output, overwrite)
    return export_result(result, output, overwrite=overwrite)


def content(name):
    """Some formats hold a time or a random ID, so not all can be compared by their bytes."""
    if name.endswith(".nc"):
        return xr.load_dataset(name, engine="h5netcdf").memberships
    if name.endswith(".nii.gz"):
        return gzip.decompress(Path(name).read_bytes())
    return tifffile.imread(name) if name.endswith(".tif") else Path(name).read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_that_fails_leaves_the_old_file(result):
    done = subprocess.run([sys.executable, "-c", FAILING_WRITES, *ENDINGS], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    written = set()
    for name, ending, message in map(json.loads, done.stdout.splitlines()):
        if message:
            assert "File too large" in message and name in message
            assert Path(name).read_text() == "old"
        else:
            written.add(ending)
            assert_array_equal(content(name), content(f"new{ending}"))
    assert written == set(ENDINGS)
    assert not list(Path().glob(".daskfcm*"))


@given(st.lists(st.tuples(st.integers(0, 40), st.binary(max_size=20))), st.integers(0, 50))
def test_a_library_reads_back_what_did_not_fit(writes, room):
    class Full(io.BytesIO):
        name = "full"

        def write(self, data):
            if self.tell() >= room:
                raise OSError("full")
            return super().write(data[: room - self.tell()])

    draft, expected = Draft(Full()), io.BytesIO()
    for at, data in writes:
        for file in (draft, expected) if data else ():
            file.seek(at)
            file.write(data)
    draft.seek(0)
    assert draft.read() == expected.getvalue()
    if len(expected.getvalue()) > room:
        with pytest.raises(OSError, match="full"):
            draft.check()


@pytest.mark.parametrize("ending", [".tif", ".nc", ".parquet"])
@pytest.mark.usefixtures("foreground")
def test_ctrl_c_during_a_library_s_write_leaves_the_old_file(result, monkeypatch, ending):
    calls, plain = iter(range(10**6)), Draft.write

    def interrupted(self, data):
        if next(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        return plain(self, data)

    monkeypatch.setattr(Draft, "write", interrupted)
    Path(f"l{ending}").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write(f"l{ending}")
    assert Path(f"l{ending}").read_text() == "old"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_the_new_file_is_on_the_disk_before_it_takes_the_name(result, monkeypatch):
    Path("l.csv").write_text("old")
    Path("l.csv").chmod(0o600)
    synced, fsync = {}, os.fsync

    def noting(descriptor):
        synced[os.fstat(descriptor).st_ino] = Path("l.csv").read_text()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    write("l.csv")
    assert synced[os.stat("l.csv").st_ino] == "old"
    assert stat.S_IMODE(os.stat("l.csv").st_mode) == 0o600


def test_an_upload_that_fails_leaves_the_old_file(result, monkeypatch, tmp_path):
    files, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/l.csv"
    write(url)
    old = files.cat_file(url)

    def failing(self, local, remote):
        self.pipe_file(remote, b"half")
        raise ConnectionResetError

    monkeypatch.setattr(type(files), "put_file", failing)
    with pytest.raises(DaskFCMError, match="Cannot write"):
        write(url)
    assert files.cat(files.find(tmp_path.name)) == {f"/{tmp_path.name}/l.csv": old}


def forget_inputs(result):
    metadata = json.loads(Path(result, "zarr.json").read_text())
    metadata["attributes"].pop("inputs", None)
    Path(result, "zarr.json").write_text(json.dumps(metadata))


@pytest.mark.parametrize("kind", ["as written", "moved", "early"])
def test_no_input_and_no_file_of_a_result_is_replaced(run, kind):
    os.mkdir("a")
    os.chdir("a")
    for seed, name in enumerate(("B1", "B2", "mask", "weights")):
        values = np.random.default_rng(seed).random((6, 7)) + 1
        xr.DataArray(values, dims=("y", "x"), name=name).to_netcdf(f"{name}.nc", engine="h5netcdf")
    run("B*.nc", mask="mask.nc", weights="weights.nc")
    run("B*.nc", output="other.zarr")
    os.symlink("B1.nc", "link.nc")
    os.symlink("out.zarr/labels/c/0/0", "chunk.csv")
    os.link("B2.nc", "hard.tif")
    if kind == "early":
        forget_inputs("out.zarr")
    if kind == "moved":
        os.chdir(shutil.copytree(".", "../b", symlinks=True))
        os.link("B2.nc", "hard"), os.replace("hard", "hard.tif")
    inputs = ("B1.nc", "B2.nc", "mask.nc", "weights.nc", "link.nc", "hard.tif")
    for name in (*inputs, "chunk.csv", "out.zarr/zarr.json", "other.zarr/labels/c/0/0"):
        before = Path(name).read_bytes()
        for overwrite in (False, True):
            with pytest.raises(DaskFCMError, match="an input of" if name in inputs else "part of"):
                write(name, overwrite=overwrite)
        assert Path(name).read_bytes() == before


def test_an_export_beside_the_inputs_can_be_made_again(result, run):
    run("*.nc", output="all.zarr")
    write("labels.nc", "all.zarr")
    assert write("labels.nc", "all.zarr") == [os.path.abspath("labels.nc")]


def test_links_stay_and_sidecars_are_kept_out_of_the_way(result):
    os.symlink("real.tif", "l.tif")
    for text in ("first", "second"):
        Path("l.tif.aux.xml").write_text(text)
        write("l.tif")
    assert Path("l.tif").is_symlink() and Path("real.tif").stat().st_size
    kept = {path.name: path.read_text() for path in Path().glob("l.tif.*")}
    assert kept == {"l.tif.aux.xml.old": "first", "l.tif.aux.xml.old1": "second"}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_result_does_not_take_the_name_of_a_file(result, run, ending):
    second = "report" if ending == ".html" else "export"
    remedy = f"-o s.zarr\n  daskfcm {second} s.zarr -o s{ending}"
    with pytest.raises(DaskFCMError, match=f"daskfcm fit ... {remedy}"):
        run("in.nc", output=f"s{ending}")
    job = Prediction.checked({"input": "in.nc", "output": f"s{ending}"})
    with pytest.raises(DaskFCMError, match=f"daskfcm predict ... {remedy}"):
        run_with_model("out.zarr", job, Progress())
    assert not list(Path().glob("s*"))


def test_an_export_leaves_the_process_as_it_was(result):
    for ending in ENDINGS[:-1]:
        write(f"first{ending}")  # a library may add a filter as it is imported
    size = rasterio.env.get_gdal_config("GDAL_CACHEMAX")
    rasterio.env.set_gdal_config("GDAL_CACHEMAX", 123_456_789)
    filters = list(warnings.filters)
    try:
        for ending in ENDINGS[:-1]:
            write(f"second{ending}")
        assert rasterio.env.get_gdal_config("GDAL_CACHEMAX") == 123_456_789
    finally:
        rasterio.env.set_gdal_config("GDAL_CACHEMAX", size)
    assert warnings.filters == filters
