"""Judging a model on any rows."""

from dataclasses import replace

import numpy as np

from daskfcm.execution.dataset import Dataset
from daskfcm.fit.model import Model
from daskfcm.fit.passes import SharedPass, Sweep
from daskfcm.fit.profile import Profiling
from daskfcm.fit.survey import Measuring
from daskfcm.fit.validity import Indices, Sums, validity_indices

_FLOAT64 = np.dtype(np.float64)


def objective(model: Model, data: Dataset) -> float:
    at = model.placed(_FLOAT64)
    (swept,) = data.reduce(SharedPass(model.parameters, (Sweep(at.frame, (at.ready,)),)), "Scoring")
    return swept.statistics[0].objective * at.unit**2


def validity(model: Model, data: Dataset) -> Indices:
    """In two passes: the silhouette needs each hard cluster's mean and variance beforehand."""
    at, parameters = model.placed(_FLOAT64), model.parameters
    first = (Sweep(at.frame, (at.ready,), tallies=True), Measuring(parameters, len(model.mean)))
    swept, moments = data.reduce(SharedPass(parameters, first), "Tallying")
    model = replace(model, mean=moments.mean, tally=swept.tally.rescaled(at.unit))
    (profile,) = data.reduce(SharedPass(parameters, (Profiling(model),)), "Profiling")
    found = at.variant.completed(swept.statistics[0])
    sums = Sums(found.objective * at.unit**2, found.weights.mean(axis=1), moments.total_weight)
    return validity_indices(model, sums, profile.scrutiny)
