"""What blocks the way in a result, from its map and its scan."""

import math

import numpy as np

from skyground.arrays import F64
from skyground.stream.geometry.local_map import SHAPE, LocalMap, cell_centres
from skyground.stream.result import Result

_SIDES = "ahead", "ahead left", "left", "behind left", "behind", "behind right", "right", "ahead right"


def blocked_cells(local_map: LocalMap) -> F64:
    """Nx2 metres ahead and left."""
    return np.column_stack(cell_centres(*np.divmod(np.flatnonzero(local_map.occupancy > 0), SHAPE[1])))


def nearest_obstacle(result: Result) -> tuple[float, float]:
    """Its metres and bearing; inf if none is known. With no map, one that is too near to range is at 0."""
    if not (scan := result.scan):
        return math.inf, 0.0
    ended = np.isfinite(scan.ranges) if result.map else scan.ranges < np.inf
    ahead, left = blocked_cells(result.map).T if result.map else np.empty((2, 0))
    metres = np.r_[math.inf, scan.ranges[ended].clip(min=0), np.hypot(ahead, left)]
    bearings = np.r_[0, scan.bearings[ended], np.arctan2(left, ahead)]
    return float(metres.min()), float(bearings[metres.argmin()])


def nearest_in_words(result: Result) -> str:
    metres, bearing = nearest_obstacle(result)
    if math.isinf(metres) or not result.scan:
        return "none seen" if result.scan and not np.isnan(result.scan.ranges).all() else "unknown"
    distance = f"{metres:.1f}" if metres else f"under {result.scan.range_min:.1f}"
    return f"{distance} m {_SIDES[round(bearing / math.tau * len(_SIDES))]}"
