"""Whole fits in memory, with default settings, beside scikit-learn's KMeans."""

from typing import Any

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.tools import blobs, table, timed
from daskfcm import FuzzyCMeans


def _row(n: int, d: int, c: int, std: float, dtype: str) -> list[Any]:
    X = blobs(n, d, c, std, seed=n + d, dtype=dtype)[0]
    FuzzyCMeans(c).fit(X[:2000])  # which compiles
    ours = [timed(lambda s=s: FuzzyCMeans(c, random_state=s).fit(X)) for s in range(3)]
    theirs = [timed(lambda s=s: KMeans(c, random_state=s).fit(X)) for s in range(3)]
    (mine, model), (hard, _) = (sorted(runs, key=lambda run: run[0])[1] for runs in (ours, theirs))
    return [f"{n:,} × {d}, {c}", X.dtype, std, model.m_, model.n_passes_, mine, hard, hard / mine]


def main() -> None:
    rng = np.random.default_rng(2027)
    shapes = [
        (10_000, 10, 8, 3.0, "f8"),
        (200_000, 10, 8, 3.0, "f8"),
        (50_000, 384, 20, 20.0, "f4"),
    ]
    shapes += [(4_000_000, 6, 8, std, dtype) for std in (1.0, 3.5) for dtype in ("f4", "f8")]
    for dtype in ("f4", "f8", "f4", "f4"):
        d, c = np.exp(rng.uniform(np.log([1, 2]), np.log([48, 40]))).round().astype(int).tolist()
        shapes.append((4_000_000, d, c, round(rng.uniform(0.5, 4), 1), dtype))
    shapes.append((40_000_000, 6, 8, 3.5, "f4"))
    header = ["rows × features, c", "type", "spread", "m", "reads", "daskfcm", "KMeans", "speed-up"]
    table("Seconds for a fit, median of three seeds", header, (_row(*shape) for shape in shapes))
