"""The interface that every input has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import prod
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from dask.typing import Key

from daskfcm.block import Block

if TYPE_CHECKING:
    import xarray as xr

Region = tuple[slice, ...]
Chunks = tuple[tuple[int, ...], ...]
Graph = dict[Key, Any]
# Gives the URL of a new, empty folder that every worker can see, and that lasts as long as the run.
Scratch = Callable[[], str]
Residence = Literal["memory", "mapped", "storage"]

# Constants, so that the chunks and with them the last bits of a result are the same everywhere.
_CHUNK_BYTES = 8 * 2**20
_CHUNK_ROWS = 2**18
_MOST_CHUNK_BYTES = 64 * 2**20
_INDEX_BYTES = 4  # beside each value of a sparse row


class Source(ABC):
    """Rows laid out along sample dimensions (row; or y, x; …), any region of which can be read.

    A source travels to the workers by pickle, so it holds addresses and no open files.
    """

    name: str  # for messages, and for its group in a result
    dims: tuple[str, ...]
    chunks: Chunks  # along each dimension, the lengths of the regions that are cheap to read
    features: tuple[str, ...]
    has_feature_names: bool = False  # False if `features` only numbers them
    dtype: np.dtype
    files: tuple[str, ...] = ()  # absolute paths or URLs, which every worker must see
    staged: tuple[str, ...] = ()  # copies in scratch folders, which every worker must see too
    id_types: Mapping[str, np.dtype] = {}  # the columns that identify a row; `object` is text
    id_bytes: int = 0  # of text, in the IDs of one row
    residence: Residence = "storage"  # "mapped": the system's page cache does the caching
    is_costly: bool = False  # whether its format can be far slower to read than a plain copy
    notes: tuple[str, ...] = ()  # choices made for the user, to be shown in the summary
    warnings: tuple[str, ...] = ()  # what Python warns of, where the command line would choose
    is_sparse: bool = False  # whether its blocks are
    n_stored: int = 0  # if so, how many values they hold in all
    copies: int = 1  # how many columns a block has for each feature
    unpacking_bytes: int = 0  # what a process needs, once, to take a huge stored chunk apart

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(sum(lengths) for lengths in self.chunks)

    @property
    def n_rows(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.n_rows * self.row_bytes

    @property
    def values_per_row(self) -> int:
        """On average, rounded up."""
        return self.n_stored // max(self.n_rows, 1) + 1 if self.is_sparse else len(self.features)

    @property
    def row_bytes(self) -> int:
        return self.values_per_row * (self.dtype.itemsize + _INDEX_BYTES * self.is_sparse)

    @abstractmethod
    def read(self, region: Region) -> Block:
        """The region's rows, in C order."""

    def read_ids(self, region: Region) -> Mapping[str, np.ndarray]:
        """The region's values of each column in `id_types`."""
        return {}

    def as_stored(self, row: np.ndarray) -> np.ndarray:
        """A row's values as its file holds them, which is how `--nodata` names them."""
        return row

    def coordinates(self) -> xr.Dataset | None:
        """What places the rows in the world (coordinates, CRS), to be copied to the result."""
        return None

    def feature_weights(self) -> Mapping[str, float]:
        """By name, how much each feature counts in a squared distance. Any other counts once."""
        return {}

    def feature_maps(self) -> xr.Dataset | None:
        """If each row is a map: for each variable, the name of the feature in each cell."""
        return None

    def graph(self) -> tuple[Graph, list[Key]] | None:
        """If Dask computes the rows: its graph, and the key of each chunk's Block in C order."""
        return None


def numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


def plan_chunks(
    shape: tuple[int, ...], stored: tuple[int, ...], row_bytes: int, stored_bytes: int = 0
) -> Chunks:
    """Regions of a few megabytes, made of whole stored chunks where memory allows.

    `stored_bytes` is the size of one stored chunk, which a read must decode in any case.
    """
    lengths = [max(min(pair), 1) for pair in zip(shape, stored, strict=True)]
    target = max(min(_CHUNK_ROWS, _CHUNK_BYTES // row_bytes), 1)
    for axis in reversed(range(len(shape))):
        lengths[axis] = min(lengths[axis] * max(target // prod(lengths), 1), max(shape[axis], 1))
    # Storage that is split by feature can have far more rows in a chunk than fit in memory.
    most = max(max(_MOST_CHUNK_BYTES, stored_bytes) // row_bytes, 1)
    for axis in range(len(shape)):
        parts = -(-prod(lengths) // most)
        lengths[axis] = -(-lengths[axis] // parts)
    return regular_chunks(shape, tuple(lengths))


def regular_chunks(shape: tuple[int, ...], lengths: tuple[int, ...]) -> Chunks:
    return tuple(
        (length,) * (size // length) + (size % length,) * (size % length > 0)
        for size, length in zip(shape, lengths, strict=True)
    )
