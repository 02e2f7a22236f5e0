"""Measuring the things in a frame, given how large their kinds usually are."""

import math
from collections.abc import Sequence

import numpy as np

from skyground.arrays import I32, U8, Records
from skyground.kernels.geometry import placing
from skyground.models.boxes import EDGE
from skyground.stream.geometry.rays import Rays
from skyground.stream.geometry.thing import Thing

# Metres: the usual height and the greatest, the usual width and the greatest, and the overhang beyond the feet.
_SIZES = {"person": (1.7, 2.3, 0.6, 0.9, 0.0), "vehicle": (1.6, 4.5, 2.2, 5.0, 0.4)}
_ANY_SIZE = (math.inf,) * 4 + (0.0,)


def place(
    rays: Rays, pitch: float, things: Sequence[Thing], frame_size: tuple[int, int], segment_map: I32, roles: U8
) -> Records:
    """A `FIX` for each thing."""
    across, down = segment_map.shape[1] / frame_size[0], segment_map.shape[0] / frame_size[1]
    table = np.array([thing.box + _SIZES.get(thing.kind, _ANY_SIZE) for thing in things]).reshape(-1, 9)
    table[:, :4] *= (across, down, across, down)
    return placing.place(rays.corners, rays.height_m, pitch, table, segment_map, roles, EDGE)
