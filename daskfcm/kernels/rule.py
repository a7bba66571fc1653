"""A pass has three stages: distances, the rule that turns them into weights, and sums.

These are the steps that a rule can replace. They serve every form of rows.
"""

from typing import Any

from daskfcm.kernels.distances import Centers, squared_distances
from daskfcm.kernels.jit import replaceable
from daskfcm.kernels.memberships import (
    affinities,
    scale_lines,
)
from daskfcm.kernels.simd.vectors import Vector
from daskfcm.kernels.tile import Tile

# A named tuple of a model's constants, such as `solver.method.FuzzyRule`. Where it has a method
# named as one of the steps below, that method is compiled into the kernels instead.
type Rule = Any


@replaceable
def measure(rule: Rule, tile: Tile, strip: int, centers: Centers, has_gaps: bool) -> None:
    """Set the cluster lines to d²."""
    squared_distances(tile, strip, centers.positions, has_gaps)


@replaceable
def weigh(
    rule: Rule, tile: Tile, strip: int, centers: Centers, weight: Vector
) -> tuple[Vector, Vector]:
    """From d² to each row's pull on each centre, w·uᵐ. Returns the row's part of J, and d²min."""
    raise NotImplementedError  # every rule that statistics are taken by has its own


@replaceable
def share(rule: Rule, tile: Tile, strip: int, centers: Centers, nearest: Vector) -> None:
    """From d² to memberships."""
    summed = affinities(tile.clusters, strip, centers.size, nearest, rule.m)
    scale_lines(tile.clusters, strip, centers.size, 1 / summed)


@replaceable
def is_noise(rule: Rule, tile: Tile, strip: int, centers: Centers, nearest: Vector) -> Vector:
    """Which rows belong to no cluster."""
    return nearest < 0


def is_euclidean(rule: Rule) -> bool:
    """Whether its distances are the plain ones, which can then be found in another way."""
    return not hasattr(rule, "measure")
