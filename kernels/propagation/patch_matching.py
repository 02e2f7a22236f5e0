"""Exhaustive search for each patch's nearest patch in another picture."""

import numpy as np

from skyground.arrays import I32, U8
from skyground.kernels.jit import kernel


@kernel
def match_patches(picture: U8, other: U8, patch: int, shifts: I32) -> tuple[I32, I32]:
    """For every whole patch of `picture` (3xHxW), the patch of `other` with the least squared difference.

    Only the `shifts` (Sx2: down, right) are tried, and the earlier wins a tie. Returns the row-major number of each
    match and its summed squared difference, both (H-patch+1)x(W-patch+1).
    """
    _, height, width = picture.shape
    rows, columns = height - patch + 1, width - patch + 1
    matches = np.zeros((rows, columns), np.int32)
    least = np.full((rows, columns), np.iinfo(np.int32).max, np.int32)
    recent = np.empty((patch, width), np.int32)  # a ring of the last rows of squared differences
    stacked, boxed = np.empty(width, np.int32), np.empty(width, np.int32)
    for shift in range(len(shifts)):
        down, right = shifts[shift]
        top, bottom = max(0, -down), min(height, height - down)
        left, span = max(0, -right), width - abs(right)
        count = span - patch + 1
        if count < 1:
            continue
        recent[:] = 0
        stacked[:] = 0
        for y in range(top, bottom):
            oldest = recent[y % patch]
            a0, a1, a2 = picture[0, y, left:], picture[1, y, left:], picture[2, y, left:]
            there, start = y + down, left + right
            b0, b1, b2 = other[0, there, start:], other[1, there, start:], other[2, there, start:]
            for x in range(span):
                d0 = np.int32(a0[x]) - np.int32(b0[x])
                d1 = np.int32(a1[x]) - np.int32(b1[x])
                d2 = np.int32(a2[x]) - np.int32(b2[x])
                square = np.int32(d0 * d0 + d1 * d1 + d2 * d2)
                stacked[x] += square - oldest[x]
                oldest[x] = square
            row = y - patch + 1
            if row < top:
                continue
            boxed[:] = 0
            for step in range(patch):
                column = stacked[step:]
                for x in range(count):
                    boxed[x] += column[x]
            best, match, first = least[row, left:], matches[row, left:], (row + down) * columns + start
            for x in range(count):
                better = boxed[x] < best[x]
                match[x] = np.int32(first + x) if better else match[x]
                best[x] = min(boxed[x], best[x])
    return matches, least
