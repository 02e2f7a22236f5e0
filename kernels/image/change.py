"""How much of a picture differs from a running mean."""

import numpy as np

from skyground.arrays import F32, Bool
from skyground.kernels.jit import kernel

# Set by hand, and checked on the fixed and the moving training clips.
_MOST_COVERED = 0.05  # a passer-by leaves a trail in the mean
_ROWS, _COLUMNS, _LEAST_CHANGE = 6, 8, 1.5  # of cells; and grey levels


@kernel
def changed_share(now: F32, scenery: Bool, mean: F32, covered: F32, kept: np.float32) -> float:
    """The share of the `scenery` in cells that differ from `mean`. `covered` is how much of that is not scenery.

    Both then move toward this picture, and keep a share `kept` of what they were.
    """
    (height, width), change = now.shape, now - mean
    exposure, (sums, counts) = np.median(change[::4, ::4]), np.zeros((2, _ROWS, _COLUMNS))
    for y in range(height):
        for x in range(width):
            mean[y, x], covered[y, x] = now[y, x] - kept * change[y, x], kept * covered[y, x] if scenery[y, x] else 1
    for y in range(1, height - 1):
        beside = np.maximum(np.maximum(covered[y - 1], covered[y]), covered[y + 1])
        for column in range(_COLUMNS):
            total = count = 0.0
            for x in range(max(column * width // _COLUMNS, 1), min((column + 1) * width // _COLUMNS, width - 1)):
                counted = max(beside[x - 1], beside[x], beside[x + 1]) < _MOST_COVERED
                total, count = total + counted * abs(change[y, x] - exposure), count + counted
            sums[y * _ROWS // height, column] += total
            counts[y * _ROWS // height, column] += count
    return float(np.sum(counts * (sums > _LEAST_CHANGE * counts)) / max(counts.sum(), now.size / sums.size))
