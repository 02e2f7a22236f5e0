"""Maps as runs of equal value, which are a tenth as many as pixels.

`ends` holds one past each run's last pixel, counting along the rows. No run crosses from one row to the next.
"""

import numpy as np

from skyground.arrays import F32, I32
from skyground.kernels.jit import kernel

_STROKE = 16  # pixels painted at once: a fixed length is a few vector stores, and most runs are shorter


@kernel
def find_runs(values: I32) -> tuple[I32, I32]:
    """The runs' ends and values."""
    height, width = values.shape
    ends = np.empty(height * width + 1, np.int32)
    count = 0
    for y in range(height):
        for x in range(width - 1):
            ends[np.uint32(count)] = y * width + x + 1
            count += values[y, x] != values[y, x + 1]
        ends[count] = (y + 1) * width
        count += 1
    flat, run_values = values.reshape(-1), np.empty(count, np.int32)
    for run in range(count):
        run_values[run] = flat[np.uint32(ends[run] - 1)]
    return ends[:count].copy(), run_values


@kernel
def paint_runs(ends: I32, values: I32, width: int) -> I32:
    """The map that `find_runs` would give these runs for."""
    flat = np.empty(ends[-1] + _STROKE, np.int32)
    start = 0
    for run in range(len(ends)):
        value = values[run]
        for stroke in range(start, ends[run], _STROKE):  # the next run paints over what spills
            for offset in range(_STROKE):
                flat[np.uint64(stroke + offset)] = value
        start = ends[run]
    return flat[: ends[-1]].reshape(-1, width)


@kernel
def position_counts(ends: I32, segments: I32, count: int, width: int, bins: int) -> F32:
    """For each segment, histograms of x and then of y, of `bins` columns each, then the sums of x and y as shares."""
    height = ends[-1] // width
    counts = np.zeros((count, 2 * bins + 2), np.float32)
    y = start = 0
    scale, bin_width = np.float32(bins / width), np.float32(width / bins)
    for run in range(len(ends)):
        segment, stop = np.uint32(segments[run]), ends[run] - y * width
        left, right = np.float32(start) * scale, np.float32(stop) * scale
        for column in range(int(left), min(int(right) + 1, bins)):
            covered = min(right, np.float32(column + 1)) - max(left, np.float32(column))
            counts[segment, np.uint32(column)] += covered * bin_width
        length, row = np.float32(stop - start), np.float32(y + 0.5) / np.float32(height)
        counts[segment, np.uint32(bins + int(row * bins))] += length
        counts[segment, 2 * bins] += length * (left + right) / np.float32(2 * bins)
        counts[segment, 2 * bins + 1] += length * row
        y, start = (y + 1, 0) if stop == width else (y, stop)
    return counts
