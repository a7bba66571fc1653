"""Decoded chunks on disk, so that a format that is slow to read is read only once."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from daskfcm.block import Block, from_arrays, to_arrays
from daskfcm.execution.machine import memory_size
from daskfcm.sources.base import Scratch
from daskfcm.sources.scratch import private_file, private_folder

# One thread's bytes a second, under which a copy is quicker.
_SLOW_BESIDE_PAGE_CACHE = 300e6
_SLOW_BESIDE_DISK = 50e6


@dataclass(frozen=True)
class Cache:
    folder: str
    slow: float

    @classmethod
    def within(
        cls, scratch: Scratch, nbytes: int, reserved: int, is_on_this_machine: bool
    ) -> Cache | None:
        """One for `nbytes`, if that is under half of the room that is not `reserved`."""
        folder = private_folder(scratch)
        if 2 * nbytes > shutil.disk_usage(folder).free - reserved:
            return None
        stays_in_memory = is_on_this_machine and 2 * nbytes < memory_size()
        return cls(folder, _SLOW_BESIDE_PAGE_CACHE if stays_in_memory else _SLOW_BESIDE_DISK)

    def block(self, number: int, read: Callable[[], Block]) -> Block:
        """The copy is exact, so which chunks get one has no effect on a result."""
        path = Path(self.folder, str(number))
        with suppress(FileNotFoundError), path.open("rb") as file:
            weights, nodata, *values = (np.load(file) for _ in range(np.load(file)))
            return Block(from_arrays(values), weights if len(weights) else None, nodata[()])
        started = time.perf_counter()
        block = read()
        if block.nbytes < self.slow * (time.perf_counter() - started):
            _keep(block, path)
        return block


def _keep(block: Block, path: Path) -> None:
    weights = () if block.weights is None else block.weights
    arrays = (weights, block.nodata, *to_arrays(block.values))
    with suppress(OSError), private_file(str(path)) as file:  # a full disk only costs another read
        for array in (len(arrays), *arrays):
            np.save(file, array, allow_pickle=False)
