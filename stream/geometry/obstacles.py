"""Obstacles as points: Nx2 metres ahead and left of the camera's foot."""

import numpy as np

from skyground.arrays import F64
from skyground.stream.geometry.local_map import ASIDE, BEHIND, CELL, LocalMap
from skyground.stream.geometry.scan import Scan


def blocked_cells(local_map: LocalMap) -> F64:
    return np.asarray((np.argwhere(local_map.occupancy > 0)[:, ::-1] + 0.5) * CELL - (BEHIND, ASIDE))


def scan_ends(scan: Scan) -> F64:
    """A bearing that is blocked nearer than the camera sees ends at `range_min`."""
    ended = scan.ranges < np.inf
    bearings, metres = scan.bearings[ended], np.nan_to_num(scan.ranges[ended], neginf=scan.range_min)
    return np.column_stack([metres * np.cos(bearings), metres * np.sin(bearings)]).astype(np.float64)
