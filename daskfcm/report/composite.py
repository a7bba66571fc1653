"""The input on a plane, as a picture in which three features are red, green and blue."""

from dataclasses import dataclass
from itertools import pairwise, product
from math import prod
from typing import Self

import numpy as np
from matplotlib.colors import to_rgb

from daskfcm.report.cut import Window
from daskfcm.report.features import color_features
from daskfcm.report.plane import Plane
from daskfcm.report.reopening import Input
from daskfcm.report.style import LEFT_OUT, shortened

_MOST_BYTES = 2**29
_STRETCH = (1, 99)  # the percentiles that become black and white


@dataclass(frozen=True)
class Composite:
    window: Window
    colors: np.ndarray  # down × across × 3

    @classmethod
    def of(cls, plane: Plane, scene: Input) -> Self:
        source, features = scene.source, plane.result.features
        chunk = {dim: max(lengths) for dim, lengths in zip(source.dims, source.chunks, strict=True)}
        window = plane.within(chunk, prod(chunk.values()) * source.row_bytes, _MOST_BYTES)
        values = _read(plane, scene, window, color_features(features))
        is_known = np.isfinite(values).all(axis=-1)
        if features == ["red", "green", "blue"] and source.dtype == np.uint8:
            low, high = np.zeros(3), np.full(3, 255)  # a photograph
        else:  # by the pixels that were clustered, or clouds would darken all the rest
            used = values[is_known & (plane.labels(window) != -1)]
            low, high = np.percentile(used if len(used) else np.eye(3), _STRETCH, axis=0)
        colors = np.clip((values - low) / np.where(high > low, high - low, 1), 0, 1)
        return cls(window, np.where(is_known[..., None], colors, to_rgb(LEFT_OUT)))


def about_colors(features: list[str]) -> str:
    red, green, blue = (shortened(features[j], 40) for j in color_features(features))
    if len(features) == 1:
        return "From black at its low values to white at its high ones."
    if len(features) == 2:
        return f"Magenta is {red}, and green is {green}."
    if (red, green, blue) == ("red", "green", "blue"):
        return "In its own colours."
    return f"Red is {red}, green is {green}, and blue is {blue}."


def _read(plane: Plane, scene: Input, window: Window, features: list[int]) -> np.ndarray:
    """A chunk at a time, of which only the window's pixels are kept."""
    dims = scene.source.dims
    spans = window | {dim: slice(at, at + 1, 1) for dim, at in plane.at.items()}
    wanted = [np.arange(spans[dim].start, spans[dim].stop, spans[dim].step) for dim in dims]
    values = np.empty((*map(len, wanted), len(features)), np.float32)
    for parts in product(*map(_by_chunk, wanted, scene.source.chunks, strict=True)):
        positions = [each[part] for each, part in zip(wanted, parts, strict=True)]
        region = tuple(slice(int(each[0]), int(each[-1]) + 1) for each in positions)
        rows = scene.read(region).values[:, features]
        cells = rows.reshape(*(span.stop - span.start for span in region), -1)
        values[parts] = cells[np.ix_(*(each - each[0] for each in positions))]
    values = np.moveaxis(values, [dims.index(dim) for dim in plane.dims], (0, 1))
    return values.reshape(*values.shape[:2], -1)


def _by_chunk(positions: np.ndarray, lengths: tuple[int, ...]) -> list[slice]:
    ends = np.unique(np.searchsorted(positions, np.cumsum([0, *lengths])))
    return [slice(start, stop) for start, stop in pairwise(ends)]
