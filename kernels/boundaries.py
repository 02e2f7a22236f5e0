"""The pixel passes of the segmenter: carrying a segment map along the flow, and settling its boundaries.

`channels` is HxW with eight bytes packed in each pixel, lowest first: Lab, then the encoder's five posteriors.
`weights` scales their squared differences, and `energy` is each pixel's weighted sum of squares.
`moments` has a row a segment: the sum of each channel, the area, and the sum of the energy.
Indices are made unsigned in hot loops, which spares numba's test for negative ones.
"""

import numpy as np

from skyground.arrays import F32, F64, I32, U8, U64, Bool
from skyground.kernels.jit import inline, kernel

CHANNELS = 8
AREA, ENERGY = CHANNELS, CHANNELS + 1
BLOCK = 4  # side in pixels of the blocks that new segments are built from
_ALTERNATE_BYTES = 0x00FF00FF00FF00FF
_LONGEST_SUM = 256  # bytes that 16 bits can add up


@inline
def _channel(pixel: np.uint64, index: int) -> np.float32:
    return np.float32(np.uint8(pixel >> np.uint64(8 * index)))


@kernel
def pack_channels(lab: U8, four_posteriors: U8, fifth_posterior: U8, weights: F32) -> tuple[U64, F32]:
    """`channels` and `energy`, from planes of HxWx3, HxWx4 and HxW."""
    height, width = lab.shape[:2]
    colours, four, fifth = lab.reshape(-1), four_posteriors.reshape(-1).view(np.uint32), fifth_posterior.reshape(-1)
    channels, energy = np.empty(height * width, np.uint64), np.zeros(height * width, np.float32)
    for i in range(height * width):
        colour = np.uint64(colours[3 * i] | colours[3 * i + 1] << 8 | colours[3 * i + 2] << 16)
        channels[i] = colour | np.uint64(four[i]) << np.uint64(24) | np.uint64(fifth[i]) << np.uint64(56)
    for i in range(height * width):
        total = np.float32(0)
        for c in range(CHANNELS):
            total += weights[c] * _channel(channels[i], c) ** 2
        energy[i] = total
    return channels.reshape(height, width), energy.reshape(height, width)


