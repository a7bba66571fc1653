"""`save` writes what `daskfcm fit` writes, and never says more than is true."""

import pickle
import warnings
from pathlib import Path

import anndata
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import scipy.sparse
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import daskfcm as api
from daskfcm import DaskFCMError, DaskFCMWarning, FuzzyCMeans, load_model
from daskfcm.store.lock import locked

_RNG = np.random.default_rng(0)
ROWS = _RNG.normal(size=(600, 3)) + np.array([[0, 0, 0], [6, 0, 3], [0, 7, 5]])[np.arange(600) % 3]
WEIGHTS = _RNG.uniform(0.5, 2, 600)
FRAME = pd.DataFrame(ROWS, pd.Index([f"s{i}" for i in range(600)], name="site"), [*"abc"])
OF_THE_RUN = {"job", "inputs", "written_to", "notes", "seconds", "stored_bytes"}
OF_THE_RUN |= {"working_folder", "input_stamp"}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _scene():
    coords = {"band": [1, 2, 3], "y": 5e6 - 10 * np.arange(20.0), "x": 4e5 + 10 * np.arange(30.0)}
    return xr.DataArray(ROWS.T.reshape(3, 20, 30), coords, name="v").rio.write_crs(32633)


def _npy():
    np.save("in.npy", ROWS)
    return "in.npy", ROWS


def _zarr():
    return "in.zarr", zarr.create_array("in.zarr", data=ROWS, chunks=(100, 3))


def _dask():
    return _npy()[0], da.from_array(ROWS, chunks=((50, 0, 300, 250), 2))


def _csv():
    FRAME.to_csv("in.csv")
    return "in.csv", pd.read_csv("in.csv", index_col="site")


def _parquet():
    FRAME.to_parquet("in.parquet")
    return "in.parquet", pd.read_parquet("in.parquet")


def _dask_frame():
    return _parquet()[0], dd.from_pandas(FRAME, npartitions=7, sort=False)


def _anndata():
    data = anndata.AnnData(FRAME.rename_axis(None))
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad("in.h5ad")
    return "in.h5ad", data


def _netcdf():
    _scene().assign_coords(band=[*"abc"]).to_dataset("band").to_netcdf("in.nc")
    return "in.nc", xr.open_dataset("in.nc")


def _geotiff():
    _scene().rio.to_raster("in.tif")
    # To xarray the bands' numbers are labels, and a model would match them as names.
    return "in.tif", rioxarray.open_rasterio(Path("in.tif").absolute()).drop_vars("band")


def _chunked_geotiff():
    return "in.tif", _geotiff()[1].chunk(y=(3, 10, 7), x=(20, 10))


def _same(found, expected):
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(_same(found[k], expected[k]) for k in found)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(_same, found, expected, strict=True))
    return found == (pytest.approx(expected) if isinstance(expected, float) else expected)


def assert_equal_stores(saved, fitted, but=OF_THE_RUN):
    saved, fitted = (xr.open_datatree(x, engine="zarr").to_dict() for x in (saved, fitted))
    assert saved.keys() == fitted.keys()
    for path, expected in fitted.items():
        xr.testing.assert_allclose(saved[path], expected, rtol=1e-6, atol=1e-7)
        assert saved[path].attrs.keys() == expected.attrs.keys()
        for name in expected.attrs.keys() - but:
            assert _same(saved[path].attrs[name], expected.attrs[name]), name


@pytest.mark.parametrize(
    "made",
    [
        *(_npy, _zarr, _dask, _csv, _parquet, _dask_frame, _anndata),
        *(_netcdf, _geotiff, _chunked_geotiff),
    ],
)
def test_save_writes_what_a_job_writes(made):
    path, X = made()
    api.run({"input": path, "n_clusters": 3, "output": "job.zarr"})
    result = FuzzyCMeans(3).fit(X).save("out.zarr", X)
    assert_equal_stores("out.zarr", "job.zarr")

    if isinstance(X, xr.DataArray | xr.Dataset):
        with rasterio.open(result.export("labels.tif")[0]) as written:
            assert (written.crs.to_epsg(), written.transform) == (32633, _scene().rio.transform())
            assert_array_equal(written.read(1), xr.open_zarr("job.zarr").labels)
        with pytest.raises(DaskFCMError, match="is an input"):
            result.export(path, overwrite=True)
    else:
        table = pd.read_csv(result.export("labels.csv")[0])
        assert_array_equal(table.label, xr.open_zarr("job.zarr").labels)
    with open(result.report(), encoding="utf-8") as page:
        assert "Projection" in page.read()


def test_and_so_does_the_command(daskfcm):
    path, X = _csv()
    daskfcm("fit", path, "-c", 3, "-o", "job.zarr", "--store", "top:2")
    FuzzyCMeans(3).fit(X).save("out.zarr", X, store="top:2")
    assert_equal_stores("out.zarr", "job.zarr")


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": "2..4", "standardize": True},
        {"standardize": "rows"},
        {"missing": "partial"},
        *({"variant": name} for name in ("noise", "gk", "pcm", "pfcm", "cosine", "spatial")),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::daskfcm.DaskFCMWarning")
