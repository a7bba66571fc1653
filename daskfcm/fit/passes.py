"""Answering the solver's requests with passes over the data."""

from dataclasses import dataclass

import numpy as np

from daskfcm.execution.dataset import Dataset
from daskfcm.execution.layout import Chunk
from daskfcm.execution.reduction import Reduction
from daskfcm.fit.draw import Draw, Drawn, Pile
from daskfcm.fit.scaling import Standardize, prepared
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.statistics import Statistics, statistics, statistics_and_errors
from daskfcm.solver.sample import Sample
from daskfcm.solver.solve import Reply, Request

_Summary = tuple[tuple[Statistics, ...], Pile]


@dataclass(frozen=True)
class Sweep(Reduction[_Summary]):
    """The statistics at each set of centres and, with `draw`, a sample weighted by error."""

    frame: Frame
    standardize: Standardize
    centers: tuple[np.ndarray, ...]
    m: float
    draw: Draw | None = None

    def summarise(self, chunk: Chunk) -> _Summary:
        block = prepared(chunk.block, self.standardize)
        if self.draw is None:
            return tuple(statistics(block, self.frame, each, self.m) for each in self.centers), ()
        first, errors = statistics_and_errors(block, self.frame, self.centers[0], self.m)
        rest = (statistics(block, self.frame, each, self.m) for each in self.centers[1:])
        return (first, *rest), self.draw.candidates(block, chunk.place, errors)

    def merge(self, first: _Summary, second: _Summary) -> _Summary:
        summed = tuple(a + b for a, b in zip(first[0], second[0], strict=True))
        return summed, self.draw.merge(first[1], second[1]) if self.draw else ()


@dataclass(frozen=True)
class Answerer:
    data: Dataset
    frame: Frame
    standardize: Standardize
    seed: int
    n_remote: int  # how many badly fitted rows a scouting pass draws
    threshold: float  # the weight that a row of the first sample stands for

    def __call__(self, request: Request) -> Reply:
        # A new seed for each draw, so that it is independent of those before it.
        seed = (self.seed + self.data.n_passes) % 2**63
        draw = Draw(self.n_remote, seed) if request.scout else None
        sweep = Sweep(self.frame, self.standardize, request.centers, request.m, draw)
        found, pile = self.data.reduce(sweep, f"Pass {self.data.n_passes + 1}")
        if draw is None:
            return Reply(found)
        drawn, threshold = draw.finish(pile)
        # Past this error, a row was likelier to enter this draw than the first sample.
        beyond = threshold / self.threshold
        remote = as_sample(drawn, self.frame)
        return Reply(found, remote[remote.errors(request.centers[0]) > beyond], beyond)


def as_sample(drawn: Drawn, frame: Frame) -> Sample:
    return Sample(frame.enter(drawn.rows.astype(frame.dtype)), drawn.weights, frame.partial)
