"""What a format's reader finds in a file. A rows × features array is a grid too."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from daskfcm.errors import blaming
from daskfcm.sources.grids.layer import Layer

if TYPE_CHECKING:
    import xarray as xr

NO_FEATURE_DIM = "none"
UNSETTLED = "?"  # a feature dimension that the user must name


@dataclass(frozen=True)
class Grid:
    name: str
    layers: Sequence[Layer]
    files: tuple[str, ...] = ()
    coordinates: xr.Dataset | None = None
    staged: tuple[str, ...] = ()
    has_variables: bool = False  # whether the layers' names are the file's own
    are_separate: bool = False  # whether its layers have nothing in common but their file
    feature_dim: str | None = None  # if the format settles it
    feature_names: tuple[str, ...] = ()  # along `feature_dim`, if the file gives them
    band_numbers: tuple[int, ...] = ()  # along `feature_dim`, if the reader left out some bands
    omitted: tuple[str, ...] = ()  # the names and numbers of those that it left out
    inner_dim: str | None = None  # one that holds features in any case, such as a pixel's colours
    masks: tuple[Layer, ...] = ()  # such as an alpha channel; zero leaves a cell out
    zero_is_background: bool = False
    notes: tuple[str, ...] = ()
    # Does what is worth doing only for the layers that are used, such as copying them.
    opener: Callable[[Grid], Grid] | None = None

    def holding(self, layers: Sequence[Layer]) -> Grid:
        """With only these of its layers, ready to be read."""
        grid = replace(self, layers=layers, opener=None)
        if self.opener is not None:
            with blaming(f"Cannot read {self.name}"):
                grid = self.opener(grid)
        return replace(
            grid, notes=grid.notes + tuple(x for each in grid.layers for x in each.notes)
        )


def default_dims(ndim: int) -> tuple[str, ...]:
    """Names for the dimensions of an array that has none."""
    return ("row", "feature")[:ndim] if ndim <= 2 else tuple(f"dim_{i}" for i in range(ndim))


def described(sizes: Mapping[str, int]) -> str:
    return " × ".join(f"{dim} {size:,}" for dim, size in sizes.items())
