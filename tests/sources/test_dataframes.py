import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from daskfcm import FuzzyCMeans
from daskfcm.errors import DaskFCMError

X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0, 9], [6, 0]], 30, axis=0)
FRAME = pd.DataFrame(X, pd.Index([f"g{i:02}" for i in range(60)], name="gene"), ["a", "b"])


@pytest.fixture(scope="module")
def plain():
    return FuzzyCMeans(2).fit(X)


def test_pandas_keeps_index_and_names(plain):
    model = FuzzyCMeans(2).fit(FRAME)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_allclose(model.cluster_centers_, plain.cluster_centers_)
    memberships = model.predict_proba(FRAME[["b", "a"]])
    assert memberships.index.equals(FRAME.index) and model.labels_.index.equals(FRAME.index)
    assert_allclose(memberships, plain.predict_proba(X))
    with pytest.raises(DaskFCMError, match="lacks b"):
        model.predict(FRAME.rename(columns={"b": "c"}))


def test_dask_gives_lazy_rows_on_the_same_index(plain, tmp_path):
    # Dask joins small files into partitions, by a rule that depends on the columns in use.
    dd.from_pandas(FRAME.assign(note="x", w=1.0), npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model = FuzzyCMeans(2).fit(frame[["a", "b"]], sample_weight=frame["w"])
    assert_allclose(model.cluster_centers_, plain.cluster_centers_)
    assert isinstance(model.labels_, dd.Series)
    assert model.labels_.compute().to_dict() == dict(zip(FRAME.index, plain.labels_, strict=True))

    memberships = model.predict_proba(frame[frame["a"] > 3][["b", "a"]])
    assert isinstance(memberships, dd.DataFrame)
    found, kept = memberships.compute(), X[:, 0] > 3
    assert found.index.tolist() == FRAME.index[kept].tolist()
    assert_allclose(found, plain.predict_proba(X[kept]))


def test_nullable_columns_and_a_column_of_weights():
    frame = pd.DataFrame({"x": pd.array([0, 1, None, 10, 11], "Int64"), "w": [3, 1, 1, 1, 1]})
    model = FuzzyCMeans(2).fit(frame, sample_weight="w")
    repeated = FuzzyCMeans(2).fit(np.array([[0.0], [0], [0], [1], [10], [11]]))
    assert_allclose(model.cluster_centers_, repeated.cluster_centers_, atol=1e-4)
    assert_array_equal(model.labels_, [0, 0, -1, 1, 1])


@pytest.mark.parametrize(
    ("frame", "weights", "message"),
    [
        (FRAME.assign(kind=pd.Categorical(["u"] * 60)), None, "do not hold numbers: kind"),
        (FRAME.assign(c=[1, "oops", *range(58)]), None, "'oops' at index g01 of column 'c'"),
        (FRAME[["a", "a"]], None, "several columns named a"),
        (FRAME, FRAME["a"].abs()[::-1], "another index"),
    ],
)
def test_refusals(frame, weights, message):
    with pytest.raises(DaskFCMError, match=message):
        FuzzyCMeans(2).fit(frame, sample_weight=weights)
