"""Results that released versions wrote, with their inputs. An archive is never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from daskfcm import load_model
from daskfcm.store.schema import FORMAT_VERSION

MODELS = ("fcm", "sweep", "noise", "gk", "pcm", "pfcm", "cosine", "spatial", "groups")


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = Path(__file__).with_name("released") / f"format-{request.param}.tar.xz"
    shutil.unpack_archive(archive, folder, filter="data")
    return folder


def input_of(folder, name):
    if name == "sweep":
        return pd.read_csv(folder / "table.csv").drop(columns="name")
    if name == "spatial":
        return xr.DataArray(np.load(folder / "grid.npy"))
    return np.load(folder / "rows.npy")


@pytest.mark.parametrize("name", MODELS)
def test_the_model_predicts_what_it_stored(released, name):
    rows = xr.open_zarr(released / f"{name}.zarr", group="rows" if name == "groups" else None)
    model, X = load_model(released / f"{name}.zarr"), input_of(released, name)
    assert_array_equal(model.predict(X), rows.labels)
    for array, method in {"memberships": "proba", "typicalities": "typicality"}.items():
        if array in rows:
            step = 1 / 254 if name == "pfcm" else 1e-6
            assert_allclose(getattr(model, f"predict_{method}")(X), rows[array], atol=step)


def test_the_commands_take_it(released, daskfcm):
    result = released / "sweep.zarr"
    stored = xr.open_zarr(result)
    assert daskfcm.json("show", result)["objective"] == stored.attrs["objective"]
    daskfcm("export", result, "-o", "labels.csv")
    assert pd.read_csv(daskfcm.folder / "labels.csv").name.tolist() == stored.name.values.tolist()
    daskfcm("report", result, "-o", "report.html")
    assert stored.attrs["choice"] in (daskfcm.folder / "report.html").read_text()
