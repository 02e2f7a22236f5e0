"""Averaging over neighbours of like colour."""

import numpy as np

from skyground.arrays import F32
from skyground.kernels.jit import kernel


@kernel
def smooth_by_colour(planes: F32, guide: F32, reach: int, step: int, tolerance: float) -> F32:
    """A joint bilateral filter of `planes` (LxHxW), over every `step`-th neighbour within `reach`.

    A neighbour weighs a Gaussian of its distance (sigma 0.6 `reach`) times (1 + d / (4 `tolerance`))**-4, which is
    close to exp(-d / `tolerance`) and vectorises; d is the summed absolute difference in `guide` (3xHxW).
    """
    classes, height, width = planes.shape
    smooth = np.zeros_like(planes)
    weights, total = np.empty(width, np.float32), np.empty(width, np.float32)
    slope, one = np.float32(1 / (4 * tolerance)), np.float32(1)
    for y in range(height):
        total[:] = 0
        for down in range(-reach, reach + 1, step):
            for right in range(-reach, reach + 1, step):
                if not 0 <= y + down < height or abs(right) >= width:
                    continue
                near = np.float32(np.exp(-(down**2 + right**2) / (2 * (0.6 * reach) ** 2)))
                here, there, count = max(0, -right), max(0, right), width - abs(right)
                a0, a1, a2 = guide[0, y, here:], guide[1, y, here:], guide[2, y, here:]
                b0, b1, b2 = guide[0, y + down, there:], guide[1, y + down, there:], guide[2, y + down, there:]
                for x in range(count):
                    far = one + slope * (abs(a0[x] - b0[x]) + abs(a1[x] - b1[x]) + abs(a2[x] - b2[x]))
                    weights[x] = near / (far * far * far * far)
                target = total[here:]
                for x in range(count):
                    target[x] += weights[x]
                for label in range(classes):
                    target, source = smooth[label, y, here:], planes[label, y + down, there:]
                    for x in range(count):
                        target[x] += weights[x] * source[x]
        for label in range(classes):
            smooth[label, y] /= total
    return smooth
