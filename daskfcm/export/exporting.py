"""Choosing what to export and where, and putting only whole files in place."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import xarray as xr

from daskfcm.errors import DaskFCMError, blaming, listing, suggestion
from daskfcm.store.reader import open_result
from daskfcm.urls import absolute, filesystem, is_local

# The module and the function that write each kind of file. It is imported only when needed.
_WRITERS = {
    ".tif": ("geotiff", "write_geotiff"),
    ".tiff": ("geotiff", "write_geotiff"),
    ".nii": ("nifti", "write_nifti"),
    ".nii.gz": ("nifti", "write_nifti"),
    ".nc": ("netcdf", "write_netcdf"),
    ".csv": ("tables", "write_csv"),
    ".parquet": ("tables", "write_parquet"),
}


def export_result(
    result: str,
    output: str,
    what: str = "labels",
    group: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Returns the files written: `output`, or one for each group with its name added."""
    output = absolute(output)
    ending = next((ending for ending in _WRITERS if output.lower().endswith(ending)), None)
    if ending is None:
        raise DaskFCMError(f"{output} is of no known kind. End it in one of: {listing(_WRITERS)}.")
    root = open_result(result)
    targets = _targets(result, root.attrs["groups"], group, output, len(output) - len(ending))
    for url in targets:
        _require_free(url, overwrite)

    module, function = _WRITERS[ending]
    write = getattr(import_module(f"daskfcm.export.{module}"), function)
    for url, name in targets.items():
        rows = root if name is None else _with_model(open_result(result, name), root)
        _require_variable(rows, what, result)
        with blaming(f"Cannot export {result} to {url}"), _draft(url, overwrite) as path:
            write(rows, what, path)
    return list(targets)


def _targets(
    result: str, groups: list[str], group: str | None, output: str, stem_length: int
) -> dict[str, str | None]:
    """Each file to write, and its group."""
    if group is not None and group not in groups:
        hint = suggestion(group, groups) if groups else "It has none, so leave out --group."
        raise DaskFCMError(f"{result} has no group '{group}'. {hint}")
    if group is not None or not groups:
        return {output: group}
    return {f"{output[:stem_length]}_{name}{output[stem_length:]}": name for name in groups}


def _with_model(group: xr.Dataset, root: xr.Dataset) -> xr.Dataset:
    return group.assign(centers=root["centers"]).assign_attrs(root.attrs)


def _require_variable(rows: xr.Dataset, what: str, result: str) -> None:
    dims = set(rows["labels"].dims)
    held = [str(name) for name, array in rows.data_vars.items() if dims <= set(array.dims)]
    if what not in held:
        raise DaskFCMError(
            f"{result} holds no '{what}' for its rows, only: {listing(held)}. Name one of those "
            "with --what, or make a result with another --store (daskfcm predict needs no refit)."
        )


def _require_free(url: str, overwrite: bool) -> None:
    with blaming(f"Cannot write {url}"):
        files, path = filesystem(url)
        if files.isdir(path):
            raise DaskFCMError(f"{url} is a folder. Choose another output.")
        if files.exists(path) and not overwrite:
            raise DaskFCMError(f"{url} exists. Add --overwrite to replace it, or choose another.")


@contextmanager
def _draft(url: str, overwrite: bool) -> Iterator[str]:
    """A local path to write at. The file moves to `url` if the block ends without an error."""
    folder, name = os.path.split(url)
    if is_local(url):
        os.makedirs(folder, exist_ok=True)
    # Beside the output, so that the move is one rename.
    with TemporaryDirectory(prefix=".daskfcm-", dir=folder if is_local(url) else None) as drafts:
        yield (draft := os.path.join(drafts, name))
        _require_free(url, overwrite)  # a long export gives others time to take the name
        if is_local(url):
            os.replace(draft, url)
            for ending in (".ovr", ".aux.xml"):  # GDAL would show the old file's overviews
                Path(url + ending).unlink(missing_ok=True)
        else:
            files, path = filesystem(url)
            files.put_file(draft, path)
