"""Coordinates that count as something when they are tested for truth."""

import xarray as xr


class Coordinates(xr.Dataset):
    """A plain Dataset with no data variables is false, and `found or {}` would drop it."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return bool(self.coords)
