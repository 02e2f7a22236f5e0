"""A map from above of a scan and its things. The camera's foot is at the bottom middle, and ahead is up."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from skyground.arrays import F32, F64, I32, U8
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.sinks.lettering import Colour, draw_text, text_size

# BGR, apart in lightness as well as hue.
UNSEEN, FREE, OBSTACLE = (26, 22, 20), (24, 92, 130), (90, 70, 255)
STANDING, MOVING, _RING = (255, 255, 255), (60, 235, 255), (110, 110, 110)
_FIGURES = (190, 190, 190)

_REACH = 25.0  # metres
_RING_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)
_SHIFT = 4  # bits of a pixel


def thing_colour(thing: Thing) -> Colour:
    return MOVING if thing.is_moving else STANDING


def draw_top_down(scan: Scan, things: Iterable[Thing], size: tuple[int, int], reach: float | None = None) -> U8:
    """BGR of `size`, width by height, that shows `reach` metres ahead, or what suits the scan.

    Only ground that was seen clear is filled.
    """
    width, height = size
    reach = reach or min(max(1.1 * scan.range_max, 1), _REACH)
    text = max(9, round(0.55 * height**0.58))  # pixels
    dot = max(2, round(text / 3.5))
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
    blocked = scan.ranges <= far
    walls = place(edges[blocked], np.nan_to_num(scan.ranges[blocked], neginf=near)[:, None])
    seen = np.flatnonzero(ends > near)
    for fan in np.split(seen, np.flatnonzero(np.diff(seen) > 1) + 1) if len(seen) else []:
        outline = np.vstack([outer[fan].reshape(-1, 2), inner[fan].reshape(-1, 2)[::-1]])
        cv2.fillPoly(picture, [outline], FREE, shift=_SHIFT)

    step = next((step for step in _RING_STEPS if reach / step <= max(3, min(height / text / 3, 5))), reach / 5)
    for metres in np.arange(step, reach, step).tolist():
        cv2.circle(picture, (round(foot[0]), round(foot[1])), round(metres * scale), _RING, 1, cv2.LINE_AA)
    cv2.polylines(picture, list(walls), False, OBSTACLE, dot, shift=_SHIFT)
    for metres in np.arange(step, reach, step).tolist():
        figure, radius = f"{metres:g} m", metres * scale
        x = max(foot[0] - radius, 0) + text / 3  # at the ring's left end, clear of what lies ahead
        y = foot[1] - math.sqrt(max(radius**2 - (foot[0] - x) ** 2, 0)) if radius > foot[0] else foot[1]
        draw_text(picture, figure, x, y - text_size(figure, text)[1], text, _FIGURES)
    camera = np.rint(foot + dot * np.array([(0, -1.6), (-1.2, 1), (1.2, 1)])).astype(np.int32)
    cv2.fillPoly(picture, [camera], STANDING, cv2.LINE_AA)

    named: list[tuple[float, float]] = []
    for thing in things:
        if thing.position is not None and math.hypot(*thing.position) <= reach + width / scale:
            x, y = foot - scale * np.array(thing.position[::-1])
            cv2.circle(picture, (round(x), round(y)), dot, thing_colour(thing), cv2.FILLED, cv2.LINE_AA)
            if all(abs(x - other_x) > 2 * text or abs(y - other_y) > text for other_x, other_y in named):
                named.append((x, y))
                draw_text(picture, str(thing.id), x + dot + 2, y - 0.7 * text, text, thing_colour(thing))
    return picture
