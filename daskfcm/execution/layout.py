"""The chunks of all the sources, in one numbering."""

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from math import prod

import numpy as np

from daskfcm.block import Block
from daskfcm.errors import DaskFCMError, blaming
from daskfcm.execution.cache import Cache
from daskfcm.sources.base import Chunks, Region, Source
from daskfcm.urls import is_local, patiently

_MOST_FILES_CHECKED = 32
_MOST_CHUNKS_AHEAD, _MOST_BYTES_AHEAD = 6, 2**25  # for each thread

Span = tuple[int, int]  # the chunks from one number up to another


@dataclass(frozen=True)
class Place:
    """Where a chunk lies."""

    part: int  # which source
    region: Region
    whole: tuple[int, ...]  # the source's shape
    offset: int  # how many rows the sources before it have

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.region)

    def line_starts(self) -> np.ndarray:
        """The number, among all rows, of the first row in each line along the last dimension."""
        *outer, last = self.region
        corners = np.ix_(*(np.arange(part.start, part.stop) for part in outer), [last.start])
        return self.offset + np.ravel_multi_index(corners, self.whole).reshape(-1)


@dataclass(frozen=True)
class Chunk:
    place: Place
    block: Block

    def __sizeof__(self) -> int:  # what Dask counts against a worker's memory
        return self.block.nbytes


def chunks_ahead(source: Source) -> int:
    """How many chunks a thread asks for before it needs them, to hide a server's latency."""
    if all(map(is_local, source.staged or source.files)):
        return 0
    chunk_bytes = prod(max(each, default=0) for each in source.chunks) * source.row_bytes
    return min(_MOST_BYTES_AHEAD // max(chunk_bytes, 1), _MOST_CHUNKS_AHEAD)


class Layout:
    def __init__(
        self,
        sources: Sequence[Source],
        chunks: Sequence[Chunks] | None = None,
        cache: Cache | None = None,
    ) -> None:
        self.sources, self._cache = sources, cache
        self.chunks = list(chunks or (source.chunks for source in sources))
        self._edges = [[np.cumsum([0, *lengths]) for lengths in part] for part in self.chunks]
        self._firsts = [0, *accumulate(prod(map(len, part)) for part in self.chunks)]
        self._offsets = [0, *accumulate(source.n_rows for source in sources)]
        self._numbers = range(self._firsts[-1])
        self.ahead = max(map(chunks_ahead, sources))

    def __len__(self) -> int:
        return len(self._numbers)

    def thinned(self, count: int) -> Layout:
        """`count` of the chunks, evenly spaced."""
        step, part = len(self) // count, copy(self)
        step -= step > 2 and step % 2 == 0  # or they might all lie in one column of a grid
        first = (len(self) - step * (count - 1)) // 2
        part._numbers = self._numbers[first::step][:count]
        return part

    def place(self, number: int) -> Place:
        number = self._numbers[number]
        part = bisect_right(self._firsts, number) - 1
        edges = self._edges[part]
        index = np.unravel_index(number - self._firsts[part], [len(axis) - 1 for axis in edges])
        region = (slice(int(e[i]), int(e[i + 1])) for e, i in zip(edges, index, strict=True))
        whole = tuple(int(axis[-1]) for axis in edges)
        return Place(part, tuple(region), whole, self._offsets[part])

    def read(self, start: int, stop: int) -> Iterator[Chunk]:
        """The chunks with these numbers, in order."""
        if not self.ahead or stop - start == 1:
            yield from map(self._chunk, range(start, stop))
            return
        with ThreadPoolExecutor(self.ahead) as pool:
            requests = (pool.submit(self._chunk, number) for number in range(start, stop))
            waiting = deque(islice(requests, self.ahead))
            while waiting:
                waiting.extend(islice(requests, 1))
                yield waiting.popleft().result()

    def _chunk(self, number: int) -> Chunk:
        place = self.place(number)
        source = self.sources[place.part]
        _require_visible(source)
        read = partial(patiently, source.read, place.region)
        with blaming(f"Cannot read {self.describe(number)}"):
            block = self._cache.block(self._numbers[number], read) if self._cache else read()
        return Chunk(place, block)

    def describe(self, number: int) -> str:
        place = self.place(number)
        source = self.sources[place.part]
        spans = zip(source.dims, place.region, strict=True)
        where = ", ".join(f"{dim} {span.start}:{span.stop}" for dim, span in spans)
        return f"{source.name} at {where}"


def _require_visible(source: Source) -> None:
    # Zarr reads a folder that is not there as all zeros. This runs for each chunk, so of a
    # source with thousands of files only the first are looked for.
    for path in filter(
        is_local, source.files[:_MOST_FILES_CHECKED] + source.staged[:_MOST_FILES_CHECKED]
    ):
        if not os.path.exists(path):
            raise DaskFCMError(
                f"A worker cannot see {path}. Keep the input in place during the run, on storage "
                "that every worker has at the same path."
            )
