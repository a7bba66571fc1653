"""From what the user typed to sources."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module

from daskfcm.errors import DaskFCMError, blaming
from daskfcm.sources.base import Scratch, Source
from daskfcm.sources.generated import Blobs, photograph
from daskfcm.sources.grid import Grid, GridSource
from daskfcm.sources.selection import Inputs, Selection
from daskfcm.urls import absolute, filesystem, is_generated

_GENERATORS: dict[str, Callable[[str], Source]] = {"blobs": Blobs, "photo": photograph}

# The module that reads each kind of file. It is imported only when needed.
_READERS = {".npy": "npy", ".zarr": "zarr_store"}


def open_sources(
    inputs: Inputs,
    feature_dim: str | None,
    scratch: Scratch,
    wanted: Sequence[str] | None = None,
) -> list[Source]:
    """`wanted` names the features of the model that will be applied, if it knows them."""
    return [_open_source(location, inputs, feature_dim) for location in inputs.input]


def _open_source(location: str, selection: Selection, feature_dim: str | None) -> Source:
    if is_generated(location):
        kind, _, settings = location.partition(":")
        return _GENERATORS[kind](settings)
    grid = _open_grid(location, selection)
    weights = None
    if selection.weights is not None:
        extra = _open_grid(selection.weights, Selection())
        weights = extra.layers[0]
        grid = replace(grid, files=grid.files + extra.files)
    return GridSource(grid, feature_dim, selection.nodata, weights)


def _open_grid(location: str, selection: Selection) -> Grid:
    url = absolute(location)
    files, path = filesystem(url)
    if not files.exists(path):
        raise DaskFCMError(f"{url} does not exist. Check the path.")
    endings = [ending for ending in _READERS if path.lower().endswith(ending)]
    if not endings and not files.isdir(path):
        raise DaskFCMError(f"{url} is of no known kind. Use one of: {', '.join(_READERS)}.")
    reader = import_module(f"daskfcm.sources.{_READERS[endings[0] if endings else '.zarr']}")
    with blaming(f"Cannot read {url}"):
        return reader.open_grid(url, selection)
