"""Every kernel against plain NumPy, over shapes, types and memory orders."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_cases import NODATA, cases
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import convolve

from daskfcm.block import Block
from daskfcm.kernels.assignment import Assignment, assign
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.moments import moments
from daskfcm.kernels.priorities import priorities_above
from daskfcm.kernels.statistics import weighted_sums
from daskfcm.kernels.windows import with_window_means
from daskfcm.solver.method import FuzzyRule
from daskfcm.variants.noise import NoiseRule


@given(cases())
def test_statistics(case):
    found, errors = weighted_sums(
        case.block, case.frame, FuzzyRule(float(case.m)), case.centers, 0, with_errors=True
    )
    S, W, J = oracle.statistics(case.rows, case.centers, case.m, case.weights)
    slack = case.error * W.max()
    assert_allclose(found.sums, S, atol=slack, rtol=0)
    assert_allclose(np.broadcast_to(found.weights, W.shape), W, atol=slack, rtol=0)
    assert found.objective == pytest.approx(J, rel=case.error)

    nearest = oracle.squared_distances(case.rows, case.centers).min(axis=1)
    assert_allclose(errors[case.used], case.weights * nearest, case.error, case.error)
    assert not errors[~case.used].any()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("m", [1.02, 1.1])
@pytest.mark.parametrize("n_features", [61, 64, 130])
@pytest.mark.parametrize("gaps", ["none", "left out", "partial"])
def test_each_cluster_keeps_its_precision_when_few_rows_pull_on_it(dtype, m, n_features, gaps):
    rng = np.random.default_rng(n_features)
    centers = rng.normal(size=(37, n_features)).astype(dtype).astype(float)
    labels = np.sort(rng.integers(36, size=3000))  # the last cluster has no rows of its own
    X = (centers[labels] + rng.normal(size=(3000, n_features))).astype(dtype)
    X[1000:1300] *= 1e-3  # these pull on many clusters
    X[2000:2010, 3] = 0 if gaps == "none" else np.nan
    weights = rng.choice([0, 1, 3], 3000) * 10.0 ** -(labels % 9)
    frame = Frame.identity(n_features, X.dtype, gaps == "partial")
    found, _ = weighted_sums(Block(X, weights), frame, FuzzyRule(m), centers)

    used = np.isfinite(X).all(axis=1) | frame.partial
    S, W, J = oracle.statistics(X[used], centers, m, weights[used])
    error = 20 * float(np.finfo(dtype).eps) * m / (m - 1)
    slack = error * W + 1e-25
    assert (np.abs(found.sums - S) <= 5 * slack).all()
    assert (np.abs(found.weights - W) <= slack).all()
    assert found.objective == pytest.approx(J, rel=error)


@given(cases())
def test_assignment(case):
    found = assign(
        case.block, case.frame, FuzzyRule(float(case.m)), case.centers, Assignment._fields
    )
    distances = oracle.squared_distances(case.rows, case.centers)
    assert_allclose(found.distances[case.used], distances, case.error, case.error)
    expected = oracle.memberships(case.rows, case.centers, case.m)
    assert_allclose(found.memberships[case.used], expected, atol=case.error)

    ranked = np.sort(np.c_[found.distances[case.used], np.full(len(case.rows), np.inf)], axis=1)
    assert_array_equal(found.nearest[case.used], ranked[:, 0])
    assert_array_equal(found.second[case.used], ranked[:, 1])
    assert_array_equal(found.distances[case.used, found.labels[case.used]], ranked[:, 0])
    assert (found.labels[~case.used] == -1).all()
    assert np.isnan(found.memberships[~case.used]).all()


@given(cases())
def test_tally(case):
    rule = FuzzyRule(float(case.m))
    found = assign(case.block, case.frame, rule, case.centers, ["labels", "tally"])
    for k, center in enumerate(case.centers):
        is_member = found.labels[case.used] == k
        offsets, weights = case.rows[is_member] - center, case.weights[is_member, None]
        sums = [np.nansum(weights * x, axis=0) for x in (offsets * 0 + 1, offsets, offsets**2)]
        assert found.tally.sizes[k] == is_member.sum()
        for part, expected in zip(found.tally[1:], sums, strict=True):
            slack = case.error * weights.sum()
            assert_allclose(np.broadcast_to(part[k], expected.shape), expected, atol=slack)


@given(cases())
def test_scrutiny(case):
    wanted = ["labels", "nearest", "memberships", "membership_sums"]
    rows = assign(case.block, case.frame, FuzzyRule(float(case.m)), case.centers, wanted)
    found, c, w = rows.membership_sums, len(case.centers), case.weights
    labels, u = rows.labels[case.used], rows.memberships[case.used]
    assert_array_equal(found.sizes, np.bincount(labels, minlength=c))
    assert_allclose(found.fuzzy_sizes, w @ u, case.error, case.error)

    own = np.arange(c) == labels[:, None]
    bins = np.minimum(u[own] * 50, 49).astype(int)
    assert_array_equal(found.ambiguity, np.bincount(bins[w > 0], minlength=50))
    others, overlap = np.where(own, 0, u), np.zeros((c, c))
    np.add.at(overlap, (labels, others.argmax(axis=1)), w * others.max(axis=1))
    assert_allclose(found.overlap, overlap, case.error, case.error)
    for k in range(c):
        members = np.flatnonzero(case.used)[(labels == k) & (w > 0)]
        typical = members[np.argsort(rows.nearest[members], kind="stable")][:5]
        assert found.typical_rows[k].tolist() == [*typical, *[-1] * (5 - len(typical))]


def test_a_value_that_overflows_in_the_frame_is_far_and_not_missing():
    X = np.float32([[0.1], [-3.4e38], [np.inf]])
    frame = Frame(np.float32([0]), np.float32([8]))
    found = assign(Block(X), frame, NoiseRule(2.0, 1.0), np.zeros((1, 1)), ["labels"])
    assert found.labels.tolist() == [0, -2, -1]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("m", [1.01, 1.013, 1.2, 1.25, 1.7, 3, 12])
def test_powers_are_right_to_a_few_units_of_the_last_place(dtype, m):
    # Squares of these are exact, so any error is the power's.
    centers = np.array([[0.0], [1]])
    X = (np.arange(1, 2048)[:, None] / 4096).astype(dtype)
    found = assign(
        Block(X), Frame.identity(1, X.dtype), FuzzyRule(float(m)), centers, ["memberships"]
    )
    r = (X[:, 0].astype(np.longdouble) / (1 - X[:, 0])) ** (2 / np.longdouble(m - 1))
    is_kept = r > 1e-25
    # The exponent's own rounding is magnified by the logarithm.
    error = np.finfo(dtype).eps * (6 + 1 / (m - 1) * 4 + 2 * np.abs(np.log(r[is_kept])))
    assert (np.abs(found.memberships[is_kept, 1] / (r / (1 + r))[is_kept] - 1) < error).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("m", [1.001, 1.5, 1.7, 2, 10])
def test_a_row_on_a_centre_or_out_of_reach_of_one_pulls_on_no_other(dtype, m):
    X = np.zeros((1, 1), dtype)
    centers = np.array([[0], [1e-9], [np.finfo(dtype).max / 2]])
    found, _ = weighted_sums(Block(X), Frame.identity(1, X.dtype), FuzzyRule(float(m)), centers)
    assert (found.weights[:, 0].tolist(), found.objective) == ([1, 0, 0], 0)


@given(st.integers(0, 2**32), st.integers(2, 3), st.integers(1, 2), st.sampled_from(["u1", "f8"]))
def test_window_means(seed, n_dims, reach, dtype):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 7, n_dims - 1).tolist(), int(rng.choice([1, 5, 64, 70, 130])))
    X = rng.integers(70, 80, (*shape, 2)).astype(dtype)
    weights = rng.choice([1, 2, np.nan], shape)
    starts = [rng.integers(min(reach + 1, n)) for n in shape]
    inner = tuple(
        slice(start, max(n - rng.integers(reach + 1), start + 1))
        for start, n in zip(starts, shape, strict=True)
    )
    block = Block(X.reshape(-1, 2), weights.reshape(-1), NODATA)
    found = with_window_means(block, shape, inner, reach)

    values = np.where((X == NODATA) | np.isnan(weights)[..., None], np.nan, X)
    window = np.ones((2 * reach + 1,) * n_dims + (1,))
    sums, counts = (
        convolve(x, window, mode="constant") for x in (np.nan_to_num(values), 1.0 * (values > 0))
    )
    means = sums / np.where(values > 0, counts, np.nan)
    assert_allclose(found.values, np.concatenate([values, means], -1)[inner].reshape(-1, 4), 1e-6)
    assert_array_equal(found.weights, weights[inner].reshape(-1))


@given(cases(), st.floats(0, 1))
def test_moments_of_parts_add_up(case, cut):
    cut = int(cut * len(case.block))
    parts = (case.block[:cut], case.block[cut:])
    (first, weights), (second, more) = (moments(part, case.frame.partial) for part in parts)
    found = first + second
    assert found.n_used == case.used.sum()
    assert_array_equal(np.r_[weights, more][case.used], case.weights)
    for j, column in enumerate(case.frame.leave(case.rows).T):
        has = np.isfinite(column)
        assert found.weight[j] == pytest.approx(case.weights[has].sum())
        if found.weight[j]:
            mean = np.average(column[has], weights=case.weights[has])
            variance = np.average((column[has] - mean) ** 2, weights=case.weights[has])
            assert (found.mean[j], found.variance[j]) == pytest.approx((mean, variance), rel=1e-11)


def test_variance_survives_a_large_offset():
    X = 1e12 + np.arange(1000.0)[:, None] % 2
    assert moments(Block(X), partial=False)[0].variance == pytest.approx([0.25], rel=1e-4)


def test_twenty_million_float32_rows_each_add_one():
    X = np.resize(np.float32([-1, 1]), (20_000_000, 1))
    found, _ = weighted_sums(Block(X), Frame.identity(1, X.dtype), FuzzyRule(2.0), np.zeros((1, 1)))
    assert found.objective == 20_000_000


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("m", [1.0001, 1.5, 2, 10])
def test_a_row_on_centres_is_shared_among_those_alone(dtype, m):
    X = np.array([[0.25], [3]], dtype)
    centers = np.array([[0.25], [3], [3]])
    found = assign(
        Block(X), Frame.identity(1, X.dtype), FuzzyRule(float(m)), centers, ["memberships"]
    )
    assert found.memberships.tolist() == [[1, 0, 0], [0, 0.5, 0.5]]


def test_priorities_are_uniform_and_follow_the_row_number():
    _, whole = priorities_above(0, np.ones(100_000), np.array([0]), seed=1)
    counts, _ = np.histogram(1 / whole, bins=10, range=(0, 1))
    assert np.abs(counts - 10_000).max() < 400
    _, lines = priorities_above(0, np.ones(20), np.array([500, 7000]), seed=1)
    assert_array_equal(lines, np.r_[whole[500:510], whole[7000:7010]])
