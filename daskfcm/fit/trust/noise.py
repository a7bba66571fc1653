"""Whether rows cluster better than noise of the same shape.

Such noise has the same correlations, and in each feature one peak, be it flat, skewed or
heavy-tailed. With each value replaced by the normal score of its rank, all of it is Gaussian. So
k-means on the scores is compared with k-means on Gaussian noise of their covariance.
"""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.special import ndtri

from daskfcm.block import form_of, rows_at
from daskfcm.fit.model import Model
from daskfcm.fit.preparing import scales_rows
from daskfcm.fit.sampling import SampledRows
from daskfcm.fit.trust.rounding import steps_of, unrounded
from daskfcm.solver.sample import Sample
from daskfcm.solver.subspace import leading_directions, serial_blas

_LEAST_ROWS, _ROWS, _MORE_ROWS = 40, 512, 2048  # more are taken where the answer is close
_MOST_ROWS_OF_ONE_FEATURE = 2**14
_MOST_FEATURES, _DIRECTIONS = 128, 6
_CLUSTERS, _STARTS, _STEPS = 8, 2, 8
_NOISE_SETS = 2
_BINS, _DEEP = 24, 4.5  # a valley's depth is in standard errors
_LEAST_LINKED = 0.1  # of all pairs of sparse rows share a feature, or they fall apart by chance
_LEAST_GAIN, _CHANCE = 0.01, 0.4  # the rows must explain more by the first, plus the second / √rows


