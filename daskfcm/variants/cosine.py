"""Fuzzy c-means on directions: rows and centres have unit length, so d² = 2·(1 − cos θ)."""

from dataclasses import dataclass

import numpy as np

from daskfcm.block import Block
from daskfcm.errors import DaskFCMError
from daskfcm.kernels.directions import unit_rows
from daskfcm.kernels.statistics import Statistics
from daskfcm.options import Parameters
from daskfcm.solver.alternation import Solution
from daskfcm.solver.fcm import FCM, Ready
from daskfcm.solver.solve import Passes, Solver


@dataclass(frozen=True)
class Cosine(FCM):
    takes_partial_rows = False
    is_direction_only = True

    @classmethod
    def check(cls, parameters: Parameters, n_dims: int, n_features: int) -> None:
        if isinstance(parameters.init, list) and not np.any(parameters.init, axis=1).all():
            raise DaskFCMError("init has a centre of zeros, which has no direction. Change it.")

    @classmethod
    def prepared(cls, block: Block) -> Block:
        return unit_rows(block)

    def ready(self, centers: np.ndarray) -> Ready:
        return super().ready(_unit(centers))

    def completed(self, statistics: Statistics) -> Statistics:
        """v = S/‖S‖."""
        lengths = np.linalg.norm(statistics.sums, axis=1, keepdims=True)
        return Statistics(statistics.sums, lengths, statistics.objective)

    def solve(self, solver: Solver) -> Passes[tuple[FCM, Solution]]:
        return self, (yield from solver.fit(self, _unit(solver.start())))


def _unit(centers: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(centers, axis=1, keepdims=True)
    return centers / np.where(lengths > 0, lengths, 1)
