"""Each format: a pass beside its library's bare read, and peak memory at two sizes.

    python -m benchmarks.formats [GB] [FORMAT ...]

Files are made in the temporary folder, one at a time, and are in the page cache when read.
"""

import gzip
import io
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

SIDE, FEATURES = 512, 4  # a file is one block of SIDE × SIDE rows, repeated
NAMES = [f"f{index}" for index in range(FEATURES)]
SMALLER = 8  # how many times smaller the other size is


def block() -> np.ndarray:
    """Features × y × x."""
    rng = np.random.default_rng(0)
    centers = rng.uniform(-10, 10, (8, FEATURES))
    rows = centers[rng.integers(8, size=SIDE**2)] + rng.standard_normal((SIDE**2, FEATURES))
    return np.ascontiguousarray(rows.T.reshape(FEATURES, SIDE, SIDE), "f4")


def strips(height: int) -> Iterator[slice]:
    return (slice(top, top + SIDE) for top in range(0, height, SIDE))


def repeat(path: str, head: bytes, piece: bytes, count: int) -> None:
    with open(path, "wb") as file:
        file.write(head)
        for _ in range(count):
            file.write(piece)


def fill(array: Any) -> None:
    values = block()
    for rows in strips(array.shape[1]):
        array[:, rows] = values


def write_npy(path: str, count: int) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (count * SIDE**2, FEATURES)}
    np.lib.format.write_array_header_1_0(head := io.BytesIO(), header)
    repeat(path, head.getvalue(), block().transpose(1, 2, 0).tobytes(), count)


def read_npy(path: str) -> Iterator[Any]:
    array = np.load(path, mmap_mode="r")
    return (np.array(array[at : at + SIDE**2]) for at in range(0, len(array), SIDE**2))


def write_zarr(path: str, count: int) -> None:
    import zarr

    shape, chunks, dims = (FEATURES, count * SIDE, SIDE), block().shape, ("band", "y", "x")
    fill(zarr.create_array(path, shape=shape, chunks=chunks, dtype="f4", dimension_names=dims))


def read_zarr(path: str) -> Iterator[Any]:
    import zarr

    array = zarr.open_array(path, mode="r")
    return (array[:, rows] for rows in strips(array.shape[1]))


def write_geotiff(path: str, count: int) -> None:
    import rasterio

    place, values = rasterio.Affine(10, 0, 0, 0, -10, 0), block()
    shape, tiles = (SIDE, count * SIDE, FEATURES), {"blockxsize": SIDE, "blockysize": SIDE}
    with rasterio.open(
        path, "w", "GTiff", *shape, None, place, "float32", tiled=True, **tiles
    ) as f:
        for rows in strips(f.height):
            f.write(values, window=((rows.start, rows.stop), (0, SIDE)))


def read_geotiff(path: str) -> Iterator[Any]:
    import rasterio

    with rasterio.open(path) as raster:
        yield from (raster.read(window=window) for _, window in raster.block_windows())


def write_netcdf(path: str, count: int) -> None:
    import h5netcdf

    with h5netcdf.File(path, "w") as file:
        file.dimensions = {"band": FEATURES, "y": count * SIDE, "x": SIDE}
        fill(file.create_variable("values", ("band", "y", "x"), "f4", chunks=block().shape))


def read_netcdf(path: str) -> Iterator[Any]:
    import h5py

    with h5py.File(path) as file:
        yield from (file["values"][:, rows] for rows in strips(file["values"].shape[1]))


def write_nifti(path: str, count: int) -> None:
    import nibabel

    header = nibabel.Nifti1Header()
    header.set_data_shape((SIDE, SIDE, count, FEATURES))
    header.write_to(head := io.BytesIO())
    # A gzip file may be many members in a row, so one slice is compressed once.
    pack = gzip.compress if path.endswith(".gz") else bytes
    repeat(path, pack(head.getvalue()), pack(block()[0].tobytes()), count * FEATURES)


def read_nifti(path: str) -> Iterator[Any]:
    import nibabel

    array = nibabel.load(path, mmap=False, keep_file_open=True).dataobj
    return (array[:, :, z, volume] for volume in range(FEATURES) for z in range(array.shape[2]))


def _table() -> Any:
    import pyarrow as pa

    return pa.table(list(block().reshape(FEATURES, -1)), NAMES)


def write_parquet(path: str, count: int) -> None:
    import pyarrow.parquet as pq

    rows = _table()
    with pq.ParquetWriter(path, rows.schema, use_dictionary=False) as writer:
        for _ in range(count):
            writer.write_table(rows)


def read_parquet(path: str) -> Iterator[Any]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    return (file.read_row_group(i, use_threads=False) for i in range(file.num_row_groups))


def write_csv(path: str, count: int) -> None:
    import pyarrow.csv

    pyarrow.csv.write_csv(_table(), text := io.BytesIO())
    head, _, body = text.getvalue().partition(b"\n")
    repeat(path, head + b"\n", body, max(count * block().nbytes // len(body), 1))


def read_csv(path: str) -> Iterator[Any]:
    import pyarrow.csv

    return iter(pyarrow.csv.open_csv(path))


FORMATS = {
    "npy": (write_npy, read_npy),
    "zarr": (write_zarr, read_zarr),
    "tif": (write_geotiff, read_geotiff),
    "nc": (write_netcdf, read_netcdf),
    "nii": (write_nifti, read_nifti),
    "nii.gz": (write_nifti, read_nifti),
    "parquet": (write_parquet, read_parquet),
    "csv": (write_csv, read_csv),
}


def passed_over(path: str) -> tuple[float, float, float]:
    """Seconds to open (and stage) and for a pass, and this process's peak MB."""
    from benchmarks.tools import one_pass, timed
    from daskfcm.execution.dataset import Dataset
    from daskfcm.execution.runners import Threads
    from daskfcm.sources.opening import open_sources
    from daskfcm.sources.selection import Inputs

    inputs, folder = Inputs.checked({"input": path}), Path(path).parent
    opening, sources = timed(lambda: open_sources(inputs, None, lambda: mkdtemp(dir=folder)))
    data = Dataset(sources, Threads(1))
    seconds = min(timed(lambda: one_pass(data))[0] for _ in range(2))  # the first loads kernels
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return opening, seconds, int(peak) * 1.024e-3


def row(ending: str, gigabytes: float) -> list[Any]:
    from benchmarks.tools import timed

    write, read = FORMATS[ending]
    peaks = []
    for size in (gigabytes / SMALLER, gigabytes):
        with TemporaryDirectory() as folder:
            write(path := f"{folder}/data.{ending}", max(round(size * 1e9 / block().nbytes), 1))
            bare = min(timed(lambda: deque(read(path), maxlen=0))[0] for _ in range(2))
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                opening, seconds, peak = fresh.submit(passed_over, path).result()
        peaks.append(round(peak))
    return [f"`.{ending}`", bare, opening, seconds, seconds / bare, *peaks]


def main(gigabytes: str = "2", *endings: str) -> None:
    from benchmarks.tools import table

    size = float(gigabytes)
    times = ["Library's read, s", "Open and stage, s", "Pass, s"]
    table(
        f"Formats: {size:g} GB of float32 (CSV: text), {FEATURES} features, c = 8, one thread",
        ["Format", *times, "Pass ÷ read", *(f"Peak MB, {x:g} GB" for x in (size / SMALLER, size))],
        (row(ending, size) for ending in endings or FORMATS),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
