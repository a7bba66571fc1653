"""A fitted model: all that is needed to assign rows to clusters."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from daskfcm.block import Block, float_type
from daskfcm.errors import DaskFCMError, listing
from daskfcm.fit.scaling import Standardize, choose_frame, prepared
from daskfcm.kernels.assignment import Assignment, assign
from daskfcm.kernels.frame import Frame
from daskfcm.sources.base import Source


@dataclass(frozen=True)
class Model:
    centers: np.ndarray  # in the input's units
    m: float
    mean: np.ndarray
    scale: np.ndarray  # what each feature is divided by: 1 unless standardised
    standardize: Standardize
    partial: bool
    features: tuple[str, ...]
    has_feature_names: bool
    _frames: dict[np.dtype, tuple[Frame, float]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def frame(self, dtype: np.dtype) -> tuple[Frame, float]:
        """The frame for input of this type, and its unit."""
        dtype = float_type(dtype)
        if dtype not in self._frames:
            spread = float(np.sqrt((self.centers / self.scale).var(axis=0).sum()))
            self._frames[dtype] = choose_frame(
                self.centers, self.scale, spread, dtype, self.partial
            )
        return self._frames[dtype]

    def assign(self, block: Block, wanted: Collection[str]) -> Assignment:
        """The `wanted` fields, with distances in the frame for the block's type."""
        frame, _ = self.frame(block.values.dtype)
        block = prepared(block, self.standardize)
        return assign(block, frame, frame.enter(self.centers), self.m, wanted)

    def labels(self, block: Block) -> np.ndarray:
        return self.assign(block, ["labels"]).labels

    def memberships(self, block: Block) -> np.ndarray:
        found = self.assign(block, ["memberships"]).memberships
        return found.astype(float_type(block.values.dtype), copy=False)

    def distances(self, block: Block) -> np.ndarray:
        _, unit = self.frame(block.values.dtype)
        found = np.sqrt(self.assign(block, ["distances"]).distances) * unit
        return found.astype(float_type(block.values.dtype), copy=False)

    def matched_to(self, source: Source) -> "Model":
        """This model with its features in the source's order, or an error if they differ."""
        if len(source.features) != len(self.features):
            raise DaskFCMError(
                f"{source.name} has {len(source.features)} features, but FuzzyCMeans is expecting "
                f"{len(self.features)} features as input: {listing(self.features)}."
            )
        if source.features == self.features or not (
            source.has_feature_names and self.has_feature_names
        ):
            return self
        if lacking := [name for name in self.features if name not in source.features]:
            unknown = [name for name in source.features if name not in self.features]
            raise DaskFCMError(
                f"The feature names should match those that were passed during fit. {source.name} "
                f"lacks {listing(lacking)}, and has {listing(unknown)} instead. Rename them."
            )
        order = [self.features.index(name) for name in source.features]
        return replace(
            self,
            centers=self.centers[:, order],
            mean=self.mean[order],
            scale=self.scale[order],
            features=source.features,
        )
