"""The model that a result store holds."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from daskfcm.errors import DaskFCMError, listing
from daskfcm.fit.fitted import STORED_ATTRIBUTES, Fit
from daskfcm.fit.levels import Levels
from daskfcm.fit.microclusters import Microclusters
from daskfcm.fit.model import Model
from daskfcm.fit.trust.drift import Baseline, as_reach
from daskfcm.store.damage import reading
from daskfcm.store.reader import has_rows, open_arrays
from daskfcm.store.schema import PACKAGES
from daskfcm.variants.registry import VARIANTS, Parameters

if TYPE_CHECKING:
    import xarray as xr


def load_fit(location: str) -> Fit:
    result = open_arrays(location)
    if (variant := result.attrs["variant"]) not in VARIANTS:
        others = [f"{k} {v}" for k, v in result.attrs["versions"].items() if k not in PACKAGES]
        raise DaskFCMError(
            f"The model in {location} is of the variant '{variant}', which is not installed. "
            f"Install {listing(others) or 'the package that provides it'}. The result can be "
            "shown, exported and reported on as it is."
        )
    # A sweep's model has the number of clusters that won, and no more use for a criterion.
    stored = {k: v for k, v in result.attrs["parameters"].items() if k != "criterion"}
    parameters = Parameters.checked(stored | {"n_clusters": result.sizes["cluster"]})
    with reading(location):
        constants: dict[str, Any] = {
            name: result[name].to_numpy() if dims else result.attrs[name]
            for name, dims in parameters.kind.constants().items()
        }
        model = Model(
            centers=result["centers"].to_numpy(),
            variant=parameters.kind(**constants),
            mean=result["mean"].to_numpy(),
            scale=result["scale"].to_numpy(),
            features=tuple(map(str, result["feature"].to_numpy())),
            has_feature_names=result.attrs["has_feature_names"],
            parameters=parameters,
            dropped=dict(result.attrs.get("dropped_features", ())),
            levels=Levels.from_attribute(result.attrs.get("levels")),
        )
        groups = None
        if "microcluster" in result.dims:
            names = (each.name for each in fields(Microclusters))
            groups = Microclusters(*(result[f"microcluster_{name}"].to_numpy() for name in names))
        attributes: dict[str, Any] = {name: result.attrs.get(name) for name in STORED_ATTRIBUTES}
        # A result's own cost and drift are about its rows, and no part of its model.
        attributes["objective"] = result.attrs.get("fit_objective", attributes["objective"])
        drift = result.attrs.get("drift_warning")
        attributes["warnings"] = [text for text in attributes["warnings"] if text != drift]
        baseline = _baseline(location, result, model, attributes["objective"])
    return Fit(model, microclusters=groups, baseline=baseline, **attributes)


def _baseline(
    location: str, result: xr.Dataset, model: Model, objective: float | None
) -> Baseline | None:
    attrs = result.attrs
    if attrs.get("total_weight"):
        residuals = np.array(attrs["residuals"])
        return Baseline(
            attrs["total_weight"], attrs["reach"] and as_reach(attrs["reach"]), residuals
        )
    if objective is None:
        return None
    # An older result still tells the weight of the rows that were fitted, if only as a sum.
    if "microcluster" in result.dims:
        weights = result["microcluster_weights"]
    elif has_rows(result) and not attrs["predicted_with"]:
        weights = open_arrays(location, "profile")["fuzzy_sizes"]
    else:
        return None
    return Baseline.from_objective(model, objective, float(weights.sum()))
