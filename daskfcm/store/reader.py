"""Opening a finished result."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

from daskfcm.errors import DaskFCMError, suggestion
from daskfcm.store.damage import damaged, reading, require_whole
from daskfcm.store.folders import METADATA, root_attributes, state_of
from daskfcm.store.schema import CANDIDATE_DIM, FORMAT_VERSION
from daskfcm.urls import absolute, content_of
from daskfcm.wording import speaks_python

if TYPE_CHECKING:
    import xarray as xr

_REFUSALS = {
    "nothing": "There is no result at {}. Check the path.",
    "foreign": "{} is not a daskfcm result.",
    "unfinished": "{} is unfinished: its run is still going, or was killed and must be run again.",
}


def open_arrays(location: str, group: str | None = None, is_chunked: bool = False) -> xr.Dataset:
    """The root of a result, or one of its groups. Its arrays are read when they are indexed.

    They are Dask's if `is_chunked`. Opening the root checks the whole result for damage.
    """
    url = absolute(location)
    with reading(url):
        state = state_of(url)
        if (
            state == "foreign"
            and not root_attributes(url)
            and content_of(f"{url}/centers/{METADATA}")
        ):
            raise damaged(url, f"its {METADATA} is lost or unreadable")
        if state != "result":
            raise DaskFCMError(_REFUSALS[state].format(url))
        if (version := root_attributes(url)["format_version"]) > FORMAT_VERSION:
            raise DaskFCMError(
                f"{url} has format version {version}, and this daskfcm reads up to "
                f"{FORMAT_VERSION}. Upgrade daskfcm."
            )
        import xarray as xr

        if group is None:
            require_whole(url)
        found = xr.open_dataset(
            url,
            engine="zarr",
            group=group,
            chunks={} if is_chunked else None,
            cache=False,
            consolidated=False,
        )
        return found.rename({CANDIDATE_DIM: "cluster"}) if CANDIDATE_DIM in found.dims else found


def open_scene(
    url: str, root: xr.Dataset, group: str | None, is_chunked: bool = False
) -> xr.Dataset:
    """One scene's rows beside the model, or the root if no `group` is named."""
    if group is None:
        return root
    if group not in (groups := root.attrs["groups"]):
        hint = suggestion(group, groups) if groups else "It has none, so leave out --group."
        raise DaskFCMError(f"{url} has no group '{group}'. {hint}")
    rows = open_arrays(url, group, is_chunked)
    return rows.assign(centers=root["centers"], sizes=root["sizes"]).assign_attrs(root.attrs)


def stored_regions(array: xr.DataArray, dims: Sequence[Any]) -> Iterator[dict[Any, slice]]:
    """The array's chunks along these dimensions, in C order."""
    stored = array.encoding.get("preferred_chunks", array.sizes)
    spans = (
        [slice(at, at + stored[dim]) for at in range(0, array.sizes[dim], stored[dim])]
        for dim in dims
    )
    return (dict(zip(dims, region, strict=True)) for region in product(*spans))


def scene_counts(url: str, root: xr.Dataset) -> dict[str, list[int]]:
    """The rows of each cluster and then of noise, in each scene, if the result keeps them."""
    if not root.attrs["groups"] or "scene_sizes" not in (found := open_arrays(url, "profile")):
        return {}
    sizes, noise = (found[name].to_numpy().tolist() for name in ("scene_sizes", "scene_noise"))
    return {k: [*x, n] for k, x, n in zip(root.attrs["groups"], sizes, noise, strict=True)}


def has_rows(root: xr.Dataset) -> bool:
    """A model that was saved alone has none, and nor has a sweep's candidate."""
    return "labels" in root or bool(root.attrs["groups"])


def require_rows(url: str, root: xr.Dataset) -> None:
    if not has_rows(root):
        how = ".model.save(OUT, X)" if speaks_python() else f"'daskfcm predict {url} INPUT -o OUT'"
        raise DaskFCMError(f"{url} is a model with no rows. Give it some with {how}, and use OUT.")
