"""With no option set: a good optimum, distinct centres, and few reads."""

import dask.array as da
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from real_data import rows_of
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import normalized_mutual_info_score as nmi

from daskfcm import DaskFCMError, DaskFCMWarning, FuzzyCMeans, open_result
from daskfcm.solver.correction import Correction
from daskfcm.solver.method import Iterate, Stopping, alternate
from daskfcm.solver.objective import HARD, Objective
from daskfcm.solver.sample import Sample
from daskfcm.solver.seeding import add_centers
from daskfcm.solver.subspace import Subspace
from daskfcm.variants.cosine import Cosine
from daskfcm.variants.noise import Noise

SIPU = ["s1", "s2", "s3", "s4", "a1", "a3", "unbalance", "d31", "dim032", "birch1"]


def counting(X):
    """X as a Dask array too large to be held, and a list with an entry for each block read."""
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    lazy = da.from_array(X, chunks=(50_000, -1))
    return lazy.map_blocks(read, meta=X[:0]), reads


@pytest.fixture
def nothing_held(monkeypatch):
    monkeypatch.setattr("daskfcm.execution.dataset._MOST_HELD_PER_THREAD", 0)


@pytest.mark.parametrize("name", SIPU)
def test_no_true_cluster_is_missed(shared, name):
    X, labels = (np.load(shared / "data/sipu" / f"{name}{end}.npy") for end in ("", "_labels"))
    true = np.array([X[labels == label].mean(axis=0) for label in np.unique(labels)])
    for seed in range(10):
        found = FuzzyCMeans(len(true), random_state=seed).fit(X).cluster_centers_
        assert oracle.centroid_index(found, true) == 0


def test_twenty_five_blobs_each_get_a_centre():
    X, _, true = oracle.blobs(1000, 8, 25, std=0.3)
    assert oracle.centroid_index(FuzzyCMeans(25).fit(X).cluster_centers_, true) == 0


def _assert_few_reads(X, n_clusters, **options):
    lazy, reads = counting(X)
    model = FuzzyCMeans(n_clusters, tol=1e-5, **options).fit(lazy)
    assert model.converged_
    assert sum(reads) == model.n_passes_ * len(X)
    assert model.n_passes_ <= 6
    plain = FuzzyCMeans(n_clusters, m=model.m_, solver="plain", max_iter=2000, **options).fit(X)
    assert plain.n_passes_ >= 50
    assert model.objective_ <= plain.objective_ * (1 + 1e-7)
    by_default = FuzzyCMeans(n_clusters, **options).fit(X)
    assert by_default.n_passes_ <= model.n_passes_
    assert by_default.objective_ <= model.objective_ * (1 + 1e-5)


def test_a_flat_optimum_ends_within_the_sampling_error_and_says_so(run):
    X = oracle.blobs(700_000, 4, 3, std=2)[0]
    np.save("X.npy", X)
    result, converged = run("X.npy", 12), FuzzyCMeans(12, tol=1e-5).fit(X)
    assert result.n_passes <= 8 < 20 < converged.n_passes_
    assert result.objective < converged.objective_ * (1 + 1e-3)
    V = result.centers.to_numpy()
    steps = np.linalg.norm(oracle.update(X, V, result.m) - V, axis=1)
    assert result.precision == pytest.approx(steps.max() / oracle.spread(X), rel=1e-3)
    nearest = oracle.squared_distances(X, V).min(axis=1)
    weights = oracle.statistics(X, V, result.m)[1][:, 0]
    assert (steps < np.sqrt(nearest.mean() / weights)).all()
    assert "within their sampling error" in repr(open_result("out.zarr"))


def test_six_reads_of_overlapping_blobs(nothing_held):
    _assert_few_reads(oracle.blobs(600_000, 4, 8, std=4, seed=3)[0], 8)


@pytest.mark.parametrize(
    ("file", "n_clusters", "options"),
    [
        ("raster/olinda_landsat7.tif", 6, {}),
        ("raster/RGB.byte.tif", 8, {}),
        ("mri/mni152_t1.nii.gz", 6, {}),
        ("tables/flights.parquet", 8, {"standardize": True}),
    ],
)
def test_six_reads_of_real_data(shared, nothing_held, file, n_clusters, options):
    X = rows_of(shared / "data" / file)
    _assert_few_reads(X[np.isfinite(X).all(axis=1)], n_clusters, **options)


