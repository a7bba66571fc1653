"""The coordinates that the kernels work in."""

from typing import NamedTuple

import numpy as np


class Frame(NamedTuple):
    """Maps a row x to (x − origin) · scale, which is near 0 and of moderate size.

    Without it a large offset would use up float32's digits, and squares could overflow.
    The type of the two arrays is the working precision.
    """

    origin: np.ndarray
    scale: np.ndarray
    partial: bool = False  # whether a row that lacks some values is used

    @classmethod
    def identity(cls, n_features: int, dtype: np.dtype, partial: bool = False) -> Frame:
        return cls(np.zeros(n_features, dtype), np.ones(n_features, dtype), partial)

    @property
    def dtype(self) -> np.dtype:
        return self.origin.dtype

    def spanning(self, width: int) -> Frame:
        """The frame for rows that hold further values of each feature after the first."""
        if width == len(self.origin):
            return self
        return Frame(np.resize(self.origin, width), np.resize(self.scale, width), self.partial)

    def enter(self, points: np.ndarray) -> np.ndarray:
        entered = points - self.origin
        entered *= self.scale
        return entered

    def leave(self, points: np.ndarray) -> np.ndarray:
        return points / self.scale + self.origin
