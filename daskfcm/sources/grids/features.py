"""Which dimension of a grid holds the features, what they are called, and which are used."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from daskfcm.errors import DaskFCMError, listing, suggestion
from daskfcm.sources.base import numbered
from daskfcm.sources.grids.axes import axis_of, horizontal_dims
from daskfcm.sources.grids.grid import NO_FEATURE_DIM, UNSETTLED, Grid, default_dims, described
from daskfcm.sources.grids.layer import Layer
from daskfcm.sources.grids.maps import with_maps
from daskfcm.sources.grids.stack import Mask, Stack
from daskfcm.sources.grids.variables import variable_of
from daskfcm.sources.matching import Choice, matches, spelled_as

if TYPE_CHECKING:
    import xarray as xr

_FEATURE_DIMS = {"band", "bands", "channel", "channels", "c", "feature", "features", "wavelength"}
_DECIMALS = 3


def stacked(grid: Grid, feature_dim: str | None) -> Stack:
    """All of the grid's layers as features."""
    sizes = _common_sizes(grid)
    dims = _checked(feature_dim, grid, sizes) or [grid.feature_dim or _inferred(grid, sizes)]
    if (dim := ",".join(dims)) == UNSETTLED:
        raise _unsettled(grid, sizes)
    samples = {name: size for name, size in sizes.items() if name not in (*dims, grid.inner_dim)}
    if not samples:
        raise DaskFCMError(f"{grid.name} has no dimension besides '{dim}' for rows.")
    count = sum(layer.width(samples) for layer in grid.layers)
    features, has_names = _cell_names(grid, samples) if dims[1:] else _names(grid, dim, count)
    is_guess = dim in sizes and dim.lower() not in (*_FEATURE_DIMS, feature_dim, grid.feature_dim)
    note = f"Features lie along '{dim}' (--feature-dim chooses)"
    stack = Stack(
        grid.name,
        grid.layers,
        samples,
        features,
        has_names,
        _along(samples, grid.coordinates),
        grid.files,
        grid.staged,
        grid.notes + (note,) * is_guess,
        masks=tuple(map(Mask, grid.masks)),
        zero_is_background=grid.zero_is_background,
        numbers=grid.band_numbers if dim == grid.feature_dim else (),
        omitted=grid.omitted,
    )
    if len(dims) == 1:
        return stack
    names = [layer.name if grid.has_variables else "centers" for layer in grid.layers]
    return with_maps(stack, names, grid.coordinates)


def transposed(grid: Grid) -> Grid:
    """A matrix whose first dimension holds the features."""
    sizes = _common_sizes(grid)
    if len(sizes) != 2:
        raise DaskFCMError(
            f"--transpose is for a table or a matrix, but {grid.name} has the dimensions "
            f"{described(sizes)}. Say which hold the features with --feature-dim instead."
        )
    if tuple(sizes) != default_dims(2):
        return replace(grid, feature_dim=next(iter(sizes)))
    swapped = dict(zip(sizes, reversed(sizes), strict=True))
    layers = [replace(x, dims=tuple(swapped[dim] for dim in x.dims)) for x in grid.layers]
    return replace(grid, layers=layers, feature_dim="feature")


def band_aliases(stack: Stack) -> dict[str, str]:
    """band_70 is easier to type than a description such as 'band 70 (784.6 Nanometers)'."""
    pairs = zip(stack.numbers, stack.features, strict=False)
    return {f"band_{n}": name for n, name in pairs if f"band_{n}" not in stack.features}


def by_name(stack: Stack, choice: Choice) -> Choice:
    """With the features' names in place of numbers, ranges and variables."""

    def names(word: str) -> list[str]:
        try:
            return [stack.features[index] for index in _indices(stack, [word])]
        except DaskFCMError:  # it may be derived. If not, `with_features` refuses it.
            return [word]

    columns, exclude = (words and [x for w in words for x in names(w)] for words in choice[:2])
    return Choice(columns, exclude, choice.wanted)


