"""Files joined along time, maps as rows, and transposed tables."""

import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from grid_files import CUBE, ROWS, read, tif
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from daskfcm import FuzzyCMeans, load_model, open_result
from daskfcm.errors import DaskFCMError

pytestmark = pytest.mark.usefixtures("run")  # for its scratch folder

LAT, LON = np.array([85.0, 60, 35, 10]), np.arange(5) * 10.0
DAYS = pd.date_range("1999-12-01", periods=90)
Z = xr.DataArray(
    oracle.blobs(90, 20, 3)[0].reshape(90, 4, 5).astype(float),
    {"time": DAYS, "lat": LAT, "lon": LON},
    name="z",
    attrs={"units": "m"},
)
MAPS = Z.to_numpy().reshape(90, 20)
ROOTS = np.repeat(np.cos(np.radians(LAT)) ** 0.5, 5)


def in_files(data, cuts=(0, 31, 62, 90), prefix="z", **options):
    """Their names sort otherwise than their times."""
    for number, span in enumerate(map(slice, cuts, cuts[1:], strict=False), 9):
        data.isel(time=span).to_netcdf(f"{prefix}{number}.nc", **options)
    return f"{prefix}*.nc"


def center_maps(path="out.zarr"):
    return xr.open_zarr(path, group="center_maps")


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 90), min_size=2, max_size=2, unique=True).map(sorted))
def test_any_stretch_of_joined_files(span):
    source, _ = read(in_files(Z, (0, 1, 31, 62, 90)), "lat,lon", combine="time")
    assert_array_equal(source.read((slice(*span),)).values, MAPS[slice(*span)])
    assert_array_equal(source.coordinates().time, DAYS)


def test_each_file_has_its_own_packing():
    data = Z.where(Z.lon + Z.lat != 20)
    for number, span in enumerate([slice(0, 40), slice(40, 90)], 1):
        packing = {
            "scale_factor": 0.01 * number,
            "add_offset": number,
            "_FillValue": -number * 9999,
        }
        data[span].to_netcdf(f"{number}.nc", encoding={"z": {"dtype": "int16", **packing}})
    expected = xr.concat([xr.load_dataarray(f"{number}.nc") for number in (1, 2)], "time")
    source, rows = read(["2.nc", "1.nc"], combine="time")
    assert (source.dims, source.features[0]) == (("lat", "lon"), "1999-12-01")
    assert_allclose(rows, expected.to_numpy().reshape(90, 20).T)


def test_a_file_for_each_variable_and_year_with_masks():
    extras = {"sea": Z.lat + Z.lon < 90, "winter": Z.time.dt.month != 1}
    in_files(Z.to_dataset().assign(extras), prefix="z")
    in_files((2 * Z).rename("t").to_dataset().assign(extras), prefix="t")
    source, rows = read("*.nc", "none", combine="time", mask=["sea", "winter"])
    assert source.features == ("t", "z")
    assert_array_equal(rows[:, 1], Z.where(extras["sea"] & extras["winter"]).values.ravel())


def test_files_of_one_time_and_other_calendars():
    for day in range(3):
        Z[day].to_netcdf(f"day{day}.nc")
    assert_array_equal(read("day*.nc", "lat,lon", combine="time")[1], MAPS[:3])
    days = xr.date_range("2000-01-01", periods=90, calendar="360_day", use_cftime=True)
    source, rows = read(in_files(Z.assign_coords(time=days)), "lat,lon", combine="Time")
    assert_array_equal(rows, MAPS)
    assert_array_equal(source.coordinates().time, days)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (Z[30:], "overlap, from 1999-12-31 on"),
        (Z[31:, :3], "has the shape"),
        (Z[31:, ::-1], "other coordinates along 'lat'"),
        (Z[31:].rename(time="date"), "no dimension 'time'"),
        (Z[31:].assign_attrs(units="dam"), "in 'dam', not in 'm'"),
        (Z[31:].drop_vars("time"), "only some of them"),
        (Z[31:].rename("height"), "has the shape"),
        (xr.merge([Z[31:], Z[31:].rename("t")]), "The files differ"),
    ],
)
def test_files_that_do_not_continue_each_other(second, message):
    Z[:31].to_netcdf("a.nc"), second.to_netcdf("b.nc")
    with pytest.raises(DaskFCMError, match=message):
        read("*.nc", "lat,lon", combine="time")


def test_combine_names_a_dimension_that_is_there():
    pd.DataFrame(ROWS).to_csv("t.csv")
    for location in (in_files(Z), "t.csv", [tif("a.tif", CUBE), tif("b.tif", CUBE)]):
        with pytest.raises(DaskFCMError, match="no dimension 'row'"):
            read(location, combine="row")


