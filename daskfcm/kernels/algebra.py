"""What the solver does with rows besides a pass. `kernels.sparse` has each for sparse rows."""

import numpy as np

from daskfcm.kernels.forms import in_any_form
from daskfcm.kernels.frame import Frame


@in_any_form
def entered(rows: np.ndarray, frame: Frame) -> np.ndarray:
    """The rows in the frame's coordinates and precision."""
    return frame.spanning(rows.shape[1]).enter(rows.astype(frame.dtype, copy=False))


@in_any_form
def along(rows: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """rows @ direction, with the same bits for equal rows."""
    return np.einsum("ij,j->i", rows, direction)


@in_any_form
def differ(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each row differs from its fellow."""
    return np.any((rows != others) & ~(np.isnan(rows) & np.isnan(others)), axis=1)


@in_any_form
def heights(rows: np.ndarray, basis: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Each row's distance from the basis's span, in which its coordinates are `inside`."""
    rest = inside @ basis.T
    np.subtract(rows, rest, out=rest)
    return np.sqrt(np.einsum("ij,ij->i", rest, rest))


@in_any_form
def features_in_use(rows: np.ndarray, centers: np.ndarray) -> np.ndarray | None:
    """Those in which a row or a centre is not zero, if leaving out the others saves much."""
    return None


@in_any_form
def occupied(rows: np.ndarray) -> tuple[np.ndarray, slice | np.ndarray]:
    """A few rows as a dense array, which may leave out columns of zeros, and its columns."""
    return rows, slice(None)
