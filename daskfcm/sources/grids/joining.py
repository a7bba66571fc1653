"""Several files as the features of one grid."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from daskfcm.errors import DaskFCMError, optional
from daskfcm.redaction import redacted
from daskfcm.sources.grids.axes import attributes_with
from daskfcm.sources.grids.grid import described
from daskfcm.sources.grids.maps import cells_of, with_maps
from daskfcm.sources.grids.stack import Stack

if TYPE_CHECKING:
    import xarray as xr

_SLACK = 0.02  # of a cell: coordinates are often stored in single precision
_LATTICE = 256


def joined(stacks: Sequence[Stack]) -> Stack:
    first = stacks[0]
    for stack in stacks[1:]:
        if stack.sizes != first.sizes:
            problem = f"has the shape {described(stack.sizes)}, not {described(first.sizes)}"
        elif not (
            problem := difference(stack.coordinates, first.coordinates) or _on_maps(stack, first)
        ):
            continue
        raise DaskFCMError(
            f"{stack.name} is on a different grid from {first.name}: it {problem}. Features must "
            "be on one grid. For bands of one scene at different resolutions, give --resolution; "
            "for separate scenes, --combine rows."
        )
    features = tuple(name for stack in stacks for name in stack.features)
    are_named = all(stack.has_feature_names for stack in stacks)
    after_files = not are_named or len(set(features)) < len(features)
    whole = replace(
        first,
        name=f"{first.name} and {len(stacks) - 1:,} more",
        layers=[layer for stack in stacks for layer in stack.layers],
        features=_named_after_files(stacks) if after_files else features,
        has_feature_names=True,
        is_named_after_files=after_files,
        numbers=(),
        omitted=(),
        files=tuple(file for stack in stacks for file in stack.files),
        staged=tuple(file for stack in stacks for file in stack.staged),
        masks=tuple(mask for stack in stacks for mask in stack.masks),
        notes=(
            *(note for stack in stacks for note in stack.notes),
            f"The {len(stacks):,} files are features of one grid (--combine chooses)",
        ),
    )
    if first.maps is None:
        return whole
    names = [str(name) for stack in stacks for name in stack.maps or ()]
    return with_maps(whole, names, first.maps)


def _on_maps(stack: Stack, first: Stack) -> str:
    if stack.maps is None or first.maps is None:
        return ""
    if stack.maps.sizes != first.maps.sizes:
        return f"has maps of {described(cells_of(stack).sizes)}"
    return difference(stack.maps, first.maps)


def difference(own: xr.Dataset | None, other: xr.Dataset | None) -> str:
    """What places two grids of one shape differently, worded to follow 'it'. Or nothing."""
    if own is None or other is None:
        return ""
    systems = [attributes_with("crs_wkt", each).get("crs_wkt") for each in (own, other)]
    if all(systems) and systems[0] != systems[1]:
        first, second = map(optional("pyproj", "raster", "Comparing CRSs").CRS, systems)
        if not first.equals(second, ignore_axis_order=True):
            return f"has the CRS {first.name}, not {second.name}"
    for dim in own.dims:
        if dim in own.coords and dim in other.coords and not _agree(own[dim], other[dim]):
            return f"has other coordinates along '{dim}'"
    for name, places in own.coords.items():
        is_shared = name in other.coords and {*places.dims} == {*other[name].dims}
        if is_shared and places.ndim > 1 and not _agree(places, other[name]):
            return f"has other values of '{name}'"
    points = [_control_points(each) for each in (own, other)]
    if points[0] != points[1] and (all(points) or all(systems)):
        return "has other ground control points"
    for key in ("affine", "GeoTransform"):
        matrices = [attributes_with(key, each).get(key) for each in (own, other)]
        if all(matrices):
            first, second = (np.array(matrix.split(), float) for matrix in map(str, matrices))
            # A raster's x and y, where it has them, were compared above and are more exact.
            if "x" not in own.coords and not np.allclose(first, second, rtol=1e-6, atol=1e-4):
                return f"has another {key}"
    return ""


def _control_points(coordinates: xr.Dataset) -> list[tuple[float, ...]]:
    points = json.loads(attributes_with("gcps", coordinates).get("gcps", "{}")).get("features", ())
    return sorted(
        (x["properties"]["row"], x["properties"]["col"], *x["geometry"]["coordinates"][:2])
        for x in points
    )


def _agree(own: xr.DataArray, other: xr.DataArray) -> bool:
    if own.sizes != other.sizes:
        return False
    # Of a swath's coordinates, which are as large as its data, a lattice is enough.
    strides = {dim: -(-n // _LATTICE) if own.ndim > 1 else 1 for dim, n in own.sizes.items()}
    lattice = {dim: slice(None, None, stride) for dim, stride in strides.items()}
    first, second = (x.variable.isel(lattice).transpose(*own.dims).to_numpy() for x in (own, other))
    if {first.dtype.kind, second.dtype.kind} - set("iuf"):
        return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "M")
    step = 0.0
    for axis, stride in enumerate(strides.values()):
        gaps = np.abs(np.diff(first.astype(float), axis=axis))
        step = max(step, min(gaps[np.isfinite(gaps)], default=0) / stride)
    return np.allclose(first, second, rtol=1e-7, atol=_SLACK * step, equal_nan=True)


def _named_after_files(stacks: Sequence[Stack]) -> tuple[str, ...]:
    stems = _distinctive(
        [re.sub(r"(\.\w+?)(\.gz)?$", "", redacted(stack.name)) for stack in stacks]
    )
    return tuple(
        stem if len(stack.features) == 1 else f"{stem}:{name}"
        for stem, stack in zip(stems, stacks, strict=True)
        for name in stack.features
    )


def _distinctive(paths: Sequence[str]) -> list[str]:
    """Without the words that all share: B02 of T32_B02_10m, so that other scenes match."""
    names = [re.split(r"[/\\]", path)[-1] for path in paths]
    words = [re.split(r"[_/\\.]", x) for x in (names if len(set(names)) == len(names) else paths)]
    most = min(map(len, words)) - 1
    head = next((i for i in range(most) if len({each[i] for each in words}) > 1), most)
    most -= head
    tail = next((i for i in range(most) if len({each[-1 - i] for each in words}) > 1), most)
    stems = ["_".join(each[head : len(each) - tail]) for each in words]
    return stems if len(set(stems)) == len(stems) else [f"{s}_{i}" for i, s in enumerate(stems)]
