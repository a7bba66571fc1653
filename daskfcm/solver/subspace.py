"""Searching in few directions. With many features, nearly all of a sweep goes on noise."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, reduce
from operator import add

import numpy as np
from threadpoolctl import ThreadpoolController

from daskfcm.block import Block
from daskfcm.kernels.algebra import heights
from daskfcm.kernels.statistics import Statistics
from daskfcm.solver import constants
from daskfcm.solver.objective import Objective
from daskfcm.solver.sample import Narrowed, Sample
from daskfcm.solver.threads import shared_out

_BLAS_SETTINGS = threading.RLock()
_libraries = cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS's bits depend on its number of threads, and its idle threads spin on ours' cores."""
    with _BLAS_SETTINGS, _libraries().limit(limits=1, user_api="blas"):
        yield


class Subspace:
    """The span of some centres, and of the directions in which the rows reach furthest from it.

    `rows` are in its coordinates. If it would save little, it is the whole space.
    """

    def __init__(self, rows: Sample, centers: np.ndarray, rng: np.random.Generator) -> None:
        self._used = Narrowed(rows, centers)
        rows, centers = self._used.rows, self._used.enter(centers)
        self.rows, self._basis = rows, None
        n_features, size = rows.rows.shape[1], len(centers) + constants.FURTHER_DIRECTIONS
        if rows.partial or n_features != centers.shape[1] or n_features < 2 * size:
            return
        with serial_blas():
            span = np.linalg.qr(centers.T).Q.astype(rows.rows.dtype)
            further = leading_directions(rows, constants.FURTHER_DIRECTIONS, rng, outside=span)
            basis = self._basis = np.linalg.qr(np.hstack([span, further])).Q

            def coordinates(piece: Block) -> np.ndarray:
                inside = piece.values @ basis
                return np.column_stack([inside, heights(piece.values, basis, inside)])

            parts = shared_out(coordinates, rows.pieces(size))
        self.rows = _Projected(np.concatenate(parts), rows.weights)

    def enter(self, centers: np.ndarray) -> np.ndarray:
        centers = self._used.enter(centers)
        if self._basis is None:
            return centers
        return np.pad(np.einsum("kj,ja->ka", centers, self._basis), [(0, 0), (0, 1)])

    def leave(self, centers: np.ndarray) -> np.ndarray:
        if self._basis is not None:
            centers = np.einsum("ka,ja->kj", centers[:, :-1], self._basis)
        return self._used.leave(centers)


class _Projected(Sample):
    """The last column is a row's height over the subspace, so distances to centres in it are exact.

    Centres stay at height 0.
    """

    def as_centers(self, index: np.ndarray) -> np.ndarray:
        centers = super().as_centers(index)
        centers[:, -1] = 0
        return centers

    def _statistics(self, centers: np.ndarray, objective: Objective) -> Statistics:
        found = super()._statistics(centers, objective)
        found.sums[:, -1] = 0
        return found


def principal_components(sample: Sample, count: int, rng: np.random.Generator) -> Sample:
    """The rows along their leading principal directions."""
    rows = Sample(sample.filled, sample.weights)
    with serial_blas():
        directions, mean = principal_directions(rows, count, rng)
        parts = shared_out(lambda piece: piece.values @ directions, rows.pieces(count))
        return Sample(np.concatenate(parts) - mean @ directions, rows.weights)


def principal_directions(
    sample: Sample, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal directions, and the mean."""
    rows = Sample(sample.filled, sample.weights)
    mean = (rows.weights / rows.total_weight).astype(rows.rows.dtype) @ rows.rows
    return leading_directions(rows, count, rng, about=mean), mean


def leading_directions(
    sample: Sample,
    count: int,
    rng: np.random.Generator,
    about: np.ndarray | None = None,
    outside: np.ndarray | None = None,
) -> np.ndarray:
    """The directions along which Σ w·(x − about)² is largest, by subspace iteration.

    They are at right angles to the orthonormal columns of `outside`. The largest comes last.
    """
    shape, dtype = (sample.rows.shape[1], count + constants.SPARE_DIRECTIONS), sample.rows.dtype

    def scatter(piece: Block) -> np.ndarray:
        shares = (np.asarray(piece.weights) / sample.total_weight).astype(dtype)[:, None]
        if about is None:
            return piece.values.T @ (shares * (piece.values @ basis))
        scores = shares * (piece.values @ basis - about @ basis)
        return piece.values.T @ scores - np.outer(about, scores.sum(axis=0))

    def beside(vectors: np.ndarray) -> np.ndarray:
        return vectors if outside is None else vectors - outside @ (outside.T @ vectors)

    image = beside(rng.standard_normal(shape).astype(dtype))
    for _ in range(constants.POWER_ITERATIONS):
        basis = np.linalg.qr(image).Q
        image = beside(reduce(add, shared_out(scatter, sample.pieces(shape[1]))))
    leading = np.linalg.eigh(basis.T @ image).eigenvectors[:, ::-1][:, :count]
    return np.linalg.qr(image @ leading).Q[:, ::-1].copy()
