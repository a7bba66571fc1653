import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from table_reading import following, ids, opened, values

from daskfcm import FuzzyCMeans
from daskfcm.errors import DaskFCMError
from daskfcm.sources import base
from daskfcm.sources.formats import anndata as reader

pytestmark = pytest.mark.filterwarnings("ignore:.*[Zz]arr")

LAYOUTS = [np.array, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix]


def cells(seed=0, layout=np.array, dtype="float32"):
    random = np.random.default_rng(seed)
    counts = random.poisson(np.repeat([[0.2, 9, 1, 1], [6, 0.2, 1, 1]], 25, axis=0)).astype(dtype)
    obs = {
        "kind": pd.Categorical(random.choice(["b", "t", None], 50)),
        "w": random.random(50),
        "ok": pd.array(random.choice([True, False, None], 50), "boolean"),
    }
    return anndata.AnnData(
        layout(counts),
        pd.DataFrame(obs, [f"cé{index}" for index in range(50)]),
        pd.DataFrame(index=["g", "h", "i", "j"]),
        layers={"doubled": layout(counts * 2)},
        obsm={"X_pca": np.where(random.random((50, 2)) < 0.1, np.nan, random.random((50, 2)))},
    )


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("seed", range(12))
def test_random_conventions_read_as_anndata_reads_them(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(base, "_CHUNK_ROWS", 20)
    monkeypatch.setattr(reader, "_MOST_STORED_VALUES", 60)
    random = np.random.default_rng(seed)
    data = cells(seed, LAYOUTS[seed % 3], random.choice(["uint8", "int64", "float32", "float64"]))
    if seed % 2:
        data.write_h5ad(path := tmp_path / "t.h5ad", compression=[None, "gzip"][seed // 6])
        expected = anndata.read_h5ad(path)
    else:
        with zarr.config.set({"default_zarr_format": 2 + seed // 6}):
            data.write_zarr(path := tmp_path / "t.zarr")
        assert (path / ".zgroup").exists() == (seed < 6)
        expected = anndata.read_zarr(path)

    source = opened(path)
    assert source.features == tuple(expected.var_names)
    assert source.notes[0].endswith("layers/doubled, obsm/X_pca")
    assert_array_equal(values(source, 7, 45), dense(expected.X)[7:45])
    assert ids(source) == {"obs_names": expected.obs_names.tolist()}
    assert source.is_sparse == (seed % 3 > 0)
    assert seed % 3 == 0 or max(source.chunks[0]) <= 20

    source = opened(path, variable="doubled", columns="j,g", weights="w", mask="ok", id="kind")
    block = source.read((slice(0, 50),))
    assert_array_equal(dense(block.decoded()), dense(expected[:, ["j", "g"]].layers["doubled"]))
    assert_array_equal(block.weights, expected.obs["w"].where(expected.obs["ok"].fillna(False)))
    assert ids(source) == {"kind": expected.obs["kind"].astype(object).fillna("").tolist()}
    assert_array_equal(values(opened(path, variable="obsm/X_pca")), expected.obsm["X_pca"])


def test_a_model_finds_its_features(tmp_path):
    (data := cells()).write_h5ad(path := tmp_path / "t.h5ad")
    assert_array_equal(values(opened(path, ["i", "g"])), data.X[:, [2, 0]])
    assert_array_equal(values(opened(path, ["X_pca[0]", "X_pca[1]"])), data.obsm["X_pca"])
    with pytest.raises(DaskFCMError, match="lacks k"):
        opened(path, ["g", "k"])


def test_files_join_by_var_name(tmp_path):
    (data := cells()).write_h5ad(tmp_path / "1.h5ad")
    data[:, ::-1].copy().write_h5ad(tmp_path / "2.h5ad")
    assert_array_equal(values(opened(tmp_path / "*.h5ad")), np.vstack([data.X, data.X]))
    data[:, :2].copy().write_h5ad(tmp_path / "0.h5ad")
    assert values(following(tmp_path / "*.h5ad", "--columns g,h")).shape == (150, 2)


def test_without_x_the_other_matrices_are_offered(tmp_path):
    data = cells()
    data.X = None
    data.write_h5ad(tmp_path / "t.h5ad")
    source = following(tmp_path / "t.h5ad", "--variable X_pca")
    assert_array_equal(values(source), data.obsm["X_pca"])


def test_worker_processes_fit_a_sparse_store(tmp_path, run, cluster):
    (data := cells(layout=scipy.sparse.csc_matrix)).write_zarr(tmp_path / "t.zarr")
    result = run("t.zarr", cluster=cluster.scheduler_address)
    expected = FuzzyCMeans(2).fit(data.X.toarray())
    assert_allclose(result["centers"], expected.cluster_centers_, rtol=1e-5)
    assert result["obs_names"].values.tolist() == data.obs_names.tolist()
