"""A metre grid on the ground, for a person to hold against what they know of the scene."""

import cv2
import numpy as np

from skyground.arrays import F64, U8
from skyground.stream.geometry.calibration import Camera

_LINE, _MARKED, _HORIZON = (80, 255, 80), (0, 255, 255), (255, 160, 60)  # BGR
_MARKS = (1, 2, 3, 5, 10, 15, 20, 30)  # metres ahead
_HALF_WIDTH = 5


def draw_grid(bgr: U8, camera: Camera) -> U8:
    """Lines a metre apart, with distances ahead, and the horizon."""
    picture = bgr.copy()
    reach = max(mark for mark in _MARKS if mark <= max(20 * camera.mounting.height_m, 1))
    along, across = np.geomspace(0.02, reach, 300), np.linspace(-_HALF_WIDTH, _HALF_WIDTH, 301)
    for left in range(-_HALF_WIDTH, _HALF_WIDTH + 1):
        _draw(picture, camera, np.stack([along, np.full_like(along, left)], axis=1), _LINE)
    for ahead in sorted({*range(1, reach // 2), *(mark for mark in _MARKS if mark <= reach)}):
        colour = _MARKED if ahead in _MARKS else _LINE
        _draw(picture, camera, np.stack([np.full_like(across, ahead), across], axis=1), colour)
    around = np.linspace(-np.pi / 2, np.pi / 2, 361)
    _draw(picture, camera, 1e6 * np.stack([np.cos(around), np.sin(around)], axis=1), _HORIZON)
    for mark in _MARKS[: _MARKS.index(reach) + 1]:
        x, y = camera.pixels(np.array([mark, 0.0]))
        if 0 <= y < len(picture) and 0 <= x < picture.shape[1]:
            for colour, weight in (((0, 0, 0), 3), (_MARKED, 1)):
                place = round(x) + 4, round(y) - 2
                cv2.putText(picture, f"{mark} m", place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, weight, cv2.LINE_AA)
    return picture


def _draw(picture: U8, camera: Camera, ground: F64, colour: tuple[int, int, int]) -> None:
    pixels = camera.pixels(ground)
    pieces = np.stack([pixels[:-1], pixels[1:]], axis=1)
    pieces = pieces[(np.abs(pieces) < 4 * max(picture.shape)).all(axis=(1, 2))]
    cv2.polylines(picture, list(np.rint(16 * pieces).astype(np.int32)), False, colour, 1, cv2.LINE_AA, shift=4)
