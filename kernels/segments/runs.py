"""Maps as runs of equal value, which are a tenth as many as pixels.

`ends` holds one past each run's last pixel, counting along the rows. No run crosses from one row to the next.
"""

import numpy as np

from skyground.arrays import F32, I32, U8
from skyground.kernels.jit import kernel

_STROKE = 16  # pixels painted at once: a fixed length is a few vector stores, and most runs are shorter


@kernel
def find_set(flags: U8) -> I32:
    """`np.flatnonzero`, with no branch to mispredict."""
    found, count = np.empty(len(flags), np.int32), 0
    for index in range(len(flags)):
        found[np.uint64(count)] = index
        count += int(flags[index] != 0)
    return found[:count].copy()


@kernel
def find_runs(values: I32) -> tuple[I32, I32]:
    """The runs' ends and values."""
    height, width = values.shape
    flat = values.reshape(-1)
    is_last = np.zeros(len(flat), np.uint8)
    for index in range(len(flat) - 1):
        is_last[index] = flat[index] != flat[index + 1]
    for y in range(height):
        is_last[(y + 1) * width - 1] = 1
    ends = find_set(is_last)
    run_values = np.empty(len(ends), np.int32)
    for run in range(len(ends)):
        run_values[run] = flat[np.uint32(ends[run])]
        ends[run] += 1
    return ends, run_values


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
def position_sums(ends: I32, segments: I32, count: int, width: int) -> F32:
    """For each segment, the sums of x and of y, as shares of the picture."""
    sums = np.zeros((count, 2), np.float32)
    across, down = np.float32(0.5 / width), np.float32(width / ends[-1])
    y = start = 0
    for run in range(len(ends)):
        segment, stop = np.uint32(segments[run]), ends[run] - y * width
        sums[segment, 0] += np.float32(stop * stop - start * start) * across
        sums[segment, 1] += np.float32(stop - start) * np.float32(y + 0.5) * down
        y, start = (y + 1, 0) if stop == width else (y, stop)
    return sums


@kernel
def position_counts(ends: I32, segments: I32, count: int, width: int, bins: int) -> F32:
    """For each segment, histograms of x and then of y, of `bins` columns each."""
    counts = np.zeros((count, 2 * bins), np.float32)
    y = start = 0
    across, down, bin_width = np.float32(bins / width), bins * width / ends[-1], np.float32(width / bins)
    for run in range(len(ends)):
        segment, stop = np.uint32(segments[run]), ends[run] - y * width
        left, right = np.float32(start) * across, np.float32(stop) * across
        for column in range(int(left), min(int(right) + 1, bins)):
            covered = min(right, np.float32(column + 1)) - max(left, np.float32(column))
            counts[segment, np.uint32(column)] += covered * bin_width
        counts[segment, np.uint32(bins + int((y + 0.5) * down))] += np.float32(stop - start)
        y, start = (y + 1, 0) if stop == width else (y, stop)
    return counts