def test_with_any_model(options):
    path, X = _chunked_geotiff()
    options = {"n_clusters": 3} | options
    api.run({"input": path, "output": "job.zarr"}, **options)
    pickle.loads(pickle.dumps(FuzzyCMeans(**options).fit(X))).save("out.zarr", X)
    assert_equal_stores("out.zarr", "job.zarr")


@pytest.mark.filterwarnings("ignore:The fit stopped")
def test_a_fit_that_stopped_early():
    """A job then takes a further pass for its tally, and each store counts its own."""
    options = {"n_clusters": 3, "max_iter": 1, "solver": "plain"}
    api.run({"input": _npy()[0], "output": "job.zarr"}, **options)
    model = FuzzyCMeans(**options).fit(ROWS)
    assert model.save("out.zarr", ROWS).summary()["n_passes"] == model.n_passes_
    assert_equal_stores("out.zarr", "job.zarr", but=OF_THE_RUN | {"n_passes"})


@pytest.mark.parametrize("made", [_parquet, _dask_frame, _chunked_geotiff])
def test_on_worker_processes(made, client):
    path, X = made()
    api.run({"input": path, "n_clusters": 3, "output": "job.zarr"})
    FuzzyCMeans(3).fit(X).save("out.zarr", X)
    assert_equal_stores("out.zarr", "job.zarr")


@pytest.mark.filterwarnings("ignore:These features hold no value")
@pytest.mark.parametrize("X", [np.c_[ROWS[:, 0] * np.nan, ROWS], FRAME.assign(e=np.nan)])
def test_an_empty_feature_does_not_hide_the_fit(X):
    assert FuzzyCMeans(3).fit(X).save("out.zarr", X).summary()["predicted_with"] is None


def test_many_rows_in_single_precision():
    X = (np.random.default_rng(1).normal(size=(400_000, 3)) + 1000).astype(np.float32)
    X[::2] += 5
    lazy = da.from_array(X, chunks=70_001)
    model = FuzzyCMeans(2).fit(X)
    result = model.save("out.zarr", lazy, store="labels")
    assert result.summary()["indices"] == pytest.approx(model.validity(X), rel=1e-4)
    assert_array_equal(result.to_xarray().labels, model.labels_)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_sparse_rows(is_lazy):
    dense = ROWS * (ROWS > 1)
    X = scipy.sparse.csr_array(dense)
    if is_lazy:
        X = da.from_array(dense, chunks=((50, 300, 250), 3)).map_blocks(scipy.sparse.csr_array)
    model = FuzzyCMeans(3).fit(X)
    result = model.save("out.zarr", X)
    assert result.summary()["indices"] == pytest.approx(model.validity(dense))
    assert_allclose(result.to_xarray().memberships, model.predict_proba(dense), atol=1e-6)


def _with_a_column_shuffled():
    return np.c_[ROWS[:, :2], np.random.default_rng(0).permutation(ROWS[:, 2])]


@pytest.mark.parametrize(
    "X",
    [ROWS[:100], ROWS + 0.01, _with_a_column_shuffled(), ROWS * np.nan],
    ids=["fewer", "moved", "the same mean", "empty"],
)
def test_other_rows_are_a_prediction(X):
    model = FuzzyCMeans(3).fit(ROWS)
    result = model.save("out.zarr", X)
    summary = result.summary()
    assert summary["predicted_with"] and summary["indices"] is None
    assert summary["fit_objective"] == model.objective_
    if summary["n_used"]:
        assert summary["objective"] == pytest.approx(-model.score(X))
    assert_array_equal(result.to_xarray().labels, model.predict(X))
    assert "preview_points" not in xr.open_zarr("out.zarr", group="profile")


def test_a_loaded_model_saves_what_predict_writes():
    np.save("new.npy", ROWS[:100])
    fitted = FuzzyCMeans(3).fit(ROWS).save("fit.zarr", ROWS)
    fitted.predict("new.npy", "job.zarr")
    fitted.model.save("out.zarr", ROWS[:100])
    assert_equal_stores("out.zarr", "job.zarr")


def test_weights():
    FRAME.assign(w=WEIGHTS).to_parquet("in.parquet")
    api.run({"input": "in.parquet", "n_clusters": 3, "weights": "w", "output": "job.zarr"})
    model = FuzzyCMeans(3).fit(FRAME, sample_weight=WEIGHTS)
    model.save("out.zarr", FRAME, sample_weight=WEIGHTS)
    assert_equal_stores("out.zarr", "job.zarr")
    assert model.save("a.zarr", FRAME, sample_weight=WEIGHTS[::-1]).summary()["predicted_with"]
    with pytest.warns(DaskFCMWarning, match="same sample_weight"):
        assert model.save("b.zarr", FRAME).summary()["predicted_with"]


