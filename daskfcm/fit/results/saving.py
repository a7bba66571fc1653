"""A fit's model and profile into a result store."""

import math
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from daskfcm import plugins
from daskfcm.errors import blaming
from daskfcm.fit.fitted import STORED_ATTRIBUTES, Fit
from daskfcm.fit.results.center_maps import center_maps
from daskfcm.fit.results.profile import Profile
from daskfcm.fit.results.row_names import row_names
from daskfcm.fit.results.scene_arrays import scene_arrays
from daskfcm.fit.results.writing import group_names, with_free_id_names
from daskfcm.fit.trust.drift import Drift
from daskfcm.fit.validity import validity_indices
from daskfcm.sources.base import Source
from daskfcm.store.schema import CANDIDATE_DIM, FORMAT_VERSION, PACKAGES
from daskfcm.store.writer import write_metadata

if TYPE_CHECKING:
    import xarray as xr


def finish(
    url: str,
    sources: Sequence[Source],
    fit: Fit,
    profile: Profile,
    run: dict[str, Any],
) -> None:
    """Store all but the rows. `run` is what is known of this run alone."""
    names = group_names(sources, fit.model.variant)
    indices = (
        validity_indices(fit.model, fit.totals, profile.membership_sums) if fit.totals else None
    )
    root = _model_arrays(fit, profile.membership_sums.sizes)
    groups = {"": root}
    for name, source in zip(names, sources, strict=True):
        own = root[["cluster"]] if name else root
        placing = source.coordinates()
        groups[name] = own if placing is None else own.assign_coords(placing.coords)
    groups |= center_maps(fit.model, sources[0])
    sources = [with_free_id_names(source, fit.model.variant) for source in sources]
    typical = row_names(url, names, sources, profile.membership_sums.typical_rows)
    groups["profile"] = _profile_arrays(fit, profile, typical).assign_coords(root.coords)
    groups["profile"].update(scene_arrays(sources, fit.model, profile))

    shared = {
        "n_rows": sum(source.n_rows for source in sources),
        **run,
        "versions": _versions(fit),
    }
    for rival in fit.rivals:  # each is a model that `predict` and `load_model` open
        arrays = _model_arrays(rival, rival.sizes)
        arrays.attrs = _attributes(rival) | shared | {"groups": [], "n_noise": rival.n_noise}
        groups[f"candidates/{len(rival.model.centers)}"] = arrays.rename(cluster=CANDIDATE_DIM)
    own_attributes: dict[str, Any] = {
        "groups": [name for name in names if name],
        "n_noise": profile.n_noise,
    }
    own_attributes |= _new_rows(fit, profile) | _outliers(fit, profile, typical)
    with blaming(f"Cannot write {url}"):
        write_metadata(
            url, groups, _attributes(replace(fit, indices=indices)) | shared | own_attributes
        )


def finish_alone(url: str, fit: Fit, run: dict[str, Any]) -> None:
    """Store the model, and nothing of any row."""
    root = _model_arrays(fit, np.zeros(len(fit.model.centers), np.int64))
    rows = {"n_rows": 0, "groups": [], "n_noise": 0}
    with blaming(f"Cannot write {url}"):
        write_metadata(
            url, {"": root}, _attributes(fit) | run | rows | {"versions": _versions(fit)}
        )


def _new_rows(fit: Fit, profile: Profile) -> dict[str, Any]:
    """How the rows of a prediction or an update compare with those that were fitted."""
    own: dict[str, Any] = {}
    drift = fit.drift
    if costs := profile.costs:
        drift = Drift.of(costs, fit.model, fit.objective, fit.baseline)
        is_known = fit.objective is not None and math.isfinite(costs.objective)  # null if no fit
        own = {
            "objective": costs.objective if is_known else None,
            "fit_objective": fit.objective,
            "warnings": [*filter(None, [drift.warning]), *fit.warnings],
        }
    if drift is None:
        return {}
    return own | {
        "drift": drift.ratio,
        "has_drifted": drift.has_drifted,
        "moved_features": list(drift.moved_features),
        "drift_warning": drift.warning,
    }


