"""Priority sampling (Duffield, Lund and Thorup): keep the rows with the highest importance / u.

u is uniform on (0, 1] and is a hash of the row's number, so which rows are kept does not depend
on how the data is chunked, or on which worker reads it.
"""

import numpy as np

from daskfcm.kernels.jit import kernel, step


def priorities_above(
    floor: float, importance: np.ndarray, line_starts: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The positions and priorities of the rows whose priority is above `floor`.

    The rows form lines of equal length, numbered consecutively from each of `line_starts`.
    """
    lines = importance.reshape(len(line_starts), -1)
    priorities = np.empty(lines.shape)
    _prioritise(lines, line_starts, seed, priorities)
    positions = np.flatnonzero(priorities > floor)
    return positions, priorities.take(positions)


@kernel
def _prioritise(
    importance: np.ndarray, line_starts: np.ndarray, seed: int, priorities: np.ndarray
) -> None:
    n_lines, length = importance.shape
    offset = _hash(np.uint64(seed))
    for line in range(n_lines):
        first = offset + np.uint64(line_starts[line])
        for i in range(length):
            u = (np.int64(_hash(first + np.uint64(i)) >> np.uint64(11)) + 1) * 2.0**-53
            priorities[line, i] = importance[line, i] / u


@step
def _hash(number: np.uint64) -> np.uint64:
    """SplitMix64's output at position `number`."""
    z = number * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
