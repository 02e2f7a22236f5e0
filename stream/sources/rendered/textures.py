"""The surfaces of the built-in drive, painted from noise. Each is a square float BGRA picture, 0 to 255."""

import cv2
import numpy as np
from numpy.random import Generator

from skyground.arrays import F32, U8

Colour = tuple[float, float, float]
GLASS: Colour = (62, 50, 42)
TYRE: Colour = (20, 20, 22)


def noise(rng: Generator, size: int, coarsest: int, roughness: float = 0.6) -> F32:
    """Fractal noise of unit variance, as size x size x 1, whose largest features are 1/coarsest of the side."""
    total = np.zeros((size, size), np.float32)
    for octave in range((size // coarsest).bit_length()):
        cells = rng.standard_normal((coarsest << octave,) * 2, np.float32)
        total += roughness**octave * cv2.resize(cells, (size, size), interpolation=cv2.INTER_CUBIC)
    total = (total - total.mean()) / total.std()
    return np.asarray(total[..., None])


def plain(rng: Generator, colour: Colour, grain: float, size: int = 128, roughness: float = 0.9) -> F32:
    texture = np.full((size, size, 4), 255, np.float32)
    texture[..., :3] = np.array(colour) * (1 + grain * noise(rng, size, 8, roughness))
    return texture


def _patch(texture: F32, left: float, top: float, right: float, bottom: float) -> F32:
    """A view of the colours within a box given as fractions of the side."""
    x0, y0, x1, y1 = (round(edge * len(texture)) for edge in (left, top, right, bottom))
    return texture[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1), :3]


def sky(rng: Generator) -> F32:
    texture = plain(rng, (0, 0, 0), 0, 512)
    height = np.linspace(1, 0, 512)[:, None, None]
    blue = np.array((238, 226, 212)) + np.sqrt(height) * (-8, -80, -125)
    cloud = np.clip(0.45 * noise(rng, 512, 16, 0.55) - 0.1, 0, 0.92)
    texture[..., :3] = blue * (1 - cloud) + cloud * (246 + 4 * noise(rng, 512, 32))
    return texture


def road(rng: Generator) -> F32:
    """Both lanes, with traffic running down the picture."""
    texture = plain(rng, (98, 96, 95), 0.09, 512, 1.05)
    across = np.linspace(0, 1, 512)[None, :, None]
    texture[..., :3] *= 1 + 0.05 * np.cos(across * 2 * np.pi * 6)  # wheel tracks
    for line in [(0.492, 0.1, 0.508, 0.45), (0.17, 0, 0.182, 1), (0.818, 0, 0.83, 1)]:
        _patch(texture, *line)[:] += 112
    return texture


def pavement(rng: Generator) -> F32:
    texture = plain(rng, (142, 148, 154), 0.05)
    texture[::32, :, :3] *= 0.75
    texture[:, ::32, :3] *= 0.75
    return texture


def facade(rng: Generator, wall: Colour) -> F32:
    """Four floors of four windows, above which runs a cornice."""
    texture = plain(rng, wall, 0.06, 256)
    texture[::3, :, :3] *= 0.9  # courses of brick
    _patch(texture, 0, 0, 1, 0.025)[:] = 190
    _patch(texture, 0, 0.025, 1, 0.04)[:] *= 0.55
    _patch(texture, 0, 0.74, 1, 0.755)[:] = 175
    _patch(texture, 0, 0.97, 1, 1)[:] *= 0.6
    for floor, bay in np.ndindex(4, 4):
        shop = floor == 3
        half = 0.085 if shop else 0.05
        x, top = 0.125 + bay / 4, 0.075 + floor * 0.237
        bottom = top + (0.17 if shop else 0.135)
        _patch(texture, x - half - 0.01, top - 0.01, x + half + 0.01, bottom + 0.014)[:] = 205
        pane = _patch(texture, x - half, top, x + half, bottom)
        pane[:] = np.array(GLASS) * rng.uniform(0.6, 1.5) * np.linspace(1.5, 0.7, len(pane))[:, None, None]
        _patch(texture, x - 0.004, top, x + 0.004, bottom)[:] = 190
        _patch(texture, x - half, top + 0.05, x + half, top + 0.056)[:] = 190
    return texture


def tree(rng: Generator, leaf: Colour) -> F32:
    texture = np.zeros((256, 256, 4), np.float32)
    texture[..., :3] = np.array(leaf) * 0.6  # what the edges fade to in reduced copies
    cv2.line(texture, (128, 255), (127, 130), (38, 48, 58, 255), 9)
    for x, y in np.clip(rng.normal((128, 98), (42, 40), (70, 2)), (34, 26), (222, 158)):
        cv2.line(texture, (127, 170), (int(x), int(y)), (34, 42, 50, 255), 1)
        for dx, dy in np.clip(rng.normal(0, 9, (70, 2)), -22, 22):
            light = (1.45 - y / 230) * (1 - (dx + 2 * dy) / 55) * rng.uniform(0.55, 1.3)
            cv2.circle(texture, (int(x + dx), int(y + dy)), 2, (*(light * part for part in leaf), 255), -1)
    return texture


def woods(rng: Generator) -> F32:
    """A ragged line of trees on the horizon."""
    texture = plain(rng, (52, 84, 60), 0.25, 256)
    texture[..., 3:] = 255 * (np.linspace(0, 1, 256)[:, None, None] > 0.5 + 0.06 * noise(rng, 256, 4, 0.5)[:1])
    return texture


def _bodywork(rng: Generator, paint: Colour) -> F32:
    """A car's lower half: lit from above, with shadow beneath."""
    texture = plain(rng, paint, 0.025)
    shade = np.interp(np.arange(128), [0, 14, 22, 60, 66, 96], [1.3, 1.15, 0.9, 0.8, 0.95, 0.5])
    texture[..., :3] *= shade[:, None, None]
    _patch(texture, 0, 0.76, 1, 1)[:] = (30, 28, 28)
    return texture


def car_end(rng: Generator, paint: Colour, lamp: Colour) -> F32:
    texture = _bodywork(rng, paint)
    for left in (0.03, 0.77):
        _patch(texture, left, 0.13, left + 0.2, 0.33)[:] = lamp
        _patch(texture, left, 0.74, left + 0.2, 1)[:] = TYRE
    _patch(texture, 0.03, 0.46, 0.97, 0.49)[:] *= 0.4
    _patch(texture, 0.35, 0.25, 0.65, 0.4)[:] = (190, 215, 220)
    _patch(texture, 0.38, 0.29, 0.62, 0.36)[:, ::3] = 30
    texture[112:, 30:98, 3] = 0
    for corner in (((0, 0), (7, 0), (0, 18)), ((127, 0), (120, 0), (127, 18))):
        cv2.fillConvexPoly(texture, np.array(corner), (*paint, 0))
    return texture


def car_side(rng: Generator, paint: Colour) -> F32:
    texture = _bodywork(rng, paint)
    texture[:96, 45:100:25, :3] *= 0.5  # door seams
    texture[106:, :, 3] = 0
    cv2.fillConvexPoly(texture, np.array([(0, 0), (30, 0), (3, 20), (0, 44)]), (*paint, 0))  # the bonnet's slope
    for x in (25, 103):
        for radius, colour in [(12, (8, 8, 8)), (10, TYRE), (6, (170, 170, 168)), (2, (70, 70, 70))]:
            cv2.ellipse(texture, (x, 82), (radius, int(radius * 4.5)), 0, 0, 360, (*colour, 255), -1)
    return texture


def car_cabin(rng: Generator, paint: Colour, windows: int) -> F32:
    texture = plain(rng, paint, 0.025)
    texture[..., 3] = 0
    cv2.fillConvexPoly(texture, np.array([(0, 127), (13, 14), (24, 0), (103, 0), (114, 14), (127, 127)]), (*paint, 255))
    glass = np.zeros((128, 128), np.uint8)
    cv2.fillConvexPoly(glass, np.array([(9, 112), (19, 22), (108, 22), (118, 112)]), 1)
    glass[:, 62:66] *= windows == 1
    reflection = np.array(GLASS) * (np.linspace(1.7, 0.5, 128)[:, None, None] + 0.15 * noise(rng, 128, 4))
    texture[glass > 0, :3] = reflection[glass > 0]
    return texture


def rip_map(texture: F32) -> U8:
    """Copies halved again and again along each axis separately, so that a slanted surface does not shimmer.

    The copy that is n texels wide starts at column 2 * (size - n), and likewise for rows.
    """
    size = len(texture)
    levels = [size >> level for level in range(size.bit_length())]
    full = np.clip(texture, 0, 255).astype(np.uint8)
    strip = np.hstack([cv2.resize(full, (n, size), interpolation=cv2.INTER_AREA) for n in [*levels, 1]])
    sheet = np.vstack([cv2.resize(strip, (2 * size, n), interpolation=cv2.INTER_AREA) for n in [*levels, 1]])
    return sheet.reshape(-1, 4).astype(np.uint8)
