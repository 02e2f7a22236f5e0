"""Following a flow, and correcting one.

A flow is HxWx2: the point at (x, y) was at (x, y) + flow[y, x]. Values are read there bilinearly, with the border drawn
outward.
"""

from typing import TypeVar

import numpy as np

from skyground.arrays import F32, I32, U8, U32, U64
from skyground.kernels.jit import inline, kernel
from skyground.kernels.lanes import Lanes, pack, repeat, unpack

Index = np.uint64
Value = TypeVar("Value", np.float32, Lanes)

_WINDOW = 5  # points a side
_STIFFNESS = 24.0  # squared grey levels a point: where the gradient is far below this, the flow stays as it was
_HALF_TRUST = 30.0  # grey levels of gradient or of mismatch at which a point counts for half


@kernel
def _locate(flow: F32) -> tuple[U32, F32, F32]:
    """For each point: the flat position of the upper left of the four to read, and how far right and down of it."""
    height, width = flow.shape[:2]
    corners = np.empty(height * width, np.uint32)
    rights, downs = np.empty(height * width, np.float32), np.empty(height * width, np.float32)
    zero, last_column, last_row = np.float32(0), np.float32(width - 1), np.float32(height - 1)
    for y in range(height):
        vectors, corner, right, down = (
            flow[y].reshape(-1),
            corners[y * width :],
            rights[y * width :],
            downs[y * width :],
        )
        for x in range(width):
            column = min(max(zero, np.float32(np.int32(x)) + vectors[2 * x]), last_column)
            row = min(max(zero, np.float32(y) + vectors[2 * x + 1]), last_row)
            left, top = min(np.int32(column), np.int32(width - 2)), min(np.int32(row), np.int32(height - 2))
            corner[x], right[x], down[x] = top * width + left, column - np.float32(left), row - np.float32(top)
    return corners, rights, downs


@inline
def _between(first: Value, second: Value, share: Value) -> Value:
    return first + share * (second - first)


@inline
def _read(
    values: F32 | U8, corner: Index, across: Index, along: Index, right: np.float32, down: np.float32
) -> np.float32:
    upper = _between(np.float32(values[corner]), np.float32(values[corner + across]), right)
    lower = _between(np.float32(values[corner + along]), np.float32(values[corner + along + across]), right)
    return _between(upper, lower, down)


@kernel
def warp_grey(grey: U8, flow: F32) -> F32:
    corners, rights, downs = _locate(flow)
    flat, warped = grey.reshape(-1), np.empty(grey.size, np.float32)
    for i in range(len(flat)):
        warped[i] = _read(flat, np.uint64(corners[i]), np.uint64(1), np.uint64(grey.shape[1]), rights[i], downs[i])
    return warped.reshape(grey.shape)


@kernel
def warp_packed(words: U64, flow: F32) -> U64:
    """Each of a word's eight bytes is a channel."""
    corners, rights, downs = _locate(flow)
    flat, warped = words.reshape(-1), np.empty(words.size, np.uint64)
    one, along = np.uint64(1), np.uint64(words.shape[1])
    for i in range(len(flat)):
        corner, right = np.uint64(corners[i]), repeat(rights[i])
        upper = _between(unpack(flat[corner]), unpack(flat[corner + one]), right)
        lower = _between(unpack(flat[corner + along]), unpack(flat[corner + along + one]), right)
        warped[i] = pack(_between(upper, lower, repeat(downs[i])))
    return warped.reshape(words.shape)


@kernel
def blend_warped(planes: F32, earlier: F32, flow: F32, shares: F32) -> tuple[F32, I32]:
    """KxHxW `planes` as HxWxK, mixed with HxW `shares` of `earlier` (HxWxK); and the greatest at each point."""
    count, height, width = planes.shape
    corners, rights, downs = _locate(flow)
    new, old, weights = planes.reshape(count, -1), earlier.reshape(-1), shares.reshape(-1)
    blended, greatest = np.empty((height * width, count), np.float32), np.zeros(height * width, np.int32)
    across, along = np.uint64(count), np.uint64(count * width)
    for i in range(height * width):
        most = np.float32(0)
        for plane in range(count):
            corner = across * corners[i] + np.uint64(plane)
            value = _between(new[plane, i], _read(old, corner, across, along, rights[i], downs[i]), weights[i])
            blended[i, plane], greatest[i], most = value, plane if value > most else greatest[i], max(value, most)
    return blended.reshape(height, width, count), greatest.reshape(height, width)


