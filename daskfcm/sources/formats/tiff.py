"""TIFF files of several pages, such as OME-TIFF and ImageJ stacks. Channels are the features."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskfcm.errors import optional
from daskfcm.sources.base import Scratch
from daskfcm.sources.grids.decoding import Coding
from daskfcm.sources.grids.grid import NO_FEATURE_DIM, Grid
from daskfcm.sources.grids.handles import Handle, ReopenedArray, path_or_file
from daskfcm.sources.grids.layer import Layer
from daskfcm.sources.grids.raw import RawArray
from daskfcm.sources.selection import Selection
from daskfcm.urls import is_local

_DIMS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "C": "c", "S": "sample", "I": "page", "Q": "page"}
_NOT_DATA = 0b101  # the subfile types of overviews and masks
# As OME-Zarr spells them.
_UNITS = {"nm": "nanometer", "mm": "millimeter", "cm": "centimeter", "m": "meter", "Å": "angstrom"}
_UNITS |= dict.fromkeys(("µm", "μm", "um", "micron", "microns", "\\u00B5m"), "micrometer")
_UNITS |= {"s": "second", "sec": "second", "ms": "millisecond", "min": "minute", "h": "hour"}

Steps = dict[str, tuple[Any, str | None]]  # along each dimension, a step's length and its unit


def is_stack(url: str) -> bool:
    """Whether it has more than GDAL would read: further pages, or a microscope's description."""
    import tifffile

    # It would complain of tags that GDAL, which then reads the file, takes.
    tifffile.logger().addFilter(silence := lambda record: False)
    try:
        with tifffile.TiffFile(path_or_file(url)) as file:
            if file.is_geotiff:
                return False
            pages: Any = file.pages
            others = (x for x in pages if x.index and not x.keyframe.subfiletype & _NOT_DATA)
            is_volume = file.pages.first.is_volumetric or file.is_stk
            return file.is_ome or file.is_imagej or is_volume or any(True for _ in others)
    except ValueError, IndexError:  # GDAL will say what is wrong with it
        return False
    finally:
        tifffile.logger().removeFilter(silence)


def open_grid(url: str, selection: Selection, scratch: Scratch) -> Grid:
    tifffile = optional("tifffile", "tiff", f"Reading {url}")
    with tifffile.TiffFile(path_or_file(url)) as file:
        names = [series.name for series in file.series]
        if not all(names) or len(set(names)) < len(names) or any({*",:"} & {*x} for x in names):
            names = [f"series_{number}" for number in range(1, len(names) + 1)]
        layers = [_layer(url, name, index, file.series[index]) for index, name in enumerate(names)]
    opener = partial(_opened, names)
    return Grid(url, layers, (url,), has_variables=len(names) > 1, are_separate=True, opener=opener)


def _layer(url: str, name: str, index: int, series: Any) -> Layer:
    dims = [_DIMS.get(axis, axis.lower()) for axis in series.axes]
    dims = [f"{dim}_{at}" if dims.count(dim) > 1 else dim for at, dim in enumerate(dims)]
    array = ReopenedArray(Handle(_open, url, index), series.shape, series.dtype)
    return Layer(name, array, tuple(dims))


def _open(url: str, index: int) -> Any:
    import tifffile
    import zarr

    from daskfcm.zarr_io import DirectArray

    series = tifffile.TiffFile(path_or_file(url)).series[index]
    return DirectArray(zarr.open_array(series.aszarr(level=0), mode="r"), is_local=is_local(url))


def _opened(names: list[str], grid: Grid) -> Grid:
    import tifffile
    import xarray as xr

    if len(grid.layers) > 1:
        raise ValueError("its series are separate images. Name only one in --variable.")
    (layer,), url = grid.layers, grid.name
    index = names.index(layer.name)
    with tifffile.TiffFile(path_or_file(url)) as file:
        layer, files = _readable(url, layer, file, file.series[index])
        steps, channels = _ome(file, index) if file.is_ome else _imagej(file)
        layer = replace(layer, coding=_calibration(file.imagej_metadata or {}))

    coordinates = xr.Dataset()
    for dim, (step, unit) in steps.items():
        if step and dim in layer.dims:
            attrs = {"unit": _UNITS.get(unit, unit)} if unit else {}
            coordinates.coords[dim] = (dim, np.arange(layer.sizes[dim]) * float(step), attrs)
    along = next((dim for dim in ("c", "sample") if dim in layer.dims), None)
    inner = "sample" if along == "c" and "sample" in layer.dims else None
    are_usable = all(channels) and len(set(channels)) == len(channels) == layer.sizes.get("c")
    return replace(
        grid,
        layers=[layer],
        files=files,
        coordinates=coordinates,
        feature_dim=along or (NO_FEATURE_DIM if set(layer.dims) <= set("tzyx") else None),
        feature_names=tuple(channels) if are_usable and not inner else (),
        inner_dim=inner,
    )


def _readable(url: str, layer: Layer, file: Any, series: Any) -> tuple[Layer, tuple[str, ...]]:
    """The layer, read in the quickest way, and the files that hold its pages."""
    if series.dataoffset is not None and not series.is_multifile:
        dtype = series.dtype.newbyteorder(file.byteorder)
        array = RawArray(url, series.shape, dtype, series.dataoffset)
        return replace(layer, array=array, residence=array.residence), (url,)
    pages = list(series)
    # tifffile reads a page that it cannot find as zeros.
    if n_absent := sum(page is None for page in pages):
        raise ValueError(
            f"{n_absent:,} of its {len(pages):,} pages are absent. Copy it again, with the other "
            "files of its set, to one local folder."
        )
    paths = (
        tuple({page.parent.filehandle.path: None for page in pages}) if is_local(url) else (url,)
    )
    return replace(layer, stored=layer.array.handle().array.chunks, is_costly=True), paths


def _ome(file: Any, index: int) -> tuple[Steps, list[str]]:
    from xml.etree.ElementTree import fromstring

    pixels = fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
    if len(pixels) != len(file.series):
        return {}, []
    keys = {dim: f"PhysicalSize{dim.upper()}" for dim in "zyx"} | {"t": "TimeIncrement"}
    own = pixels[index]
    steps: Steps = {
        dim: (own.get(key), own.get(f"{key}Unit", "s" if dim == "t" else "µm"))
        for dim, key in keys.items()
    }
    return steps, [channel.get("Name", "") for channel in own.findall("{*}Channel")]


def _imagej(file: Any) -> tuple[Steps, list[str]]:
    told = file.imagej_metadata or {}
    steps: Steps = {"t": (told.get("finterval"), told.get("tunit", "s"))}
    if unit := told.get("unit"):
        across, down = file.pages.first.resolution
        steps["z"] = (told.get("spacing", 1), told.get("zunit", unit))
        steps["y"] = (down and 1 / down, told.get("yunit", unit))
        steps["x"] = (across and 1 / across, unit)
    labels = told.get("Labels", [])
    return steps, labels if isinstance(labels, list) else []


def _calibration(told: Any) -> Coding:
    """ImageJ's straight line, by which it also stores signed numbers."""
    if told.get("cf") != 0 or "c1" not in told:
        return Coding()
    return Coding(scale=told["c1"], offset=told.get("c0", 0), unpacked=np.dtype("float32"))
