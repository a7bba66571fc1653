"""One fit, from a dataset to a model. The estimator and the command line both come here."""

import math
from dataclasses import dataclass

import numpy as np

from daskfcm.block import float_type
from daskfcm.errors import DaskFCMError, listing
from daskfcm.execution.dataset import Dataset
from daskfcm.fit.diagnoses import advice_on_data, reason_for_m, warnings_about
from daskfcm.fit.model import Model
from daskfcm.fit.passes import Answerer, as_sample
from daskfcm.fit.scaling import choose_frame
from daskfcm.fit.survey import Survey, survey
from daskfcm.kernels.frame import Frame
from daskfcm.options import MOST_FEATURES, Parameters
from daskfcm.solver.alternation import drive
from daskfcm.solver.search import search_size
from daskfcm.solver.solve import Solver
from daskfcm.sources.base import Source

_TYPICAL_VALUES = 2**15  # enough rows for a rough median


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


def require_rows(sources: list[Source]) -> None:
    for source in sources:
        if not source.n_rows or not source.features:
            raise DaskFCMError(
                f"{source.name} is empty: {source.n_rows} rows × {len(source.features)} features."
            )


def check(sources: list[Source], parameters: Parameters) -> None:
    """Refuse what can be refused before any data is read."""
    require_rows(sources)
    first, n_clusters = sources[0], parameters.n_clusters
    n_rows, n_features = sum(source.n_rows for source in sources), len(first.features)
    for source in sources:
        if source.features != first.features:
            raise DaskFCMError(
                f"{source.name} has the features {listing(source.features)}, but {first.name} has "
                f"{listing(first.features)}. Inputs that are fitted together need the same ones."
            )
    transposed = (
        f"It has {n_features:,} feature(s); if rows and features are transposed, swap them."
    )
    if n_rows < n_clusters:
        raise DaskFCMError(
            f"{first.name} has {n_rows:,} sample(s), too few for {n_clusters:,} clusters. "
            f"{transposed} Otherwise ask for fewer clusters."
        )
    if n_features > MOST_FEATURES:
        raise DaskFCMError(f"{first.name} is past the limit of {MOST_FEATURES:,}. {transposed}")
    if _least_weight_exponent(parameters) < -900:
        raise DaskFCMError(
            f"m = {parameters.m:g} is so large that every uᵐ would round to zero. Values from 1.1 "
            "to 3 are usual."
        )
    if isinstance(init := parameters.init, list):
        if len(init) != n_clusters or {len(row) for row in init} != {n_features}:
            raise DaskFCMError(
                f"init has {len(init)} rows of {len(init[0]) if init else 0} values, but must be "
                f"{n_clusters} clusters × {n_features} features."
            )
        if len(set(map(tuple, init))) < n_clusters:
            raise DaskFCMError("init has equal centres, which would never part. Make them differ.")


def fit(data: Dataset, parameters: Parameters) -> Fit:
    """Call `check` first."""
    data.hold_if_small()
    source = data.sources[0]
    found = survey(data, parameters)
    variance = found.moments.variance
    scale = np.ones_like(variance)
    if parameters.standardize is True:
        np.sqrt(variance, out=scale, where=variance > 0)
    spread = math.sqrt((variance / scale**2).sum())
    frame, unit = _frame(data, parameters, found, scale, spread)

    sample = as_sample(found.sample, frame).distinct()
    given = frame.enter(np.array(parameters.init)) if isinstance(parameters.init, list) else None
    tolerance = parameters.tol * (spread / unit or 1)
    solver = Solver(sample, not found.threshold, given, tolerance, parameters)
    n_remote = max(min(search_size(parameters.n_clusters), len(found.sample)) // 2, 1)
    answer = Answerer(
        data, frame, parameters.standardize, parameters.random_state, n_remote, found.threshold
    )
    outcome = drive(solver.solve(), answer)

    solution = outcome.solution
    model = Model(
        centers=frame.leave(solution.centers),
        m=outcome.m,
        mean=found.moments.mean,
        scale=scale,
        standardize=parameters.standardize,
        partial=frame.partial,
        features=source.features,
        has_feature_names=source.has_feature_names,
    )
    return Fit(
        model,
        objective=solution.objective * unit**2,
        n_iter=solution.n_iter,
        n_passes=data.n_passes,
        converged=solution.converged,
        m_reason=reason_for_m(outcome, parameters),
        warnings=list(warnings_about(outcome, parameters)),
        advice=list(advice_on_data(source, parameters, found, frame, sample, outcome)),
    )


def _frame(
    data: Dataset, parameters: Parameters, found: Survey, scale: np.ndarray, spread: float
) -> tuple[Frame, float]:
    dtype = float_type(np.result_type(*(source.dtype for source in data.sources)))
    mean_weight = found.moments.weight.max() / found.moments.n_used
    if (
        0 < parameters.tol < 1e-6
        or _least_weight_exponent(parameters) < -60
        or not 1e-6 < mean_weight < 1e12
    ):
        dtype = np.dtype(np.float64)
    # The highest priorities are a sample of the sample, and the same under any chunking.
    count = min(max(_TYPICAL_VALUES // len(scale), 64), 1024, len(found.sample))
    typical = found.sample.rows[np.argpartition(found.sample.priorities, -count)[-count:]]
    return choose_frame(typical, scale, spread, dtype, parameters.missing == "partial")


def _least_weight_exponent(parameters: Parameters) -> float:
    """log₂ of uᵐ for a row that is as near to one centre as to any other."""
    return -(2 if parameters.m == "auto" else parameters.m) * math.log2(parameters.n_clusters)
