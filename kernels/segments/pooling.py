"""Passes over pixels into sums on segments, and from there up the hierarchy. Sums have a row a segment."""

import numpy as np

from skyground.arrays import F32, I32, U8
from skyground.kernels.jit import kernel

DIRECTIONS = 16


@kernel
def sum_values(segments: I32, count: int, values: F32 | U8) -> F32:
    """The sum of each channel of `values` (HxWxC)."""
    sums = np.zeros((count, values.shape[2]), np.float32)
    for y in range(segments.shape[0]):
        for x in range(segments.shape[1]):
            segment = np.uint32(segments[y, x])
            for c in range(values.shape[2]):
                sums[segment, c] += values[y, x, c]
    return sums


@kernel
def sample_runs(ends: I32, segments: I32, count: int, planes: F32, flow: F32) -> F32:
    """NxK sums of `planes` (hxwxK) over a map given as runs, each read where `flow` leads from the run's middle.

    The flow has half the map's size, and the planes any.
    """
    (rows, columns, depth), width = planes.shape, 2 * flow.shape[1]
    sums = np.zeros((count, depth), np.float32)
    y = start = 0
    for run in range(len(ends)):
        segment, stop = np.uint32(segments[run]), ends[run] - y * width
        x = (start + stop) / 2
        u, v = flow[y // 2, int(x / 2), 0], flow[y // 2, int(x / 2), 1]
        column = np.uint32(min(max(int((x + 2 * u) * columns / width), 0), columns - 1))
        row = np.uint32(min(max(int((y + 0.5 + 2 * v) * rows / (2 * len(flow))), 0), rows - 1))
        for plane in range(depth):
            sums[segment, plane] += np.float32(stop - start) * planes[row, column, plane]
        y, start = (y + 1, 0) if stop == width else (y, stop)
    return sums


@kernel
def count_bins(segments: I32, count: int, values: U8, bins: U8) -> F32:
    """One histogram for all channels of `values` (HxWxC): value v of channel c counts in column `bins[c, v]`."""
    counts = np.zeros((count, bins.max() + 1), np.float32)
    for y in range(segments.shape[0]):
        for x in range(segments.shape[1]):
            segment = np.uint32(segments[y, x])
            for c in range(len(bins)):
                counts[segment, bins[c, values[y, x, c]]] += 1
    return counts


@kernel
def sum_directions(segments: I32, count: int, vectors: F32) -> F32:
    """The summed lengths of `vectors` (HxWx2) in 16 sectors, the first turning from +x toward +y."""
    height, width = segments.shape
    sums = np.zeros((count, DIRECTIONS), np.float32)
    sectors, lengths = np.empty(width, np.uint32), np.empty(width, np.float32)
    slope = np.float32(np.tan(np.pi / 8))
    for y in range(height):
        row = vectors[y].reshape(-1)
        for x in range(width):  # no arctangent and no branches, so this loop is vectorised
            u, v = row[2 * x], row[2 * x + 1]
            sector = int(abs(v) > slope * abs(u)) + int(abs(v) > abs(u)) + int(slope * abs(v) > abs(u))
            sector = 7 - sector if u < 0 else sector
            sectors[x] = 15 - sector if v < 0 else sector
            lengths[x] = np.sqrt(u * u + v * v)
        for x in range(width):
            sums[np.uint32(segments[y, x]), sectors[x]] += lengths[x]
    return sums


@kernel
def flow_moments(segments: I32, count: int, flow: F32) -> F32:
    """Sums of 1, x, y, xx, yy, u, v, xu and yv, with x and y as shares of the picture from its centre."""
    height, width = segments.shape
    sums = np.zeros((count, 9), np.float32)
    for row in range(height):
        y = np.float32((row + 0.5) / height - 0.5)
        for column in range(width):
            x = np.float32((column + 0.5) / width - 0.5)
            u, v = flow[row, column, 0], flow[row, column, 1]
            segment = np.uint32(segments[row, column])
            for index, value in enumerate((np.float32(1), x, y, x * x, y * y, u, v, x * u, y * v)):
                sums[segment, index] += value
    return sums


@kernel
def fit_shifts(moments: F32, positions: F32, pixel_variance: float) -> F32:
    """11xR from 9xR `flow_moments`: the mean flow above the least, and the x, y and length of the shift at each of the
    2x3xR `positions`, of which the first is the centroid. The flow is taken to be linear in position along each axis.
    """
    count = moments.shape[1]
    fitted = np.empty((11, count), np.float32)
    for axis in range(2):
        least = np.inf
        for region in range(count):
            points = moments[0, region]
            centre, mean = moments[1 + axis, region] / points, moments[5 + axis, region] / points
            variance = max(moments[3 + axis, region] / points - centre**2, 0) + pixel_variance
            slope = (moments[7 + axis, region] / points - centre * mean) / variance
            for at in range(3):  # flow points back in time
                offset = positions[axis, at, region] - positions[axis, 0, region]
                fitted[2 + 3 * at + axis, region] = -(mean + slope * offset)
            fitted[axis, region], least = mean, mean if mean < least else least
        for region in range(count):
            fitted[axis, region] -= least
    for row in range(2, 11, 3):
        for region in range(count):
            fitted[row + 2, region] = np.sqrt(fitted[row, region] ** 2 + fitted[row + 1, region] ** 2)
    return fitted


@kernel
def percentiles(counts: F32, low: float, high: float) -> F32:
    """2xN: where each histogram reaches the shares `low` and `high`, from 0 to 1, interpolated within a bin."""
    rows, bins = counts.shape
    found = np.zeros((2, rows), np.float32)
    for row in range(rows):
        total = np.float32(0)
        for column in range(bins):
            total += counts[row, column]
        below, column = 0.0, 0
        for index, share in enumerate((low, high)):
            while column < bins - 1 and below + counts[row, column] < share * total:
                below += counts[row, column]
                column += 1
            found[index, row] = (column + (share * total - below) / counts[row, column]) / bins
    return found


@kernel
def add_upward(sums: F32, members: I32, count: int) -> F32:
    """Sums on `count` regions, where `members[level, segment]` is the segment's region at that level."""
    totals = np.zeros((count, sums.shape[1]), np.float32)
    for level in range(len(members)):
        for segment in range(len(sums)):
            region = members[level, segment]
            for column in range(sums.shape[1]):
                totals[region, column] += sums[segment, column]
    return totals
