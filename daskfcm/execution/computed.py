"""Runs of chunks that a Dask graph computes.

A scheduler takes longer over a task than a kernel does over a small chunk. So one task computes
a whole run, a chunk at a time, wherever the chunks share no work with each other.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dask.core import get_dependencies
from dask.task_spec import DataNode, GraphNode, Task, TaskRef
from dask.typing import Key

from daskfcm.block import Block
from daskfcm.execution.layout import Chunk, Layout, Place, Span
from daskfcm.execution.reduction import halves
from daskfcm.sources.base import Graph

_MOST_DEPTH = 32

# For each span, an expression in terms of a graph for an iterable of its chunks.
Runs = dict[Span, Any]


@dataclass(frozen=True)
class _Recipe:
    """A task, with those below it that nothing else uses."""

    node: GraphNode
    parts: Mapping[Key, _Recipe]
    inputs: frozenset[Key]  # what they take from the rest of the graph

    def value(self, inputs: dict[Key, Any]) -> Any:
        return self.node(inputs | {key: part.value(inputs) for key, part in self.parts.items()})

    def keys_of_parts(self) -> Iterator[Key]:
        for key, part in self.parts.items():
            yield key
            yield from part.keys_of_parts()


@dataclass(frozen=True)
class _Run:
    places: Sequence[Place]
    recipes: Sequence[_Recipe]
    inputs: Sequence[Key]

    def __call__(self, *values: Any) -> Iterator[Chunk]:
        inputs = dict(zip(self.inputs, values, strict=True))
        for place, recipe in zip(self.places, self.recipes, strict=True):
            yield Chunk(place, recipe.value(inputs))


class Computed:
    """`keys` are those of each chunk's block in `graph`."""

    def __init__(self, graph: Graph, keys: Sequence[Key], layout: Layout) -> None:
        self._graph, self._keys = graph, keys
        self._places = [layout.place(number) for number in range(len(keys))]
        self._users = Counter(used for key in graph for used in get_dependencies(graph, key))
        self._recipes = [self._recipe(key, depth=0) for key in keys]

    def runs(self, spans: Iterable[Span]) -> tuple[Graph, Runs]:
        """The spans, cut further where their chunks cannot share a task."""
        graph, runs = dict(self._graph), {}
        for start, stop in (part for span in spans for part in self._parts(span)):
            recipes, inputs = self._recipes[start:stop], list(self._recipes[start].inputs)
            if stop - start == 1 and not (inputs and all(map(self._is_value, inputs))):
                block = graph.pop(self._keys[start])  # the steps below it may run side by side
                runs[start, stop] = Task(None, _lone, self._places[start], block)
                continue
            run = _Run(self._places[start:stop], recipes, inputs)
            runs[start, stop] = Task(None, run, *map(TaskRef, inputs))
            for key, recipe in zip(self._keys[start:stop], recipes, strict=True):
                for taken in (key, *recipe.keys_of_parts()):
                    del graph[taken]
        return graph, runs

    def _recipe(self, key: Key, depth: int) -> _Recipe:
        node = self._graph[key]
        parts = {
            used: self._recipe(used, depth + 1)
            for used in node.dependencies
            if self._users[used] == 1
            and isinstance(self._graph.get(used), GraphNode)
            and depth < _MOST_DEPTH
        }
        inputs = frozenset(node.dependencies - parts.keys())
        return _Recipe(node, parts, inputs.union(*(part.inputs for part in parts.values())))

    def _parts(self, span: Span) -> Iterator[Span]:
        # Inputs that differ would all be in memory at once, and would have to leave their workers.
        # One that is computed may be a shuffle, each of whose outputs is on a worker of its own.
        first, *others = self._recipes[slice(*span)]
        if not others or (
            all(recipe.inputs == first.inputs for recipe in others)
            and all(map(self._is_value, first.inputs))
        ):
            yield span
        else:
            for half in halves(span):
                yield from self._parts(half)

    def _is_value(self, key: Key) -> bool:
        """A future's value is on the cluster already, and not in the graph."""
        return key not in self._graph or isinstance(self._graph[key], DataNode)


def _lone(place: Place, block: Block) -> Iterable[Chunk]:
    return [Chunk(place, block)]
