"""Where each thing is, from its box: by where it meets the ground, and by how tall its kind usually is."""

import math

import numpy as np

from skyground.arrays import F64, I32, U8, Records
from skyground.kernels.geometry.ranging import BODY, CLEAR
from skyground.kernels.jit import kernel

# One frame's measurement of one thing. `metres` is inf where neither way gives a range, and `error` is its standard
# error. `right` and `left` are the bearings of its sides, `width` and `height` are over the range, and it is `whole` if
# the picture's edge cuts neither side.
FIX = np.dtype([(name, float) for name in ("bearing", "metres", "error", "right", "left", "width", "height", "whole")])

_PITCH_ERROR = math.radians(0.4)
_SIZE_ERROR, _AGREEMENT = 0.12, 0.3  # of a range by height; and the most by which the two may differ and both count
_CUT_SHARE = 0.85  # of the most that the range of a thing with no foot in view can be
_UNDER = np.linspace(0.1, 0.9, 7)  # where along a box's foot to look for ground


@kernel
def _sight_line(rays: F64, x: float, y: float, pitch: float) -> tuple[float, float]:
    """A point's bearing, and its drop: metres down for each metre away."""
    column, row = min(int(x), rays.shape[1] - 2), min(int(y), len(rays) - 2)
    ahead = left = up = 0.0
    for i, j in (row, column), (row, column + 1), (row + 1, column), (row + 1, column + 1):
        share = (1 - abs(y - i)) * (1 - abs(x - j))
        ahead, left, up = ahead + share * rays[i, j, 0], left + share * rays[i, j, 1], up + share * rays[i, j, 2]
    bearing = math.atan2(left, ahead)
    return bearing, math.tan(min(max(pitch * math.cos(bearing) - math.atan2(up, math.hypot(ahead, left)), -1.5), 1.5))


@kernel
def place(rays: F64, camera_m: float, pitch: float, things: F64, segments: I32, roles: U8, edge: float) -> Records:
    """A FIX for each of the `things`.

    rays:   (H+1)x(W+1)x3, through the corners of the pixels of `segments`
    things: Nx9, a box in those pixels; then, in metres, its kind's usual and greatest height, the same of its width,
            and how far it overhangs its feet
    A box within `edge` of the picture's border, as a share, is cut by it.
    """
    (rows, columns), fixes = segments.shape, np.empty(len(things), FIX)
    for index, (left, top, right, bottom, usual_height, tallest, usual_width, widest, overhang) in enumerate(things):
        fix = fixes[index]
        fix["bearing"], foot = _sight_line(rays, (left + right) / 2, bottom, pitch)
        fix["right"] = _sight_line(rays, right, bottom, pitch)[0]
        fix["left"] = _sight_line(rays, left, bottom, pitch)[0]
        fix["height"] = height = max(foot - _sight_line(rays, (left + right) / 2, top, pitch)[1], 1e-3)
        fix["width"] = width = max(fix["left"] - fix["right"], 1e-3)
        fix["whole"] = min(left, columns - right) >= edge * columns
        below, body, clear = segments[int(min(bottom + 1 + edge * rows, rows - 1))], 0, 0
        for share in _UNDER:
            role = roles[below[int(min(left + share * (right - left), columns - 1))]]
            body, clear = body + (role == BODY), clear + (role == CLEAR)

        by_foot = camera_m / foot if foot > 2 * _PITCH_ERROR else math.inf
        by_size, stands = usual_height / height, clear >= 2
        foot_error = by_foot * math.hypot(0.03, _PITCH_ERROR * by_foot / camera_m)
        if rows - bottom < edge * rows or 2 * body > len(_UNDER):  # each of these is then only the most that it can be
            metres = _CUT_SHARE * min(by_foot, by_size, usual_width / width)
            error = 0.2 * metres
        elif abs(by_size / by_foot - 1) < _AGREEMENT:
            share = foot_error**2 / (foot_error**2 + (_SIZE_ERROR * by_size) ** 2)
            metres, error = by_foot + share * (by_size - by_foot), share**0.5 * _SIZE_ERROR * by_size
        else:
            metres, error = by_foot, foot_error * (1 if stands else 3)
        hidden = not stands or by_foot * height > tallest  # or mislabelled, since it would be a giant
        most = min(by_size, widest / width)
        if hidden and most < metres:
            metres, error = most, 2 * _SIZE_ERROR * most
        known = math.isfinite(metres + width + height + fix["bearing"] + fix["right"] + fix["left"])
        fix["metres"], fix["error"] = max(metres - overhang, metres / 2) if known else math.inf, error
    return fixes
