"""Sources that are made from another: the same rows, with other values."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING
from uuid import uuid4

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from daskfcm.block import Block, float_type
from daskfcm.sources.base import Graph, Region, Source
from daskfcm.sources.sparse import SparseSource

if TYPE_CHECKING:
    import xarray as xr


class Wrapper(Source):
    """It starts as `inner` in all but its values, which are floats."""

    def __init__(self, inner: Source) -> None:
        self.inner = inner
        for name in Source.__annotations__.keys() - {"n_stored"}:
            setattr(self, name, getattr(inner, name))
        self.dtype = float_type(inner.dtype)

    @property
    def n_stored(self) -> int:  # type: ignore[override]
        return self.inner.n_stored  # for a Dask array it takes a pass, so it waits to be asked

    def read_ids(self, region: Region) -> Mapping[str, np.ndarray]:
        return self.inner.read_ids(region)

    def as_stored(self, row: np.ndarray) -> np.ndarray:
        return self.inner.as_stored(row)

    def coordinates(self) -> xr.Dataset | None:
        return self.inner.coordinates()

    def feature_weights(self) -> Mapping[str, float]:
        return self.inner.feature_weights()

    def feature_maps(self) -> xr.Dataset | None:
        return self.inner.feature_maps()


class Mapped(Wrapper):
    """`function` takes each of the inner source's blocks, and must travel by pickle."""

    def __init__(self, inner: Source, function: Callable[[Block], Block]) -> None:
        super().__init__(inner)
        self._function = function
        if self.residence == "mapped":  # the page cache has the file, but not what is made of it
            self.residence = "storage"

    def read(self, region: Region) -> Block:
        return self._function(self.inner.read(region))

    def graph(self) -> tuple[Graph, list[Key]] | None:
        if (computed := self.inner.graph()) is None:
            return None
        (graph, keys), name = computed, f"mapped-{uuid4().hex}"
        work = DataNode(f"function-{name}", self._function)
        tasks = [Task((name, i), _called, work.ref(), TaskRef(key)) for i, key in enumerate(keys)]
        return graph | {node.key: node for node in (work, *tasks)}, [task.key for task in tasks]


class _SparseMapped(SparseSource, Mapped):
    """Like its inner source, it can be made dense if a fit needs that."""

    inner: SparseSource
    n_stored = 0

    def __init__(self, inner: SparseSource, function: Callable[[Block], Block]) -> None:
        super().__init__(inner, function)
        self.may_be_dense, self.n_stored = inner.may_be_dense, inner.n_stored

    def read_sparse(self, rows: slice) -> Block:
        return self._function(self.inner.read_sparse(rows))


def mapped(source: Source, function: Callable[[Block], Block]) -> Mapped:
    """For a sparse source, `function` must take and give sparse blocks."""
    if isinstance(source, SparseSource) and source.is_sparse:
        return _SparseMapped(source, function)
    return Mapped(source, function)


def _called(function: Callable[[Block], Block], block: Block) -> Block:
    return function(block)