def test_a_flat_optimum_takes_a_fraction_of_the_plain_solvers_passes():
    X = oracle.blobs(1_000_000, 4, 4, std=2, dtype="f4")[0]
    models = [FuzzyCMeans(12, m=1.5, random_state=seed).fit(X) for seed in range(3)]
    assert all(model.converged_ for model in models)
    assert max(model.n_passes_ for model in models) <= 45
    with pytest.warns(DaskFCMWarning, match="stopped at max_iter"):
        plain = FuzzyCMeans(12, m=1.5, solver="plain", max_iter=200).fit(X)
    assert min(model.objective_ for model in models) < plain.objective_


@pytest.mark.parametrize("variant", [Objective(1.3), Noise(1.3, 60), Cosine(1.3)])
def test_a_subspace_has_the_objective_of_the_whole_space(variant):
    rng = np.random.default_rng(0)
    X, _, centers = oracle.blobs(500, 80, 4, std=5)
    rows = Sample(X, rng.random(500))
    space = Subspace(rows, centers, rng)
    assert space.rows.rows.shape[1] < 40
    assert_allclose(space.leave(space.enter(centers)), centers)
    found = space.rows.refine(add_centers(space.rows, space.enter(centers), 1, 2, rng), variant)
    whole = rows.statistics(space.leave(found.centers), variant)
    assert found.objective == pytest.approx(whole.objective, rel=1e-10)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n_clusters", [5, 70])
def test_a_sample_in_pieces_gives_the_hard_clusters(n_clusters, dtype):
    X = oracle.blobs(60_000, 30, 9, std=3, dtype=dtype)[0]
    weights = np.random.default_rng(0).random(len(X))
    centers, sample = X[:n_clusters].astype(float) + 0.1, Sample(X, weights)
    distances = cdist(X, centers, "sqeuclidean")
    labels = sample.assign(centers, "labels").labels
    assert_allclose(distances[np.arange(len(X)), labels], distances.min(axis=1), rtol=1e-5)
    pulls, found = np.eye(n_clusters)[labels].T * weights, sample.statistics(centers, HARD)
    assert_allclose(found.weights[:, 0], pulls.sum(axis=1), rtol=1e-5)
    assert_allclose(found.sums / found.weights, pulls @ X / found.weights, atol=1e-4)
    assert found.objective == pytest.approx(weights @ distances.min(axis=1), rel=1e-5)


def test_a_rare_group_is_found_among_many_features():
    X = oracle.blobs(300_000, 60, 3, dtype="f4")[0]
    X[-10:, 7] += 5000
    labels = FuzzyCMeans(4).fit(X).labels_
    assert (labels == labels[-1]).sum() == 10


def test_the_answer_is_a_fixed_point_of_all_the_rows():
    X, _, _ = oracle.blobs(300_000, 3, 5, std=3)
    weights = np.random.default_rng(0).pareto(1.2, len(X))
    V = FuzzyCMeans(5).fit(X, sample_weight=weights).cluster_centers_
    moves = np.linalg.norm(oracle.update(X, V, 2, weights) - V, axis=1)
    assert moves.max() < 1e-5 * np.sqrt(np.trace(np.cov(X.T, aweights=weights)))


