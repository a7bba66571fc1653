"""Writing the per-row arrays, in parallel and in whole chunks, and then the metadata."""

import posixpath
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

import zarr
from zarr.buffer import default_buffer_prototype
from zarr.codecs import ZstdCodec
from zarr.core.sync import sync
from zarr.storage import MemoryStore

from daskfcm.errors import DaskFCMError
from daskfcm.sources.base import Chunks, Region, Source, regular_chunks
from daskfcm.store.folders import METADATA
from daskfcm.store.schema import RESERVED_DIMS, RowVariable
from daskfcm.urls import content_of, filesystem, patiently, zarr_store
from daskfcm.zarr_io import DirectArray

if TYPE_CHECKING:
    import xarray as xr

_PIECE_BYTES = 2**23


@dataclass(frozen=True)
class Tiling:
    """A task reads a chunk of the input, and writes it as whole pieces, which are Zarr's chunks.

    Two tasks that wrote parts of one Zarr chunk would lose each other's values.
    """

    chunk: tuple[int, ...]
    piece: tuple[int, ...]

    @classmethod
    def of(cls, source: Source, n_clusters: int) -> "Tiling":
        chunk = [max(lengths) for lengths in source.chunks]
        piece = list(chunk)
        # Rows' memberships can be far larger than the rows themselves.
        most = max(_PIECE_BYTES // (4 * n_clusters), 1)
        for axis, length in enumerate(chunk):
            needed = min(-(-prod(piece) // most), length)
            even = (parts for parts in range(needed, 4 * needed) if length % parts == 0)
            parts = next(even, needed)
            piece[axis] = -(-length // parts)
            chunk[axis] = piece[axis] * parts
            if piece[axis] > 1:
                break
        return cls(tuple(chunk), tuple(piece))

    def chunks(self, source: Source) -> Chunks:
        return regular_chunks(source.shape, self.chunk)

    def pieces(self, region: Region) -> list[tuple[Region, Region]]:
        """Each piece of a chunk: where it lies in the chunk, and where in the whole."""
        axes = [
            [
                (slice(at - span.start, end - span.start), slice(at, end))
                for at in range(span.start, span.stop, step)
                for end in [min(at + step, span.stop)]
            ]
            for span, step in zip(region, self.piece, strict=True)
        ]
        return [
            (tuple(s[0] for s in spans), tuple(s[1] for s in spans)) for spans in product(*axes)
        ]


def require_free_names(source: Source) -> None:
    if taken := [dim for dim in source.dims if dim in RESERVED_DIMS]:
        raise DaskFCMError(
            f"The rows of {source.name} lie along a dimension named '{taken[0]}', which the result "
            f"needs for itself. If it holds the features, pass --feature-dim {taken[0]}."
        )


def create_arrays(
    url: str, source: Source, tiling: Tiling, variables: Sequence[RowVariable]
) -> dict[str, DirectArray]:
    """The arrays under `url`. No group is made yet, so nothing opens them as a result."""
    ids = {
        name: _array(
            f"{url}/{name}",
            shape=source.shape,
            chunks=tiling.chunk,
            dimension_names=source.dims,
            dtype=str if dtype.kind == "O" else dtype,
            compressors=ZstdCodec(level=1, checksum=True),
        )
        for name, dtype in source.id_types.items()
    }
    return ids | {
        variable.name: _array(
            f"{url}/{variable.name}",
            shape=(*source.shape, *variable.extra.values()),
            chunks=(*tiling.piece, *variable.extra.values()),
            dimension_names=(*source.dims, *variable.extra),
            dtype=variable.dtype,
            fill_value=variable.fill,
            # Floats hardly compress, so they get the fastest level that still shrinks runs of NaN.
            compressors=ZstdCodec(level=-5 if variable.dtype == "float32" else 1, checksum=True),
            attributes={"long_name": variable.meaning, **variable.attrs, **_links(source)},
        )
        for variable in variables
    }


def is_stored(direct: DirectArray, region: Region) -> bool:
    """Whether each of the region's chunks is there and passes its checksum."""
    array, sizes = direct.array, direct.array.chunks
    spans = zip(region, sizes, strict=False)
    numbers = [range(span.start // size, -(-span.stop // size)) for span, size in spans]
    for index in product(*numbers, *[[0]] * (array.ndim - len(region))):
        if not sync((array.store_path / array.metadata.encode_chunk_key(index)).exists()):
            return False  # Zarr would read it as the fill value
        try:
            direct[tuple(slice(i * n, (i + 1) * n) for i, n in zip(index, sizes, strict=True))]
        except (RuntimeError, ValueError):
            return False
    return True


def _links(source: Source) -> dict[str, str]:
    """The CF attributes that tie an array to its auxiliary coordinates and CRS."""
    found = source.coordinates()
    coords: Any = {} if found is None else found.coords
    others = {str(name): coords[name].attrs for name in coords if name not in source.dims}
    mappings = [name for name in others if {"crs_wkt", "grid_mapping_name"} & {*others[name]}]
    auxiliary = [*others, *source.id_types]
    links = {"coordinates": " ".join(auxiliary), "grid_mapping": next(iter(mappings), "")}
    return {key: value for key, value in links.items() if value}


def write_metadata(
    url: str, groups: Mapping[str, "xr.Dataset"], attributes: Mapping[str, Any]
) -> None:
    """Add each group's small arrays, and last the root's metadata, which makes it a result."""
    patiently(_write_metadata, url, groups, attributes)


def _write_metadata(
    url: str, groups: Mapping[str, "xr.Dataset"], attributes: Mapping[str, Any]
) -> None:
    # Put together in memory, so that no reader ever meets a root that lacks something.
    contents: dict[str, Any] = {}
    draft, store = MemoryStore(contents), zarr_store(url)
    for name, dataset in groups.items():
        dataset.to_zarr(draft, group=name or None, mode="a", zarr_format=3, consolidated=False)
    zarr.open_group(draft, mode="r+").update_attributes(dict(attributes))
    files, path = filesystem(url)
    for group in filter(files.exists, (f"{path}/{name}".rstrip("/") for name in groups)):
        for folder in files.ls(group, detail=False):
            key = posixpath.relpath(f"{folder}/{METADATA}", path)
            if key not in contents and (found := content_of(f"{url}/{key}")):
                contents[key] = default_buffer_prototype().buffer.from_bytes(found)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(draft)
    for key in sorted(contents, key=lambda key: key == METADATA):
        sync(store.set(key, contents[key]))


def _array(url: str, **settings: Any) -> DirectArray:
    """A new array, which keeps the chunks that an interrupted run wrote there."""

    def create() -> zarr.Array:
        store = zarr_store(url)
        sync(store.delete(METADATA))
        return zarr.create_array(store, **settings, config={"write_empty_chunks": True})

    return DirectArray(patiently(create))