def test_assigned_centres_are_no_longer_a_fit():
    model = FuzzyCMeans(3).fit(ROWS)
    model.cluster_centers_ = model.cluster_centers_ + 1
    result = model.save("out.zarr", ROWS)
    assert result.summary()["objective"] is None
    assert_array_equal(result.model.cluster_centers_, model.cluster_centers_)


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.RangeIndex(600), {}),
        (pd.Index(np.arange(600) * 2), {"index": np.arange(600) * 2}),
        (pd.RangeIndex(600, name="labels"), {"input_labels": np.arange(600)}),
        (
            pd.MultiIndex.from_product(
                [["u", "v"], pd.date_range("2020", periods=300, name="day")]
            ),
            {
                "level_0": np.repeat(["u", "v"], 300),
                "day": np.tile(pd.date_range("2020", periods=300), 2),
            },
        ),
    ],
)
def test_a_meaningful_index_gives_the_ids(index, expected):
    X = FRAME.set_axis(index)
    stored = FuzzyCMeans(3).fit(X).save("out.zarr", X).to_xarray().labels
    assert stored.coords.keys() == expected.keys()
    for name, values in expected.items():
        assert stored[name].to_numpy().tolist() == values.astype(stored[name].dtype).tolist()


def test_ids_follow_their_rows_through_a_shuffle(client):
    X = dd.from_pandas(FRAME, npartitions=5).shuffle("a")
    model = FuzzyCMeans(3).fit(X)
    stored = model.save("out.zarr", X).to_xarray()
    assert_array_equal(stored.labels, model.predict(FRAME)[stored.site.to_numpy().tolist()])


def test_stacked_and_clashing_coordinates():
    X = _scene().assign_coords(scale=2.0).stack(pixel=("y", "x"))
    stored = FuzzyCMeans(3, feature_dim="band").fit(X).save("out.zarr", X).to_xarray()
    assert_array_equal(stored.y, X.y)
    assert stored.input_scale == 2 and stored.scale.dims == ("feature",)


def test_a_lost_crs_is_told():
    X = _netcdf()[1].a
    with pytest.warns(DaskFCMWarning, match="decode_coords"):
        FuzzyCMeans(2).fit(X).save("out.zarr", X)


def test_the_model_alone(daskfcm, tmp_path):
    model = FuzzyCMeans(3, init=ROWS[:3]).fit(FRAME)
    result = model.save("model.zarr")
    stored = xr.open_datatree("model.zarr", engine="zarr")
    assert not stored.children
    summary = {f"microcluster_{name}" for name in ("weights", "means", "variances")}
    assert set(stored.variables) == {
        "centers",
        "mean",
        "scale",
        "sizes",
        "cluster",
        "feature",
        *summary,
    }
    assert repr(float(ROWS[0, 0])) not in (tmp_path / "model.zarr/zarr.json").read_text()

    assert_allclose(load_model("model.zarr").predict_proba(FRAME), model.predict_proba(FRAME))
    assert "a model alone" in daskfcm("show", "model.zarr").stdout
    assert_array_equal(result.predict(_csv()[0], "new.zarr").to_xarray().labels, model.labels_)
    again = api.run({"input": "in.csv", "n_clusters": 3, "init": result, "output": "again.zarr"})
    assert_allclose(again.model.cluster_centers_, model.cluster_centers_, atol=1e-3)
    assert "<img" not in result._repr_html_()
    for step in (lambda: result.export("labels.csv"), result.report):
        with pytest.raises(DaskFCMError, match=r"no rows.*model\.save"):
            step()
    with pytest.raises(DaskFCMError, match="Pass X"):
        model.save("other.zarr", store="labels")


def test_it_is_as_careful_as_a_job(tmp_path):
    model = FuzzyCMeans(3).fit(ROWS)
    model.save("out.zarr", ROWS)
    with pytest.raises(DaskFCMError, match="Add overwrite=True"):
        model.save("out.zarr")
    with pytest.raises(DaskFCMError, match=r"call \.export\('scored.csv'\)"):
        model.save("scored.csv", ROWS)
    with pytest.raises(DaskFCMError, match="inside the input"):
        model.save("in.zarr/clusters", _zarr()[1])
    with pytest.raises(DaskFCMError, match="not a daskfcm result"):
        model.save("in.zarr", ROWS, overwrite=True)
    with locked(str(tmp_path / "busy.zarr"), 0), pytest.raises(DaskFCMError, match=r"[Aa]nother"):
        model.save("busy.zarr", ROWS)
    assert model.save("out.zarr", ROWS[:9], overwrite=True).summary()["n_rows"] == 9


@pytest.mark.parametrize(
    "opened",
    [
        lambda: da.from_zarr("out.zarr/memberships"),
        lambda: xr.open_zarr("out.zarr").memberships.rename(cluster="band"),
        lambda: xr.open_zarr("out.zarr", chunks=None).memberships.rename(cluster="band"),
    ],
)
def test_it_never_replaces_what_it_reads(opened):
    FuzzyCMeans(3).fit(ROWS).save("out.zarr", ROWS)
    with warnings.catch_warnings(action="ignore"):
        model = FuzzyCMeans(2).fit(X := opened())
    with pytest.raises(DaskFCMError, match="holds the input"):
        model.save("out.zarr", X, overwrite=True)
