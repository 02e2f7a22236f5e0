"""From labelled segments to the range of the first obstacle on each bearing, over flat ground."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skyground.arrays import F64, I32, U8, Bool
from skyground.kernels.geometry import ranging
from skyground.kernels.geometry.ranging import CLEAR, THING, UNKNOWN
from skyground.stream.geometry.placing import Fix
from skyground.stream.geometry.rays import BEARING_STEP, RAYS_A_BEARING, Rays
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing

_FARTHEST = 50.0  # metres
_LEAST_ANGLE = math.radians(1.5)  # any nearer the horizon, the pitch's error is much of the range
_MARGIN = 0.98  # of every range: too far is the dangerous error, and bumpers overhang what touches the ground
_SAME_THING = 1.15  # the most by which a bearing's range may exceed that of the thing on it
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
    height: float,
    pitch: float,
    segment_map: I32,
    roles: U8,
    lab: U8,
    things: Iterable[tuple[Thing, Fix]],
    vehicles: Bool,
) -> Sight:
    """From a camera `height` metres up, that looks `pitch` radians further down than its calibration says.

    `vehicles` marks the segments of that kind.
    """
    segments, pace = segment_map.ravel().view(np.uint32), BEARING_STEP / RAYS_A_BEARING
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

    nearest, moving = np.full(len(ranges), np.inf), np.zeros(len(ranges), np.bool_)
    for thing, fix in things:
        first, last = ((side - float(rays.bearings[0])) / BEARING_STEP for side in fix.span)
        on, metres = np.s_[max(round(first), 0) : max(round(last) + 1, 0)], _MARGIN * fix.metres
        nearest[on] = np.minimum(nearest[on], metres)
        # Legs are easily taken for the ground behind them, and by night so is all of a car below its lamps.
        if (thing.kind == "person" or dim) and metres < far:
            ranges[on][ranges[on] > _SAME_THING * metres] = metres
        if thing.is_moving:
            moving[on] |= np.isneginf(ranges[on]) | (ranges[on] > metres / 2)

    nearness = np.fmax(found[0].reshape(-1, RAYS_A_BEARING).min(axis=1), 1e-9)
    dark = ((ends == UNKNOWN) | (ends == CLEAR)).reshape(-1, RAYS_A_BEARING).all(axis=1) & (ranges < 0.7 * nearest)
    scan = Scan(rays.bearings, ranges, float(np.float32(near)), float(np.float32(far)))
    rises = np.sum((found[0] > 0) & (found[1] < -_RISE)) >= _RISE_RAYS
    return Sight(scan, height / nearness, dark, nearest, moving, pitch, rises)