@kernel
def chain(flow: F32, earlier: F32) -> F32:
    """`flow` followed further back along `earlier`."""
    corners, rights, downs = _locate(flow)
    steps, further, chained = flow.reshape(-1), earlier.reshape(-1), np.empty(flow.size, np.float32)
    across, along = np.uint64(2), np.uint64(2 * flow.shape[1])
    for i in range(len(corners)):
        corner, right, down = across * corners[i], rights[i], downs[i]
        u = _read(further, corner, across, along, right, down)
        v = _read(further, corner + np.uint64(1), across, along, right, down)
        chained[2 * i], chained[2 * i + 1] = steps[2 * i] + u, steps[2 * i + 1] + v
    return chained.reshape(flow.shape)


@kernel
def correct_flow(now: U8, before: U8, flow: F32) -> F32:
    """One Lucas-Kanade step: each vector becomes the least-squares motion of the window around it.

    A point's equation is gx u + gy v = e, linearised about `flow`, with the mean gradient of both pictures. Points on
    the border, or that come from beyond it, give none.
    """
    height, width = now.shape
    warped = warp_grey(before, flow)
    reach, stiffness = _WINDOW // 2, np.float32(_STIFFNESS)
    doubled = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            doubled[y, x] = warped[y, x] + np.float32(now[y, x])
    # Of the normal equations: xx, xy, yy, and the two right-hand sides. `terms` is a ring of the window's rows.
    terms = np.zeros((_WINDOW, 5, width), np.float32)
    columns, sums = np.zeros((5, width + 2 * reach), np.float32), np.empty((5, width), np.float32)
    gradients = np.zeros((3, width), np.float32)
    gx, gy, trust = gradients[0], gradients[1], gradients[2]
    corrected = np.empty_like(flow)
    last_column, last_row = np.float32(width - 1), np.float32(height - 1)
    for y in range(height + reach):
        row = terms[y % _WINDOW]
        if y >= height:
            row[:] = 0
        else:
            vectors, grey, carried = flow[y].reshape(-1), now[y], warped[y]
            above, level, below = doubled[max(y - 1, 0)], doubled[y], doubled[min(y + 1, height - 1)]
            quarter = np.float32(0.25 if 0 < y < height - 1 else 0)
            for x in range(width - 2):
                gx[x + 1], gy[x + 1] = quarter * (level[x + 2] - level[x]), quarter * (below[x + 1] - above[x + 1])
            for x in range(width):
                column, line = np.float32(np.int32(x)) + vectors[2 * x], np.float32(y) + vectors[2 * x + 1]
                inside = (column >= 0) & (column <= last_column) & (line >= 0) & (line <= last_row)
                strength = gx[x] ** 2 + gy[x] ** 2 + (carried[x] - np.float32(grey[x])) ** 2
                trust[x] = np.float32(inside) / (np.float32(1) + strength * np.float32(_HALF_TRUST**-2))
            for x in range(width):
                row[0, x] = trust[x] * gx[x] * gx[x] + stiffness
                row[1, x] = trust[x] * gx[x] * gy[x]
                row[2, x] = trust[x] * gy[x] * gy[x] + stiffness
            for x in range(width):
                u, v = vectors[2 * x], vectors[2 * x + 1]
                error = trust[x] * (gx[x] * u + gy[x] * v + np.float32(grey[x]) - carried[x])
                row[3, x], row[4, x] = gx[x] * error + stiffness * u, gy[x] * error + stiffness * v
        if y < reach:
            continue
        for term in range(5):
            for x in range(width):
                running = terms[0, term, x]
                for line in range(1, _WINDOW):
                    running += terms[line, term, x]
                columns[term, x + _WINDOW // 2] = running
        for term in range(5):
            for x in range(width):
                running = columns[term, x]
                for offset in range(1, _WINDOW):
                    running += columns[term, x + offset]
                sums[term, x] = running
        solved = corrected[y - reach].reshape(-1)
        for x in range(width):
            xx, xy, yy, toward_x, toward_y = sums[0, x], sums[1, x], sums[2, x], sums[3, x], sums[4, x]
            scale = np.float32(1) / (xx * yy - xy * xy)
            solved[2 * x] = scale * (yy * toward_x - xy * toward_y)
            solved[2 * x + 1] = scale * (xx * toward_y - xy * toward_x)
    return corrected
