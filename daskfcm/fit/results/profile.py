"""What the rows say about each cluster, summed chunk by chunk."""

from dataclasses import dataclass

import numpy as np

from daskfcm.execution.layout import Chunk, Place
from daskfcm.execution.reduction import Reduction
from daskfcm.fit.model import Model
from daskfcm.fit.preparing import Preparation
from daskfcm.fit.trust.drift import Costs
from daskfcm.kernels.assignment import NOISE, Assignment
from daskfcm.kernels.membership_sums import MembershipSums
from daskfcm.kernels.tally import Tally


def profile_fields(model: Model) -> list[str]:
    """What to ask of `Model.assign`. A model that has just been fitted has its tally already."""
    return ["labels", "membership_sums"] if model.tally else ["labels", "membership_sums", "tally"]


@dataclass(frozen=True)
class Profile:
    tally: Tally
    membership_sums: MembershipSums  # its typical rows are numbered among all rows
    by_scene: dict[int, np.ndarray]  # the rows of each cluster, and last those of noise
    costs: Costs | None = None  # if the rows are new to the model

    @classmethod
    def of(
        cls, found: Assignment, place: Place, first: int = 0, costs: Costs | None = None
    ) -> Profile:
        """From the assignment of a chunk's rows, from its row `first` on."""
        rows = found.membership_sums.typical_rows
        line, column = np.divmod(first + np.maximum(rows, 0), max(place.shape[-1], 1))
        if len(found.labels):
            rows = np.where(rows < 0, -1, place.line_starts()[line] + column)
        counts = np.append(found.membership_sums.sizes, np.count_nonzero(found.labels == NOISE))
        sums = found.membership_sums._replace(typical_rows=rows)
        return cls(found.tally, sums, {place.part: counts}, costs)

    @property
    def scene_counts(self) -> np.ndarray:
        return np.array([self.by_scene[part] for part in sorted(self.by_scene)])

    @property
    def n_noise(self) -> int:
        return int(self.scene_counts[:, -1].sum())

    def __add__(self, other: Profile) -> Profile:
        return Profile(
            self.tally.plus(other.tally),
            self.membership_sums.plus(other.membership_sums),
            self.by_scene | {k: self.by_scene.get(k, 0) + n for k, n in other.by_scene.items()},
            self.costs and other.costs and self.costs + other.costs,
        )


@dataclass(frozen=True)
class Profiling(Reduction[Profile]):
    prepare: Preparation
    model: Model

    def summarise(self, chunk: Chunk) -> Profile:
        return Profile.of(self.model.assign(chunk.block, profile_fields(self.model)), chunk.place)