def _outliers(fit: Fit, profile: Profile, typical: np.ndarray) -> dict[str, Any]:
    """Apart from the advice, which goes wherever the model does, and so must name no row."""
    sizes = profile.membership_sums.sizes
    named = [
        {"cluster": k, "n_rows": int(sizes[k]), "rows": list(typical[k, : sizes[k]])}
        for k in fit.outliers
        if sizes[k]
    ]
    return {"outliers": named}


def _versions(fit: Fit) -> dict[str, str]:
    own = (x.dist for x in plugins.variants() if x.name == fit.model.parameters.variant)
    return {name: version(name) for name in PACKAGES} | {x.name: x.version for x in own if x}


def _attributes(fit: Fit) -> dict[str, Any]:
    model = fit.model
    return {
        "format_version": FORMAT_VERSION,
        "variant": model.parameters.variant,
        **{
            name: getattr(model.variant, name)
            for name, dims in model.variant.constants().items()
            if not dims
        },
        **{name: getattr(fit, name) for name in STORED_ATTRIBUTES},
        "total_weight": fit.baseline and fit.baseline.total_weight,
        "reach": fit.baseline and fit.baseline.reach,
        "residuals": fit.baseline and fit.baseline.residuals.tolist(),
        "has_feature_names": model.has_feature_names,
        "parameters": model.parameters.model_dump(exclude={*model.parameters.foreign_options()}),
        "dropped_features": list(model.dropped.items()),
        "levels": model.levels and model.levels.as_attribute(),
    }


def _model_arrays(fit: Fit, sizes: np.ndarray | None) -> xr.Dataset:
    import xarray as xr

    model, own = fit.model, vars(fit.model.variant)
    groups = vars(fit.microclusters) if fit.microclusters else {}
    return xr.Dataset(
        {
            "centers": (("cluster", "feature"), model.centers),
            "mean": ("feature", model.mean),
            "scale": ("feature", model.scale),
            "sizes": ("cluster", sizes),
            **{name: (dims, own[name]) for name, dims in model.variant.constants().items() if dims},
            **{
                f"microcluster_{name}": (("microcluster", "feature")[: values.ndim], values)
                for name, values in groups.items()
            },
        },
        {"cluster": np.arange(len(model.centers)), "feature": np.array(model.features, object)},
    )


def _profile_arrays(fit: Fit, profile: Profile, typical: np.ndarray) -> xr.Dataset:
    import xarray as xr

    membership_sums, tally = profile.membership_sums, fit.model.tally or profile.tally
    shifts, variances = tally.moments()
    arrays: dict[str, Any] = {
        "fuzzy_sizes": ("cluster", membership_sums.fuzzy_sizes),
        "spread": (("cluster", "feature"), np.sqrt(variances) * fit.model.scale),
        "means": (("cluster", "feature"), fit.model.centers + shifts * fit.model.scale),
        "typical_rows": (("cluster", "example"), membership_sums.typical_rows),
        "typical_names": (("cluster", "example"), typical),
        "ambiguity": ("bin", membership_sums.ambiguity),
    }
    if len(membership_sums.overlap):
        weights = tally.weights.max(axis=1, keepdims=True)
        arrays["overlap"] = (
            ("cluster", "other"),
            membership_sums.overlap / np.where(weights, weights, 1),
        )
    if fit.history:
        arrays["history"] = "step", np.array(fit.history)
    if fit.preview:
        arrays |= {
            "preview_points": (("point", "axis"), fit.preview.points),
            "preview_labels": ("point", fit.preview.labels),
            "preview_confidence": ("point", fit.preview.confidence),
            "preview_centers": (("cluster", "axis"), fit.preview.centers),
        }
    return xr.Dataset(arrays)
