"""Applying a model to a source: at once for arrays in memory, and lazily for the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any
from uuid import uuid4

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from daskfcm.block import Block
from daskfcm.execution.dataset import Dataset
from daskfcm.execution.layout import Chunk, Layout
from daskfcm.execution.reduction import Reduction
from daskfcm.execution.runners import Threads
from daskfcm.fit.neighbourhoods import copies
from daskfcm.sources.base import Source

PerRow = Callable[[Block], np.ndarray]


def applied_now(function: PerRow, source: Source, threads: Threads) -> np.ndarray:
    if source.residence == "memory" and all(len(lengths) == 1 for lengths in source.chunks):
        found = function(source.read(tuple(slice(0, size) for size in source.shape)))
        return found.reshape(source.shape + found.shape[1:])  # a graph would take far longer
    empty = _on_no_rows(function, source)
    result = np.empty(source.shape + empty.shape[1:], empty.dtype)
    if source.n_rows:
        Dataset([source], threads).reduce(_Filling(function, result), "Predicting")
    return result


def applied_lazily(function: PerRow, source: Source) -> Any:
    """A Dask array with a block for each of the source's chunks."""
    import dask.array as da

    empty = _on_no_rows(function, source)
    name = f"predict-{uuid4().hex}"
    work = DataNode(f"model-{name}", function)
    indices = list(product(*(range(len(lengths)) for lengths in source.chunks)))
    blocks: list[Any]
    if computed := source.graph():
        graph, keys = computed
        blocks = [TaskRef(key) for key in keys]
    else:
        layout = DataNode(f"layout-{name}", Layout([source]))
        graph = {layout.key: layout}
        blocks = [Task(None, _read_one, layout.ref(), number) for number in range(len(indices))]

    graph[work.key] = work
    for index, block in zip(indices, blocks, strict=True):
        # The first length is left for NumPy to work out: Dask may not know it.
        shape = (-1, *(source.chunks[axis][i] for axis, i in enumerate(index) if axis))
        key: Any = (name, *index, *[0] * (empty.ndim - 1))
        graph[key] = Task(key, _apply, work.ref(), block, shape + empty.shape[1:], empty.dtype)
    chunks = source.chunks + tuple((length,) for length in empty.shape[1:])
    meta = np.empty((0,) * len(chunks), empty.dtype)
    return da.Array(graph, name, chunks, meta=meta)


@dataclass(frozen=True)
class _Filling(Reduction[int]):
    function: PerRow
    result: np.ndarray

    def summarise(self, chunk: Chunk) -> int:
        target = self.result[chunk.place.region]
        target[...] = self.function(chunk.block).reshape(target.shape)
        return 0


def _on_no_rows(function: PerRow, source: Source) -> np.ndarray:
    return function(Block(np.empty((0, len(source.features) * copies(source)), source.dtype)))


def _read_one(layout: Layout, number: int) -> Block:
    return next(layout.read(number, number + 1)).block


def _apply(function: PerRow, block: Block, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return function(block).reshape(shape).astype(dtype, copy=False)
