"""What the words of `--mask` and `--mask-keep` stand for."""

import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from daskfcm.errors import DaskFCMError, listing

_NUMBER = r" *-?\d+(?:\.\d+)? *"
_WITH_VALUES = re.compile(rf"([^?]+?) *=({_NUMBER}(?:,{_NUMBER})*)")  # but not a URL's query
_POLYGONS = re.compile(r"\.(geojson|json|gpkg|shp|zip|fgb|kml)(\?.*)?$", re.IGNORECASE)


class MaskChoice(NamedTuple):
    name: str  # of a column, a variable or a file
    keep: Sequence[float] | None = None  # None keeps every value but zero and the missing ones

    @classmethod
    def of(cls, word: str) -> MaskChoice:
        """SCL.tif=4,5 has its own values to keep."""
        found = None if os.path.exists(word) else _WITH_VALUES.fullmatch(word)
        return cls(found[1], [*map(float, found[2].split(","))]) if found else cls(word)


def rejoined(words: list[Any]) -> list[Any]:
    """YAML's [SCL.tif=4,5, area.gpkg] is a list of three."""
    whole: list[Any] = []
    for word in words:
        if whole and re.fullmatch(_NUMBER, str(word)) and _WITH_VALUES.fullmatch(str(whole[-1])):
            whole[-1] += f",{word}"
        else:
            whole.append(word)
    return whole


def chosen_masks(words: Sequence[str] | None, keep: Sequence[float] | None) -> list[MaskChoice]:
    """`keep` is for the one mask that has values, and does not name its own."""
    masks = [MaskChoice.of(word) for word in words or ()]
    if drawn := [mask.name for mask in masks if mask.keep and is_polygons(mask.name)]:
        raise DaskFCMError(f"{drawn[0]} holds polygons, which have no values to keep. Omit them.")
    if not keep or not masks:
        return masks
    takers = [mask for mask in masks if not (mask.keep or is_polygons(mask.name))]
    if len(takers) > 1:
        values = ",".join(f"{value:g}" for value in keep)
        raise DaskFCMError(
            f"--mask-keep could be meant for any of {listing(mask.name for mask in takers)}. Put "
            f"the values after their own mask instead: --mask '{takers[0].name}={values}'."
        )
    if not takers:
        raise DaskFCMError(
            "--mask-keep has no mask to choose from, as each is polygons or names its own values. "
            "Add that mask, or leave it out."
        )
    return [mask._replace(keep=keep) if mask is takers[0] else mask for mask in masks]


def inheriting(own: Sequence[str] | None, earlier: Sequence[str] | None) -> list[str] | None:
    """A mask replaces earlier ones of its own kind, so that one of clouds leaves a study area."""
    kinds = {is_polygons(word) for word in own or ()}
    return [*(own or ()), *(x for x in earlier or () if is_polygons(x) not in kinds)] or None


def is_polygons(location: str) -> bool:
    if not (ending := _POLYGONS.search(location.partition("::")[0])):
        return False
    if ending[1].lower() == "gpkg":  # which may hold a raster instead
        address = f"{Path(location).absolute().as_uri()}?immutable=1&mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as package:
            return ("features",) in package.execute("SELECT data_type FROM gpkg_contents")
    return True
