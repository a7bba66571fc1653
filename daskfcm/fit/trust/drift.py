"""Whether new rows are like those that a model was fitted to."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskfcm.block import Block
from daskfcm.errors import listing
from daskfcm.fit.model import Model
from daskfcm.fit.trust.witnesses import Witnesses
from daskfcm.kernels.assignment import LEFT_OUT, assign
from daskfcm.kernels.statistics import weighted_sums
from daskfcm.solver.objective import HARD
from daskfcm.store.facts import times

# For each cluster, and last for noise: its rows' typical d², and the d² past which a row is far.
Reach = tuple[tuple[float, float], ...]

_WITHIN_REACH = 0.95  # of the fitted rows, at least
_FLOOR = 1e-3  # of a far d². The typical one is a geometric mean, which a d² of 0 would ruin
_LEAST_FITTED_ROWS, _ROWS_FOR_OWN_REACH = 5, 30  # of a cluster
_MOST_RESIDUALS, _NO_RESIDUALS = 1024, np.zeros(1)  # of more features, each has little
_JUDGED_ROWS = 2**14  # of a block, beside the cost of all

# A mean cost swings with one remote row, so it decides only if it is huge.
_HUGE_DRIFT, _CLEAR_DRIFT = 100, 1.75
_FAR_SHARE = 0.2
_FURTHER, _FURTHER_AT_CLEAR_DRIFT = 2, 1.35  # the typical d², over the fit's
_CHANCE_IN_SHARE, _CHANCE_IN_LOG = 0.8, 2.5  # two standard errors, times √rows
_NOTABLE = 0.1  # of the excess in the feature that moved most


@dataclass(frozen=True)
class Baseline:
    """How near the fitted rows lie to the centres, in the model's metric."""

    total_weight: float
    reach: Reach | None
    residuals: np.ndarray  # each feature's mean (x − v)², to the nearest centre

    @classmethod
    def of(cls, model: Model, rows: Witnesses, total_weight: float, n_rows: float) -> Baseline:
        is_known = n_rows >= _LEAST_FITTED_ROWS * len(model.centers)
        residuals = _NO_RESIDUALS
        if len(model.mean) <= _MOST_RESIDUALS:
            present, _, squares = _feature_sums(model, rows.block)
            residuals = _ratio(squares, present)
        return cls(total_weight, _reach(rows) if is_known else None, residuals)

    @classmethod
    def from_objective(cls, model: Model, objective: float, total_weight: float) -> Baseline:
        """For a result that stores none. A fuzzy cost is under d², so this leaves much room."""
        cost = objective / total_weight
        reach = ((2 * cost, 10 * cost),) * (len(model.centers) + 1)
        return cls(total_weight, reach if objective else None, _NO_RESIDUALS)

    def after(self, earlier: Baseline | None) -> Baseline:
        """That of an update, from this one of its new rows. Its weight has the old rows too."""
        if earlier is None or earlier.reach is None or self.reach is None:
            return self
        old = min(earlier.total_weight / self.total_weight, 1)
        reach = old * np.array(earlier.reach) + (1 - old) * np.array(self.reach)
        residuals = old * earlier.residuals + (1 - old) * self.residuals
        return Baseline(self.total_weight, as_reach(reach), residuals)


def _reach(rows: Witnesses) -> Reach:
    """Each cluster has its own, so that rows of only the widest one are no drift."""
    nearest, weights = rows.distances.min(axis=1).astype(float), np.asarray(rows.block.weights)
    sizes = np.append(rows.sizes, np.count_nonzero(rows.labels < 0))
    labels = np.where(rows.labels < 0, len(sizes) - 1, rows.labels)
    overall = _outermost(nearest, weights, np.zeros_like(labels), 1)[0]
    far = _outermost(nearest, weights, labels, len(sizes))
    far = np.where(sizes < _ROWS_FOR_OWN_REACH, np.maximum(far, overall), far)
    far[-1] = overall  # or any number of rows could turn into noise unnoticed
    far = np.maximum(far, 1e-10)  # a row on its centre is there only up to rounding
    logs = weights * np.log(np.maximum(nearest, _FLOOR * far[labels]))
    means = _ratio(*(np.bincount(labels, each, len(sizes)) for each in (logs, weights)))
    typical = np.where(sizes < _LEAST_FITTED_ROWS, far, np.exp(means))
    slack = 1 + _LEAST_FITTED_ROWS * len(rows.sizes) / len(nearest)  # few rows measure it poorly
    return as_reach(np.column_stack([typical, far]) * slack * rows.unit**2)


def _outermost(values: np.ndarray, weights: np.ndarray, labels: np.ndarray, count: int) -> Any:
    """For each label, a high quantile, or twice the median: in many features all d² are alike."""
    order, totals = np.lexsort((values, labels)), np.bincount(labels, weights, count)
    # Each label's weights add up to 1, so that a light cluster loses no digits to a heavy one.
    cumulative = np.cumsum((weights / totals[labels])[order])
    places = np.cumsum(totals > 0)[:, None] - 1 + [0.5, _WITHIN_REACH]
    median, high = np.append(values[order], 0)[np.searchsorted(cumulative, places)].T
    return np.where(totals > 0, np.maximum(high, 2 * median), 0)


def as_reach(pairs: Any) -> Reach:
    return tuple((float(typical), float(far)) for typical, far in pairs)


def reach_of(baseline: Baseline | None) -> Reach:
    """Any will do for a model that has none, since only the rows' cost is then used."""
    return (baseline and baseline.reach) or ((1, 1),)


