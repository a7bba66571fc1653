"""Inputs as users have them: Dask arrays on a Client with Dask's defaults, and slow formats."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import dask.array as da
import numpy as np
import rasterio
import xarray as xr
import zarr
from distributed import Client
from rasterio.transform import from_origin

from benchmarks.tools import CHUNK_ROWS, best, blobs, command, table, timed
from daskfcm import FuzzyCMeans


@contextlib.contextmanager
def _plain_client() -> Iterator[None]:
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with mock.patch.dict(os.environ), Client(n_workers=2, threads_per_worker=1, **private):
        yield


def _fit_seconds(stored: zarr.Array) -> list[float]:
    FuzzyCMeans().fit(stored[:100_000])  # which compiles
    lazy = da.from_zarr(stored)
    seconds = [best(partial(FuzzyCMeans().fit, X), 2) for X in (stored, lazy)]
    return [*seconds, best(partial(FuzzyCMeans().fit, lazy.persist()), 2)]


def _arrays(folder: Path) -> Iterator[list[Any]]:
    X = blobs(20_000_000, 6, 8, std=2.5)[0]
    for rows in (CHUNK_ROWS, 10_000):
        stored = zarr.create_array(folder / f"{rows}.zarr", data=X, chunks=(rows, 6))
        for name, where in (("threads", contextlib.nullcontext), ("2 workers", _plain_client)):
            with where():
                yield [f"{stored.nchunks:,}", name, *_fit_seconds(stored)]


def _slow_formats(folder: Path) -> Iterator[list[Any]]:
    X = (300 * blobs(5000**2, 4, 8, std=2)[0] + 8000).clip(0).astype("u2")
    bands = np.ascontiguousarray(X.T).reshape(4, 5000, 5000)
    place = {"crs": "EPSG:32630", "transform": from_origin(0, 0, 10, 10), "dtype": "uint16"}
    lossless = {"reversible": True, "quality": 100}
    scene, grid = folder / "scene.jp2", folder / "grid.nc"
    with rasterio.open(scene, "w", "JP2OpenJPEG", 5000, 5000, 4, **place, **lossless) as raster:
        raster.write(bands)
    packed = {"X": {"zlib": True, "complevel": 1, "chunksizes": (4, 500, 500)}}
    xr.Dataset({"X": (("band", "y", "x"), bands)}).to_netcdf(grid, encoding=packed)

    reads = {scene: lambda: rasterio.open(scene).read(), grid: lambda: xr.load_dataset(grid)}
    for path, read in reads.items():
        job = ("fit", path, "-c", 8, "--store", "labels", "--overwrite", "-o", folder / "out.zarr")
        yield [path.suffix, timed(read)[0], min(command(*job)[0] for _ in range(2))]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ["chunks", "on", "Zarr array", "da.from_zarr", "that, persisted"]
        table("Seconds for a fit of 20M × 6 in zstd Zarr", header, _arrays(Path(folder)))
        header = ["format", "one read by its library", "daskfcm fit"]
        table("Seconds for 5000 × 5000 × 4 uint16", header, _slow_formats(Path(folder)))
