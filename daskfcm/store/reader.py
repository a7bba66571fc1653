"""Opening a finished result."""

from typing import TYPE_CHECKING

from daskfcm.errors import DaskFCMError, blaming
from daskfcm.store.folders import root_attributes, state_of
from daskfcm.store.schema import CANDIDATE_DIM, FORMAT_VERSION
from daskfcm.urls import absolute

if TYPE_CHECKING:
    import xarray as xr

_REFUSALS = {
    "nothing": "There is no result at {}. Check the path.",
    "foreign": "{} is not a daskfcm result.",
    "unfinished": "{} is unfinished: its run is still going, or was killed and must be run again.",
}


def open_result(location: str, group: str | None = None) -> "xr.Dataset":
    """The root of a result, or one of its groups. Its arrays are read when they are indexed."""
    url = absolute(location)
    with blaming(f"Cannot read {url}"):
        if (state := state_of(url)) != "result":
            raise DaskFCMError(_REFUSALS[state].format(url))
        if (version := root_attributes(url)["format_version"]) > FORMAT_VERSION:
            raise DaskFCMError(
                f"{url} has format version {version}, and this daskfcm reads up to "
                f"{FORMAT_VERSION}. Upgrade daskfcm."
            )
        import xarray as xr

        found = xr.open_dataset(
            url, engine="zarr", group=group, chunks=None, cache=False, consolidated=False
        )
        return found.rename({CANDIDATE_DIM: "cluster"}) if CANDIDATE_DIM in found.dims else found
