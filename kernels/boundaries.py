"""The pixel passes of the segmenter: carrying a segment map along the flow, and settling its boundaries.

`channels` is HxWx8 uint8: Lab, then the encoder's five posteriors. `weights` scales their squared differences.
`moments` has a row a segment: the sum of each channel, the area, and the weighted sum of squares.
"""

import numpy as np

from skyground.arrays import F32, F64, I32, U8, Bool
from skyground.kernels.jit import inline, kernel

CHANNELS = 8
AREA, SQUARES = CHANNELS, CHANNELS + 1
BLOCK = 4  # side in pixels of the blocks that new segments are built from


@kernel
def carry_map(previous: I32, source: F32) -> I32:
    """The segment under each pixel's `source` (HxWx2, x then y). Border segments stretch over what enters."""
    height, width = previous.shape
    carried = np.empty_like(previous)
    for y in range(height):
        for x in range(width):
            column = min(max(int(source[y, x, 0] + np.float32(0.5)), 0), width - 1)
            row = min(max(int(source[y, x, 1] + np.float32(0.5)), 0), height - 1)
            carried[y, x] = previous[np.uint32(row), np.uint32(column)]
    return carried


@kernel
def segment_moments(segments: I32, count: int, channels: U8, weights: F32) -> F64:
    height, width = segments.shape
    sums = np.zeros((count, CHANNELS + 1), np.int32)
    squares = np.zeros(count)
    energy = np.empty(width, np.float32)
    for y in range(height):
        values = channels[y].reshape(-1)
        for x in range(width):
            total = np.float32(0)
            for c in range(CHANNELS):
                total += weights[c] * np.float32(values[x * CHANNELS + c]) ** 2
            energy[x] = total
        for x in range(width):
            segment = np.uint32(segments[y, x])
            for c in range(CHANNELS):
                sums[segment, c] += values[x * CHANNELS + c]
            sums[segment, AREA] += 1
            squares[segment] += energy[x]
    moments = np.empty((count, CHANNELS + 2))
    for index in range(count):
        for c in range(CHANNELS + 1):
            moments[index, c] = sums[index, c]
        moments[index, SQUARES] = squares[index]
    return moments


@inline
def _misfit(channels: U8, y: int, x: int, means: F32, segment: int, weights: F32) -> np.float32:
    total = np.float32(0)
    for c in range(CHANNELS):
        total += weights[c] * (np.float32(channels[y, x, c]) - means[np.uint32(segment), c]) ** 2
    return np.float32(np.sqrt(total))


@inline
def _company(segments: I32, above: int, y: int, below: int, left: int, x: int, right: int, segment: int) -> int:
    """How many of the eight neighbours belong to `segment`."""
    total = int(segments[y, left] == segment) + int(segments[y, right] == segment)
    for column in (left, x, right):
        total += int(segments[above, column] == segment) + int(segments[below, column] == segment)
    return total


@kernel
def settle_boundaries(
    segments: I32, moments: F64, channels: U8, weights: F32, smoothness: float, inertia: float
) -> None:
    """Gives each boundary pixel to the touching segment that it fits best. Updates `segments` and `moments`.

    A pixel's cost is its distance from the segment's mean, less `smoothness` for each neighbour in that segment.
    It moves only to gain more than `inertia`, so that noise leaves a boundary alone.
    """
    height, width = segments.shape
    means = np.empty((len(moments), CHANNELS), np.float32)
    for index in range(len(moments)):
        for c in range(CHANNELS):
            means[index, c] = moments[index, c] / max(moments[index, AREA], 1)
    before = segments.copy()
    on_boundary = np.empty(width + 1, np.int64)
    for y in range(height):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        found = 0
        for x in range(width):
            own = before[y, x]
            on_boundary[found] = x
            found += (
                (before[y, max(x - 1, 0)] != own)
                | (before[y, min(x + 1, width - 1)] != own)
                | (before[above, x] != own)
                | (before[below, x] != own)
            )
        for x in on_boundary[:found]:
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            own = best = tried = segments[y, x]
            misfit = _misfit(channels, y, x, means, own, weights)
            company = _company(segments, above, y, below, left, x, right, own)
            least = misfit - smoothness * company - inertia
            if least <= -smoothness * (8 - company):
                continue
            for other in (segments[y, left], segments[above, x], segments[y, right], segments[below, x]):
                if other == own or other == tried:  # noqa: SIM109
                    continue
                tried = other
                cost = _misfit(channels, y, x, means, other, weights)
                cost -= smoothness * _company(segments, above, y, below, left, x, right, other)
                if cost < least:
                    best, least = other, cost
            if best != own:
                segments[y, x] = best
                for segment, sign in ((own, -1.0), (best, 1.0)):
                    moments[segment, AREA] += sign
                    for c in range(CHANNELS):
                        value = float(channels[y, x, c])
                        moments[segment, c] += sign * value
                        moments[segment, SQUARES] += sign * weights[c] * value * value


@kernel
def shatter(segments: I32, broken: Bool, channels: U8) -> I32:
    """Keys that cut each `broken` segment into blocks, and again by the encoder's likeliest class.

    A key modulo the number of segments is the segment it came from.
    """
    height, width = segments.shape
    keys = segments.copy()
    for y in range(height):
        for x in range(width):
            if broken[np.uint32(segments[y, x])]:
                likeliest = 3
                for c in range(4, CHANNELS):
                    if channels[y, x, c] > channels[y, x, likeliest]:
                        likeliest = c
                # Pieces are connected, so touching blocks are all that need different keys.
                block = y // BLOCK % 2 * 2 + x // BLOCK % 2
                keys[y, x] += len(broken) * (4 * likeliest + block)
    return keys
