"""The estimator."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from dask.base import is_dask_collection
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from daskfcm.errors import DaskFCMError, DaskFCMWarning, suggestion
from daskfcm.estimator import attributes
from daskfcm.estimator.keywords import (
    DEFAULTS,
    VARIANT_OPTIONS,
    Keywords,
    Running,
    SavingKeywords,
    declared,
)
from daskfcm.estimator.transposition import transposition_warnings
from daskfcm.estimator.unfitted import model_of, unfitted
from daskfcm.estimator.watching import LEAST_WATCHED_ROWS, Watched, outlier_sentences
from daskfcm.execution.dataset import Dataset
from daskfcm.execution.guest import active_runner, local_threads
from daskfcm.execution.progress import reporting
from daskfcm.execution.runners import Runner
from daskfcm.fit import scoring
from daskfcm.fit.checks import check, check_combination, require_rows
from daskfcm.fit.diagnoses import with_outliers_named
from daskfcm.fit.fitted import Fit
from daskfcm.fit.fitting import fit
from daskfcm.fit.model import Model
from daskfcm.fit.neighbourhoods import as_seen
from daskfcm.fit.prediction import applied_lazily, applied_now
from daskfcm.fit.scenes import Scenes
from daskfcm.fit.starting import Start, continued
from daskfcm.fit.trust.drift import Drift
from daskfcm.redaction import redacted
from daskfcm.result import Result
from daskfcm.sources.formulas import PER_SCENE
from daskfcm.sources.objects.arrays import Input, is_instance
from daskfcm.sources.objects.python_objects import as_input
from daskfcm.store.folders import root_attributes
from daskfcm.urls import absolute
from daskfcm.variants.registry import Parameters
from daskfcm.wording import in_python, warn, worded_for_python


class _NotConverged(DaskFCMWarning, ConvergenceWarning):
    pass


@declared
class FuzzyCMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Fuzzy c-means on all of the data, however large.

    It runs where `dask.compute` would: on the active Client, and else on local threads.
    Results are lazy when the input is.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    cluster_centers_ : clusters × features, in the input's units.
    labels_ : each row's nearest cluster, -1 if the row was left out, or -2 for noise.
    n_clusters_ : their number, which was chosen if `n_clusters` gave several.
    candidates_ : in that case, a dict of validity indices for each.
    m_ : the fuzzifier that was used. Each of the variant's constants has such an attribute too.
    objective_ : Σ w·uᵐ·d² at the centres.
    n_iter_ : centre updates from full passes.
    n_passes_ : passes over the data that the fit made.
    precision_ : the furthest that a centre would still move, as `tol` measures it.
    converged_ : False if the fit stopped at `max_iter`.
    has_structure_ : False if noise of the same shape clusters as well; None if it cannot be told.
    n_groups_ : how many separate groups the clusters form.
    cluster_groups_ : each cluster's group, or -1. Clusters that share one are slices of it.
    drift_ : after `partial_fit`, the new rows' mean cost over that of the earlier ones.
    diagnoses_ : sentences on traits of the data that an option would deal with.
    """

    _fit: Fit
    _n_rows: int | None  # that it was fitted to, if that was here
    _origin: str | None  # the result that it was loaded from
    _was_weighted = False

    def __init__(
        self,
        n_clusters: int | str | Iterable[int] = DEFAULTS.n_clusters,
        *,
        m: float | str = DEFAULTS.m,
        init: Any = DEFAULTS.init,
        solver: str = DEFAULTS.solver,
        tol: float | str = DEFAULTS.tol,
        max_iter: int = DEFAULTS.max_iter,
        standardize: bool | str = DEFAULTS.standardize,
        missing: str = DEFAULTS.missing,
        feature_dim: str | None = DEFAULTS.feature_dim,
        apply: str | None = DEFAULTS.apply,
        derive: Mapping[str, str] | None = DEFAULTS.derive,
        scene_scale: str = DEFAULTS.scene_scale,
        variant: str = DEFAULTS.variant,
        criterion: str = DEFAULTS.criterion,
        random_state: int | np.random.RandomState | None = DEFAULTS.random_state,
        n_jobs: int | None = None,
        verbose: bool = False,
        **variant_options: Any,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.standardize = standardize
        self.missing = missing
        self.feature_dim = feature_dim
        self.apply = apply
        self.derive = derive
        self.scene_scale = scene_scale
        self.variant = variant
        self.criterion = criterion
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        for name in variant_options.keys() - VARIANT_OPTIONS.keys():
            hint = suggestion(name, Keywords.model_fields)
            raise TypeError(f"FuzzyCMeans has no parameter '{name}'. {hint}")
        self.__dict__.update(VARIANT_OPTIONS | variant_options)

    @classmethod
    @worded_for_python(Keywords)
    def from_centers(cls, centers: Any, m: float = 2, **parameters: Any) -> Self:
        """An estimator that predicts with these centres, clusters × features, and needs no fit.

        The columns of a DataFrame name the features.
        """
        if is_instance(centers, "xarray", "DataArray"):
            centers = centers.to_pandas()
        source = as_input(centers, as_array=_as_centers, counts_rows=True).source
        estimator = cls(source.n_rows, m=m, **parameters)
        estimator._adopt(unfitted(model_of(source, estimator._parameters())))
        return estimator

    @worded_for_python(Keywords)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. `y` is ignored."""
        parameters = self._parameters()
        given = self._input(X, sample_weight, parameters, counts_rows=True)
        if parameters.feature_dim and not given.has_named_dims:
            raise DaskFCMError(
                "--feature-dim names a dimension of an xarray object, but X is rows × features. "
                "Leave it out."
            )
        start = check([given.source], parameters)
        layout = transposition_warnings(X, parameters.most_clusters)
        return self._fitted(given, sample_weight, parameters, start, layout)

    @worded_for_python(Keywords)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in more rows, beside a summary of the earlier ones. `labels_` are then of X.

        The scale and the clusters' numbers stay.
        """
        if not hasattr(self, "_fit"):
            return self.fit(X, y, sample_weight)
        parameters, given = self._parameters(), self._fitted_input(X, sample_weight, True)
        check_combination(parameters)
        require_rows([given.source])
        start = continued(self._fit, parameters, given.source)
        return self._fitted(given, sample_weight, parameters, start)

    def _fitted(
        self,
        given: Input,
        sample_weight: Any,
        parameters: Parameters,
        start: Start | None,
        doubts: Iterable[str] = (),
    ) -> Self:
        with self._data(given) as data:
            result = fit(data, parameters, start, for_store=False)
        self._adopt(result, given.source.n_rows)
        self._was_weighted = sample_weight is not None
        self.labels_ = self._apply(given, "labels")
        for index, message in enumerate(result.warnings):
            is_about_stopping = index == 0 and not result.converged
            warn(message, Keywords, _NotConverged if is_about_stopping else DaskFCMWarning)
        named = [] if given.is_lazy else list(outlier_sentences(result, self.labels_))
        for message in (*doubts, *given.source.warnings, *with_outliers_named(result, named)):
            warn(message, Keywords)
        return self

    def predict(self, X: Any) -> Any:
        """Each row's nearest cluster, or -1 for a row that is left out."""
        return self._predicted(X, "labels")

    def predict_proba(self, X: Any) -> Any:
        """Memberships, rows × clusters. They sum to 1, or are NaN for a row that is left out."""
        return self._predicted(X, "memberships")

    def transform(self, X: Any) -> Any:
        """Distances to the centres, rows × clusters, after any standardising."""
        return self._predicted(X, "distances")

    def predict_typicality(self, X: Any) -> Any:
        """How typical each row is of each cluster, from 0 to 1. Some variants have it."""
        return self._predicted(X, "typicalities")

    def predict_output(self, X: Any, name: str) -> Any:
        """One of the variant's further outputs, rows × clusters, by its name."""
        return self._predicted(X, name)

    def validity(self, X: Any, sample_weight: Any = None) -> dict[str, float | None]:
        """The validity indices of the model on X, by name."""
        return self._judged(scoring.validity, X, sample_weight)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective on X, so that higher is better."""
        return -self._judged(scoring.objective, X, sample_weight)

    def stability(self, X: Any, sample_weight: Any = None) -> np.ndarray:
        """For each cluster, from 0 to 1, how well it comes out again in fits to resamples of X."""
        return self._judged(scoring.stability_on, X, sample_weight)

    def drift(self, X: Any, sample_weight: Any = None) -> Drift:
        """Whether X is like the rows that were fitted: `ratio`, `has_drifted`, `moved_features`."""
        return self._judged(partial(scoring.drift, self._as_assigned()), X, sample_weight)

    @worded_for_python(SavingKeywords)
    def save(
        self,
        path: str | os.PathLike[str],
        X: Any = None,
        *,
        sample_weight: Any = None,
        store: str | None = None,
        stability: bool = False,
        overwrite: bool = False,
    ) -> Result:
        """Write the result that `daskfcm fit` writes, or without X the model alone.

        Rows or weights other than those that were fitted are stored as a prediction.
        """
        from daskfcm.estimator.identities import files_behind, row_ids, storable
        from daskfcm.job.saving import Rows, save_model, save_rows

        fitted, output = self._as_assigned(), {"output": path, "overwrite": overwrite}
        if X is None:
            if store is not None or sample_weight is not None or stability:
                raise DaskFCMError(
                    "stability, store and sample_weight concern rows. Pass X, or omit them."
                )
            save_model(fitted, output)
            return Result(path)

        output |= {} if store is None else {"store": store}
        output |= {"stability": stability} if stability else {}
        files, X = files_behind(X), storable(X)
        given = self._fitted_input(X, sample_weight, counts_rows=True)
        has_shape = fitted.totals is not None and given.source.n_rows == self._n_rows
        runner = partial(self._runner, given)
        rows = Rows(given.source, type(X).__name__, row_ids(X, given), files, runner, has_shape)
        with reporting(self._running.verbose > 0) as progress:
            is_fitted = save_rows(fitted, self._origin, rows, output, progress)
        if drift := root_attributes(os.fspath(Result(path))).get("drift_warning"):
            warn(drift, Keywords)
        if has_shape and not is_fitted and self._was_weighted != (sample_weight is not None):
            warn(
                f"The fit had {'a' if self._was_weighted else 'no'} sample_weight, so the result "
                "is a prediction, without validity indices. If X is what was fitted, give fit and "
                "save the same sample_weight.",
                Keywords,
            )
        return Result(path)

    @worded_for_python(Keywords)
    def _predicted(self, X: Any, name: str) -> Any:
        return self._apply(self._fitted_input(X), name, is_new=True)

    @worded_for_python(Keywords)
    def _judged(self, judge: Callable[[Model, Dataset], Any], X: Any, weights: Any) -> Any:
        given = self._fitted_input(X, weights, counts_rows=True)
        with self._data(given) as data:
            return judge(self._model.matched_to(given.source), data)

    @contextmanager
    def _data(self, given: Input) -> Iterator[Dataset]:
        with self._runner(given) as runner, reporting(self._running.verbose > 0) as progress:
            yield Dataset([given.source], runner, progress)

    def _runner(self, given: Input) -> AbstractContextManager[Runner]:
        return active_runner(self._running.n_jobs, given.is_lazy)

    @property
    def _running(self) -> Running:
        return Running.checked({name: getattr(self, name) for name in Running.model_fields})

    @property
    def _model(self) -> Model:
        return self._fit.model

    def _parameters(self) -> Parameters:
        values = self.get_params()
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            values["random_state"] = check_random_state(self.random_state).randint(2**31 - 1)
        return Parameters.checked(
            Keywords.checked(values).model_dump(exclude={*Running.model_fields})
        )

    def _adopt(self, result: Fit, n_rows: int | None = None) -> None:
        for name in attributes.defining(self._model) if hasattr(self, "_fit") else ():
            self.__dict__.pop(f"{name}_", None)  # they may be another variant's
        self._fit, self._n_rows, self._origin, model = result, n_rows, None, result.model
        for name, value in attributes.defining(model).items():
            setattr(self, f"{name}_", deepcopy(value))
        self.n_clusters_ = len(model.centers)
        self.candidates_ = result.candidates
        self.objective_ = result.objective
        self.n_iter_ = result.n_iter
        self.n_passes_ = result.n_passes
        self.precision_ = result.precision
        self.converged_ = result.converged
        self.has_structure_ = result.has_structure
        self.n_groups_ = result.n_groups
        groups = result.cluster_groups
        self.cluster_groups_ = None if groups is None else np.array(groups)
        self.drift_ = result.drift and result.drift.ratio
        self.diagnoses_ = [in_python(message, Keywords) for message in result.advice]
        self.n_features_in_ = len(model.features) + len(model.dropped)
        self._n_features_out = len(model.centers)
        self.__dict__.pop("feature_names_in_", None)
        if model.has_feature_names:
            self.feature_names_in_ = attributes.feature_names(model)

    def _input(
        self,
        X: Any,
        weights: Any,
        parameters: Parameters,
        counts_rows: bool,
        model: Model | None = None,
    ) -> Input:
        def as_array(values: Any) -> np.ndarray:
            if _is_plain_matrix(values):
                return values  # `check_array` would take longer than predicting a row
            return check_array(values, ensure_all_finite=False, estimator=self, input_name="X")

        is_rescaled = parameters.scene_scale == "each"
        given = as_input(
            X,
            weights,
            parameters.feature_dim,
            as_array=as_array,
            apply=self.apply if parameters.apply == PER_SCENE else parameters.apply,
            derive=parameters.derive,
            counts_rows=counts_rows or is_rescaled,
            wanted=model.features if model and model.has_feature_names else None,
        )
        source = as_seen(given.source, parameters)
        if is_rescaled:  # X is one scene
            scenes = Scenes([source], parameters, model=model)
            scenes.require_comparable()
            with self._runner(given) as runner:
                (source,) = scenes.rescaled(runner)
        return replace(given, source=source)

    def _fitted_input(self, X: Any, weights: Any = None, counts_rows: bool = False) -> Input:
        model = self._as_assigned().model
        return self._input(X, weights, model.parameters, counts_rows, model)

    def _apply(self, given: Input, name: str, is_new: bool = False) -> Any:
        model = self._model.matched_to(given.source)
        function = partial(model.predicted, name)
        if given.is_lazy:
            return given.wrap(applied_lazily(function, given.source), name)
        threads = local_threads(self._running.n_jobs)
        if not (is_new and given.source.n_rows >= LEAST_WATCHED_ROWS and self._fit.baseline):
            return given.wrap(applied_now(function, given.source, threads), name)
        watched = Watched(function, given.source.n_rows)
        result = applied_now(watched, given.source, threads)
        if message := watched.drift(self._fit, model).warning:
            warn(message, Keywords)
        return given.wrap(result, name)

    def _as_assigned(self) -> Fit:
        """What the fit says of itself holds only as long as its model is the same."""
        check_is_fitted(self)
        before, model = self._model, attributes.as_assigned(self._model, self)
        if model is not before:
            is_same = model.centers is before.centers and model.variant is before.variant
            moved = replace(unfitted(model), microclusters=self._fit.microclusters)
            self._fit = replace(self._fit, model=model) if is_same else moved
            self._origin = None
        return self._fit

    def __getstate__(self) -> dict[str, Any]:
        """Without the training rows that lazy labels are made from, and without their index."""
        state = dict(super().__getstate__())
        if (labels := state.pop("labels_", None)) is not None and not is_dask_collection(labels):
            state["labels_"] = np.asarray(labels)
        return state

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy stays in this process, so it keeps its labels, and shares lazy ones."""
        if is_dask_collection(labels := getattr(self, "labels_", None)):
            memo[id(labels)] = labels
        other = memo[id(self)] = object.__new__(type(self))
        other.__dict__.update(deepcopy(self.__dict__, memo))
        return other

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # missing="auto" takes a few NaN and refuses many, so it cannot promise to take them.
        tags.input_tags.allow_nan = self.missing != "auto"
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _is_plain_matrix(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind == "f"


def _as_centers(values: Any) -> np.ndarray:
    return check_array(values, ensure_all_finite=False, input_name="centers")


def load_model(result: str | os.PathLike[str]) -> FuzzyCMeans:
    """The fitted model that a result store holds."""
    from daskfcm.fit.results.loading import load_fit

    with worded_for_python(Keywords):
        fitted = load_fit(os.fspath(result))
    estimator = FuzzyCMeans(**fitted.model.parameters.model_dump())
    estimator._adopt(fitted)
    estimator._origin = redacted(absolute(os.fspath(result)))
    return estimator
