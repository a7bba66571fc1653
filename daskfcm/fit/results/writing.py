"""The last pass: the workers assign every row, store it, and profile the clusters on the way."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import PurePath
from typing import Any

import numpy as np
from dask.base import is_dask_collection

from daskfcm.errors import blaming
from daskfcm.execution.checkpoint.archive import digest
from daskfcm.execution.dataset import Dataset
from daskfcm.execution.layout import Chunk, Place
from daskfcm.execution.reduction import Reduction, Storing
from daskfcm.execution.sharing import Both
from daskfcm.fit.model import Model
from daskfcm.fit.results.profile import Profile, profile_fields
from daskfcm.fit.results.rechunking import in_chunks
from daskfcm.fit.trust.drift import Costs, Reach
from daskfcm.redaction import redacted
from daskfcm.solver.variant import Variant
from daskfcm.sources.base import Region, Source
from daskfcm.store.destination import Claim
from daskfcm.store.schema import ROOT_NAMES, RowVariable
from daskfcm.store.writer import Tiling, create_arrays, is_stored
from daskfcm.urls import is_local, patiently
from daskfcm.zarr_io import DirectArray


class RowWriter:
    """`ids` has an array for each of a lone source's `id_types`, if it cannot read them itself."""

    def __init__(
        self,
        data: Dataset,
        claim: Claim,
        variables: Sequence[RowVariable],
        ids: Mapping[str, Any] | None = None,
    ) -> None:
        self._data, self._claim, self._variables, self._ids = data, claim, variables, ids
        self._written: tuple[str, Profile] | None = None
        self.has_begun = False

    def write(self, model: Model, reach: Reach | None = None) -> Profile:
        """Store every row as the model assigns it, unless a pass has done so already.

        Rows that are new to the model come with its `reach`, and the profile then has their costs.
        """
        if self._written and self._written[0] == digest(model.centers, model.variant):
            return self._written[1]
        data, writing = self._prepared(model)
        return data.reduce(replace(writing, reach=reach), "Writing", by_task=True)

    def write_beside[Summary](self, model: Model, work: Reduction[Summary]) -> Summary:
        """Make a pass of a fit that is expected to end with this model."""
        label = f"Pass {self._data.n_passes + 1}, and writing"
        data, writing = self._prepared(model)
        self._data.n_passes += data is not self._data
        profile, summary = data.reduce(_WritingBeside(writing, work), label, by_task=True)
        self._written = digest(model.centers, model.variant), profile
        return summary

    def _prepared(self, model: Model) -> tuple[Dataset, _Writing]:
        """Makes the arrays, and gives the data in their chunks."""
        data, claim, ids = self._data, self._claim, self._ids
        self.has_begun, self._written = True, None
        claim.verify()  # a driver that has slept may have lost its lease to another run
        variables = [variable.for_clusters(len(model.centers)) for variable in self._variables]
        parts, chunks = [], []
        groups = group_names(data.sources, model.variant)
        for source, group in zip(data.sources, groups, strict=True):
            named = with_free_id_names(source, model.variant)
            tiling = Tiling.of(source, len(model.centers))
            with blaming(f"Cannot write {claim.url}"):
                arrays = create_arrays(f"{claim.url}/{group}".rstrip("/"), named, tiling, variables)
                for name, values in zip(named.id_types, ids.values(), strict=True) if ids else ():
                    _store(values, arrays[name])
            # Any other source stays here: it may hold all of its rows.
            reader = source if source.id_types and not ids else None
            parts.append(_Part(reader, model.matched_to(source), [*named.id_types], tiling, arrays))
            chunks.append(tiling.chunks(source))
        if (source := in_chunks(data.sources[0], chunks[0])) is not data.sources[0]:
            data = Dataset([source], data.runner, data.progress)
        return data.rechunked(chunks), _Writing(claim, variables, parts)


def _store(values: Any, target: DirectArray) -> None:
    if is_dask_collection(values):
        values.rechunk(target.array.chunks, method="tasks").store(target, lock=False)
    else:
        target.array[:] = values


