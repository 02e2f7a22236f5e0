"""BGR to 8-bit Lab, on OpenCV's scale. OpenCV's own takes three times as long: 4% of a frame of `fast`."""

import numpy as np
from numpy import float32

from skyground.arrays import U8
from skyground.kernels.jit import inline, kernel


@inline
def _linear(v: float32) -> float32:
    """Undoes sRGB's gamma."""
    curve = ((float32(-0.113609) * v + float32(0.518527)) * v + float32(0.56613)) * v + float32(0.027102)
    return curve * v + float32(0.001117) if v > float32(0.04045) else v * float32(1 / 12.92)


@inline
def _perceived(light: float32) -> float32:
    """The cube root, with Lab's straight foot."""
    q: float32 = np.sqrt(np.sqrt(light))
    root = ((float32(-0.108273) * q + float32(0.514551)) * q + float32(0.623469)) * q - float32(0.029952)
    return root if light > float32(0.008856) else float32(7.787) * light + float32(16 / 116)


@kernel
def to_lab(bgr: U8) -> U8:
    """Both are HxWx3."""
    width = bgr.shape[1]
    lab, light, planes = np.empty_like(bgr), np.empty(3 * width, float32), np.empty((3, width), float32)
    flat = planes.reshape(-1)
    for y in range(len(bgr)):
        given, made = bgr[y].reshape(-1), lab[y].reshape(-1)
        for i in range(3 * width):
            light[i] = _linear(float32(given[i]) * float32(1 / 255))
        for x in range(width):  # XYZ, as shares of white's
            blue, green, red = light[3 * x], light[3 * x + 1], light[3 * x + 2]
            planes[0, x] = float32(0.433953) * red + float32(0.376219) * green + float32(0.189828) * blue
            planes[1, x] = float32(0.212671) * red + float32(0.715160) * green + float32(0.072169) * blue
            planes[2, x] = float32(0.017758) * red + float32(0.109477) * green + float32(0.872765) * blue
        for i in range(3 * width):
            flat[i] = _perceived(flat[i])
        for x in range(width):  # the halves round
            made[3 * x] = np.int32(float32(116 * 2.55) * planes[1, x] + float32(0.5 - 16 * 2.55))
            made[3 * x + 1] = np.int32(float32(500) * (planes[0, x] - planes[1, x]) + float32(128.5))
            made[3 * x + 2] = np.int32(float32(200) * (planes[1, x] - planes[2, x]) + float32(128.5))
    return lab
