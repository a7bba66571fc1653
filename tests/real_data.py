"""The reference cases' rows, prepared by other libraries than ours."""

from functools import cache

import nibabel
import numpy as np
import pandas as pd
import rasterio
import xarray as xr

COLUMNS = {
    "flights": ["dep_delay", "arr_delay", "air_time", "distance"],
    "penguins": ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"],
}


@cache
def rows_of(path):
    """Every row of a file, with NaN for what is missing."""
    if path.suffix == ".npy":
        return np.load(path).astype(float)
    if path.suffix == ".tif":
        with rasterio.open(path) as raster:
            return raster.read(masked=True).astype(float).filled(np.nan).reshape(raster.count, -1).T
    if path.name.endswith(".nii.gz"):
        volume = nibabel.load(path).get_fdata().reshape(-1, 1)
        return np.where(volume > 0, volume, np.nan)
    if path.suffix == ".nc":
        with xr.open_dataset(path) as dataset:
            values = dataset["surface_temperature"].to_numpy().astype(float)
        return values.reshape(len(values), -1).T
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    table = table[COLUMNS[path.stem]] if path.stem in COLUMNS else table.select_dtypes("number")
    return table.drop(columns="class", errors="ignore").to_numpy(float, na_value=np.nan)


def case_rows(shared, case):
    """A case's rows and weights, as its `preparation` describes them."""
    if case["data"]["file"] is None:
        return np.arange(1.0, 31).reshape(10, 3), None
    X = rows_of(shared / "data" / case["data"]["file"])
    X = X[np.isfinite(X).all(axis=1)]
    if "standardised" in case["data"]["preparation"]:
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    assert X.shape == (case["n"], len(case["centers"][0]))
    return X, 1 + 0.5 * (np.arange(len(X)) % 5) if case.get("weights") else None
