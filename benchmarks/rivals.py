"""Fits of real data with default settings, beside the fastest tools for hard k-means."""

import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster

from benchmarks import real
from benchmarks.tools import table, timed
from daskfcm import FuzzyCMeans

CASES = {"earth": (8, 32), "flights": (8, 30), "patches": (16, 64), "fashion": (10, 100)}
CASES |= {"tokens": (100, 1000), "glosses": (50,), "brain": (12,), "gpt2": (64,)}
_SEEDS, _ENOUGH_SECONDS = 3, 5  # a tool gets no further seed once it has taken so long
_MOST_FOR_ALL_ROWS = 100  # clusters. With more, scikit-learn and oneDAL take many minutes.


# It has no build for this Python. As the others do, it warms up before it is timed.
_SUPER_K_MEANS = """
import sys, time, numpy as np
from superkmeans import SuperKMeans
def fit(X, c, seed):
    model = SuperKMeans(c, X.shape[1], seed=seed)
    centers = model.train(X)
    return centers, model.assign(X, centers)
X = np.load("X.npy")
fit(X[:: len(X) // 5000].copy(), 4, 0)
started = time.perf_counter()
centers, _ = fit(X, int(sys.argv[1]), int(sys.argv[2]))
np.savez("found", seconds=time.perf_counter() - started, centers=centers)
"""

type Run = tuple[float, np.ndarray, Any]  # the seconds, the centres and the model


def _estimator(kind: type, X: np.ndarray, c: int, seed: int) -> Run:
    seconds, model = timed(lambda: kind(c, random_state=seed).fit(X))
    return seconds, model.cluster_centers_, model


def _faiss(X: np.ndarray, c: int, seed: int) -> Run:
    model = faiss.Kmeans(X.shape[1], c, seed=seed)
    seconds, _ = timed(lambda: (model.train(X), model.assign(X)))
    return seconds, model.centroids, model


def _super_k_means(X: np.ndarray, c: int, seed: int) -> Run:
    script = [os.environ["SUPERKMEANS_PYTHON"], "-c", _SUPER_K_MEANS, str(c), str(seed)]
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        subprocess.run(script, cwd=folder, check=True)
        with np.load(Path(folder, "found.npz")) as found:
            return float(found["seconds"]), found["centers"], None


# Each finds centres, and labels every row.
TOOLS: dict[str, Callable[..., Run]] = {
    "daskfcm": partial(_estimator, FuzzyCMeans),
    "scikit-learn": partial(_estimator, sklearn.cluster.KMeans),
    "oneDAL": partial(_estimator, sklearnex.cluster.KMeans),
    "faiss": _faiss,
    "SuperKMeans": _super_k_means,
}


def _error(X: np.ndarray, centers: np.ndarray) -> float:
    """Σ d² to the nearest centre."""
    V, error = centers.astype(float), 0.0
    for rows in np.array_split(X, len(X) * len(V) // 2**21 + 1):
        rows = rows.astype(float)
        error += ((V**2).sum(axis=1) - 2 * rows @ V.T).min(axis=1).sum() + (rows**2).sum()
    return error


def _runs(tool: str, X: np.ndarray, c: int) -> list[Run]:
    """In order of their seconds, after one on a few rows that warms up."""
    TOOLS[tool](X[:: len(X) // 5000].copy(), 4, 0)
    runs: list[Run] = []
    while len(runs) < _SEEDS and sum(run[0] for run in runs) < _ENOUGH_SECONDS:
        time.sleep(0.3)  # until the threads of the last library have stopped spinning
        runs.append(TOOLS[tool](X, c, len(runs)))
    return sorted(runs, key=lambda run: run[0])


def _row(name: str, X: np.ndarray, c: int) -> list[Any]:
    seconds, errors = {}, {}
    for tool in TOOLS:
        if c <= _MOST_FOR_ALL_ROWS or tool not in ("scikit-learn", "oneDAL"):
            runs = _runs(tool, X, c)
            seconds[tool], centers, _ = runs[(len(runs) - 1) // 2]
            errors[tool] = _error(X, centers)
            if tool == "daskfcm":
                reads = max(model.n_passes_ for *_, model in runs)
    ours, *others = TOOLS
    cells = [
        f"{seconds[tool]:.3g} ({errors[tool] / errors[ours]:.3f})" if tool in seconds else ""
        for tool in others
    ]
    exact = [seconds[tool] for tool in others[:2] if tool in seconds]
    lead = min(exact) / seconds[ours] if exact else ""
    return [f"{name}, {c}", f"{len(X):,} × {X.shape[1]}", reads, seconds[ours], *cells, lead]


def _rows() -> Iterator[list[Any]]:
    for name, counts in CASES.items():
        X = np.ascontiguousarray(getattr(real, name)())
        yield from (_row(name, X, c) for c in counts)


def main() -> None:
    warnings.simplefilter("ignore")
    header = ["data, c", "rows × features", "reads", *TOOLS, "lead"]
    table("Seconds for a fit with labels (k-means error over daskfcm's)", header, _rows())
