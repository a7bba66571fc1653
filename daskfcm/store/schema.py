"""What a result holds for each row. `docs/result-format.md` describes the whole format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

FORMAT_VERSION = 1
# Those whose versions a result notes, besides that of its variant.
PACKAGES = ("daskfcm", "dask", "distributed", "numba", "numpy", "xarray", "zarr")
RESERVED_DIMS = ("cluster", "feature", "other_feature", "rank", "microcluster")
CANDIDATE_DIM = (
    "candidate_cluster"  # xarray's trees refuse a dimension whose size is not the root's
)
CENTER_MAPS = "center_maps"
ROOT_NAMES = (
    *("centers", "mean", "scale", "sizes", "profile", "candidates"),
    *(CENTER_MAPS, *RESERVED_DIMS),
)
ROW_NAMES = (
    *("labels", "memberships", "typicalities", "entropy"),
    *("top_membership", "top_memberships", "top_clusters"),
)
_BYTE_STEPS = 254  # 255 marks a row that is left out

# A chunk's "labels" and, if the variable needs them, "memberships" and the variant's outputs.
Assigned = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class RowVariable:
    """An array over the sample dimensions, and over `extra` as well."""

    name: str
    dtype: str
    fill: float  # what a row that is left out holds, and so does a chunk that was never written
    meaning: str
    compute: Callable[[Assigned], np.ndarray]
    extra: dict[str, int] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)

    def for_clusters(self, n_clusters: int) -> RowVariable:
        """The variable for the number of clusters that was chosen, which may be under the most."""
        return replace(self, extra={dim: min(size, n_clusters) for dim, size in self.extra.items()})

    @property
    def row_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * int(np.prod([*self.extra.values()]))


def row_variables(store: str, n_clusters: int, outputs: Mapping[str, str]) -> list[RowVariable]:
    """The variables that a choice of `store` asks for. `outputs` are the variant's own."""
    kind, _, count = store.partition(":")
    whole = "int8" if n_clusters <= 128 else "int16"
    clusters, ranks = {"cluster": n_clusters}, {"rank": min(int(count or 1), n_clusters)}
    packing = {"scale_factor": 1 / _BYTE_STEPS, "_FillValue": _BYTE_STEPS + 1}
    top = partial(_ranked, ranks["rank"])
    others = {
        "labels": [],
        "memberships": [
            RowVariable("memberships", "float32", np.nan, "membership", _memberships, clusters)
        ],
        "uint8": [
            RowVariable("memberships", "uint8", 255, "membership", _bytes, clusters, packing)
        ],
        "confidence": [
            RowVariable("top_membership", "float32", np.nan, "largest membership", _largest),
            RowVariable("entropy", "float32", np.nan, "entropy of the memberships, nats", _entropy),
        ],
        "top": [
            RowVariable("top_clusters", whole, -1, "clusters by membership", top, ranks),
            RowVariable(
                "top_memberships", "float32", np.nan, "their memberships", partial(_at, top), ranks
            ),
        ],
    }
    if kind in ("memberships", "uint8"):
        (same,) = others[kind]
        for name, meaning in outputs.items():
            compute = partial(_in_place_of_memberships, name, same.compute)
            others[kind].append(replace(same, name=name, meaning=meaning, compute=compute))
    return [RowVariable("labels", whole, -1, "nearest cluster", _labels), *others[kind]]


def _in_place_of_memberships(
    name: str, compute: Callable[[Assigned], np.ndarray], rows: Assigned
) -> np.ndarray:
    return compute({"memberships": rows[name]})


def _labels(rows: Assigned) -> np.ndarray:
    return rows["labels"]


def _memberships(rows: Assigned) -> np.ndarray:
    return rows["memberships"]


def _bytes(rows: Assigned) -> np.ndarray:
    return np.fmin(np.rint(rows["memberships"] * _BYTE_STEPS), _BYTE_STEPS + 1)


def _largest(rows: Assigned) -> np.ndarray:
    return _at(partial(_ranked, 1), rows)[:, 0]


def _entropy(rows: Assigned) -> np.ndarray:
    u = rows["memberships"]
    return 0 - np.einsum("ik,ik->i", u, np.log(np.maximum(u, np.finfo(u.dtype).tiny)))


def _ranked(count: int, rows: Assigned) -> np.ndarray:
    remaining, every = rows["memberships"].copy(), np.arange(len(rows["labels"]))
    ranked = np.empty((len(every), min(count, remaining.shape[1])), np.int32)
    for rank in range(ranked.shape[1]):
        ranked[:, rank] = remaining.argmax(axis=1)
        remaining[every, ranked[:, rank]] = -1
    ranked[rows["labels"] == -1] = -1
    return ranked


def _at(clusters: Callable[[Assigned], np.ndarray], rows: Assigned) -> np.ndarray:
    return np.take_along_axis(rows["memberships"], clusters(rows), axis=1)
