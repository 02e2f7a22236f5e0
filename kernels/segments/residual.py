"""How far a picture has moved on from the key frame that was warped onto it."""

import numpy as np

from skyground.arrays import F32, I32, U8, U64, Bool
from skyground.kernels.jit import kernel
from skyground.kernels.segments.boundaries import COLOURS


@kernel
def compare_with_key(lab: U8, view: U64, flow: F32) -> tuple[F32, float]:
    """3xHxW: the Lab distance, the change in lightness, and 1 where `flow` points outside the key frame.

    The lowest three bytes of `view` are the key frame's Lab. The mean change in lightness is the camera's exposure and
    not the scene, so it is taken out first, and returned too.
    """
    height, width = view.shape
    colours, words = lab.reshape(-1), view.reshape(-1)
    residuals = np.empty((3, height, width), np.float32)
    distances, changes = residuals[0].reshape(-1), residuals[1].reshape(-1)
    total = 0
    for i in range(len(words)):
        key = np.int32(words[i] & np.uint64(0xFFFFFF))
        lightness = np.int32(colours[3 * i] - (key & 255))
        a, b = np.int32(colours[3 * i + 1] - (key >> 8 & 255)), np.int32(colours[3 * i + 2] - (key >> 16))
        distances[i], changes[i] = np.int32(4 * (a * a + b * b)), lightness
        total += int(lightness)
    exposure = np.float32(total / len(words))
    for i in range(len(words)):
        changes[i] -= exposure
        distances[i] = np.sqrt(distances[i] + changes[i] ** 2)
    right, bottom = np.float32(width), np.float32(height)
    for y in range(height):
        vectors, outside = flow[y].reshape(-1), residuals[2, y]
        for x in range(width):
            column, row = np.float32(np.int32(x)) + vectors[2 * x], np.float32(y) + vectors[2 * x + 1]
            outside[x] = (column < -1) | (column > right) | (row < -1) | (row > bottom)
    return residuals, float(exposure)


@kernel
def outside_range(lab: U8, ranges: U8, flow: F32, chosen: Bool, exposure: float, limit: float) -> U8:
    """1 at the `chosen` points whose colour lies over `limit` outside the range (HxWx6) that `flow` leads to."""
    height, width = chosen.shape
    outside = np.zeros((height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            if chosen[y, x]:
                column = min(max(int(x + flow[y, x, 0] + 0.5), 0), width - 1)
                row, squared = min(max(int(y + flow[y, x, 1] + 0.5), 0), height - 1), 0.0
                for colour in range(COLOURS):
                    value = lab[y, x, colour] - (0.0 if colour else exposure)
                    excess = max(ranges[row, column, colour] - value, value - ranges[row, column, COLOURS + colour], 0)
                    squared += (4 if colour else 1) * excess**2
                outside[y, x] = squared > limit**2
    return outside


@kernel
def sum_residuals(segments: I32, count: int, residuals: F32) -> F32:
    """Nx4: each segment's sums of the three planes of `residuals`, and its number of points."""
    sums = np.zeros((count, 4), np.float32)
    for y in range(segments.shape[0]):
        for x in range(segments.shape[1]):
            segment = np.uint32(segments[y, x])
            for index, value in enumerate((residuals[0, y, x], residuals[1, y, x], residuals[2, y, x], np.float32(1))):
                sums[segment, index] += value
    return sums
