"""What a fit gives: a model, and what is known of how it fits."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskfcm.fit.microclusters import Microclusters
from daskfcm.fit.model import Model
from daskfcm.fit.preview import Preview
from daskfcm.fit.trust.drift import Baseline, Drift
from daskfcm.fit.validity import Indices, Totals


@dataclass(frozen=True)
class Fit:
    model: Model
    objective: float
    n_iter: int
    n_passes: int
    converged: bool
    m_reason: str
    warnings: list[str]  # the result is unlikely to be what was wanted
    advice: list[str]  # the data has a trait that an option deals with
    indices: Indices | None = None  # known once a pass has profiled the clusters
    # If several numbers of clusters were fitted: a row for each, and why this one won.
    candidates: list[dict[str, Any]] = field(default_factory=list)
    choice: str | None = None
    precision: float | None = None  # the longest step that was left, as `tol` measures it
    microclusters: Microclusters | None = None  # if the model can take in more rows
    # Whether it can be trusted. None stands for what cannot be told, or was not asked.
    has_structure: bool | None = None
    n_groups: int | None = None
    cluster_groups: list[int] | None = None
    stability: list[float] | None = None
    baseline: Baseline | None = None
    # The rest is not restored from a store.
    drift: Drift | None = None  # of an update's new rows
    outliers: tuple[int, ...] = ()  # the clusters that hold only a few remote rows
    merged: bool = False
    rivals: tuple[Fit, ...] = ()
    totals: Totals | None = None
    sizes: np.ndarray | None = None
    n_noise: int = 0
    history: tuple[float, ...] = ()
    preview: Preview | None = None


STORED_ATTRIBUTES = (
    *("objective", "n_iter", "n_passes", "converged", "m_reason", "warnings", "advice"),
    *("indices", "candidates", "choice", "precision"),
    *("has_structure", "n_groups", "cluster_groups", "stability"),
)
