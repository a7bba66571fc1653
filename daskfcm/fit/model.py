"""A fitted model: all that is needed to assign rows to clusters."""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from daskfcm.block import Block, float_type
from daskfcm.errors import DaskFCMError, listing
from daskfcm.fit.levels import Levels
from daskfcm.fit.preparing import Preparation
from daskfcm.fit.scaling import choose_frame
from daskfcm.kernels.assignment import Assignment, assign
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.tally import Tally
from daskfcm.solver.objective import KernelArguments
from daskfcm.solver.variant import Variant
from daskfcm.sources.base import Source
from daskfcm.sources.matching import model_order
from daskfcm.variants.registry import VARIANTS, Parameters


@dataclass(frozen=True)
class Placed:
    """A model in the frame that suits one type of input."""

    frame: Frame
    unit: float  # the length of the frame's unit in the model's metric
    variant: Variant
    arguments: KernelArguments


@dataclass(frozen=True)
class Model:
    """Distances are in the model's metric: the input's units, divided by `scale`."""

    centers: np.ndarray  # in the input's units
    variant: Variant
    mean: np.ndarray
    scale: np.ndarray  # 1 unless standardised
    features: tuple[str, ...]
    has_feature_names: bool
    parameters: Parameters
    dropped: dict[int, str] = field(default_factory=dict)  # empty features, by their old place
    columns: tuple[int, ...] | None = None  # see `matched_to`
    tally: Tally | None = None  # of the rows that it was fitted to, for their silhouette
    levels: Levels | None = None  # the intensity scale that new scenes can be brought to
    _placed: dict[np.dtype, Placed] = field(default_factory=dict, init=False, repr=False)

    def placed(self, dtype: np.dtype) -> Placed:
        if dtype not in self._placed:
            spread = float(np.sqrt((self.centers / self.scale).var(axis=0).sum()))
            frame, unit = choose_frame(self.centers, self.scale, spread, dtype, self.parameters)
            variant = self.variant.rescaled(1 / unit)
            arguments = variant.kernel_arguments(frame.enter(self.centers))
            self._placed[dtype] = Placed(frame, unit, variant, arguments)
        return self._placed[dtype]

    def assign(self, block: Block, wanted: Collection[str]) -> Assignment:
        """The `wanted` fields for a prepared block. Per-row distances are in its frame."""
        at = self.placed(block.values.dtype)
        if "tally" in wanted:
            block.require_valid_weights()
        earlier = self.tally and self.tally.rescaled(1 / at.unit)
        found = assign(block, at.frame, at.arguments.rule, at.arguments.positions, wanted, earlier)
        found.membership_sums.typical_distances[:] *= at.unit**2
        return found._replace(tally=found.tally.rescaled(at.unit))

    @property
    def prepare(self) -> Preparation:
        return Preparation(self.parameters, self.columns)

    def assign_output(self, name: str, block: Block) -> np.ndarray:
        """One of the variant's own outputs, for a prepared block."""
        if name not in self.variant.outputs:
            having = listing(key for key, each in VARIANTS.items() if name in each.outputs)
            raise DaskFCMError(f"Only these variants have {name}: {having}. Set --variant.")
        at = self.placed(block.values.dtype)
        rule = at.variant.output_rule(name)
        return assign(block, at.frame, rule, at.arguments.positions, ["memberships"]).memberships

    def predicted(self, name: str, block: Block) -> np.ndarray:
        """The rows' labels, memberships or distances, or one of the variant's own outputs."""
        rows = self.prepare(block)
        if name == "labels":
            return self.assign(rows, [name]).labels
        is_common = name in ("memberships", "distances")
        values = (
            getattr(self.assign(rows, [name]), name)
            if is_common
            else self.assign_output(name, rows)
        )
        if name == "distances":
            values = np.sqrt(values) * self.placed(rows.values.dtype).unit
        return values.astype(float_type(block.values.dtype), copy=False)

    def matched_to(self, source: Source) -> Model:
        """This model, knowing where the source has its features. Raises if it has others."""
        names, held = source.features, list(range(len(source.features)))
        if self.has_feature_names and source.has_feature_names:
            dropped = set(self.dropped.values())
            held = [j for j in held if names[j] not in dropped]
        elif len(names) == len(self.features) + len(self.dropped):
            held = [j for j in held if j not in self.dropped]
        kept = copy(source)
        kept.features = tuple(names[j] for j in held)
        order = model_order(self.features, self.has_feature_names, kept)
        columns = None
        if order != list(range(len(names))):
            columns = tuple(held[j] for j in np.argsort(order))
        return self if columns == self.columns else replace(self, columns=columns)
