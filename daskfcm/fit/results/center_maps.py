"""Centres as maps, for a fit whose rows are maps."""

from typing import TYPE_CHECKING

import numpy as np

from daskfcm.fit.model import Model
from daskfcm.fit.preparing import scales_rows
from daskfcm.sources.base import Source

if TYPE_CHECKING:
    import xarray as xr

GROUP = "center_maps"


def center_maps(model: Model, source: Source) -> dict[str, xr.Dataset]:
    """The result's group for them, if there is to be one. A cell that is not used has NaN."""
    if (maps := source.feature_maps()) is None:
        return {}
    columns = model.matched_to(source).columns or range(len(source.features))
    places = {source.features[column]: place for place, column in enumerate(columns)}
    centers = np.pad(model.centers, [(0, 0), (0, 1)], constant_values=np.nan)
    found = maps.coords.to_dataset().assign_coords(cluster=np.arange(len(centers)))
    has_units = not (model.parameters.apply or scales_rows(model.parameters))
    for name, cells in maps.data_vars.items():
        index = np.array([places.get(each, -1) for each in cells.values.flat])
        found[name] = ("cluster", *cells.dims), centers[:, index.reshape(cells.shape)]
        found[name].attrs = cells.attrs if has_units else {}
    return {GROUP: found}
