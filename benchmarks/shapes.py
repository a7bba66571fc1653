"""Looks for cliffs: shapes, drawn at random, that are slower than their neighbours suggest."""

from typing import Any

import numpy as np

from benchmarks.passes import our_pass
from benchmarks.tools import table


def _seconds_per_row(d: int, c: int, dtype: str) -> float:
    n = max(int(3e8 / ((d + 8) * (c + 8))), 4 * c, 2048)
    return our_pass(np.random.default_rng(0).random((n, d), dtype), c, repeats=4) / n


def _row(dtype: str, rng: np.random.Generator) -> list[Any]:
    ratios = {}
    drawn = np.exp(rng.uniform(np.log([1, 2]), np.log([1024, 1000]), (30, 2))).round().astype(int)
    for d, c in [*drawn.tolist(), (1, 2), (1024, 2), (1, 1000), (1024, 1000), (256, 256)]:
        # Time is nearly linear in each of d and c, so a neighbour on each side predicts it.
        step_d, step_c = max(d // 4, d > 1), max(c // 4, c > 2)
        sides = [_seconds_per_row(d + s * step_d, c + s * step_c, dtype) for s in (-1, 1)]
        ratios[d, c] = _seconds_per_row(d, c, dtype) / np.mean(sides)
    d, c = max(ratios, key=ratios.__getitem__)
    return [np.dtype(dtype), len(ratios), np.median([*ratios.values()]), ratios[d, c], f"{d}, {c}"]


def main() -> None:
    rng = np.random.default_rng(2027)
    header = ["type", "shapes", "median", "worst", "at features, c"]
    table("A pass over its neighbours' mean", header, (_row(dtype, rng) for dtype in ("f4", "f8")))
