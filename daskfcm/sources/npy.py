"""NumPy's .npy files."""

import numpy as np

from daskfcm.errors import DaskFCMError
from daskfcm.sources.base import Region
from daskfcm.sources.grid import Grid, default_dims
from daskfcm.sources.layer import Layer
from daskfcm.sources.selection import Selection


class _MappedArray:
    """Maps the file anew for each read: pages that stay mapped count as a worker's memory."""

    def __init__(self, path: str) -> None:
        self._path = path
        array = self._map()
        self.shape, self.dtype = array.shape, array.dtype

    def _map(self) -> np.ndarray:
        return np.lib.format.open_memmap(self._path, mode="r")

    def __getitem__(self, region: Region) -> np.ndarray:
        return self._map()[region]


def open_grid(path: str, selection: Selection) -> Grid:
    array = _MappedArray(path)
    if not array.shape:
        raise DaskFCMError(f"{path} holds a single number. Save an array of rows × features.")
    layer = Layer(path, array, default_dims(len(array.shape)), residence="mapped")
    return Grid(path, [layer], files=(path,))
