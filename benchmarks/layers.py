"""What each layer of the solver is worth: real fits with one layer taken out at a time."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import real
from benchmarks.tools import table, timed
from daskfcm import FuzzyCMeans
from daskfcm.solver import constants, correction, sample, search, solver
from daskfcm.solver.quasi_newton import QuasiNewton
from daskfcm.solver.seeding import kmeans_plus_plus

CASES = [("earth", 32), ("flights", 8), ("flights", 30), ("patches", 16), ("patches", 64)]
CASES += [("fashion", 10), ("fashion", 100), ("tokens", 100)]


def _only_l_bfgs(
    rows: Any, variant: Any, tolerance: float, radius: float, start: Any
) -> QuasiNewton:
    return QuasiNewton(radius)


def _unbounded(self: Any, point: Any, error: Any, curvature: Any, reach: float, tol: float) -> Any:
    return _bounded(self, point, error, curvature, 1e30, tol)


_bounded = correction.Correction._minimum
LAYERS: dict[str, tuple[Any, str, Any]] = {
    "swaps by k-means": (search, "_breathe", kmeans_plus_plus),
    "seeding on principal components": (constants, "MANY_FEATURES", np.inf),
    "swaps by the fuzzy J": (solver, "fuzzy_swaps", lambda *_: None),
    "the centres' subspace": (constants, "FURTHER_DIRECTIONS", 10**6),
    "L-BFGS on the sample": (sample, "QuasiNewton", lambda *_, **__: None),
    "correcting the sample": (solver, "Correction", _only_l_bfgs),
    "learning its curvature": (constants, "CORRECTIONS_KEPT", 0),
    "calibrating its weights": (correction, "_calibrated", lambda rows, *_: rows),
    "its trust region": (correction.Correction, "_minimum", _unbounded),
    "L-BFGS once corrections fail": (constants, "MOST_FAILURES", np.inf),
    "the quick sums of many hard clusters": (constants, "MANY_CLUSTERS", np.inf),
}


def _fit(X: np.ndarray, c: int, layer: str | None, **options: Any) -> tuple[FuzzyCMeans, float]:
    without = mock.patch.object(*LAYERS[layer]) if layer else contextlib.nullcontext()
    with without, warnings.catch_warnings(action="ignore"):
        seconds, model = timed(lambda: FuzzyCMeans(c, max_iter=150, **options).fit(X))
    return model, seconds


def _column(name: str, c: int, **options: Any) -> Iterator[str]:
    X = getattr(real, name)()
    whole = _fit(X, c, None, **options)[0]  # which also compiles
    for layer in (None, *LAYERS):
        model, seconds = _fit(X, c, layer, **options)
        model.m_ = whole.m_
        excess = 100 * (model.score(X) / whole.score(X) - 1)
        yield f"{model.n_passes_}; {seconds:.2f}; {excess:+z.2f}"


def main() -> None:
    header = ["without", *(f"{name}, {c}" for name, c in CASES)]
    columns = (list(_column(name, c)) for name, c in CASES)
    rows = zip(["nothing", *LAYERS], *columns, strict=True)
    table("Reads; seconds; J over the whole solver's, in percent", header, rows)
