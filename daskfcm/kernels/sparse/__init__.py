"""The kernels, for rows in a SciPy CSR array. They work in float64, on the stored values alone."""

from daskfcm.kernels.sparse.algebra import (
    along,
    differ,
    entered,
    features_in_use,
    heights,
    occupied,
    scaled_rows,
)
from daskfcm.kernels.sparse.assignment import assign
from daskfcm.kernels.sparse.moments import moments
from daskfcm.kernels.sparse.statistics import weighted_sums

__all__ = [
    "along",
    "assign",
    "differ",
    "entered",
    "features_in_use",
    "heights",
    "moments",
    "occupied",
    "scaled_rows",
    "weighted_sums",
]