def test_regimes_are_those_of_the_weighted_matrix(run, cluster):
    options = {"feature_dim": "lat,lon", "combine": "time", "m": 2, "tol": 1e-9}
    result = run(in_files(Z), 3, weights="area", cluster=cluster.scheduler_address, **options)
    by_hand = FuzzyCMeans(3, m=2, tol=1e-9).fit(MAPS * ROOTS)
    assert_array_equal(result.labels.time, DAYS)
    assert_allclose(result.memberships, by_hand.predict_proba(MAPS * ROOTS), atol=1e-6)
    maps = center_maps().z
    assert maps.dims == ("cluster", "lat", "lon")
    assert maps.attrs == {"units": "m"}
    assert_array_equal(maps.lat, LAT)
    assert_allclose(maps.values.reshape(3, 20), by_hand.cluster_centers_ / ROOTS, atol=1e-6)

    again = open_result("out.zarr").predict("z*.nc", "p.zarr").to_xarray()
    assert_array_equal(again.labels, result.labels)

    # Cells are found by their coordinates, in a map that is flipped or larger.
    other = Z[:, ::-1].reindex(lon=[-10, *LON]).assign_coords(lat=LAT[::-1] + 1e-6)
    assert_allclose(load_model("out.zarr").predict_proba(other), result.memberships, atol=1e-6)
    other.to_netcdf("other.nc")
    updated = open_result("out.zarr").update("other.nc", "u.zarr").to_xarray()
    assert_allclose(updated.scale, 1 / ROOTS)
    assert_allclose(center_maps("u.zarr").z[:, ::-1, 1:], maps, atol=0.02)


def test_cells_that_are_masked_or_empty_are_blank_in_the_maps(run):
    data = xr.Dataset({"z": Z.where(Z.lon > 0), "t": Z.transpose("lon", "time", "lat") * 2})
    data.assign(north=Z.lat > 20, early=Z.time.dt.year < 2000).to_netcdf("a.nc")
    result = run("a.nc", feature_dim=["lat", "lon"], mask=["north", "early"])
    assert_array_equal(result.labels >= 0, DAYS.year < 2000)
    maps = center_maps().isel(cluster=0)
    assert_array_equal(maps.z.notnull(), np.outer(LAT > 20, LON > 0))
    assert_array_equal(maps.t.notnull(), np.outer(LON >= 0, LAT > 20))
    assert_allclose(maps.t.T[:3, 1:], 2 * maps.z[:3, 1:])


def test_maps_in_python():
    model = FuzzyCMeans(3, m=2, standardize=True, feature_dim=("lat", "lon"))
    model.fit(Z.chunk(time=40), sample_weight=(weights := np.cos(np.radians(Z.lat))))
    scaled = MAPS / MAPS.std(axis=0) * ROOTS
    assert model.objective_ == pytest.approx(FuzzyCMeans(3, m=2).fit(scaled).objective_, rel=1e-6)
    assert not model.save("out.zarr", Z, sample_weight=weights).summary()["predicted_with"]
    assert_array_equal(center_maps().centers.values.reshape(3, 20), model.cluster_centers_)
    with pytest.raises(DaskFCMError, match="directions"):
        FuzzyCMeans(3, variant="cosine", feature_dim="lat,lon").fit(Z, sample_weight="area")


GENES = pd.DataFrame(MAPS.T, [f"gene{i}" for i in range(20)], [f"s{i}" for i in range(90)])
GENES = GENES.rename_axis("gene")


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_a_transposed_table_has_its_names_and_ids(run, ending):
    getattr(GENES, f"to_{ending.replace('xlsx', 'excel')}")(f"t.{ending}")
    result = run(f"t.{ending}", 3, transpose=True, exclude="s0")
    assert_array_equal(result.feature, GENES.index)
    assert_array_equal(result.labels["name"], GENES.columns[1:])
    assert_allclose(result.centers, FuzzyCMeans(3).fit(MAPS[1:]).cluster_centers_)

    GENES[::-1].to_csv("other.csv")
    again = open_result("out.zarr").predict("other.csv", "p.zarr").to_xarray()
    assert_array_equal(again.labels[1:], result.labels)
    GENES.T.to_csv("upright.csv")
    again = open_result("out.zarr").predict("upright.csv", "q.zarr", transpose=False).to_xarray()
    assert_array_equal(again.labels[1:], result.labels)


def test_times_down_the_side_are_not_clustered():
    GENES.set_axis(pd.Index(np.arange(20) * 10, name="minutes")).to_csv("t.csv")
    with pytest.raises(DaskFCMError, match="--id 'minutes'"):
        read("t.csv", transpose=True)
    source, rows = read("t.csv", transpose=True, id="minutes", derive={"rise": "'10'-'0'"})
    assert source.features[:2] == ("0", "10")
    assert_allclose(rows, np.c_[MAPS, MAPS[:, 1] - MAPS[:, 0]])


def test_gaps_and_repeated_names_survive_transposing():
    with open("t.csv", "w") as file:
        file.write("gene,p,q\na,1.5,?\nb,7,2\na,3,4\nc,-1,0\n")
    source, rows = read("t.csv", transpose=True, nodata="?")
    assert source.features == ("a", "b", "a-1", "c")
    assert_array_equal(rows, [[1.5, 7, 3, -1], [np.nan, 2, 4, 0]])


def test_matrices_are_transposed_where_they_lie(run):
    np.save("a.npy", MAPS.T), scipy.io.savemat("a.mat", {"Y": MAPS.T})
    for name in ("a.npy", "a.mat"):
        assert_array_equal(read(name, transpose=True)[1], MAPS)
    assert run("a.npy", transpose=True).labels.sizes == {"row": 90}
    with pytest.raises(DaskFCMError, match="for a table or a matrix"):
        read(tif("a.tif", CUBE), transpose=True)
