"""The mean of each cell's neighbourhood on a grid."""

import numpy as np

from daskfcm.block import Block, float_type
from daskfcm.kernels.jit import kernel


def with_window_means(
    block: Block, shape: tuple[int, ...], inner: tuple[slice, ...], reach: int
) -> Block:
    """The `inner` cells of a block of this shape. Each row is x, followed by x̄.

    x̄ is the mean, feature by feature, of the values within `reach` cells along every dimension.
    Missing and masked values do not count, and where x is missing so is x̄.
    """
    n_features, dtype = block.values.shape[1], float_type(block.values.dtype)
    flat = (1,) * (3 - len(shape))
    planes = np.array(block.values.T, dtype, order="C", copy=block.weights is not None or None)
    weights = block.weights
    if weights is not None:
        planes[:, np.isnan(weights)] = np.nan
        weights = weights.reshape(shape)[inner].reshape(-1)
    planes = planes.reshape(n_features, *flat, *shape)
    planes.flags.writeable = False

    corner = np.array([0] * len(flat) + [span.start for span in inner])
    result = np.empty((2 * n_features, *flat, *(s.stop - s.start for s in inner)), dtype)
    lines = np.zeros((4, shape[-1] + 2 * reach), dtype)
    _means(planes, block.nodata_as(dtype), corner, reach, lines, result)
    return Block(result.reshape(2 * n_features, -1).T, weights)


@kernel
def _means(
    planes: np.ndarray,
    nodata: np.ndarray,
    corner: np.ndarray,
    reach: int,
    lines: np.ndarray,
    result: np.ndarray,
) -> None:
    """Sums across lines, and then along the line. Each cell's additions have one fixed order."""
    n_features, depth, height, width = planes.shape
    length = result.shape[3]
    across, counted = lines[0, reach:], lines[1, reach:]
    sums, counts = lines[2], lines[3]
    for j in range(n_features):
        fill = nodata[j]
        for z in range(corner[0], corner[0] + result.shape[1]):
            for y in range(corner[1], corner[1] + result.shape[2]):
                lines[:] = 0
                for near_z in range(max(z - reach, 0), min(z + reach + 1, depth)):
                    for near_y in range(max(y - reach, 0), min(y + reach + 1, height)):
                        line = planes[j, near_z, near_y]
                        for x in range(width):
                            has_value = (line[x] - line[x] == 0) & (line[x] != fill)
                            across[x] += line[x] if has_value else np.float32(0)
                            counted[x] += np.float32(has_value)
                for offset in range(corner[2], corner[2] + 2 * reach + 1):
                    more_sums, more_counts = lines[0, offset:], lines[1, offset:]
                    for x in range(length):
                        sums[x] += more_sums[x]
                        counts[x] += more_counts[x]
                own = planes[j, z, y, corner[2] :]
                values = result[j, z - corner[0], y - corner[1]]
                means = result[n_features + j, z - corner[0], y - corner[1]]
                for x in range(length):
                    values[x] = own[x] if own[x] != fill else np.float32(np.nan)
                    means[x] = sums[x] / counts[x] + (values[x] - values[x])
