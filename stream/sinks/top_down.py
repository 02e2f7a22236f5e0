"""A map from above of a scan and its things. The camera's foot is at the bottom middle, and ahead is up."""

import math
from collections.abc import Iterable
from typing import Protocol

import cv2
import numpy as np

from skyground.arrays import F32, F64, I32, U8
from skyground.stream.geometry.scan import Scan

# BGR, apart in lightness as well as hue.
UNSEEN, FREE, OBSTACLE = (26, 22, 20), (24, 72, 100), (255, 255, 255)
STANDING, MOVING, _RING = (243, 200, 116), (130, 110, 255), (160, 160, 160)

_REACH = 25.0  # metres
_RING_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)
_SHIFT = 4  # bits of a pixel


class Placed(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def kind(self) -> str: ...
    @property
    def moving(self) -> float: ...
    @property
    def position(self) -> tuple[float, float] | None: ...


def draw_top_down(scan: Scan, things: Iterable[Placed], size: tuple[int, int], reach: float = _REACH) -> U8:
    """BGR of `size`, width by height, that shows `reach` metres ahead. Only ground that was seen clear is filled."""
    width, height = size
    picture = np.full((height, width, 3), UNSEEN, np.uint8)
    foot = np.array([(width - 1) / 2, 0.96 * (height - 1)])
    scale = max(foot[1], 1) / reach

    def place(bearings: F32 | F64, metres: F32 | F64) -> I32:
        offsets = np.stack([np.sin(bearings) * metres, np.cos(bearings) * metres], axis=-1).astype(np.float64)
        return np.asarray(np.rint((foot - scale * offsets) * 2**_SHIFT), np.int32)

    far = min(scan.range_max, reach + width / scale)
    near = min(scan.range_min, far)
    ends = np.nan_to_num(scan.ranges, nan=near).clip(near, far)
    half_step = np.ptp(scan.bearings) / max(len(scan.bearings) - 1, 1) / 2
    edges = scan.bearings[:, None] + np.array([-half_step, half_step])
    outer, inner = place(edges, ends[:, None]), place(edges, np.array(near))
    seen = np.flatnonzero(ends > near)
    for fan in np.split(seen, np.flatnonzero(np.diff(seen) > 1) + 1) if len(seen) else []:
        outline = np.vstack([outer[fan].reshape(-1, 2), inner[fan].reshape(-1, 2)[::-1]])
        cv2.fillPoly(picture, [outline], FREE, shift=_SHIFT)

    step = next((step for step in _RING_STEPS if reach / step <= 5), reach / 5)
    for metres in np.arange(step, reach, step).tolist():
        cv2.circle(picture, (round(foot[0]), round(foot[1])), round(metres * scale), _RING, 1, cv2.LINE_AA)
        _write(picture, f"{metres:g} m", foot[0] + 3, foot[1] - metres * scale - 3, _RING)
    cv2.polylines(picture, list(outer[scan.ranges <= far]), False, OBSTACLE, 2, shift=_SHIFT)
    cv2.drawMarker(picture, (round(foot[0]), round(foot[1])), OBSTACLE, cv2.MARKER_TRIANGLE_UP, 7)

    for thing in things:
        if thing.position is not None and math.hypot(*thing.position) <= reach + width / scale:
            x, y = foot - scale * np.array(thing.position[::-1])
            colour = MOVING if thing.moving > 0.5 else STANDING
            cv2.circle(picture, (round(x), round(y)), 4, colour, cv2.FILLED, cv2.LINE_AA)
            _write(picture, f"{thing.kind} {thing.id}", x + 6, y + 4, colour)
    return picture


def _write(picture: U8, text: str, x: float, y: float, colour: tuple[int, int, int]) -> None:
    cv2.putText(picture, text, (round(x), round(y)), cv2.FONT_HERSHEY_SIMPLEX, 0.35, colour, 1, cv2.LINE_AA)