def with_features(stack: Stack, choice: Choice) -> Stack:
    """Only the features that the user names, or else those that a model wants."""
    columns, exclude, wanted = choice
    if not columns and wanted and len(found := matches(wanted, stack.features)) == len(wanted):
        columns, exclude = list(found.values()), None
    if columns or exclude or not all(stack.feature_weights.values()):
        stack = _picked(stack, columns, exclude or ())
    return replace(stack, features=spelled_as(wanted, stack.features)) if wanted else stack


def _picked(stack: Stack, columns: Sequence[str] | None, exclude: Sequence[str]) -> Stack:
    dropped = set(_indices(stack, [name for name in exclude if name not in stack.omitted]))
    asked = _indices(stack, columns) if columns else range(len(stack.features))
    picked = [index for index in asked if index not in dropped]
    picked = [index for index in picked if stack.feature_weights.get(stack.features[index], 1)]
    if not picked:
        raise DaskFCMError(
            f"{stack.name} is left with no features. Widen --columns, or narrow --exclude."
        )

    # A layer that supplies none of them need not be read.
    widths = [layer.width(stack.sizes) for layer in stack.layers]
    owners = np.repeat(np.arange(len(widths)), widths)
    needed = np.unique(owners[picked])
    places = (np.cumsum(np.isin(owners, needed)) - 1)[picked].tolist()
    return replace(
        stack,
        layers=[stack.layers[index] for index in needed],
        features=tuple(stack.features[index] for index in picked),
        has_feature_names=True,
        picked=None if places == [*range(sum(widths[index] for index in needed))] else places,
    )


def _indices(stack: Stack, names: Sequence[str]) -> list[int]:
    """A variable's name stands for all of its features. What is no name may be numbers."""
    known: dict[str, list[int]] = {}
    for index, feature in enumerate(stack.features):
        for name in {feature, variable_of(feature)}:
            known.setdefault(name, []).append(index)
    for name in names:
        if name not in known:
            alike = matches([name], known).get(name)
            known[name] = known[alike] if alike else _numbered(stack, name, known)
    return list(dict.fromkeys(index for name in names for index in known[name]))


def _numbered(stack: Stack, name: str, known: Mapping[str, list[int]]) -> list[int]:
    """The features that 7 or 1-90 stands for, counted from 1 as the file counts its bands."""
    if not (span := re.fullmatch(r"(\d+)(?: *- *(\d+))?", name)):
        raise DaskFCMError(f"{stack.name} has no feature '{name}'. {suggestion(name, known)}")
    numbers = stack.numbers or range(1, len(stack.features) + 1)
    most = max([*numbers, *(int(each) for each in stack.omitted if each.isdecimal())])
    first, last = int(span[1]), int(span[2] or span[1])
    if not 1 <= first <= last <= most:
        raise DaskFCMError(
            f"{stack.name} has no feature '{name}'. Give numbers or ranges within 1-{most}."
        )
    return [index for index, number in enumerate(numbers) if first <= number <= last]


def _common_sizes(grid: Grid) -> dict[str, int]:
    widest = max(grid.layers, key=lambda layer: len(layer.dims))
    for layer in grid.layers:
        if not layer.sizes.items() <= widest.sizes.items():
            raise DaskFCMError(
                f"In {grid.name}, {layer.name} has the shape {described(layer.sizes)}, but "
                f"{widest.name} has {described(widest.sizes)}. Choose variables on one grid."
            )
    return widest.sizes


def _checked(words: str | None, grid: Grid, sizes: Mapping[str, int]) -> list[str]:
    if words is None or words in (*sizes, NO_FEATURE_DIM):
        return [] if words is None else [words]
    dims = list(dict.fromkeys(word.strip() for word in words.split(",")))
    for dim in dims:
        if dim not in sizes:
            hint = suggestion(dim, [*sizes, *[NO_FEATURE_DIM] * (len(dims) == 1)])
            raise DaskFCMError(f"{grid.name} has no dimension '{dim}'. {hint}")
    return dims


