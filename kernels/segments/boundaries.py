"""The pixel passes of the segmenter: carrying a segment map along the flow, and settling its boundaries.

`channels` is HxW with eight bytes packed in each pixel, lowest first: Lab, then the encoder's five posteriors.
`weights` scales their squared differences, and a pixel's energy is its weighted sum of squares.
`moments` has a row a segment: the sum of each channel, the area, and the sum of the energy.
Indices are made unsigned in hot loops, which spares numba's test for negative ones.
"""

import numpy as np

from skyground.arrays import F32, I32, U8, U64, Bool
from skyground.kernels.jit import inline, kernel
from skyground.kernels.lanes import Lanes, count_equal, load, repeat, store, total, unpack
from skyground.kernels.segments.runs import find_set

COLOURS, CHANNELS = 3, 8
AREA, ENERGY = CHANNELS, CHANNELS + 1
BLOCK = 4  # side in pixels of the blocks that new segments are built from
_ALTERNATE_BYTES = np.uint64(0x00FF00FF00FF00FF)
_POSTERIOR_BYTES = np.uint64(0xFFFFFFFFFF000000)
_HALVES = np.uint64(0x0008000800080008)  # of 16, in each 16-bit lane


@inline
def _even_bytes(word: np.uint64) -> np.uint64:
    return word & _ALTERNATE_BYTES


@inline
def _odd_bytes(word: np.uint64) -> np.uint64:
    return word >> np.uint64(8) & _ALTERNATE_BYTES


@inline
def _three_to_one(near: np.uint64, far: np.uint64) -> np.uint64:
    return near + near + near + far


@inline
def _sixteenths(even: np.uint64, odd: np.uint64) -> np.uint64:
    """Two words of 16-bit sums, divided by 16 and put back together as bytes."""
    return _even_bytes(even + _HALVES >> np.uint64(4)) | _even_bytes(odd + _HALVES >> np.uint64(4)) << np.uint64(8)


