"""Drawing textured rectangles in perspective, for the built-in drive."""

import math

import numpy as np

from skyground.arrays import F32, F64, I32, I64, U8
from skyground.kernels.jit import inline, kernel

HAZE = (222.0, 212.0, 200.0)  # BGR


@inline
def _level(texels_per_pixel: float, size: int) -> int:
    """The size of the reduced copy whose texels are about one pixel across."""
    while texels_per_pixel > 1.3 and size > 1:
        texels_per_pixel /= 2
        size //= 2
    return size


@inline
def _taps(position: float, cells: int, size: int) -> tuple[int, int, float]:
    """The two nearest texels along one axis of the copy with `cells` of them, and the share of the second."""
    centre = min(max((position - math.floor(position)) * cells - 0.5, 0.0), cells - 1.0)
    low, start = int(centre), 2 * (size - cells)
    return start + low, start + min(low + 1, cells - 1), centre - low


@kernel
def rasterise(
    unproject: F64, boxes: I32, repeats: F64, textures: I64, haze: F64, texels: U8, height: int, width: int
) -> tuple[U8, I32, F32]:
    """The picture, the rectangle seen at each pixel, and its inverse depth. It is quickest with the nearest first.

    unproject: Nx3x3, taking pixel (x, y, 1) to (u, v, 1) / depth, with u and v from 0 to 1 across the rectangle
    boxes:     Nx4 left, top, right and bottom of the pixels that each may cover
    repeats:   Nx2, how often its texture repeats along u and v
    textures:  Nx2, the first row of its rip-map in `texels` (BGRA), and the texture's size
    haze:      N depths at which half of its colour is lost to haze
    """
    bgr = np.zeros((height, width, 3), np.uint8)
    seen = np.zeros((height, width), np.int32)
    nearness = np.zeros((height, width), np.float32)
    for quad in range(len(boxes)):
        (ux, uy, u1), (vx, vy, v1), (wx, wy, w1) = unproject[quad, 0], unproject[quad, 1], unproject[quad, 2]
        first, size = textures[quad]
        repeat_u, repeat_v = repeats[quad]
        for y in range(boxes[quad, 1], boxes[quad, 3]):
            for x in range(boxes[quad, 0], boxes[quad, 2]):
                w = wx * x + wy * y + w1
                u, v = ux * x + uy * y + u1, vx * x + vy * y + v1
                if w <= nearness[y, x] or not (0 <= u < w and 0 <= v < w):
                    continue
                depth = 1 / w
                u, v = u * depth, v * depth
                columns = _level(max(abs(ux - u * wx), abs(uy - u * wy)) * depth * repeat_u * size, size)
                rows = _level(max(abs(vx - v * wx), abs(vy - v * wy)) * depth * repeat_v * size, size)
                left, right, across = _taps(u * repeat_u, columns, size)
                top, bottom, down = _taps(v * repeat_v, rows, size)
                top, bottom = first + top * 2 * size, first + bottom * 2 * size
                clear = haze[quad] / (haze[quad] + depth)
                for channel in (3, 0, 1, 2):
                    upper = texels[top + left, channel] * (1 - across) + texels[top + right, channel] * across
                    lower = texels[bottom + left, channel] * (1 - across) + texels[bottom + right, channel] * across
                    value = upper * (1 - down) + lower * down
                    if channel < 3:
                        bgr[y, x, channel] = value * clear + HAZE[channel] * (1 - clear) + 0.5
                    elif value < 128:
                        break
                    else:
                        seen[y, x], nearness[y, x] = quad, w
    return bgr, seen, nearness
