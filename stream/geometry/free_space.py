"""From labelled segments to the range of the first obstacle on each bearing, over flat ground."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skyground.arrays import F64, I32, U8, Bool, Records
from skyground.kernels.geometry import ranging
from skyground.kernels.geometry.ranging import THING
from skyground.stream.geometry.rays import BEARING_STEP, RAYS_A_BEARING, Rays
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing

_FARTHEST = 50.0  # metres
_LEAST_ANGLE = math.radians(1.5)  # any nearer the horizon, the pitch's error is much of the range
_MARGIN = 0.98  # of every range: too far is the dangerous error, and bumpers overhang what touches the ground
_DIM = 40  # the mean Lab lightness of a picture by night is under this
_RISE, _RISE_RAYS = math.radians(3), 12  # so much ground so far above the horizon belies the calibration
# Metres between two feet, and under the body that joins them.
_WHEELS, _LEGS = (3.0, 0.45), (0.9, 0.9)
_OVERHANG, _OVERHANG_CLEARANCE = 0.6, 0.25  # metres that a body reaches beyond a foot, and under it


class Sight(NamedTuple):
    """A scan, with what else the map needs to know of each bearing."""

    scan: Scan
    starts: F64  # metres to the first ground in the picture, or inf
    dark: Bool  # its range is that of something unknown
    things: F64  # metres to the nearest thing on it, or inf
    moving: Bool  # what ends it moves
    pitch: float
    rises: bool  # there is ground well above the horizon


def look(
    rays: Rays,
    pitch: float,
    segment_map: I32,
    roles: U8,
    lab: U8,
    things: Sequence[Thing],
    fixes: Records,
    vehicles: Bool,
) -> Sight:
    """From a camera that looks `pitch` radians further down than its calibration says.

    `fixes` are the things', and `vehicles` marks the segments of that kind.
    """
    segments, pace, height = segment_map.ravel().view(np.uint32), BEARING_STEP / RAYS_A_BEARING, rays.height_m
    dim = bool(lab[::8, ::8, 0].mean() < _DIM)
    ends, lowest, found = ranging.cast_rays(
        rays.pixels, rays.spans, rays.angles, pitch * rays.cosines, segments, roles, lab.reshape(-1, 3), dim
    )
    joined, footed, bodies = found[1], ends == THING, found[2]
    # Two cars side by side are no pair of legs, whatever shows between them.
    for feet, (span, clearance) in (footed, _WHEELS), (footed & ~vehicles[lowest], _LEGS):
        joined = ranging.close_gaps(joined, feet, bodies, pace, span / height, clearance / height)
    joined = ranging.carry_overhangs(joined, footed, bodies, pace, _OVERHANG / height, _OVERHANG_CLEARANCE / height)
    least = max(_MARGIN * height / _FARTHEST, math.tan(max(_LEAST_ANGLE, 4 * rays.pace)))
    ranges, near, far = ranging.to_ranges(ends, found, joined, least, _MARGIN * height, RAYS_A_BEARING)
    near = min(near / _MARGIN, far)  # for this one, too near is the dangerous error

    # Legs are easily taken for the ground behind them, and by night so is all of a car below its lamps.
    flags = np.array([(thing.kind == "person" or dim, thing.is_moving) for thing in things], np.bool_).reshape(-1, 2)
    nearest, moving = ranging.add_things(ranges, float(rays.bearings[0]), BEARING_STEP, fixes, flags, _MARGIN, far)
    starts, dark = ranging.starts_and_darkness(ends, found[0], ranges, nearest, height)
    scan = Scan(rays.bearings, ranges, float(np.float32(near)), float(np.float32(far)))
    rises = int(np.count_nonzero((found[0] > 0) & (found[1] < -_RISE))) >= _RISE_RAYS
    return Sight(scan, starts, dark, nearest, moving, pitch, rises)
