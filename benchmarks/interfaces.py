"""From command to result: start-up, sweeps, submitted jobs and the report."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from sklearn.datasets import load_iris

from benchmarks.tools import blobs, command, store_blobs, table, timed
from daskfcm import DaskFCMError, FuzzyCMeans
from daskfcm.job.summary import summarise


def _submitted(job: Path, out: Path) -> float:
    started = time.perf_counter()
    command("submit", job, "-o", out, "--cluster", "local")
    for _ in range(6000):
        try:
            summarise(str(out))
            return time.perf_counter() - started
        except DaskFCMError:
            time.sleep(0.05)
    raise TimeoutError(f"{job} did not finish")


def _commands(folder: Path) -> Iterator[list[Any]]:
    np.save(iris := folder / "iris.npy", load_iris().data)
    small = ("fit", iris, "-c", 3, "-o", folder / "iris.zarr", "--overwrite")
    cache = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    yield ["--help", min(command("--help")[0] for _ in range(5))]
    yield ["fit, 150 rows, the first time", command(*small, **cache)[0]]
    yield ["fit, 150 rows", min(command(*small, **cache)[0] for _ in range(3))]

    array = store_blobs(rows := folder / "rows.zarr", 50_000_000)
    (job := folder / "job.yaml").write_text("input: rows.zarr\nn_clusters: 8\nstore: labels\n")
    yield [
        "50M × 4 to labels: estimator",
        timed(lambda: FuzzyCMeans().fit(array).labels_.compute())[0],
    ]
    labels = ("-c", 8, "--store", "labels", "--overwrite", "-o", folder / "out.zarr")
    yield ["the same: fit", command("fit", rows, *labels)[0]]
    yield ["the same: fit --workers 2", command("fit", rows, *labels, "--workers", 2)[0]]
    yield ["the same: submit --cluster local", _submitted(job, folder / "submitted.zarr")]

    grid = zarr.create_array(
        scene := folder / "scene.zarr",
        shape=(10_000, 10_000, 3),
        chunks=(500, 500, 3),
        dtype="i1",
        dimension_names=["y", "x", "band"],
    )
    band = (5 * blobs(5_000_000, 3, 8)[0]).astype("i1").reshape(500, 10_000, 3)
    for y in range(0, 10_000, 500):
        grid[y : y + 500] = band
    command("fit", scene, "-c", 8, "-o", result := folder / "map.zarr")
    seconds, _ = command("report", result, "-o", page := folder / "report.html")
    yield [f"report of a 100M-cell grid ({page.stat().st_size / 1e6:.1f} MB)", seconds]


def _sweep(folder: Path) -> list[Any]:
    array = store_blobs(folder / "sweep.zarr", 100_000_000)
    seconds, swept = timed(lambda: FuzzyCMeans("2..12").fit(array))
    singles = [timed(lambda c=c: FuzzyCMeans(c, m=swept.m_).fit(array)) for c in range(2, 13)]
    apart, reads = sum(each for each, _ in singles), [model.n_passes_ for _, model in singles]
    return [swept.n_passes_, f"{min(reads)}–{max(reads)}", seconds, apart, seconds / apart]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table("Commands", ["command", "seconds"], _commands(Path(folder)))
        header = ["reads", "reads of one fit", "seconds", "eleven fits", "ratio"]
        table("c = 2..12 on 100M × 4 in zstd Zarr", header, [_sweep(Path(folder))])