@kernel
def carry_map(previous: I32, flow: F32) -> I32:
    """The segment that each pixel came from, by a `flow` of half the size. Border segments stretch over what enters."""
    height, width = previous.shape
    carried = np.empty_like(previous)
    before = previous.reshape(-1)
    columns, rows = np.empty(width // 2, np.int32), np.empty(width // 2, np.int32)
    for y in range(height):
        if y % 2 == 0:
            vectors = flow[y // 2].reshape(-1)
            for x in range(width // 2):
                columns[x] = 2 * x + np.floor(np.float32(2) * vectors[2 * x] + np.float32(0.5))
                rows[x] = np.floor(np.float32(2) * vectors[2 * x + 1] + np.float32(0.5))
        for x in range(width // 2):
            start = min(max(y + rows[x], 0), height - 1) * width
            carried[y, 2 * x] = before[np.uint32(start + min(max(columns[x], 0), width - 1))]
            carried[y, 2 * x + 1] = before[np.uint32(start + min(max(columns[x] + 1, 0), width - 1))]
    return carried


@kernel
def run_moments(ends: I32, segments: I32, count: int, channels: U64, energy: F32) -> F64:
    """The moments of a map given as runs. Four channels add up at once, in the 16-bit lanes of one word."""
    pixels, energies = channels.reshape(-1), energy.reshape(-1)
    moments = np.zeros((count, CHANNELS + 2))
    start = 0
    for run in range(len(ends)):
        segment = np.uint32(segments[run])
        while start < ends[run]:
            stop = min(ends[run], start + _LONGEST_SUM)
            even = odd = np.uint64(0)
            total = 0.0
            for i in range(start, stop):
                even += pixels[np.uint32(i)] & np.uint64(_ALTERNATE_BYTES)
                odd += pixels[np.uint32(i)] >> np.uint64(8) & np.uint64(_ALTERNATE_BYTES)
                total += energies[np.uint32(i)]
            for lane in range(4):
                moments[segment, 2 * lane] += np.uint16(even >> np.uint64(16 * lane))
                moments[segment, 2 * lane + 1] += np.uint16(odd >> np.uint64(16 * lane))
            moments[segment, AREA] += stop - start
            moments[segment, ENERGY] += total
            start = stop
    return moments


@inline
def _misfit(pixel: np.uint64, means: F32, segment: np.int32, weights: F32) -> np.float32:
    total = np.float32(0)
    for c in range(CHANNELS):
        total += weights[c] * (_channel(pixel, c) - means[np.uint32(segment), c]) ** 2
    return np.float32(np.sqrt(total))


@inline
def _count(neighbours: tuple[np.int32, ...], segment: np.int32) -> int:
    a, b, c, d = neighbours
    return int(a == segment) + int(b == segment) + int(c == segment) + int(d == segment)


@kernel
def _boundary_columns(segments: I32, y: int, flags: U8, columns: I32) -> int:
    """Lists the pixels of row `y` that touch another segment, and returns how many there are."""
    above, row, below = segments[max(y - 1, 0)], segments[y], segments[min(y + 1, len(segments) - 1)]
    for x in range(len(row)):
        flags[x] = (above[x] != row[x]) | (below[x] != row[x])
    for x in range(len(row) - 1):
        flags[x] |= row[x] != row[x + 1]
    for x in range(len(row) - 1):
        flags[x + 1] |= row[x] != row[x + 1]
    found = 0
    for x in range(len(row)):
        columns[np.uint32(found)] = x
        found += flags[x]
    return found


@kernel
def settle_boundaries(
    segments: I32, moments: F64, channels: U64, energy: F32, weights: F32, smoothness: float, inertia: float
) -> None:
    """Gives each boundary pixel to the touching segment that it fits best. Updates `segments` and `moments`.

    A pixel's cost is its distance from the segment's mean, less `smoothness` for each of its eight neighbours in that
    segment. It moves only to gain more than `inertia`, so that noise leaves a boundary alone.
    """
    height, width = segments.shape
    means = np.empty((len(moments), CHANNELS), np.float32)
    for index in range(len(moments)):
        for c in range(CHANNELS):
            means[index, c] = moments[index, c] / max(moments[index, AREA], 1)
    before = segments.copy()
    flags, columns = np.empty(width, np.uint8), np.empty(width + 1, np.int32)
    for y in range(height):
        above, below = np.uint32(max(y - 1, 0)), np.uint32(min(y + 1, height - 1))
        for index in range(_boundary_columns(before, y, flags, columns)):
            column = columns[index]
            left, x, right = np.uint32(max(column - 1, 0)), np.uint32(column), np.uint32(min(column + 1, width - 1))
            sides = segments[y, left], segments[above, x], segments[y, right], segments[below, x]
            corners = segments[above, left], segments[above, right], segments[below, left], segments[below, right]
            own = best = tried = segments[y, x]
            pixel, company = channels[y, x], _count(sides, own) + _count(corners, own)
            least = _misfit(pixel, means, own, weights) - smoothness * company - inertia
            if least <= -smoothness * (8 - company):  # even a perfect fit could not win
                continue
            for side in range(4):
                other = sides[side]
                if other == own or other == tried:  # noqa: SIM109
                    continue
                tried = other
                cost = _misfit(pixel, means, other, weights) - smoothness * (
                    _count(sides, other) + _count(corners, other)
                )
                if cost < least:
                    best, least = other, cost
            if best != own:
                segments[y, x] = best
                for segment, sign in ((np.uint32(own), -1.0), (np.uint32(best), 1.0)):
                    moments[segment, AREA] += sign
                    moments[segment, ENERGY] += sign * energy[y, x]
                    for c in range(CHANNELS):
                        moments[segment, c] += sign * _channel(pixel, c)


@kernel
def shatter(segments: I32, broken: Bool, channels: U64) -> I32:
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
                    if _channel(channels[y, x], c) > _channel(channels[y, x], likeliest):
                        likeliest = c
                # Pieces are connected, so touching blocks are all that need different keys.
                block = y // BLOCK % 2 * 2 + x // BLOCK % 2
                keys[y, x] += len(broken) * (4 * likeliest + block)
    return keys
