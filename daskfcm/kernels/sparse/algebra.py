"""`kernels.algebra` and the scaling of rows."""

import numpy as np
from scipy.sparse import csr_array

from daskfcm.block import Block
from daskfcm.kernels.frame import Frame
from daskfcm.kernels.jit import kernel, step


def holding(rows: csr_array, values: np.ndarray) -> csr_array:
    """Other values in the same places."""
    return csr_array((values, rows.indices, rows.indptr), rows.shape)


def entered(rows: csr_array, frame: Frame) -> csr_array:
    assert not frame.origin.any()  # a shift would fill in the zeros
    return holding(rows, rows.data.astype(frame.dtype) * frame.scale[rows.indices])


def along(rows: csr_array, direction: np.ndarray) -> np.ndarray:
    return rows @ direction


def differ(rows: csr_array, others: csr_array) -> np.ndarray:
    return np.diff((rows != others).indptr) > 0


def heights(rows: csr_array, basis: np.ndarray, inside: np.ndarray) -> np.ndarray:
    squares = holding(rows, rows.data**2).sum(axis=1) - np.einsum("ij,ij->i", inside, inside)
    return np.sqrt(np.maximum(squares, 0))


def features_in_use(rows: csr_array, centers: np.ndarray) -> np.ndarray | None:
    is_used = np.any(centers, axis=0)
    is_used[rows.indices] = True
    return np.flatnonzero(is_used) if 0 < is_used.mean() <= 0.5 else None


def occupied(rows: csr_array) -> tuple[np.ndarray, np.ndarray]:
    columns = np.unique(rows.indices)
    return rows[:, columns].toarray(), columns


def scaled_rows(block: Block, standardizes: bool) -> Block:
    """Each row over its length. One that has no direction is masked."""
    assert not standardizes  # a shift would fill in the zeros
    rows: csr_array = block.values
    scaled = np.empty_like(rows.data)
    weights = np.ones(len(block)) if block.weights is None else block.weights.astype(float)
    _scale(rows.data, rows.indptr, scaled, weights)
    return Block(holding(rows, scaled), weights)


@kernel
def _scale(values: np.ndarray, starts: np.ndarray, scaled: np.ndarray, weights: np.ndarray) -> None:
    for row in range(len(weights)):
        first, last = starts[row], starts[row + 1]
        squares = 0.0
        for at in range(first, last):
            squares += np.float64(values[at]) ** 2
        length = np.sqrt(squares) if 1e-280 < squares < 1e280 else _length(values[first:last])
        if length == 0:
            weights[row], length = np.nan, 1.0
        for at in range(first, last):
            scaled[at] = values[at] / length


@step
def _length(values: np.ndarray) -> float:
    """Of the values that are not missing, even if their squares overflow or vanish."""
    length = 0.0
    for at in range(len(values)):
        if np.isfinite(values[at]):
            length = np.hypot(length, np.float64(values[at]))
    return length
