"""Finding values such as −3.4e38, which mark missing data though nothing declares it."""

from dataclasses import dataclass

import numpy as np

from daskfcm.block import Block, stored
from daskfcm.errors import DaskFCMError, listing
from daskfcm.sources.computing import HUGE

_MOST_FILLS = 2  # more huge values than this are measurements
_LEAST_GAP = 1e6  # between a fill value and the largest measurement


@dataclass(frozen=True)
class Extremes:
    huge: tuple[float, ...] = ()  # a few of the distinct ones
    largest_other: float = -np.inf  # in size

    @classmethod
    def of(cls, block: Block) -> Extremes:
        if not len(block) or -HUGE < float(block.values.min()) <= float(block.values.max()) < HUGE:
            return cls()
        values = block.decoded()
        values = stored(values if block.weights is None else values[block.weights > 0])
        sizes = np.abs(values)
        if not (is_huge := sizes >= HUGE).any():
            return cls()
        others, huge = sizes[sizes < HUGE], np.unique(values[is_huge])[: _MOST_FILLS + 1]
        return cls(tuple(huge.tolist()), float(others.max()) if len(others) else -np.inf)

    def __add__(self, other: Extremes) -> Extremes:
        huge = sorted({*self.huge, *other.huge})[: _MOST_FILLS + 1]
        return Extremes(tuple(huge), max(self.largest_other, other.largest_other))

    def refuse_fills(self, name: str) -> None:
        if not 0 < len(self.huge) <= _MOST_FILLS:
            return
        if self.largest_other * _LEAST_GAP < min(map(abs, self.huge)):
            raise DaskFCMError(
                f"{name} holds {listing(f'{value:.6g}' for value in self.huge)}, which is far "
                "beyond its other values and is how files mark missing data. Replace it with NaN, "
                f"or mask it (--nodata {self.huge[0]!r} does that)."
            )
