"""One large fit by every peer, with the fuzzy objective that each reaches."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dask.array as da
import dask_ml.cluster
import faiss
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from benchmarks.tools import blobs, default_client, table, timed
from daskfcm import FuzzyCMeans

ROWS, FEATURES, CLUSTERS = 4_000_000, 6, 8

# Each reads X.bin, times the fit alone, and prints its seconds and then its centres.
_PYTHON = f"""
import time, numpy as np
X = np.fromfile("X.bin").reshape(-1, {FEATURES})
{{}}
started = time.perf_counter()
V = {{}}
print(time.perf_counter() - started, *V.ravel())
"""
_SCIKIT_FUZZY = _PYTHON.format(
    "import skfuzzy", f"skfuzzy.cmeans(X.T, {CLUSTERS}, 2, 5e-3, 1000, seed=0)[0]"
)
_FUZZY_C_MEANS = _PYTHON.format(
    "from fcmeans import FCM\n"
    f"model = FCM(n_clusters={CLUSTERS}, init='k-means++', error=5e-3, random_state=0)",
    "(model.fit(X), model.centers)[1]",
)
_E1071 = f"""
X <- matrix(readBin("X.bin", "double", {ROWS * FEATURES}), ncol = {FEATURES}, byrow = TRUE)
set.seed(0); start <- X[sample(nrow(X), {CLUSTERS}), ]
seconds <- system.time(fit <- e1071::cmeans(X, start, iter.max = 1000))[["elapsed"]]
cat(seconds, format(t(fit$centers), digits = 17))
"""


def _fuzzy_peers(X: np.ndarray) -> Iterator[tuple[str, float, np.ndarray | None]]:
    """A peer is stopped once it is half as slow again as the fastest so far."""
    commands = {
        "R's e1071": ["Rscript", "-e", _E1071],
        "scikit-fuzzy": [sys.executable, "-c", _SCIKIT_FUZZY],
        "fuzzy-c-means": [os.environ["FUZZY_C_MEANS_PYTHON"], "-c", _FUZZY_C_MEANS],
    }
    limit = 3600.0
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(Path(folder, "X.bin"))
        for name, arguments in commands.items():
            try:
                printed = subprocess.check_output(arguments, cwd=folder, timeout=limit + 3)
            except subprocess.TimeoutExpired:
                yield f"{name} (stopped unfinished)", limit, None
                continue
            seconds, *centers = map(float, printed.split())
            limit = min(limit, 1.5 * seconds)
            yield name, seconds, np.reshape(centers, (CLUSTERS, FEATURES))


def _fits(X: np.ndarray) -> Iterator[tuple[str, float, np.ndarray | None]]:
    def median(name: str, make: type, rows: object) -> tuple[str, float, np.ndarray]:
        runs = [timed(lambda s=s: make(CLUSTERS, random_state=s).fit(rows)) for s in range(3)]
        seconds, model = sorted(runs, key=lambda run: run[0])[1]
        return name, seconds, model.cluster_centers_

    assert FuzzyCMeans(CLUSTERS).fit(X).m_ == 2
    yield median("daskfcm", FuzzyCMeans, X)
    yield median("scikit-learn KMeans", KMeans, X)
    single = X.astype("f4")
    for name, most in (("faiss k-means, all rows", ROWS), ("faiss k-means, its sample", 256)):
        model = faiss.Kmeans(FEATURES, CLUSTERS, max_points_per_centroid=most)
        work = lambda model=model: (model.train(single), model.assign(single))  # noqa: E731
        yield name, timed(work)[0], model.centroids
    with default_client(os.cpu_count() or 1):
        lazy = da.from_array(X, chunks=(ROWS // 8, -1)).persist()
        FuzzyCMeans(CLUSTERS).fit(lazy)  # the workers load the kernels
        yield median("daskfcm, LocalCluster", FuzzyCMeans, lazy)
        seconds, model = timed(lambda: dask_ml.cluster.KMeans(CLUSTERS, random_state=0).fit(lazy))
        yield "dask-ml KMeans, LocalCluster", seconds, model.cluster_centers_
    yield from _fuzzy_peers(X)


def _rows(X: np.ndarray) -> Iterator[list[object]]:
    first = None
    for name, seconds, centers in _fits(X):
        J = np.nan if centers is None else (1 / (1 / cdist(X, centers, "sqeuclidean")).sum(1)).sum()
        first = first or (seconds, J)
        yield [name, seconds, seconds / first[0], "" if centers is None else f"{J / first[1]:.9f}"]


def main() -> None:
    X = blobs(ROWS, FEATURES, CLUSTERS, std=3.5, seed=1, dtype="f8")[0]
    header = ["tool", "seconds", "over daskfcm", "J at m = 2, over daskfcm's"]
    table(f"{ROWS:,} × {FEATURES} overlapping blobs, c = {CLUSTERS}", header, _rows(X))
