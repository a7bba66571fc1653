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
from zarr.storage import LocalStore, MemoryStore

from daskfcm.errors import DaskFCMError, listing
from daskfcm.redaction import redacted
from daskfcm.sources.base import Chunks, Region, Source, regular_chunks
from daskfcm.store.damage import lost_files, stored_bytes
from daskfcm.store.folders import METADATA, STORED_BYTES
from daskfcm.store.schema import RESERVED_DIMS, RowVariable
from daskfcm.urls import content_of, delete, patiently, put, sizes_under, zarr_store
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
    def of(cls, source: Source, n_clusters: int) -> Tiling:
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
    assert isinstance(array.store, LocalStore)
    folder = array.store.root
    spans = zip(region, sizes, strict=False)
    numbers = [range(span.start // size, -(-span.stop // size)) for span, size in spans]
    for index in product(*numbers, *[[0]] * (array.ndim - len(region))):
        if not (folder / array.metadata.encode_chunk_key(index)).exists():
            return False  # Zarr would read it as the fill value
        try:
            direct[tuple(slice(i * n, (i + 1) * n) for i, n in zip(index, sizes, strict=True))]
        except RuntimeError, ValueError:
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
    url: str, groups: Mapping[str, xr.Dataset], attributes: Mapping[str, Any]
) -> None:
    """Add each group's small arrays, and last the root's metadata, which makes it a result."""
    patiently(_write_metadata, url, groups, attributes)


def _write_metadata(
    url: str, groups: Mapping[str, xr.Dataset], attributes: Mapping[str, Any]
) -> None:
    # Put together in memory, so that no reader ever meets a root that lacks something.
    contents: dict[str, Any] = {}
    draft = MemoryStore(contents)
    for name, dataset in groups.items():
        checked = {"compressors": ZstdCodec(level=1, checksum=True)}
        dataset = dataset.copy()
        for variable in dataset.variables.values():
            variable.encoding = variable.encoding | checked
        dataset.attrs = redacted(dataset.attrs)
        dataset.to_zarr(
            draft,
            group=name or None,
            mode="a",
            zarr_format=3,
            consolidated=False,
            write_empty_chunks=True,  # so that a chunk that is absent is one that was lost
        )
    root = zarr.open_group(draft, mode="r+").update_attributes(redacted(dict(attributes)))
    sizes = sizes_under(url) | {key: len(content) for key, content in contents.items()}
    for key in sizes:
        if posixpath.basename(key) == METADATA and key not in contents:  # of the rows' arrays
            found = content_of(f"{url}/{key}")
            contents[key] = default_buffer_prototype().buffer.from_bytes(found)

    nodes = dict(root.members(max_depth=None))
    arrays = {path: node for path, node in nodes.items() if isinstance(node, zarr.Array)}
    if lost := [name for path in arrays for name in lost_files(path, arrays[path], sizes)]:
        raise DaskFCMError(f"{url} lost {listing(lost)} as it was written. Run the job again.")
    totals = stored_bytes(sizes)
    # A sweep's candidates open as results of their own.
    for path, group in {"": root, **nodes}.items():
        if "format_version" in group.attrs:
            prefix = f"{path}/".lstrip("/")
            own = {x.removeprefix(prefix): totals[x] for x in arrays if x.startswith(prefix)}
            group.update_attributes({STORED_BYTES: own})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(draft)
    for key in sorted(contents, key=lambda key: key == METADATA):
        put(f"{url}/{key}", contents[key].to_bytes())


def _array(url: str, **settings: Any) -> DirectArray:
    """A new array, which keeps the chunks that an interrupted run wrote there."""

    def create() -> zarr.Array:
        delete(f"{url}/{METADATA}")
        return zarr.create_array(zarr_store(url), **settings, config={"write_empty_chunks": True})

    return DirectArray(patiently(create))