@kernel
def pack_channels(lab: U8, view: U64) -> U64:
    """From HxWx3 colours and the posteriors of `view`, which is packed alike at half the size and doubled linearly."""
    height, width = lab.shape[:2]
    channels = np.empty((height, width), np.uint64)
    even, odd = np.empty(width // 2 + 2, np.uint64), np.empty(width // 2 + 2, np.uint64)
    for y in range(height):
        near, far = view[y // 2], view[min(max(y // 2 + y % 2 * 2 - 1, 0), len(view) - 1)]
        for x in range(width // 2):
            even[x + 1] = _three_to_one(_even_bytes(near[x]), _even_bytes(far[x]))
            odd[x + 1] = _three_to_one(_odd_bytes(near[x]), _odd_bytes(far[x]))
        even[0], odd[0], even[-1], odd[-1] = even[1], odd[1], even[-2], odd[-2]
        row, colours = channels[y], lab[y].reshape(-1)
        for x in range(width // 2):
            row[2 * x] = _sixteenths(_three_to_one(even[x + 1], even[x]), _three_to_one(odd[x + 1], odd[x]))
            row[2 * x + 1] = _sixteenths(_three_to_one(even[x + 1], even[x + 2]), _three_to_one(odd[x + 1], odd[x + 2]))
        for x in range(width):
            colour = np.uint32(colours[3 * x] | colours[3 * x + 1] << 8 | colours[3 * x + 2] << 16)
            row[x] = row[x] & _POSTERIOR_BYTES | colour
    return channels


@kernel
def carry_map(previous: I32, flow: F32) -> I32:
    """The segment that each pixel came from, by a `flow` of half the size. Border segments stretch over what enters."""
    height, width = previous.shape
    carried = np.empty_like(previous)
    before, origins = previous.reshape(-1), np.empty((4, width // 2), np.uint32)
    last_column, last_row, zero, one = np.int32(width - 1), np.int32(height - 1), np.int32(0), np.int32(1)
    for y in range(height // 2):
        vectors, upper, lower = flow[y].reshape(-1), carried[2 * y], carried[2 * y + 1]
        for x in range(width // 2):
            column = np.int32(2 * x + np.int32(np.floor(np.float32(2) * vectors[2 * x] + np.float32(0.5))))
            row = np.int32(2 * y + np.int32(np.floor(np.float32(2) * vectors[2 * x + 1] + np.float32(0.5))))
            left, right = min(max(column, zero), last_column), min(max(np.int32(column + one), zero), last_column)
            top, bottom = min(max(row, zero), last_row) * width, min(max(np.int32(row + one), zero), last_row) * width
            origins[0, x], origins[1, x] = top + left, top + right
            origins[2, x], origins[3, x] = bottom + left, bottom + right
        for x in range(width // 2):
            upper[2 * x], upper[2 * x + 1] = before[origins[0, x]], before[origins[1, x]]
            lower[2 * x], lower[2 * x + 1] = before[origins[2, x]], before[origins[3, x]]
    return carried


@inline
def _add(moments: F32, segment: np.int32, sums: Lanes, area: int, energy: np.float32) -> None:
    store(moments, segment, load(moments, segment) + sums)
    moments[np.uint32(segment), AREA] += np.float32(area)
    moments[np.uint32(segment), ENERGY] += energy


@kernel
def run_moments(ends: I32, segments: I32, count: int, channels: U64, weights: F32) -> F32:
    """The moments of a map given as runs."""
    pixels, scales = channels.reshape(-1), load(weights, 0)
    moments = np.zeros((count, CHANNELS + 2), np.float32)
    start = 0
    for run in range(len(ends)):
        sums = squares = repeat(0)
        for index in range(start, ends[run]):
            pixel = unpack(pixels[np.uint64(index)])
            sums, squares = sums + pixel, squares + pixel * pixel
        _add(moments, segments[run], sums, ends[run] - start, total(scales * squares))
        start = ends[run]
    return moments


@kernel
def variances(moments: F32, weights: F32) -> F32:
    """Of each segment, over all eight channels as they are weighted."""
    found = np.empty(len(moments), np.float32)
    for segment in range(len(moments)):
        area, sums = max(moments[segment, AREA], np.float32(1)), load(moments, segment)
        found[segment] = max(moments[segment, ENERGY] - total(load(weights, 0) * sums * sums) / area, 0) / area
    return found


@kernel
def _near_boundaries(segments: I32) -> I32:
    """Flat positions of the pixels that touch another segment, and of some at the ends of rows that do not."""
    flat, width = segments.reshape(-1), segments.shape[1]
    flags = np.zeros(len(flat), np.uint8)
    for distance in (1, width):
        later = flat[distance:]
        for marks in (flags, flags[distance:]):
            for index in range(len(later)):
                marks[index] |= flat[index] != later[index]
    return find_set(flags)


@inline
def _misfit(pixel: Lanes, mean: Lanes, scales: Lanes) -> np.float32:
    return np.float32(np.sqrt(total(scales * (pixel - mean) * (pixel - mean))))


@kernel
def refine_boundaries(
    segments: I32,
    moments: F32,
    channels: U64,
    weights: F32,
    owned: I32,
    panoptic: I32,
    costs: tuple[float, float, float],
) -> None:
    """Gives each boundary pixel to the segment that it fits best. Updates `segments` and `moments`.

    Its own has two rivals: the first other one to the west or east, and the first to the north or south. The cost is
    the pixel's distance from a segment's mean, with three `costs`. The first is taken off for each of its eight
    neighbours in that segment. The second is added if its `panoptic` id is not the one that the segment has `owned`.
    The third it must gain to move at all, so that noise leaves a boundary alone.
    """
    height, width = segments.shape
    means, scales = np.empty((len(moments), CHANNELS), np.float32), load(weights, 0)
    for index in range(len(moments)):
        store(means, index, load(moments, index) * repeat(1 / max(moments[index, AREA], 1)))
    y, pull, kind_cost, inertia = 0, np.float32(costs[0]), np.float32(costs[1]), np.float32(costs[2])
    for position in _near_boundaries(segments):
        while position >= (y + 1) * width:
            y += 1
        column, row = position - y * width, np.uint32(y)
        above, below = np.uint32(max(y - 1, 0)), np.uint32(min(y + 1, height - 1))
        left, x, right = np.uint32(max(column - 1, 0)), np.uint32(column), np.uint32(min(column + 1, width - 1))
        west, north, east, south = segments[row, left], segments[above, x], segments[row, right], segments[below, x]
        corners = segments[above, left], segments[above, right], segments[below, left], segments[below, right]
        around, pixel = (west, north, east, south, *corners), unpack(channels[row, x])
        own = best = segments[row, x]
        least = _misfit(pixel, load(means, own), scales) - pull * count_equal(around, own) - inertia
        least += kind_cost * np.float32(owned[np.uint32(own)] != panoptic[row, x])
        # A rival may be `own` again: a fixed two cost less than the branches to skip them.
        for rival in west if west != own else east, north if north != own else south:
            cost = _misfit(pixel, load(means, rival), scales) - pull * count_equal(around, rival)
            cost += kind_cost * np.float32(owned[np.uint32(rival)] != panoptic[row, x])
            best, least = rival if cost < least else best, min(cost, least)
        if best != own:
            segments[row, x], energy = best, total(scales * pixel * pixel)
            _add(moments, own, repeat(0) - pixel, -1, -energy)
            _add(moments, best, pixel, 1, energy)


@kernel
def split_into_blocks(
    ends: I32, segments: I32, broken: Bool, owned: I32, panoptic: I32, recut: bool
) -> tuple[I32, I32]:
    """Runs of keys that cut each `broken` segment into blocks, and again by the `panoptic` map.

    With `recut`, what differs from a segment's `owned` id is cut from the others too. A key is its segment, plus the
    number of segments times this: 0 for what is left whole, and else 1 + 4 * the panoptic id + the block.
    """
    ids, width = panoptic.reshape(-1), panoptic.shape[1]
    cut_ends, keys = np.empty(panoptic.size, np.int32), np.empty(panoptic.size, np.int32)
    start = count = 0
    for run in range(len(ends)):
        segment = np.uint32(segments[run])
        if not (recut or broken[segment]):
            cut_ends[count], keys[count] = ends[run], segment
            count += 1
        else:
            y, last_key = start // width, -1
            for index in range(start, ends[run]):
                part = 1 + 4 * ids[index]
                if broken[segment]:  # pieces are connected, so touching blocks are all that need different keys
                    part += y // BLOCK % 2 * 2 + (index - y * width) // BLOCK % 2
                elif ids[index] == owned[segment]:
                    part = 0
                key = segments[run] + len(broken) * part
                count += key != last_key
                cut_ends[count - 1], keys[count - 1], last_key = index + 1, key, key
        start = ends[run]
    return cut_ends[:count].copy(), keys[:count].copy()
