"""A result's map and things from above. Ahead is up."""

import math

import cv2
import numpy as np

from skyground.arrays import U8
from skyground.kernels.geometry import cells
from skyground.stream.geometry.local_map import AHEAD, ASIDE, BEHIND, CELL, SHAPE, LocalMap, cell_centres
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.result import Result
from skyground.stream.sinks.lettering import Colour, draw_text, text_size

# BGR, apart in lightness as well as hue.
UNSEEN, FREE, OBSTACLE = (26, 22, 20), (24, 92, 130), (90, 70, 255)
STANDING, MOVING, _RING = (255, 255, 255), (60, 235, 255), (110, 110, 110)
_FIGURES = (190, 190, 190)

_AHEAD_SHARE = 0.8  # of the picture's height
_RING_STEPS = (0.2, 0.5, 1, 2, 5, 10)
_ARROW_SECONDS = 0.5


def thing_colour(thing: Thing) -> Colour:
    return MOVING if thing.is_moving else STANDING


def draw_top_down(result: Result, size: tuple[int, int]) -> U8:
    """BGR of `size`, width by height. Only ground that is known to be clear is filled."""
    width, height = size
    if not result.scan:
        return np.full((height, width, 3), UNSEEN, np.uint8)
    reach = min(max(1.1 * result.scan.range_max, 1), AHEAD)
    text = max(9, round(0.55 * height**0.58))  # pixels
    dot = max(2, round(text / 3.5))
    foot, scale = np.array([width / 2, _AHEAD_SHARE * height]), _AHEAD_SHARE * height / reach

    occupancy, cell = (result.map or _map_of(result.scan)).occupancy, scale * CELL
    corner = foot + scale * np.array([ASIDE, BEHIND]) - (cell + 1) / 2  # the pixel of the first cell's middle
    to_picture = np.c_[[[0, -cell], [-cell, 0]], corner]
    # Blocked cells are widened to a pixel, so that a small picture loses none.
    cells = cv2.dilate((occupancy + 1).view(np.uint8), np.ones((math.ceil(1 / cell),) * 2, np.uint8))
    levels = np.asarray(cv2.warpAffine(cells, to_picture, size, flags=cv2.INTER_NEAREST), np.uint8)
    picture: U8 = np.array([UNSEEN, FREE, OBSTACLE], np.uint8).take(levels, axis=0, mode="clip")

    step = next(step for step in _RING_STEPS if reach / step <= max(2, min(height / text / 3, 5)))
    for metres in np.arange(step, reach, step).tolist():
        figure, radius = f"{metres:g} m", metres * scale
        cv2.circle(picture, (round(foot[0]), round(foot[1])), round(radius), _RING, 1, cv2.LINE_AA)
        x = max(foot[0] - radius, 0) + text / 3  # at the ring's left end, clear of what lies ahead
        y = foot[1] - math.sqrt(max(radius**2 - (foot[0] - x) ** 2, 0)) if radius > foot[0] else foot[1]
        draw_text(picture, figure, x, y - text_size(figure, text)[1], text, _FIGURES)
    camera = np.rint(foot + dot * np.array([(0, -1.6), (-1.2, 1), (1.2, 1)])).astype(np.int32)
    cv2.fillPoly(picture, [camera], STANDING, cv2.LINE_AA)
    speed = f"{round(result.ego.speed, 1) + 0:.1f} m/s" if result.ego else "speed unknown"
    draw_text(picture, speed, text / 3, height - 1.5 * text, text)

    named: list[tuple[float, float]] = []
    for thing in result.things:
        if thing.position and math.hypot(*thing.position) <= reach + width / scale:
            place, colour = foot - scale * np.array(thing.position[::-1]), thing_colour(thing)
            x, y = place.round().astype(int).tolist()
            cv2.circle(picture, (x, y), dot, colour, cv2.FILLED, cv2.LINE_AA)
            if thing.velocity:
                tip = place - (scale * _ARROW_SECONDS * np.array(thing.velocity[::-1])).clip(-height, height)
                cv2.arrowedLine(picture, (x, y), tip.round().astype(int).tolist(), colour, 1, cv2.LINE_AA, 0, 0.2)
            if all(abs(x - other_x) > 2 * text or abs(y - other_y) > text for other_x, other_y in named):
                named.append((x, y))
                draw_text(picture, str(thing.id), x + dot + 2, y - 0.7 * text, text, colour)
    return picture


def _map_of(scan: Scan) -> LocalMap:
    """For a result of Skyground 0.2, which has a scan alone."""
    ahead, left = cell_centres(*np.indices(SHAPE))
    metres, ranges = np.hypot(ahead, left), np.where(np.isneginf(scan.ranges), scan.range_min, scan.ranges)
    places = np.interp(np.arctan2(left, ahead), scan.bearings, np.arange(len(ranges)), left=-1, right=-1)
    ends = np.append(ranges, np.nan)[places.round().astype(int)]
    free = (scan.range_min < metres) & (metres < np.minimum(ends, scan.range_max))
    return LocalMap(np.select([abs(metres - ends) < 2 * CELL, free], [cells.OBSTACLE, 0], cells.UNSEEN).astype("u1"))
