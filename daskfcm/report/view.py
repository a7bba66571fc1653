"""The pictures' view of a result."""

import os
from functools import cached_property

import numpy as np
import xarray as xr

from daskfcm.errors import DaskFCMError, suggestion
from daskfcm.redaction import redacted
from daskfcm.report.features import Series
from daskfcm.report.style import shortened
from daskfcm.store.class_files import GivenClasses, read_classes
from daskfcm.store.damage import reading
from daskfcm.store.folders import METADATA
from daskfcm.store.reader import has_rows, open_arrays, require_rows
from daskfcm.urls import absolute, content_of

type Viewable = str | os.PathLike[str] | View

_MOST_SCENES = 6


class View:
    def __init__(self, location: str, classes: GivenClasses = None) -> None:
        self.url = absolute(location)
        self.name = redacted(self.url)
        self._root = open_arrays(self.url)
        self.attrs = self._root.attrs
        with reading(self.url):
            self.features = [str(name) for name in self._root["feature"].to_numpy()]
            self.centers = self._root["centers"].to_numpy()
            self.mean, self.scale = (self._root[name].to_numpy() for name in ("mean", "scale"))
            self.sizes = self._root["sizes"].to_numpy()
        self.n_clusters = len(self.centers)
        self.classes = read_classes(classes, self.n_clusters)
        self.colors = self.classes.colors[self.classes.of_cluster]  # of each cluster
        self.series = Series.of(self.features)

    @classmethod
    def of(cls, result: Viewable) -> View:
        return result if isinstance(result, View) else cls(os.fspath(result))

    @property
    def n_used(self) -> int:
        return int(self.sizes.sum()) + self.attrs["n_noise"]

    @property
    def has_rows(self) -> bool:
        return has_rows(self._root)

    @property
    def candidates(self) -> list[dict]:
        # A prediction carries its model's table, which says nothing about the new rows.
        return [] if self.attrs["predicted_with"] else self.attrs["candidates"] or []

    @property
    def first_groups(self) -> list[str | None]:
        """The scenes that a page shows. A lone one has no group."""
        return self.attrs["groups"][:_MOST_SCENES] or [None]

    def largest(self, count: int) -> list[int]:
        """The clusters with the most rows, in the order of their numbers."""
        return sorted(np.argsort(-self.sizes, kind="stable")[:count].tolist())

    def class_name(self, cluster: int) -> str:
        return shortened(self.classes.names[self.classes.of_cluster[cluster]], 32)

    def title(self, cluster: int) -> str:
        name, own = self.class_name(cluster), f"cluster {cluster}"
        return own if name == own else f"{name} ({own})"

    def kin(self, cluster: int) -> list[int]:
        """The clusters of its class."""
        return self.classes.members[self.classes.of_cluster[cluster]]

    def require_cluster(self, cluster: int) -> None:
        if cluster not in range(self.n_clusters):
            raise DaskFCMError(
                f"{self.name} has no cluster {cluster!r}. Choose from 0 to {self.n_clusters - 1}."
            )

    def has(self, name: str) -> bool:
        return name in self._profile

    def profile(self, name: str, remedy: str = "") -> np.ndarray:
        if not self.has(name):
            raise DaskFCMError(f"{self.name} holds no '{name}'. {remedy}".strip())
        return self._profile[name].to_numpy()

    def rows(self, group: str | None = None) -> xr.Dataset:
        """The unread arrays of a scene: by default the first."""
        require_rows(self.url, self._root)
        groups = self.attrs["groups"]
        if group is not None and group not in groups:
            hint = suggestion(group, groups) if groups else "It has none, so leave out group."
            raise DaskFCMError(f"{self.name} has no group '{group}'. {hint}")
        return open_arrays(self.url, group or groups[0]) if groups else self._root

    @cached_property
    def center_maps(self) -> xr.Dataset:
        """Empty unless the rows are maps."""
        with reading(self.url):
            if not content_of(f"{self.url}/center_maps/{METADATA}"):
                return xr.Dataset()
            return open_arrays(self.url, "center_maps")

    @cached_property
    def _profile(self) -> xr.Dataset:
        require_rows(self.url, self._root)
        with reading(self.url):
            return open_arrays(self.url, "profile").load()


def with_classes(result: Viewable, classes: GivenClasses) -> View:
    """A result for any figure to draw, with its clusters named, merged and coloured."""
    return View(result.url if isinstance(result, View) else os.fspath(result), classes)
