"""Telling whether a result is whole. Zarr would read a lost chunk as rows that were left out.

A result stores every chunk, even one of fill values, and notes how many bytes each array's chunks
take. So one listing of the folder finds a chunk that is lost or cut short, and checksums find the
rest as it is read.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from json import JSONDecodeError
from typing import TYPE_CHECKING, Any

import numpy as np

from daskfcm.errors import DaskFCMError, blaming, listing
from daskfcm.store.folders import CHUNK, METADATA, STORED_BYTES
from daskfcm.store.schema import CANDIDATE_DIM, RESERVED_DIMS
from daskfcm.urls import sizes_under, zarr_store

if TYPE_CHECKING:
    import zarr

Sizes = Mapping[str, int | None]  # of a result's files, by their paths

_MODEL = ("centers", "mean", "scale", "sizes", "feature")
_COUNTS = ("sizes", "profile/ambiguity")
_MOST_DECODED_BYTES = 2**26
_CHUNK_OVERHEAD_BYTES = 2**18


def damaged(url: str, how: str) -> DaskFCMError:
    return DaskFCMError(f"{url} is damaged: {how}. Restore it from a copy, or run its job again.")


@contextmanager
def reading(url: str, subject: str = "") -> Iterator[None]:
    """Tells a file of the result that does not decode from any other failure."""
    with blaming(subject or f"Cannot read {url}"):
        try:
            yield
        except (RuntimeError, JSONDecodeError) as error:
            if isinstance(error, RuntimeError) and "Zstd" not in str(error):
                raise
            raise damaged(url, f"one of its files does not decode ({error})") from error


def require_whole(url: str) -> None:
    """Call it while `reading`."""
    import zarr

    root, sizes = zarr.open_group(zarr_store(url, read_only=True), mode="r"), sizes_under(url)
    arrays = {path: x for path, x in root.members(max_depth=None) if isinstance(x, zarr.Array)}
    noted: Any = root.attrs.get(STORED_BYTES)
    lost = [f"{path}/{METADATA}" for path in noted or _MODEL if path not in arrays]
    # A prediction, or a fit with noise, may have no row in any cluster.
    has_members = not (root.attrs.get("predicted_with") or root.attrs.get("n_noise"))
    for path, array in arrays.items():
        if path in noted if noted else _was_stored_whole(path, array, sizes, has_members):
            lost += lost_files(path, array, sizes)
    if lost := lost or [f"{x}/{METADATA}" for x in arrays if f"{x}/{METADATA}" not in sizes]:
        raise damaged(url, f"it has lost {listing(lost, most=3)}")
    if noted and None not in sizes.values():
        found = stored_bytes(sizes)
        for path, expected in noted.items():
            if found[path] != expected:
                raise damaged(url, f"'{path}' has {found[path]:,} bytes in place of {expected:,}")
    else:
        _decode_the_smallest(list(arrays.values()))


def lost_files(path: str, array: zarr.Array, sizes: Sizes) -> list[str]:
    """The array's metadata and chunks that are absent or empty."""
    keys = map(array.metadata.encode_chunk_key, product(*map(range, array.cdata_shape)))
    names = (f"{path}/{key}" for key in (METADATA, *(keys if array.ndim else ["c"])))
    return [name for name in names if sizes.get(name, 0) == 0]


def stored_bytes(sizes: Sizes) -> Counter[str]:
    totals: Counter[str] = Counter()
    for name, size in sizes.items():
        if chunk := CHUNK.fullmatch(name):
            totals[chunk["array"]] += size or 0
    return totals


def _was_stored_whole(path: str, array: zarr.Array, sizes: Sizes, has_members: bool) -> bool:
    """Results without `STORED_BYTES` lack the chunks of small arrays that equal the fill value."""
    group, _, name = path.rpartition("/")
    if any(getattr(codec, "checksum", False) for codec in array.compressors):
        return True  # the rows and their IDs
    if getattr(array.metadata, "dimension_names", None) == (name,):
        # Positions differ from each other, so only a chunk that holds just one can be all fill.
        return array.shape[0] % array.chunks[0] != 1 and array.shape[0] > 1
    if path in _COUNTS:
        return has_members or any(f"{each}/c/0" in sizes for each in _COUNTS)
    dims = getattr(array.metadata, "dimension_names", None) or ()
    is_of_model = bool(dims) and set(dims) <= {*RESERVED_DIMS, CANDIDATE_DIM}
    is_computed = has_members if group == "profile" else is_of_model
    return is_computed and (array.dtype.kind in "OTU" or bool(np.isnan(array.fill_value)))


def _decode_the_smallest(arrays: list[zarr.Array]) -> None:
    """With no sizes to compare, a chunk that is cut short shows only when it is decoded."""
    left = _MOST_DECODED_BYTES
    for array in sorted(arrays, key=lambda array: array.nbytes):
        left -= array.nbytes + array.nchunks * _CHUNK_OVERHEAD_BYTES
        if left < 0:
            return
        array[...]
