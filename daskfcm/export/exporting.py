"""Choosing what to export, where, and in which format."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from daskfcm.errors import DaskFCMError, listing
from daskfcm.store.damage import reading
from daskfcm.store.placing import placed, placed_folder, require_free, require_free_folder
from daskfcm.store.reader import open_arrays, open_scene, require_rows
from daskfcm.urls import absolute

if TYPE_CHECKING:
    import xarray as xr

    from daskfcm.store.class_files import GivenClasses
    from daskfcm.store.classes import Classes


class Format(NamedTuple):
    module: str  # which is imported only when it is needed
    writer: str
    takes_several: bool = False  # arrays. Its writer then gets a list of their names
    is_folder: bool = False

    def load(self, name: str) -> Any:
        return getattr(import_module(f"daskfcm.export.{self.module}"), name, None)


WRITERS = {
    ".tif": Format("geotiff", "write_geotiff"),
    ".tiff": Format("geotiff", "write_geotiff"),
    ".ome.tif": Format("ome_tiff", "write_ome_tiff"),
    ".ome.tiff": Format("ome_tiff", "write_ome_tiff"),
    ".nii": Format("nifti", "write_nifti"),
    ".nii.gz": Format("nifti", "write_gzipped_nifti"),
    ".nc": Format("netcdf", "write_netcdf", takes_several=True),
    ".csv": Format("tables", "write_csv", takes_several=True),
    ".parquet": Format("tables", "write_parquet", takes_several=True),
}
# A result may have such a name too, unlike those above.
_FORMATS = WRITERS | {".ome.zarr": Format("ome_zarr", "write_ome_zarr", is_folder=True)}


def ending_of(name: str, endings: Iterable[str]) -> str:
    """The longest of the endings that the name has, or else nothing."""
    return max(filter(name.lower().endswith, endings), key=len, default="")


def export_result(
    result: str,
    output: str,
    what: str | Sequence[str] = "labels",
    group: str | None = None,
    overwrite: bool = False,
    classes: GivenClasses = None,
    min_membership: float | None = None,
) -> list[str]:
    """Returns the files written: `output`, or one for each group with its name added."""
    from daskfcm.export.centers import center_maps, stored_maps
    from daskfcm.export.classing import in_classes
    from daskfcm.export.cores import cores, evidence_for_cores
    from daskfcm.store.class_files import read_classes

    output, names = absolute(output), _names(what)
    if not (ending := ending_of(output, _FORMATS)):
        endings = listing(_FORMATS, most=len(_FORMATS))
        raise DaskFCMError(f"{output} is of no known kind. End it in one of: {endings}.")
    root = open_arrays(result)
    legend = read_classes(classes, root.sizes["cluster"])
    export = _Export(result, ending, legend, overwrite)
    maps = stored_maps(absolute(result))
    is_of_maps = "centers" in names or set(names) <= set(maps) - {"labels"}
    if min_membership is not None and (is_of_maps or "clusters" in names):
        raise DaskFCMError(f"'{names[0]}' has no rows to choose by --min-membership. Leave it out.")
    if "clusters" in names:
        _require_alone("clusters", names)
        open_scene(result, root, group)  # refuses an unknown one
        return [export.write_cluster_table(output, group)]
    if is_of_maps:
        _require_alone("centers", names)
        if group is not None:
            raise DaskFCMError("All scenes have the same centres. Leave out --group.")
        arrays = center_maps(absolute(result), root, legend)
        return [export.write(output, arrays, maps if "centers" in names else names)]

    require_rows(result, root)
    targets = _targets(root.attrs["groups"], group, output, len(output) - len(ending))
    for url in targets:
        export.require_free(url)
    for url, name in targets.items():
        rows = open_scene(result, root, name)
        _require_variables(rows, names, result)
        with reading(result):
            if min_membership is None:
                rows = in_classes(rows, names, legend)
            else:
                evidence = evidence_for_cores(rows, legend)
                rows = in_classes(rows, [*names, evidence], legend)
                rows = cores(rows, names, evidence, legend, min_membership)
        export.write(url, rows, names)
    return list(targets)


class _Export(NamedTuple):
    result: str
    ending: str
    classes: Classes
    overwrite: bool

    def require_free(self, url: str) -> None:
        require = require_free_folder if _FORMATS[self.ending].is_folder else require_free
        require(url, self.result, self.overwrite)

    def write(self, url: str, arrays: xr.Dataset, names: list[str]) -> str:
        kind = _FORMATS[self.ending]
        if len(names) > 1 and not kind.takes_several:
            raise DaskFCMError(
                f"A {self.ending} file holds one array, but these are {len(names)}: "
                f"{listing(names)}. Name one with --what, or export to .nc, .csv or .parquet."
            )
        what = names if kind.takes_several else names[0]
        place: Any = placed_folder if kind.is_folder else placed
        with (
            place(url, self.result, self.overwrite) as draft,
            reading(self.result, f"Cannot write {url}"),
        ):
            kind.load(kind.writer)(arrays, what, self.classes, draft)
        if write_sidecar := kind.load("write_sidecar"):
            write_sidecar(url, what, self.classes)
        return url

    def write_cluster_table(self, url: str, group: str | None) -> str:
        from daskfcm.export.tables import write_frame
        from daskfcm.store.sizes import size_table

        if _FORMATS[self.ending].module != "tables":
            raise DaskFCMError("The clusters are a table. Export them to .csv or .parquet.")
        with placed(url, self.result, self.overwrite) as file:
            table = size_table(self.result, self.classes)
            write_frame(table[table["scene"] == group] if group else table, self.ending, file)
        return url


def _names(what: str | Sequence[str]) -> list[str]:
    given = what.split(",") if isinstance(what, str) else what
    names = list(dict.fromkeys(filter(None, (str(name).strip() for name in given))))
    if not names:
        raise DaskFCMError("Nothing is named to export. Name something, such as --what labels.")
    return names


def _require_alone(name: str, names: list[str]) -> None:
    if name in names and len(names) > 1:
        raise DaskFCMError(f"'{name}' says nothing of each row. Export it to a file of its own.")


def _targets(
    groups: list[str], group: str | None, output: str, stem_length: int
) -> dict[str, str | None]:
    """Each file to write, and its group."""
    if group is not None or not groups:
        return {output: group}
    return {f"{output[:stem_length]}_{name}{output[stem_length:]}": name for name in groups}


def _require_variables(rows: xr.Dataset, names: list[str], result: str) -> None:
    dims = set(rows["labels"].dims)
    held = [str(name) for name, array in rows.data_vars.items() if dims <= set(array.dims)]
    for name in (name for name in names if name not in held):
        raise DaskFCMError(
            f"{result} holds no '{name}' for its rows, only: {listing(held)}. Name one of those "
            "with --what, or make a result with another --store (a prediction needs no refit). "
            "The table of sizes and centres is 'clusters'."
        )
