"""Stored chunks too large to work on, taken apart by the first worker that needs each."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from threading import Lock
from typing import Any

import numpy as np

from daskfcm.sources.base import Region, Scratch
from daskfcm.sources.grids.layer import Layer
from daskfcm.sources.grids.raw import RawArray
from daskfcm.sources.grids.stack import Stack
from daskfcm.sources.scratch import private_file, private_folder
from daskfcm.urls import is_local

_MOST_BYTES = 2**27  # Dask's default, which many stores have
_MOST_ROWS = 2**24
_COPIES = 3  # of a chunk while it is decoded: compressed, plain, and one more for some libraries
_ONE_AT_A_TIME = Lock()


def in_small_chunks(stack: Stack, scratch: Scratch) -> Stack:
    """Where there is a disk with room for it, huge chunks are read from uncompressed copies."""
    huge = [layer for layer in stack.every_layer if _is_huge(layer, stack)]
    if not huge or not is_local(folder := private_folder(scratch)):
        return stack
    nbytes = sum(prod(layer.array.shape) * layer.array.dtype.itemsize for layer in huge)
    if 2 * nbytes > shutil.disk_usage(folder).free:
        return stack
    prefixes = {id(layer): f"{folder}/{number}" for number, layer in enumerate(huge)}

    def unpacked(layer: Layer) -> Layer:
        if id(layer) not in prefixes:
            return layer
        shape, dtype = tuple(layer.array.shape), np.dtype(layer.array.dtype)
        array = _Unpacked(layer.array, shape, dtype, layer.stored or shape, prefixes[id(layer)])
        return replace(layer, array=array, stored=None, residence="mapped", is_costly=False)

    note = "Read from an uncompressed copy beside the output, since its stored chunks are huge"
    return replace(
        stack,
        layers=[*map(unpacked, stack.layers)],
        masks=tuple(replace(mask, layer=unpacked(mask.layer)) for mask in stack.masks),
        weights=stack.weights and unpacked(stack.weights),
        staged=(*stack.staged, folder),
        notes=(*stack.notes, note),
        unpacking_bytes=_COPIES * max(layer.stored_bytes for layer in huge),
    )


def _is_huge(layer: Layer, stack: Stack) -> bool:
    rows = prod(min(layer.stored_sizes.get(dim, 1), size) for dim, size in stack.sizes.items())
    return (
        layer.residence == "storage"
        and not isinstance(layer.array, RawArray)
        and (layer.stored_bytes > _MOST_BYTES or rows > _MOST_ROWS)
    )


@dataclass(frozen=True)
class _Unpacked:
    array: Any  # if it has `slabs(region)`, those take less memory than the region at once
    shape: tuple[int, ...]
    dtype: np.dtype
    stored: tuple[int, ...]
    prefix: str

    def __getitem__(self, region: Region) -> np.ndarray:
        spans = [range(size)[part] for size, part in zip(self.shape, region, strict=True)]
        result = np.empty([len(span) for span in spans], self.dtype)
        for parts in product(*map(_overlaps, spans, self.stored, self.shape, strict=True)):
            chunk, within_chunk, within_result = zip(*parts, strict=True)
            result[within_result] = self._copy(chunk)[within_chunk]
        return result

    def _copy(self, chunk: Region) -> RawArray:
        path = "-".join([self.prefix, *(str(span.start) for span in chunk)])
        if not os.path.exists(path):
            with _ONE_AT_A_TIME, _locked(f"{path}.lock"):
                if not os.path.exists(path):
                    self._write(chunk, path)
        return RawArray(path, tuple(span.stop - span.start for span in chunk), self.dtype)

    def _write(self, chunk: Region, path: str) -> None:
        has_slabs = hasattr(self.array, "slabs")
        with private_file(path) as file:
            for slab in self.array.slabs(chunk) if has_slabs else [self.array[chunk]]:
                file.write(np.ascontiguousarray(slab, self.dtype).data)


def _overlaps(span: range, length: int, size: int) -> Iterator[tuple[slice, slice, slice]]:
    """Each chunk that the span touches, and where what they share lies in it and in the span."""
    for start in range(span.start - span.start % length, span.stop, length):
        first, last = max(start, span.start), min(start + length, span.stop)
        yield (
            slice(start, min(start + length, size)),
            slice(first - start, last - start),
            slice(first - span.start, last - span.start),
        )


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """Where there are no locks, several processes make the same copy, which does no harm."""
    with open(path, "ab") as file:
        with suppress(ImportError, OSError):
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield
