"""Plain fuzzy c-means (Bezdek), whose steps the variants inherit or replace.

J = Σᵢ Σₖ wᵢ·uᵢₖᵐ·d²ᵢₖ
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from daskfcm.block import Block
from daskfcm.kernels.rule import Plain, Rule
from daskfcm.kernels.statistics import Statistics
from daskfcm.options import Parameters

if TYPE_CHECKING:
    from daskfcm.solver.alternation import Solution
    from daskfcm.solver.sample import Sample
    from daskfcm.solver.solve import Passes, Solver


class Ready(NamedTuple):
    """A variant and its centres, as the kernels take them."""

    rule: Rule
    positions: np.ndarray
    n_moments: int = 0


@dataclass(frozen=True)
class FCM:
    """A model's constants. Lengths are in the frame while it is fitted."""

    m: float

    options: ClassVar[tuple[str, ...]] = ()  # the parameters that only this variant has
    takes_partial_rows: ClassVar[bool] = True
    is_direction_only: ClassVar[bool] = False  # whether it needs the input's own origin
    has_gradient: ClassVar[bool] = True  # whether 2W·(v − S/W) is the gradient of J
    least_dtype: ClassVar[type] = np.float32

    @classmethod
    def of(cls, parameters: Parameters, m: float) -> Self:
        return cls(m)

    @classmethod
    def check(cls, parameters: Parameters, n_dims: int, n_features: int) -> None:
        """Refuse an input that this variant cannot fit."""

    # Reading

    @classmethod
    def halo(cls, parameters: Parameters) -> int:
        """How far a row's neighbours reach."""
        return 0

    @classmethod
    def prepared(cls, block: Block) -> Block:
        return block

    # One pass

    def ready(self, centers: np.ndarray) -> Ready:
        return Ready(Plain(float(self.m)), centers)

    def completed(self, statistics: Statistics) -> Statistics:
        """The statistics of all the rows, such that S/W is the plain step."""
        return statistics

    @property
    def ceiling(self) -> float:
        """The most that one row can cost."""
        return np.inf

    # Solving

    def seeding_rows(self, sample: "Sample", n_clusters: int, rng: np.random.Generator) -> "Sample":
        """The rows on which to seed, by k-means."""
        return sample

    def trial_of_m(self, solver: "Solver", seeds: np.ndarray) -> tuple["Sample", "FCM"]:
        """The rows and the model with which to try values of m."""
        return solver.search_rows, FCM(self.m)

    def solve(self, solver: "Solver") -> "Passes[tuple[FCM, Solution]]":
        """The model with whatever it estimates, and its centres."""
        return self, (yield from solver.fit(self, solver.start()))

    def judged_rows(self, sample: "Sample", centers: np.ndarray) -> "Sample | None":
        """The rows by which to judge whether centres have merged, if that has a meaning."""
        return sample

    # The fitted model

    def rescaled(self, factor: float) -> Self:
        """With every length multiplied by `factor`."""
        return self

    def reordered(self, clusters: Any = slice(None), features: Any = slice(None)) -> Self:
        return self

    def typicality_rule(self) -> Rule | None:
        """A rule whose memberships are this model's typicalities, if it has any."""
        return None


HARD = FCM(m=1)