def with_free_id_names(source: Source, variant: Variant) -> Source:
    """The source, with a prefix on any ID that is named like an array of the variant's."""
    if (taken := _arrays_of(variant)).isdisjoint(map(str.casefold, source.id_types)):
        return source
    renamed = copy(source)
    renamed.id_types = {
        "input_" * (k.casefold() in taken) + k: v for k, v in source.id_types.items()
    }
    return renamed


def _arrays_of(variant: Variant) -> set[str]:
    return {*variant.outputs, *(name for name, dims in variant.constants().items() if dims)}


def group_names(sources: Sequence[Source], variant: Variant) -> list[str]:
    """A lone source lives at the root. Several each get a group, named after them."""
    if len(sources) == 1:
        return [""]
    stems = [PurePath(redacted(source.name)).name.split(".")[0] for source in sources]
    names = [re.sub(r"[^\w-]", "_", stem).lstrip("_") for stem in stems]
    folded = {name.casefold() for name in names}
    if len(folded) == len(names) and folded.isdisjoint([*ROOT_NAMES, *_arrays_of(variant), ""]):
        return names
    return [f"{index}_{name}" for index, name in enumerate(names)]


@dataclass(frozen=True)
class _Part:
    source: Source | None  # of the IDs
    model: Model  # matched to the source
    id_names: list[str]
    tiling: Tiling
    arrays: dict[str, DirectArray]


@dataclass(frozen=True)
class _Writing(Storing[Profile]):
    claim: Claim
    variables: Sequence[RowVariable]
    parts: list[_Part]
    reach: Reach | None = None

    def summarise(self, chunk: Chunk) -> Profile:
        return patiently(self._write_chunk, chunk)

    def _write_chunk(self, chunk: Chunk) -> Profile:
        self.claim.verify()
        part, region = self.parts[chunk.place.part], chunk.place.region
        if part.source:
            with blaming(f"Cannot copy the IDs of {part.source.name}"):
                ids = part.source.read_ids(region).values()
                for name, values in zip(part.id_names, ids, strict=True):
                    part.arrays[name][region] = values
        return reduce(add, (self._write(chunk, *piece) for piece in part.tiling.pieces(region)))

    def is_intact(self, place: Place) -> bool:
        """An object store has a chunk safe by the time that it confirms it."""
        arrays = self.parts[place.part].arrays.values()
        return not is_local(self.claim.url) or all(is_stored(x, place.region) for x in arrays)

    def _write(self, chunk: Chunk, within: Region, region: Region) -> Profile:
        part = self.parts[chunk.place.part]
        # Pieces are cut along the leading dimensions first, so each is a run of the chunk's rows.
        first = int(np.ravel_multi_index([span.start for span in within], chunk.place.shape))
        shape = [span.stop - span.start for span in region]
        block = part.model.prepare(chunk.block[first : first + int(np.prod(shape))])

        wanted = [*profile_fields(part.model), *["memberships"] * (len(self.variables) > 1)]
        found = part.model.assign(block, wanted + ["nearest"] * bool(self.reach))
        rows = {"labels": found.labels, "memberships": found.memberships}
        for name in part.model.variant.outputs.keys() & part.arrays.keys():
            rows[name] = part.model.assign_output(name, block)
        for variable in self.variables:
            values = variable.compute(rows).astype(variable.dtype, copy=False)
            with blaming(f"Cannot write {self.claim.url}"):
                part.arrays[variable.name][region] = values.reshape(
                    *shape, *variable.extra.values()
                )
        costs = (
            Costs.of(part.model, block, self.reach, found.nearest, found.labels)
            if self.reach
            else None
        )
        return Profile.of(found, chunk.place, first, costs)


@dataclass(frozen=True)
class _WritingBeside(Both, Storing[tuple[Profile, Any]]):
    first: _Writing

    def is_intact(self, place: Place) -> bool:
        return self.first.is_intact(place)
