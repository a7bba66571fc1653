import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import oracle
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy

from daskfcm import DaskFCMError, load_model
from daskfcm.store.destination import Claim, Destination
from daskfcm.store.folders import MARKER


@pytest.fixture
def X(run):
    X = oracle.blobs(1000, 3, 4, std=3)[0]
    X[7] = np.nan
    np.save("X.npy", X)
    return X


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def expected_memberships(X, result):
    scale = result.scale.to_numpy()
    with np.errstate(all="ignore"):
        return oracle.memberships(X / scale, result.centers.to_numpy() / scale, result.attrs["m"])


def test_the_format(run, X):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = run("X.npy", 4, standardize=True).load()
    assert result.centers.dims == ("cluster", "feature")
    assert result.feature.to_numpy().tolist() == ["x0", "x1", "x2"]
    assert (result.labels.dims, result.labels.dtype.kind) == (("row",), "i")
    assert (result.memberships.dims, result.memberships.dtype) == (("row", "cluster"), "f4")
    assert result.labels[7] == -1
    assert_allclose(result.memberships, expected_memberships(X, result), atol=1e-6)
    assert_allclose(result.scale, np.nanstd(X, axis=0))
    assert_allclose(result["mean"], np.nanmean(X, axis=0))
    assert_array_equal(result["sizes"], np.bincount(np.delete(result.labels.to_numpy(), 7)))
    assert {"variant", "m", "objective", "n_passes", "converged"} < set(result.attrs)
    assert result.attrs["format_version"] == 1
    assert result.attrs["job"]["standardize"] is True
    assert result.attrs["versions"]["zarr"] == zarr.__version__


def test_load_model_predicts_what_was_stored(run, X):
    result = run("X.npy", 4, standardize=True, m=1.6)
    model = load_model(Path("out.zarr"))
    assert (model.m_, model.objective_) == (1.6, result.attrs["objective"])
    assert (model.standardize, model.converged_) == (True, True)
    assert_array_equal(model.predict(X), result.labels)
    assert_array_equal(model.predict_proba(X).astype("f4"), result.memberships)


def test_smaller_results(run, X):
    u = expected_memberships(X, run("X.npy", 4))
    assert "memberships" not in run("X.npy", 4, "a.zarr", store="labels")
    assert_allclose(run("X.npy", 4, "b.zarr", store="uint8").memberships, u, atol=0.002)
    confidence = run("X.npy", 4, "c.zarr", store="confidence")
    assert_allclose(confidence.top_membership, u.max(axis=1), atol=1e-6)
    assert_allclose(confidence.entropy, entropy(u, axis=1), atol=1e-6)
    top = run("X.npy", 4, "d.zarr", store="top:2")
    assert_allclose(top.top_memberships, -np.sort(-u)[:, :2], atol=1e-6)
    assert_array_equal(top.top_clusters, np.where(np.isnan(u), -1, np.argsort(-u))[:, :2])


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [((700_001,), (300_007,)), ((700_000,), (1000,)), ((3, 500, 467), (2, 499, 401))],
)
def test_workers_lose_no_value_whatever_the_chunks(run, cluster, shape, chunks):
    rows = oracle.blobs(np.prod(shape), 2, 20, dtype="f4")[0]
    zarr.create_array(
        "X.zarr",
        data=rows.reshape(*shape, 2),
        chunks=(*chunks, 2),
        dimension_names=[*"zyx"[-len(shape) :], "band"],
    )
    result, model = run("X.zarr", 20, cluster=cluster.scheduler_address), load_model("out.zarr")
    assert_array_equal(result.labels.to_numpy().ravel(), model.predict(rows))
    assert_array_equal(result.memberships.to_numpy().reshape(-1, 20), model.predict_proba(rows))


def test_several_inputs_each_get_a_group(run, X):
    np.save("a.npy", X[:300])
    np.save("b.npy", X[300:])
    together, whole = run(["a.npy", "b.npy"], 4, "two.zarr"), run("X.npy", 4)
    assert_allclose(together.centers, whole.centers, atol=1e-9)
    assert_array_equal(xr.open_zarr("two.zarr", group="b").labels, whole.labels[300:])


def test_lost_and_damaged_chunks_are_not_read_as_results(run, X):
    run("X.npy", 4)
    Path("out.zarr/labels/c/0").unlink()
    assert (xr.open_zarr("out.zarr").labels == -1).all()
    chunk = Path("out.zarr/memberships/c/0/0")
    data = bytearray(chunk.read_bytes())
    data[len(data) // 2] ^= 1
    chunk.write_bytes(data)
    with pytest.raises(RuntimeError, match="checksum"):
        xr.open_zarr("out.zarr").memberships.load()
    shutil.rmtree("out.zarr/centers/c")
    with pytest.raises(DaskFCMError, match="damaged"):
        load_model("out.zarr")


def test_a_result_is_replaced_only_when_asked_and_when_the_new_one_is_whole(run, X):
    run("X.npy", 4)
    before = contents("out.zarr")
    with pytest.raises(DaskFCMError, match="--overwrite"):
        run("X.npy", 3)
    np.save("bad.npy", X * np.nan)
    with pytest.raises(DaskFCMError, match="missing"):
        run("bad.npy", 3, overwrite=True)
    assert contents("out.zarr") == before
    assert "memberships" not in run("X.npy", 3, overwrite=True, store="labels")
    assert sorted(path.name for path in Path().iterdir()) == ["X.npy", "bad.npy", "out.zarr"]


@pytest.mark.parametrize("output", ["notes", "notes/thesis.txt", "other.zarr", ".", "X.npy"])
def test_what_is_not_a_result_is_never_replaced(run, X, output):
    Path("notes").mkdir()
    Path("notes/thesis.txt").write_text("years of work")
    zarr.create_group("other.zarr", attributes={"format_version": 1})
    before = contents(".")
    with pytest.raises(DaskFCMError, match=r"not a daskfcm result|holds the input"):
        run("X.npy", output=output, overwrite=True)
    assert contents(".") == before


def test_a_result_that_holds_the_input_is_never_replaced(run, X):
    run("X.npy", 4)
    Path("link").symlink_to("out.zarr")
    before = contents("out.zarr")
    for source in ("out.zarr/memberships", "link/memberships"):
        with pytest.raises(DaskFCMError, match="holds the input"):
            run(source, overwrite=True)
    assert contents("out.zarr") == before


def test_an_unfinished_store_is_not_a_result_and_can_be_run_again(run, X):
    run("X.npy", 4)
    Path("out.zarr", MARKER).touch()
    with pytest.raises(DaskFCMError, match="unfinished"):
        load_model("out.zarr")
    assert run("X.npy", 3).sizes["cluster"] == 3


def test_two_runs_cannot_share_an_output(run, X):
    with Destination(str(Path("out.zarr").absolute()), False, []).claimed() as claim:
        with pytest.raises(DaskFCMError, match="Another run is writing"):
            run("X.npy")
        claim.verify()
        with pytest.raises(DaskFCMError, match="cannot see"):
            Claim(claim.url, "an earlier run").verify()


def test_no_room_is_an_error_before_the_fit(run):
    with pytest.raises(DaskFCMError, match=r"has only .* free.*--store labels"):
        run("blobs:rows=1e11", 5000)
    assert not Path("out.zarr").exists()


def test_a_newer_format_is_refused(run, X):
    run("X.npy")
    metadata = json.loads(Path("out.zarr/zarr.json").read_text())
    metadata["attributes"]["format_version"] = 99
    Path("out.zarr/zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(DaskFCMError, match="Upgrade daskfcm"):
        load_model("out.zarr")
