"""Places for the things that are too near to have a position, so that no map leaves them out."""

import math
from dataclasses import replace

import numpy as np

from skyground.stream.geometry.thing import Thing
from skyground.stream.result import BODY_ID, Result

_WIDEST = 1.3  # radians; the tangent of a fisheye's widest bearing would swamp the rest


def placed_things(result: Result) -> tuple[Thing, ...]:
    """One whose foot the picture's lower edge or the vehicle's body hides is put at `range_min`. It may be nearer."""
    if not (scan := result.scan):
        return result.things
    # Along a pinhole's lower edge, the tangent of the bearing is linear.
    edges = np.tan(scan.bearings[[-1, 0]].clip(-_WIDEST, _WIDEST))

    def placed(thing: Thing) -> Thing:
        bearing = math.atan(np.interp((thing.box[0] + thing.box[2]) / 2, (0, result.width), edges))
        return replace(thing, position=(scan.range_min * math.cos(bearing), scan.range_min * math.sin(bearing)))

    return tuple(placed(thing) if not thing.position and _is_cut(thing, result) else thing for thing in result.things)


def _is_cut(thing: Thing, result: Result) -> bool:
    left, _, right, bottom = thing.box
    rows, columns = result.segment_map.shape
    row = math.ceil(bottom * rows / result.height)
    under = result.segment_map[row : row + 1, left * columns // result.width : right * columns // result.width]
    return row >= rows or bool((result.segment_ids[under] == BODY_ID).any())
