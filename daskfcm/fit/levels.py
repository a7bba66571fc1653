"""A scene's intensity scale: how dark its dark values are, and how bright its bright ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

# Each level is the mean of the values between two quantiles. That ignores outliers, moves little
# with how much of each material a scene has, and is not held to the steps of integers.
_DARK, _BRIGHT = (0.02, 0.10), (0.90, 0.98)


@dataclass(frozen=True)
class Levels:
    """For each feature, and NaN for one without values."""

    low: np.ndarray
    high: np.ndarray
    is_gain_only: bool  # as in MRI, where zero is no signal at any gain. `low` is then 0

    @classmethod
    def of(cls, rows: np.ndarray, is_gain_only: bool) -> Self:
        """From a sample, with NaN for what is missing."""
        columns = np.array(rows.T, order="C")
        if is_gain_only:
            columns = np.where(columns == 0, np.nan, np.abs(columns))
        columns.sort(axis=1)
        held = [column[: np.searchsorted(column, np.nan)] for column in columns]
        low, high = (np.array([_mean(each, *band) for each in held]) for band in (_DARK, _BRIGHT))
        return cls(high * 0 if is_gain_only else low, high, is_gain_only)

    @classmethod
    def typical(cls, scenes: Sequence[Self]) -> Self:
        """The median over the scenes, so that centres stay in about the input's units."""
        both = np.ma.masked_invalid([(each.low, each.high) for each in scenes])
        low, high = np.ma.median(both, axis=0).filled(np.nan)
        return cls(low, high, scenes[0].is_gain_only)

    def onto(self, target: Self) -> tuple[np.ndarray, np.ndarray]:
        """The gain and offset that turn these levels into the target's."""
        own, wanted = self.high - self.low, target.high - target.low
        gain = np.divide(wanted, own, out=np.ones_like(own), where=(own > 0) & (wanted > 0))
        return gain, np.nan_to_num(target.low - gain * self.low)

    def picked(self, columns: Sequence[int] | None) -> Levels:
        at = slice(None) if columns is None else list(columns)
        return Levels(self.low[at], self.high[at], self.is_gain_only)

    def placed(self, columns: Sequence[int] | None, width: int) -> Levels:
        """Undoes `picked`."""
        both = np.full((2, width), np.nan)
        both[:, slice(None) if columns is None else list(columns)] = self.low, self.high
        return Levels(both[0], both[1], self.is_gain_only)

    def as_attribute(self) -> dict[str, Any]:
        low, high = (np.where(np.isnan(x), np.array(None), x) for x in (self.low, self.high))
        return {"low": low.tolist(), "high": high.tolist(), "is_gain_only": self.is_gain_only}

    @classmethod
    def from_attribute(cls, stored: Mapping[str, Any] | None) -> Self | None:
        if stored is None:
            return None
        low, high = np.array([stored["low"], stored["high"]], float)
        return cls(low, high, stored["is_gain_only"])


def _mean(ordered: np.ndarray, start: float, stop: float) -> float:
    band = ordered[int(start * len(ordered)) : int(np.ceil(stop * len(ordered)))]
    return float(band.mean(dtype=float)) if len(band) else np.nan
