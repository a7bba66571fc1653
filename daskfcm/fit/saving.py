"""A fit into a result store, and back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr

from daskfcm.block import Block
from daskfcm.errors import blaming
from daskfcm.execution.dataset import Dataset
from daskfcm.execution.layout import Chunk
from daskfcm.execution.reduction import Reduction
from daskfcm.fit.fitting import Fit
from daskfcm.fit.model import Model
from daskfcm.options import Parameters
from daskfcm.sources.base import Region, Source
from daskfcm.store.destination import Claim
from daskfcm.store.reader import open_result
from daskfcm.store.schema import FORMAT_VERSION, RowVariable
from daskfcm.store.writer import Tiling, create_arrays, write_metadata

if TYPE_CHECKING:
    import xarray as xr

_PACKAGES = ("daskfcm", "dask", "distributed", "numba", "numpy", "xarray", "zarr")
_FIT_ATTRIBUTES = ("objective", "n_iter", "n_passes", "converged", "m_reason", "warnings", "advice")
_MODEL_ARRAYS = ("centers", "mean", "scale", "sizes", "cluster", "feature")


def write_rows(
    data: Dataset, model: Model, claim: Claim, variables: Sequence[RowVariable]
) -> np.ndarray:
    """Assign every row and store it, on the workers. Returns each cluster's number of rows."""
    parts = []
    for source, group in zip(data.sources, _group_names(data.sources), strict=True):
        tiling = Tiling.of(source, len(model.centers))
        with blaming(f"Cannot write {claim.url}"):
            arrays = create_arrays(f"{claim.url}/{group}".rstrip("/"), source, tiling, variables)
        parts.append(_Part(source, model.matched_to(source), tiling, arrays))
    chunks = [part.tiling.chunks(source) for part, source in zip(parts, data.sources, strict=True)]
    return data.rechunked(chunks).reduce(_Writing(claim, variables, parts), "Writing")


def finish(
    url: str,
    sources: Sequence[Source],
    fit: Fit,
    parameters: Parameters,
    sizes: np.ndarray,
    run: dict[str, Any],
) -> None:
    """Store the model, and with it `run`: what is known of this run alone."""
    import xarray as xr

    model, names = fit.model, _group_names(sources)
    root = xr.Dataset(
        {
            "centers": (("cluster", "feature"), model.centers),
            "mean": ("feature", model.mean),
            "scale": ("feature", model.scale),
            "sizes": ("cluster", sizes),
        },
        {"cluster": np.arange(len(sizes)), "feature": np.array(model.features, object)},
    )
    groups = {"": root}
    for name, source in zip(names, sources, strict=True):
        own = root[["cluster"]] if name else root
        groups[name] = own.merge(source.coordinates() or {}, combine_attrs="no_conflicts")
    attributes = {
        "format_version": FORMAT_VERSION,
        "variant": parameters.variant,
        "m": model.m,
        **{name: getattr(fit, name) for name in _FIT_ATTRIBUTES},
        "has_feature_names": model.has_feature_names,
        "n_rows": sum(source.n_rows for source in sources),
        "groups": [name for name in names if name],
        "parameters": parameters.model_dump(include=set(Parameters.model_fields)),
        **run,
        "versions": {name: version(name) for name in _PACKAGES},
    }
    with blaming(f"Cannot write {url}"):
        write_metadata(url, groups, attributes)


def load_fit(location: str) -> tuple[Fit, Parameters]:
    result = open_result(location)
    parameters = Parameters.checked(result.attrs["parameters"])
    with blaming(f"{location} is damaged"):
        model = _model(result, parameters)
    return Fit(model, **{name: result.attrs[name] for name in _FIT_ATTRIBUTES}), parameters


def _model(result: "xr.Dataset", parameters: Parameters) -> Model:
    arrays = {name: result[name].to_numpy() for name in ("centers", "mean", "scale")}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("part of the model is missing")  # a lost chunk reads as NaN
    return Model(
        **arrays,
        m=result.attrs["m"],
        standardize=parameters.standardize,
        partial=parameters.missing == "partial",
        features=tuple(map(str, result["feature"].to_numpy())),
        has_feature_names=result.attrs["has_feature_names"],
    )


def _group_names(sources: Sequence[Source]) -> list[str]:
    """A lone source lives at the root. Several each get a group, named after them."""
    if len(sources) == 1:
        return [""]
    stems = [PurePosixPath(source.name).name.split(".")[0] for source in sources]
    names = [re.sub(r"[^\w-]", "_", stem).lstrip("_") for stem in stems]
    folded = {name.casefold() for name in names}
    if len(folded) == len(names) and folded.isdisjoint([*_MODEL_ARRAYS, ""]):
        return names
    return [f"{index}_{name}" for index, name in enumerate(names)]


@dataclass(frozen=True)
class _Part:
    source: Source
    model: Model
    tiling: Tiling
    arrays: dict[str, zarr.Array]


@dataclass(frozen=True)
class _Writing(Reduction[np.ndarray]):
    claim: Claim
    variables: Sequence[RowVariable]
    parts: list[_Part]

    def summarise(self, chunk: Chunk) -> np.ndarray:
        self.claim.verify()
        part = self.parts[chunk.place.part]
        wanted = ["labels", "memberships"] if len(self.variables) > 1 else ["labels"]
        sizes = np.zeros(len(part.model.centers), np.int64)
        for within, region in part.tiling.pieces(chunk.place.region):
            rows = part.model.assign(_piece(chunk, within), wanted)._asdict()
            sizes += np.bincount(rows["labels"] + 1, minlength=len(sizes) + 1)[1:]
            shape = [span.stop - span.start for span in region]
            for variable in self.variables:
                values = variable.compute(rows).astype(variable.dtype, copy=False)
                with blaming(f"Cannot write {self.claim.url}"):
                    part.arrays[variable.name][region] = values.reshape(
                        *shape, *variable.extra.values()
                    )
        with blaming(f"Cannot copy the IDs of {part.source.name}"):
            for name, values in part.source.read_ids(chunk.place.region).items():
                part.arrays[name][chunk.place.region] = values
        return sizes


def _piece(chunk: Chunk, within: Region) -> Block:
    """Pieces are cut along the leading dimensions first, so each is a run of the chunk's rows."""
    first = np.ravel_multi_index([span.start for span in within], chunk.place.shape)
    last = np.ravel_multi_index([span.stop - 1 for span in within], chunk.place.shape)
    return chunk.block[int(first) : int(last) + 1]
