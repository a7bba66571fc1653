"""Reading a user's classes, from a YAML file or from Python's lists and dicts."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import yaml
from PIL import ImageColor
from pydantic import BeforeValidator, Field, StringConstraints

from daskfcm.errors import DaskFCMError, blaming, listing
from daskfcm.options import Options, Whole, listed, option
from daskfcm.store.classes import Classes
from daskfcm.store.colors import cluster_colors
from daskfcm.urls import absolute, filesystem
from daskfcm.yaml_text import TextLoader, as_key

type GivenClasses = str | os.PathLike[str] | Sequence[Any] | Mapping[Any, Any] | None

_LARGEST_VALUE = 2**15 - 1  # labels have 16 bits, and a sign
_EXAMPLE = "Write one for each class, as in: - {name: Water, clusters: [0, 3]}"


def _numbers(value: Any) -> list[Any]:
    """From a list, or from text such as `0, 3` or `4-6`."""
    numbers: list[Any] = []
    for each in listed(value):
        for part in re.split(r"\s*[,;]\s*|(?<=\d)\s+(?=\d)", str(each).strip()):
            span = re.fullmatch(r"(\d{1,5}) *(?:-|\.\.) *(\d{1,5})", part)
            is_span = span and int(span[1]) <= int(span[2])
            numbers += range(int(span[1]), int(span[2]) + 1) if span and is_span else [part]
    return numbers


def _color(value: Any) -> tuple[int, ...]:
    is_parts = isinstance(value, list)
    color = ImageColor.getrgb(f"rgb({','.join(map(str, value))})" if is_parts else str(value))
    if len(color) != 3 or max(color) > 255:
        raise ValueError(value)
    return color


class _Class(Options):
    name: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^\P{Cc}+$")] = option(
        ..., "What the class is called.", "one line of text"
    )
    clusters: Annotated[list[Whole], BeforeValidator(_numbers), Field(min_length=1)] = option(
        ..., "The clusters in it.", "a list of clusters' numbers, such as [0, 3]"
    )
    color: Annotated[tuple[int, ...] | None, BeforeValidator(_color)] = option(
        None,
        "Its colour.",
        'a name such as navy, [red, green, blue] from 0 to 255, or "#1f77b4" with its quotes',
    )
    value: Annotated[Whole, Field(ge=0, le=_LARGEST_VALUE)] | None = option(
        None, "Its label in an export.", f"a whole number from 0 to {_LARGEST_VALUE}"
    )


def read_classes(given: GivenClasses, n_clusters: int) -> Classes:
    """A class has the number and colour of its lowest cluster, unless it is given its own.

    A cluster that no class lists stays as it is.
    """
    if given is None:
        return Classes.of_clusters(n_clusters)
    where = "The classes"
    if isinstance(given, str | os.PathLike):
        where = absolute(os.fspath(given))
        with blaming(f"Cannot read the classes in {where}"):
            files, path = filesystem(where)
            given = yaml.load(files.cat_file(path), TextLoader)
    try:
        return _completed([*map(_checked, _entries(given))], n_clusters)
    except DaskFCMError as error:
        raise DaskFCMError(f"{where}: {error}") from None


def _entries(given: Any) -> list[Mapping[Any, Any]]:
    """A list of classes, or a mapping from their names. Either may stand under `classes`."""
    if isinstance(given, Mapping) and [*map(as_key, given)] == ["classes"]:
        (given,) = given.values()
    if isinstance(given, Mapping):
        given = [
            {"name": name, **(rest if isinstance(rest, Mapping) else {"clusters": rest})}
            for name, rest in given.items()
        ]
    is_list = isinstance(given, list | tuple) and given
    if not (is_list and all(isinstance(entry, Mapping) for entry in given)):
        raise DaskFCMError(f"This is no list of classes. {_EXAMPLE}")
    return given


def _checked(entry: Mapping[Any, Any]) -> _Class:
    values = {as_key(key).replace("colour", "color"): value for key, value in entry.items()}
    try:
        return _Class.checked(values)
    except DaskFCMError as error:
        which = f"the class '{values['name']}'" if values.get("name") else "a class"
        raise DaskFCMError(f"In {which}, {error}") from None


def _completed(given: list[_Class], n_clusters: int) -> Classes:
    counts = Counter(k for each in given for k in each.clusters)
    for k, count in counts.items():
        owners = listing(f"'{each.name}'" for each in given if k in each.clusters)
        if not 0 <= k < n_clusters:
            raise DaskFCMError(
                f"The class {owners} lists cluster {k}, but this result's clusters are numbered "
                f"from 0 to {n_clusters - 1}."
            )
        if count > 1:
            raise DaskFCMError(f"Cluster {k} is listed more than once, in {owners}. Keep one.")
    rest = [_Class(name=f"cluster {k}", clusters=[k]) for k in range(n_clusters) if k not in counts]
    classes = sorted([*given, *rest], key=_value)
    _require_distinct(classes)
    palette = cluster_colors(n_clusters)
    colors = [np.divide(c.color, 255) if c.color else palette[min(c.clusters)] for c in classes]
    return Classes(
        [each.name for each in classes],
        [sorted(each.clusters) for each in classes],
        np.array([*map(_value, classes)]),
        np.array(colors),
    )


def _value(each: _Class) -> int:
    return min(each.clusters) if each.value is None else each.value


def _require_distinct(classes: list[_Class]) -> None:
    [(name, count)] = Counter(each.name for each in classes).most_common(1)
    if count > 1:
        raise DaskFCMError(
            f"{count} classes are named '{name}'. To merge them, list their clusters in one."
        )
    [(value, count)] = Counter(map(_value, classes)).most_common(1)
    if count > 1:
        names = listing(f"'{each.name}'" for each in classes if _value(each) == value)
        raise DaskFCMError(
            f"The classes {names} would all have the value {value}: one that is given none has "
            "its lowest cluster's number. Give each a value of its own."
        )
