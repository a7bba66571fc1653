"""NetCDF-4, with the input's coordinates and the centres."""

from typing import Any

import xarray as xr

from daskfcm.errors import optional

_ATTRIBUTES = ("variant", "m", "objective")
_TIME_ENCODING = ("units", "calendar")


def write_netcdf(result: xr.Dataset, what: str, path: str) -> None:
    for module in ("h5netcdf", "h5py"):
        optional(module, "netcdf", "Writing NetCDF")
    dataset = result[[what, "centers"]].copy()
    dataset.attrs = {"Conventions": "CF-1.8"} | {name: result.attrs[name] for name in _ATTRIBUTES}
    for name, variable in dataset.variables.items():
        stored = variable.encoding
        variable.encoding = {key: stored[key] for key in _TIME_ENCODING if key in stored}
        if name in dataset.dims:
            variable.encoding["_FillValue"] = None  # CF allows a coordinate no gaps
        elif variable.ndim:
            variable.data = variable.chunk(stored["preferred_chunks"]).data
    dataset[what].encoding = _encoding(dataset[what])
    # HDF5 writes one chunk at a time, so threads would only queue chunks up in memory.
    dataset.to_netcdf(path, engine="h5netcdf", compute=False).compute(scheduler="synchronous")


def _encoding(array: xr.DataArray) -> dict[str, Any]:
    if array.dtype.kind == "i":
        return {"_FillValue": -1, "zlib": True, "complevel": 1, "chunksizes": array.data.chunksize}
    # zlib would take ten times as long, and save a tenth.
    return {"dtype": "float32", "chunksizes": array.data.chunksize}