@dataclass(frozen=True)
class Costs:
    """How some rows fit a model. Costs of separate rows add up."""

    n_rows: int
    weight: float
    objective: float
    far_weight: float
    logs: float  # Σ w·log(d² / the cluster's typical d²)
    sums: np.ndarray  # for each feature Σ w, Σ w·x and Σ w·(x − v)², over blocks that fit badly

    @classmethod
    def of(
        cls,
        model: Model,
        block: Block,
        reach: Reach,
        nearest: np.ndarray | None = None,
        labels: np.ndarray | None = None,
    ) -> Costs:
        """`block` is prepared. The rest is from `Model.assign`, if that has been asked already."""
        at, sums = model.placed(block.values.dtype), np.zeros((3, len(model.mean)))
        if nearest is None or labels is None:
            labels, nearest, *_ = model.assign(block, ["labels", "nearest"])
        counts = labels != LEFT_OUT
        rows = np.flatnonzero(counts if block.weights is None else counts & (block.weights > 0))
        if not len(rows):
            return cls(0, 0.0, 0.0, 0.0, 0.0, sums)
        found = at.variant.completed(weighted_sums(block, at.frame, *at.arguments)[0])
        weights = np.ones(len(block), bool) if block.weights is None else block.weights
        weight = float(len(rows) if block.weights is None else weights[rows].sum(dtype=float))

        few = rows[:: len(rows) // _JUDGED_ROWS + 1]
        limits = np.resize(reach, (len(model.centers) + 1, 2)) / at.unit**2
        (typical, far), errors = limits[np.maximum(labels[few], -1)].T, nearest[few]
        shares = weights[few] / weights[few].sum(dtype=float)
        far_share = float(shares[errors > far].sum())
        log = float((shares * np.log(np.maximum(errors, _FLOOR * far) / typical)).sum())
        is_costly = not found.objective < weight * limits[-1, 1]
        if is_costly or far_share > _FAR_SHARE or log > math.log(_FURTHER_AT_CLEAR_DRIFT):
            sums = _feature_sums(model, block)
        objective = float(found.objective * at.unit**2)
        return cls(len(rows), weight, objective, far_share * weight, log * weight, sums)

    def __add__(self, other: Costs) -> Costs:
        return Costs(*(value + getattr(other, name) for name, value in vars(self).items()))


@dataclass(frozen=True)
class Drift:
    """None stands for what cannot be told."""

    ratio: float | None = None  # the new rows' mean cost over the fitted rows'
    has_drifted: bool | None = None
    moved_features: tuple[str, ...] = ()
    warning: str | None = None

    @classmethod
    def of(
        cls, costs: Costs, model: Model, objective: float | None, baseline: Baseline | None
    ) -> Drift:
        """`objective` and `baseline` are those of the model's fit."""
        if baseline is None or not costs.weight:
            return cls()
        cost = costs.objective / costs.weight * baseline.total_weight
        ratio = cost / objective if objective and math.isfinite(cost / objective) else None
        if baseline.reach is None:
            return cls(ratio)
        if not (sign := _sign_of_drift(costs, ratio or 1, baseline.reach, costs.n_rows)):
            is_by_chance = _sign_of_drift(costs, ratio or 1, baseline.reach, math.inf)
            return cls(ratio, None if is_by_chance else False)

        present, sums, squares = costs.sums
        excess, means = _ratio(squares, present) - baseline.residuals, _ratio(sums, present)
        order = np.argsort(-excess, kind="stable")
        moved = order[excess[order] > max(_NOTABLE * excess.max(), 0)]
        changes = [
            f"{model.features[j]} (mean {means[j]:,.6g}, against {model.mean[j]:,.6g} in the fit)"
            for j in moved[:3]
        ]
        warning = (
            f"The new rows are not like those that were fitted: {sign}."
            + (f" Their mean cost is {times(ratio)} the fit's." if ratio else "")
            + f" They differ most in {listing([*changes, *moved[3:]], 3)}." * bool(changes)
            + " Check their units, offsets and marks for missing values, or fit a new model."
        )
        return cls(ratio, True, tuple(model.features[j] for j in moved[:100]), warning)


def _sign_of_drift(costs: Costs, ratio: float, reach: Reach, n_rows: float) -> str | None:
    """In words, if there is one that so many rows would not show by chance."""
    share, log = costs.far_weight / costs.weight, costs.logs / costs.weight
    if share > _FAR_SHARE + _CHANCE_IN_SHARE / n_rows**0.5:
        return f"{share:.0%} of them lie unusually far from the centres"
    further = _FURTHER_AT_CLEAR_DRIFT if ratio > _CLEAR_DRIFT else _FURTHER
    if log > math.log(further) + _CHANCE_IN_LOG / n_rows**0.5:
        return f"a typical one lies {times(math.exp(min(log / 2, 700)))} as far from its centre"
    if ratio > _HUGE_DRIFT and costs.objective > costs.weight * reach[-1][1]:
        return "a few of them lie very far from the centres"
    return None


def _feature_sums(model: Model, block: Block) -> np.ndarray:
    """See `Costs.sums`. The centre is the nearest by plain distance, so noise rows have one."""
    at, n_features = model.placed(block.values.dtype), len(model.mean)
    if block.values.shape[1] > n_features:  # the means of a cell's neighbours follow
        nodata = np.broadcast_to(block.nodata, block.values.shape[1])[:n_features]
        block = Block(block.values[:, :n_features], block.weights, nodata)
    rule, positions, _ = HARD.kernel_arguments(at.arguments.positions)
    tally = assign(block, at.frame, rule, positions, ["tally"]).tally.rescaled(at.unit)
    present = np.broadcast_to(tally.weights.sum(axis=0), n_features)
    sums = (tally.weights * model.centers).sum(axis=0) + tally.offsets.sum(axis=0) * model.scale
    return np.array([present, sums, tally.squares.sum(axis=0)])


def _ratio(amount: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return amount / np.where(weight > 0, weight, 1)
