"""Where each thing is, from its box: by where it meets the ground, and by how tall its kind usually is."""

import math
from typing import NamedTuple

import numpy as np

from skyground.arrays import F64, I32, U8
from skyground.kernels.geometry.ranging import BODY, CLEAR
from skyground.models.boxes import EDGE, cut_sides
from skyground.stream.geometry.calibration import Camera


class _Size(NamedTuple):
    """Metres."""

    height: float = math.inf
    tallest: float = math.inf
    width: float = math.inf
    widest: float = math.inf
    overhang: float = 0.0  # beyond its feet


_SIZES = {"person": _Size(1.7, 2.3, 0.6, 0.9), "vehicle": _Size(1.6, 4.5, 2.2, 5.0, overhang=0.4)}
_PITCH_ERROR = math.radians(0.4)
_SIZE_ERROR, _AGREEMENT = 0.12, 0.3  # of a range by height; and the most by which the two may differ and both count
_CUT_SHARE = 0.85  # of the most that the range of a thing with no foot in view can be
_UNDER = np.linspace(0.1, 0.9, 7)  # where along a box's foot to look for ground


class Fix(NamedTuple):
    """One frame's measurement of one thing."""

    bearing: float
    metres: float
    error: float  # the standard error of `metres`
    span: tuple[float, float]  # the bearings of its right and left sides
    size: tuple[float, float]  # width and height, over the range
    whole: bool  # no side is cut by the picture's edge


def place(camera: Camera, pitch: float, boxes: F64, kinds: list[str], segment_map: I32, roles: U8) -> list[Fix | None]:
    """`boxes` are in the pixels of `camera` and `segment_map`. A thing has no fix where neither way gives a range."""
    (rows, columns), (left, top, right, bottom) = segment_map.shape, boxes.T
    middle = (left + right) / 2
    rays = camera.rays(
        np.array([[middle, bottom], [middle, top], [right, bottom], [left, bottom]]).T.swapaxes(1, 2) - 0.5
    )
    bearings = np.arctan2(rays[..., 1], rays[..., 0])
    angles = pitch * np.cos(bearings) - np.arcsin(rays[..., 2].clip(-1, 1))
    below = np.minimum(bottom + 1 + EDGE * rows, rows - 1).astype(int)
    along = np.minimum(left[:, None] + _UNDER * (right - left)[:, None], columns - 1).astype(int)
    under = roles[segment_map[below[:, None], along]]
    edges = cut_sides(boxes, (columns, rows))
    cut, whole = edges[:, 3] | ((under == BODY).mean(axis=1) > 0.5), ~(edges[:, 0] | edges[:, 2])
    stands = (under == CLEAR).sum(axis=1) >= 2
    columns_of_things = kinds, bearings.tolist(), np.tan(angles[:, :2].clip(-1.5, 1.5)).tolist(), cut, stands, whole
    return [_fix(camera.mounting.height_m, *thing) for thing in zip(*columns_of_things, strict=True)]


def _fix(
    camera_m: float, kind: str, bearings: list[float], drops: list[float], cut: bool, stands: bool, whole: bool
) -> Fix | None:
    """`drops` are of its foot and its top: metres down for each metre away."""
    usual, (bearing, _, right, left) = _SIZES.get(kind, _Size()), bearings
    width, height = max(left - right, 1e-3), max(drops[0] - drops[1], 1e-3)
    by_foot, by_size = camera_m / drops[0] if drops[0] > 2 * _PITCH_ERROR else math.inf, usual.height / height
    foot_error = by_foot * math.hypot(0.03, _PITCH_ERROR * by_foot / camera_m)
    if cut:  # each of these is then only the most that it can be
        metres = _CUT_SHARE * min(by_foot, by_size, usual.width / width)
        error = 0.2 * metres
    elif abs(by_size / by_foot - 1) < _AGREEMENT:
        share = foot_error**2 / (foot_error**2 + (_SIZE_ERROR * by_size) ** 2)
        metres, error = by_foot + share * (by_size - by_foot), share**0.5 * _SIZE_ERROR * by_size
    else:
        metres, error = by_foot, foot_error * (1 if stands else 3)
    hidden = not stands or by_foot * height > usual.tallest  # or mislabelled, since it would be a giant
    if hidden and (most := min(by_size, usual.widest / width)) < metres:
        metres, error = most, 2 * _SIZE_ERROR * most
    if not math.isfinite(metres + sum(bearings)):
        return None
    return Fix(bearing, max(metres - usual.overhang, metres / 2), error, (right, left), (width, height), bool(whole))
