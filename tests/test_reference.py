"""Every case of R's e1071::cmeans."""

import json

import dask.array as da
import numpy as np
import pytest
from oracle import spread
from real_data import case_rows

from daskfcm import FuzzyCMeans

CASES = [
    *("iris_m1.5", "iris_m2", "iris_m3", "iris_start_on_rows", "iris_weighted"),
    *("wine_standardised", "matrix_1_to_30", "s1", "a3", "unbalance", "satellite", "olinda"),
    *("rgb_byte", "arcachon", "mni_t1", "flights", "penguins", "ostia"),
]


@pytest.fixture(scope="module")
def cases(shared):
    cases = json.loads((shared / "reference" / "e1071.json").read_text())
    assert list(cases) == CASES
    return cases


@pytest.mark.filterwarnings("ignore:The fit stopped at max_iter = [15] ")
@pytest.mark.parametrize(
    ("dtype", "tol", "error"), [(np.float64, 1e-10, 1e-6), (np.float32, 1e-6, 1e-4)]
)
@pytest.mark.parametrize("name", CASES)
def test_matches_e1071(shared, cases, anywhere, name, dtype, tol, error):
    case = cases[name]
    X, weights = case_rows(shared, case)
    lazy = da.from_array(X.astype(dtype), chunks=(-(-len(X) // 3), -1)).persist()

    def fitted(expected, **options):
        model = FuzzyCMeans(case["c"], m=case["m"], init=case["initial_centers"], **options)
        model.fit(lazy, sample_weight=weights)
        assert np.abs(model.cluster_centers_ - case[expected]).max() < error * spread(X)
        return model

    for updates in (1, 5):
        model = fitted(f"centers_after_{updates}", solver="plain", tol=0, max_iter=updates)
        assert (model.n_iter_, model.converged_) == (updates, False)
    for solver in ("plain", "auto"):
        model = fitted("centers", solver=solver, tol=tol, max_iter=2000)
        assert model.converged_
        assert model.objective_ == pytest.approx(case["objective"], rel=error / 100)
        found = model.predict_proba(X[:3].astype(dtype))
        np.testing.assert_allclose(found, case["memberships_first_3"], atol=10 * error)
        if dtype is np.float64:
            assert np.bincount(model.labels_.compute()).tolist() == case["sizes"]