@pytest.mark.filterwarnings("ignore:The fit stopped at max_iter")
@pytest.mark.parametrize("max_iter", [1, 2, 300])
def test_the_objective_never_ends_above_its_start(max_iter):
    X, _, _ = oracle.blobs(300_000, 2, 3, std=2)
    X[-2:] = 5000  # the sample is unlikely to have these, but the start has a centre on them
    start = FuzzyCMeans(4, tol=1e-9).fit(X)
    for seed in range(4):
        again = FuzzyCMeans(4, init=start.cluster_centers_, max_iter=max_iter, random_state=seed)
        assert again.fit(X).objective_ <= start.objective_ * (1 + 1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_a_misleading_sample_costs_little(seed):
    X, _, start = oracle.blobs(5000, 3, 5, std=4, seed=seed)
    data = Sample(X, np.ones(len(X)))
    wrong = Sample(oracle.blobs(12, 3, 2, seed=99)[0], np.full(12, len(X) / 12))

    point = Iterate(start, data.statistics(start, Objective(2)))

    def solved(propose):
        return alternate(
            lambda at: data.statistics(at, Objective(2)), point, Stopping(1e-5, 0), 999, propose
        )

    radius = wrong.radius(point.centers)
    plain, corrected = solved(None), solved(Correction(wrong, Objective(2), 1e-5, radius, point))
    assert corrected.converged
    assert corrected.n_iter <= plain.n_iter + 10
    assert corrected.objective <= data.statistics(start, Objective(2)).objective


@pytest.mark.filterwarnings("ignore:.*centres merged")
@pytest.mark.parametrize("solver", ["auto", "plain"])
@pytest.mark.parametrize(("distance", "is_worth_it"), [(3000, True), (60, False)])
def test_twenty_distant_rows_get_a_centre_when_that_lowers_j(solver, distance, is_worth_it):
    X, _, true = oracle.blobs(2_000_000, 4, 5, dtype="f4")
    X[-20:] += distance
    without = FuzzyCMeans(6, m=2, init=np.r_[true, true[:1] + 0.5]).fit(X)
    on_them = FuzzyCMeans(6, m=2, init=np.r_[true, X[-1:]], solver="plain").fit(X)
    for seed in range(3):
        model = FuzzyCMeans(6, m=2, solver=solver, random_state=seed, max_iter=2000).fit(X)
        assert ((model.labels_ == model.labels_[-1]).sum() == 20) == is_worth_it
        assert model.objective_ < min(without.objective_, on_them.objective_) * 1.01
        assert any("remote rows" in text for text in model.diagnoses_) == is_worth_it
        assert solver == "plain" or not is_worth_it or model.n_passes_ <= 6


def test_sorted_rows_give_the_same_optimum():
    X, labels, _ = oracle.blobs(400_000, 3, 12)
    shuffled, ordered = (FuzzyCMeans(12).fit(rows) for rows in (X, X[np.argsort(labels)]))
    assert_allclose(ordered.cluster_centers_, shuffled.cluster_centers_, atol=5e-3)


def test_the_few_rows_that_differ_are_found():
    X = np.zeros((1_000_000, 1), "u1")
    X[[5, 900_000], 0] = 100, 200
    assert_allclose(FuzzyCMeans(3).fit(X).cluster_centers_[:, 0], [0, 100, 200], atol=1e-3)
    with pytest.raises(DaskFCMError, match="only 3 distinct rows"):
        FuzzyCMeans(4).fit(X)


def _wide(name):
    if name == "digits":
        return load_digits(return_X_y=True)
    if name == "faint":  # its centres still merge at m = 1.01
        return oracle.blobs(20_000, 1000, 8, std=41, dtype="f4")[:2]
    return oracle.blobs(6000, name, 6, std=name**0.5, seed=name)[:2]


@pytest.mark.parametrize("name", ["digits", 200, 1000, "faint"])
def test_many_features_get_an_m_that_keeps_centres_apart(name):
    X, classes = _wide(name)
    n_clusters = len(set(classes))
    model, hard = (
        FuzzyCMeans(n_clusters).fit(X),
        KMeans(n_clusters, n_init=5, random_state=0).fit(X),
    )
    assert model.m_ < 2
    assert pdist(model.cluster_centers_).min() > pdist(hard.cluster_centers_).min() / 4
    assert nmi(classes, model.labels_) > nmi(classes, hard.labels_) - 0.05


def test_an_explicit_m_is_honoured_and_the_warning_names_one_that_works(recwarn):
    X, _ = load_digits(return_X_y=True)
    assert FuzzyCMeans(10, m=2).fit(X).m_ == 2
    message = str(recwarn.pop(DaskFCMWarning).message)
    assert "centres merged" in message
    model = FuzzyCMeans(10, m=float(message.split("apart at m = ")[1].split(":")[0])).fit(X)
    assert {str(each.message) for each in recwarn} == set(model.diagnoses_)


@pytest.mark.parametrize(("load", "standardize"), [(load_iris, False), (load_wine, True)])
def test_textbook_data_keeps_m_two(load, standardize):
    X, classes = load(return_X_y=True)
    model = FuzzyCMeans(3, standardize=standardize).fit(X)
    assert model.m_ == 2
    scale = X.std(axis=0) if standardize else 1
    start = np.array([X[classes == k].mean(axis=0) for k in range(3)])
    expected = oracle.converge(X / scale, start / scale, 2)
    assert oracle.squared_distances(expected, model.cluster_centers_ / scale).min(1).max() < 1e-10