def beats_noise(model: Model, sample: SampledRows) -> bool | None:
    """None if the rows cannot tell."""
    n_features, shares = len(model.scale), sample.weights / sample.weights.sum()
    most = round(1 / (shares**2).sum())  # as many equal rows tell as much
    if most < _LEAST_ROWS:
        return None
    counts = [_ROWS, _MORE_ROWS]
    if form_of(sample.rows) == "sparse":  # they are multiplied pair by pair
        counts = [_ROWS]
    elif n_features == 1:  # a histogram alone is quick, and a brain's has a shallow valley
        counts = [min(max(most // 4, _MORE_ROWS), _MOST_ROWS_OF_ONE_FEATURE)]
    for count in sorted({min(each, most) for each in counts}):
        drawn = np.argpartition(sample.priorities, -count)[-count:]  # a draw by weight
        rows = rows_at(sample.rows, drawn[np.argsort(sample.priorities[drawn])])
        with serial_blas():
            gain = _gain_of(rows[:, :n_features], model)
        if gain is None:
            return None
        needed = _LEAST_GAIN + _CHANCE / count**0.5
        if abs(gain - needed) > needed / 2:
            break
    return gain > needed


def _gain_of(rows: np.ndarray, model: Model) -> float | None:
    rng, n_rows = np.random.default_rng(0), rows.shape[0]
    if form_of(rows) == "sparse":
        return _sparse_gain(rows, model.scale, rng)
    rows = _filled(rows / model.scale, rng)
    if scales_rows(model.parameters):  # noise on a sphere clusters better than noise with lengths
        rows *= np.sqrt(rng.chisquare(rows.shape[1], (n_rows, 1)))
    rows = _widest_features(rows)
    steps = steps_of(rows)
    rows = unrounded(rows, np.maximum(steps, 1e-12), rng)  # which also breaks every tie
    return np.inf if _has_two_peaks(rows[:, steps > 0]) else _gain(rows, rng)


def _sparse_gain(rows: Any, scale: np.ndarray, rng: np.random.Generator) -> float | None:
    """Their ranks are nearly all ties, so their principal components stand in for features."""
    rows = rows.multiply(1 / scale).tocoo()
    # A few frequent features split the rows by themselves, and do so in shuffled rows too.
    shuffled = coo_array((rows.data, (rng.permutation(rows.row), rows.col)), rows.shape)
    gains: list[float] = []
    for each in (rows.tocsr(), shuffled.tocsr()):
        products = (each @ each.T).toarray()
        if not gains and np.count_nonzero(products) < _LEAST_LINKED * products.size:
            return None
        centred = (products - products.mean(axis=0)).T
        gains.append(_gain(_directions(centred, rng), rng))
    return gains[0] - max(gains[1], 0)


def _gain(rows: np.ndarray, rng: np.random.Generator) -> float:
    """The share of the variance that k-means explains, less the share that it explains of noise."""
    if rows.shape[1] < 2:
        return 0.0  # the scores of one feature are the same for any data
    scores = _normal_scores(rows)
    points = scores @ _directions(scores, rng)
    lengths = np.maximum(np.linalg.norm(points, axis=0), 1e-9)
    noise = rng.standard_normal((_NOISE_SETS, *points.shape), np.float32)
    noise = np.linalg.qr(noise - noise.mean(axis=1, keepdims=True)).Q
    own = [points / lengths]
    if len(lengths) == _DIRECTIONS:  # in fewer, heavy tails alone gather along the diagonals
        own.append(_at_radii_of(noise[0], own[0]))
    # Half-way to equal variances, or one direction such as brightness would hide the others.
    explained = _explained(np.concatenate([own, noise]) * np.sqrt(lengths), rng)
    return float(explained[: len(own)].max() - explained[len(own) :].mean())


def _directions(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return leading_directions(Sample(rows, np.ones(len(rows))), _DIRECTIONS, rng)


def _at_radii_of(noise: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Rows that are large in all features at once would hide groups among the directions."""
    radii = np.linalg.norm(rows, axis=1)
    wanted = np.empty_like(radii)
    wanted[np.argsort(radii)] = np.sort(np.linalg.norm(noise, axis=1))
    moved = rows * (wanted / np.maximum(radii, 1e-9))[:, None]
    return moved - moved.mean(axis=0)


def _filled(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each gap gets its feature's value in a row at random."""
    if not (is_gap := np.isnan(rows)).any():
        return rows
    draws = (rng.random(rows.shape) * (~is_gap).sum(axis=0)).astype(int)
    return np.where(is_gap, np.take_along_axis(np.sort(rows, axis=0), draws, axis=0), rows)


def _widest_features(rows: np.ndarray) -> np.ndarray:
    """Near 0 and at unit variance."""
    rows = rows - rows[0]
    deviations = rows.std(axis=0)
    varied = np.flatnonzero(deviations > 0)
    widest = varied[np.argsort(deviations[varied], kind="stable")[-_MOST_FEATURES:]]
    return rows[:, widest] / deviations[widest]


def _has_two_peaks(rows: np.ndarray) -> bool:
    """Whether some feature's histogram has a valley, which normal scores would close."""
    n_rows, n_features = rows.shape
    inner = np.sort(rows.T, axis=1)[:, n_rows // 50 : n_rows - n_rows // 50]
    places = (inner - inner[:, :1]) / (inner[:, -1:] - inner[:, :1]) * (_BINS - 1e-6)
    bins = places.astype(int) + _BINS * np.arange(n_features)[:, None]
    counts = np.bincount(bins.ravel(), minlength=_BINS * n_features).reshape(-1, _BINS)
    counts = counts[:, :-2] + counts[:, 1:-1] + counts[:, 2:]
    before, after = (np.maximum.accumulate(each, axis=1) for each in (counts, counts[:, ::-1]))
    peaks = np.minimum(before, after[:, ::-1])
    return bool((peaks - counts > _DEEP * np.sqrt(peaks + counts)).any())


def _normal_scores(rows: np.ndarray) -> np.ndarray:
    n_rows, n_features = rows.shape
    order = np.argsort(rows.T, axis=1)
    scores = np.empty((n_features, n_rows), np.float32)
    scores[np.arange(n_features)[:, None], order] = ndtri((np.arange(n_rows) + 0.5) / n_rows)
    return scores.T


def _explained(sets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The share of each centred set's variance that a few steps of k-means explain.

    All sets and starts take each step together: the solver's call would cost more than their sums.
    """
    n_sets, n_rows, _ = sets.shape
    rows = np.concatenate([sets, np.ones((n_sets, n_rows, 1), sets.dtype)], axis=2)
    columns = np.ascontiguousarray(rows.swapaxes(1, 2))
    centers = 0.3 * rows[:, rng.choice(n_rows, _STARTS * _CLUSTERS, replace=False)]
    for _ in range(_STEPS):
        centers[..., -1] = -0.5 * (centers[..., :-1] ** 2).sum(axis=2)
        nearness = (centers @ columns).reshape(n_sets, _STARTS, _CLUSTERS, n_rows)
        is_nearest = nearness == nearness.max(axis=2, keepdims=True)
        sums = is_nearest.reshape(n_sets, -1, n_rows).astype(sets.dtype) @ rows
        centers = sums / np.maximum(sums[..., -1:], 1)
    between = (sums * centers)[..., :-1].reshape(n_sets, _STARTS, -1).sum(axis=2)
    return between.max(axis=1) / (sets**2).sum(axis=(1, 2))
