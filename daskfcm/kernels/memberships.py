"""The first update equation: memberships from distances.

    uₖ = rₖ / Σⱼ rⱼ        rₖ = (d²min / d²ₖ)^(1/(m−1))

Measuring against the nearest centre keeps r within [0, 1], so no m overflows. A row that lies
on a centre belongs to it wholly. m = 1 is the limit, hard k-means, which seeding uses.
"""

import numpy as np

from daskfcm.kernels.jit import step
from daskfcm.kernels.power import power
from daskfcm.kernels.simd import Vector, full, load, store, where


@step
def least(lines: np.ndarray, strip: int, n_clusters: int) -> Vector:
    """d²min, from lines that hold d²."""
    nearest = load(lines, strip, 0)
    for k in range(1, n_clusters):
        distance = load(lines, strip, k)
        nearest = where(distance < nearest, distance, nearest)
    return nearest


@step
def affinity(distance: Vector, nearest: Vector, m: float) -> tuple[Vector, Vector]:
    """d²min/d², and r."""
    ratio = where(distance > nearest, nearest / distance, 1)
    if m == 2:
        return ratio, ratio
    return ratio, where(ratio < 1, 0, ratio) if m == 1 else power(ratio, 1 / (m - 1))


@step
def affinities(
    lines: np.ndarray, strip: int, n_clusters: int, nearest: Vector, m: float, raised: bool
) -> Vector:
    """Replace each d²ₖ by rₖ, or by rₖᵐ if `raised`, and return Σ r."""
    summed = full(lines, 0)
    for k in range(n_clusters):
        ratio, r = affinity(load(lines, strip, k), nearest, m)
        summed += r
        store(lines, strip, k, r * ratio if raised else r)  # rᵐ = r · rᵐ⁻¹ = r · ratio
    return summed


@step
def normaliser(summed: Vector, m: float) -> Vector:
    """(Σ r)⁻ᵐ, which turns rᵐ into uᵐ."""
    if m == 2:
        return 1 / (summed * summed)
    return 1 / summed if m == 1 else power(summed, -m)


@step
def scale_lines(lines: np.ndarray, strip: int, n_clusters: int, factor: Vector) -> None:
    for k in range(n_clusters):
        store(lines, strip, k, load(lines, strip, k) * factor)