def _inferred(grid: Grid, sizes: Mapping[str, int]) -> str:
    if named := [dim for dim in sizes if dim.lower() in _FEATURE_DIMS]:
        return named[0]
    long = [dim for dim, size in sizes.items() if size > 1 or len(sizes) == 2]
    other = [dim for dim in long if dim.lower() != "z" and not axis_of(dim, grid.coordinates)]
    other = [dim for dim in other if dim not in horizontal_dims(grid.coordinates)]
    if len(grid.layers) > 1 or len(long) <= 1 or not other:
        return NO_FEATURE_DIM
    if len(other) == 1 or len(long) == 2:  # series on a map, or rows × features
        return other[-1]
    raise _unsettled(grid, sizes)


def _unsettled(grid: Grid, sizes: Mapping[str, int]) -> DaskFCMError:
    return DaskFCMError(
        f"{grid.name} has the dimensions {described(sizes)}. Say which holds the features with "
        f"--feature-dim: {listing(sizes)}, or {NO_FEATURE_DIM} for one feature."
    )


def _names(grid: Grid, dim: str, count: int) -> tuple[tuple[str, ...], bool]:
    """The features' names, and whether they are the file's own rather than positions."""
    if grid.feature_names and dim == grid.feature_dim:
        return grid.feature_names, True
    steps = _labels(grid.coordinates, dim)
    first = grid.layers[0]
    if grid.inner_dim in first.dims:
        return numbered(count), False
    if grid.has_variables and (len(grid.layers) > 1 or dim not in first.dims):
        return tuple(name for x in grid.layers for name in _variable_names(x, dim, steps)), True
    if steps:
        return steps, True
    is_plain = dim not in first.dims or first.dims == default_dims(len(first.dims))
    return numbered(count) if is_plain else counted(dim, count), False


def _cell_names(grid: Grid, samples: Mapping[str, int]) -> tuple[tuple[str, ...], bool]:
    """Such as 'lat_50 lon_-10', so that a model finds its cells in a larger or a flipped map."""
    names, are_named = [], len(grid.layers) > 1
    for number, layer in enumerate(grid.layers, 1):
        steps = []
        for dim, size in layer.sizes.items():
            if dim not in samples:
                are_named |= bool(labels := _rounded_labels(grid.coordinates, dim))
                steps.append(labels or counted(dim, size))
        prefix = f"{layer.name if grid.has_variables else number}:" * (len(grid.layers) > 1)
        names += [prefix + " ".join(cell) for cell in product(*steps)]
    return tuple(names), are_named


def _rounded_labels(coordinates: xr.Dataset | None, dim: str) -> tuple[str, ...]:
    """The same whether a file has its coordinates in single precision or in double."""
    if coordinates is None or dim not in coordinates.coords or coordinates[dim].dtype.kind != "f":
        return _labels(coordinates, dim)
    rounded = coordinates[dim].to_numpy().astype("float32").astype(float).round(_DECIMALS) + 0.0
    return _labels(coordinates.assign_coords({dim: rounded}), dim) or _labels(coordinates, dim)


def _variable_names(layer: Layer, dim: str, steps: tuple[str, ...]) -> list[str]:
    if dim not in layer.dims:
        return [layer.name]
    return [f"{layer.name}:{step}" for step in steps or counted(dim, layer.sizes[dim])]


def counted(dim: str, count: int) -> tuple[str, ...]:
    return tuple(f"{dim}_{number}" for number in range(1, count + 1))


def _labels(coordinates: xr.Dataset | None, dim: str) -> tuple[str, ...]:
    """A name for each step along the dimension, or none if its coordinate does not give them."""
    if coordinates is None or dim not in coordinates.coords:
        return ()
    values = coordinates[dim].to_numpy()
    if values.dtype.kind == "M":
        labels = np.datetime_as_string(values.astype("M8[ms]"), unit="auto").tolist()
    elif values.dtype.kind in "iuf":
        labels = [f"{dim}_{value!s}".removesuffix(".0") for value in values]
    else:
        labels = [value.decode() if isinstance(value, bytes) else str(value) for value in values]
    return tuple(labels) if len(set(labels)) == len(labels) else ()


def _along(dims: Mapping[str, int], coordinates: xr.Dataset | None) -> xr.Dataset | None:
    if coordinates is None:
        return None
    return coordinates.drop_dims([dim for dim in coordinates.dims if dim not in dims])
