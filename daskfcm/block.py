"""The rows that a source hands to the kernels."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy.sparse

from daskfcm.errors import DaskFCMError


@dataclass(frozen=True)
class Block:
    """Rows × features, in their stored type and memory order. Sparse rows become a CSR array.

    A value is missing if it is NaN, infinite or equal to its feature's `nodata`.
    A weight of NaN leaves its row out, which is how a mask is applied.
    """

    values: np.ndarray
    weights: np.ndarray | None = None
    nodata: np.ndarray | float = np.nan

    def __post_init__(self) -> None:
        """Kernels check no index and no type, so no block exists that they would misread."""
        values, weights = self.values, self.weights
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise DaskFCMError(
                f"A block of the input has the shape {values.shape} and the type {values.dtype}, "
                "but must be rows × features of real numbers. Check how it is computed."
            )
        if form_of(values) == "sparse":
            assert not self.has_nodata
            object.__setattr__(self, "values", canonical(values))
        if weights is not None and (weights.shape, weights.dtype.kind in "biuf") != (
            (len(self),),
            True,
        ):
            raise DaskFCMError(
                f"A block of {len(self):,} rows has weights of the shape {weights.shape} and the "
                f"type {weights.dtype}. Give one number for each row."
            )

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in to_arrays(self.values))

    def __getitem__(self, rows: slice | np.ndarray) -> Block:
        weights = None if self.weights is None else self.weights[rows]
        return Block(rows_at(self.values, rows), weights, self.nodata)

    def require_valid_weights(self) -> None:
        weights = self.weights
        if weights is not None and (invalid := (weights < 0) | np.isinf(weights)).any():
            raise DaskFCMError(
                f"One of the weights is {weights[invalid][0]}. Weights must be finite and not "
                "negative."
            )

    def decoded(self, copy: bool = True) -> np.ndarray:
        """The values as floats, with NaN for each one that is missing."""
        values = self.values.astype(float_type(self.values.dtype), copy=copy)
        numbers = stored(values)
        numbers[np.isinf(numbers)] = np.nan
        if self.has_nodata:
            values[values == self.nodata_as(values.dtype)] = np.nan
        return values

    @property
    def has_nodata(self) -> bool:
        is_given = self.nodata == self.nodata
        return is_given if isinstance(is_given, bool) else bool(is_given.any())

    def nodata_as(self, dtype: np.dtype) -> np.ndarray:
        """Each feature's `nodata`, rounded as it was when stored beside the values."""
        with np.errstate(over="ignore"):
            stored = np.full(self.values.shape[1], self.nodata, float_type(self.values.dtype))
            return stored.astype(dtype)


def form_of(values: Any) -> Literal["dense", "sparse"]:
    is_dense = type(values) is np.ndarray or not scipy.sparse.issparse(values)  # which is slow
    return "dense" if is_dense else "sparse"


def rows_at(values: np.ndarray, index: slice | np.ndarray) -> np.ndarray:
    """values[index]. `take` is far faster for rows, but would copy all of a strided array."""
    if form_of(values) == "sparse":
        return _sparse_rows_at(values, index)
    if isinstance(index, slice) or not values.flags.c_contiguous:
        return values[index]
    return values.take(np.flatnonzero(index) if index.dtype == bool else index, axis=0)


def _sparse_rows_at(rows: scipy.sparse.csr_array, index: slice | np.ndarray) -> Any:
    """SciPy tests the column of each value even where a run of whole rows is wanted."""
    if not isinstance(index, slice) or not (run := range(rows.shape[0])[index]) or run.step != 1:
        return rows[index]
    starts = rows.indptr[run.start : run.stop + 1]
    held = slice(starts[0], starts[-1])
    arrays = rows.data[held], rows.indices[held], starts - starts[0]
    return scipy.sparse.csr_array(arrays, (len(run), rows.shape[1]))


def stacked(parts: Sequence[Any]) -> Any:
    """Their rows, one after another."""
    if form_of(parts[0]) == "sparse":
        return scipy.sparse.vstack(parts, "csr")
    return np.concatenate(parts)


def stored(values: Any) -> np.ndarray:
    """The numbers that are held: all of them, unless the rows are sparse."""
    return values.data if form_of(values) == "sparse" else values


def as_dense(values: Any) -> np.ndarray:
    return values.toarray() if form_of(values) == "sparse" else values


def to_arrays(values: Any) -> list[np.ndarray]:
    """Plain arrays, from which `from_arrays` makes the values again."""
    if form_of(values) == "sparse":
        return [values.data, values.indices, values.indptr, np.array(values.shape)]
    return [values]


def from_arrays(arrays: Sequence[np.ndarray]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    return canonical(scipy.sparse.csr_array(tuple(arrays[:3]), tuple(arrays[3])))


def canonical(matrix: Any) -> scipy.sparse.csr_array:
    """CSR of floats, with indices in range, in order and distinct. The input stays as it is."""
    try:
        matrix = copy(matrix if hasattr(matrix, "indptr") else matrix.tocoo())
        if matrix.format == "coo":  # making it anew checks it
            matrix = scipy.sparse.coo_array((matrix.data, matrix.coords), matrix.shape)
        else:  # SciPy's own conversions trust the indices too
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("indptr must not fall")
    except ValueError as error:
        raise DaskFCMError(
            f"A sparse matrix of the input is malformed: {error}. Check how it was made."
        ) from error
    # Floats first: repeated entries add up, which a small integer could not hold.
    matrix.data = matrix.data.astype(float_type(matrix.dtype), copy=False)
    rows = scipy.sparse.csr_array(matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def float_type(dtype: np.dtype) -> np.dtype:
    """float32 if it holds every value of `dtype` exactly, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def unmasked(values: np.ndarray) -> np.ndarray:
    """The array, with NaN for the values that it hides if it is a masked array."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float_type(values.dtype)), np.nan)
    return values
