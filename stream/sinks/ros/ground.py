"""The map and the scan as points, in the level frame. Only ground that was seen clear is ever called so."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from skyground.arrays import F32
from skyground.models.classes import GROUND, SKY, UNKNOWN
from skyground.stream.geometry.calibration import Camera
from skyground.stream.geometry.local_map import AHEAD, LocalMap
from skyground.stream.geometry.obstacles import blocked_cells
from skyground.stream.geometry.scan import Scan
from skyground.stream.result import Result
from skyground.stream.transport.health import middle_half

_MARK_HEIGHT = 0.3  # metres; by default Nav2's collision monitor keeps points from 0.05 to 0.5
_TALLEST = 2.0  # metres; higher pixels are likely to belong to something behind the obstacle
_STEPS_A_METRE = 256  # the cloud is rounded, so that a recording compresses it


def bearing_step(scan: Scan) -> float:
    return float(np.ptp(scan.bearings)) / max(len(scan.bearings) - 1, 1)


def obstacles(local_map: LocalMap, scan: Scan) -> F32:
    """Nx3: what a costmap, which takes all else for free, must mark.

    That is the map's blocked cells, and the start of what the camera faces and cannot see.
    """
    ended = scan.ranges < np.inf
    ended[middle_half(scan)] |= np.isnan(scan.ranges[middle_half(scan)])
    bearings = scan.bearings[ended]
    metres = np.nan_to_num(scan.ranges[ended], nan=scan.range_min, neginf=scan.range_min)
    ends = np.column_stack([metres * np.cos(bearings), metres * np.sin(bearings)])
    unseen = (local_map.at(*ends.T) < 0) & (metres < AHEAD)
    points = np.vstack([blocked_cells(local_map), ends[unseen]])
    return np.column_stack([points, np.full(len(points), _MARK_HEIGHT)]).astype(np.float32)


def cloud(result: Result, scan: Scan, camera: Camera) -> F32:
    """HxWx3: a point for each pixel, or NaN.

    A pixel lies on the ground as far as its bearing is clear. Beyond, it stands upright at the obstacle's range,
    unless it is ground, which may be under a bumper or out of reach.
    """
    rays, bearings = _rays(camera, *result.segment_map.shape)
    labels, height = result.segment_labels[result.segment_map], camera.mounting.height_m
    bins = np.rint((bearings - scan.bearings[0]) / bearing_step(scan)).astype(np.int64)
    ranges = np.pad(scan.ranges, 1, constant_values=np.nan).take(bins + 1, mode="clip")  # NaN out of view
    with np.errstate(divide="ignore", invalid="ignore"):
        to_ground = height / np.abs(np.minimum(rays[..., 2], 0))
        metres = np.minimum(to_ground, np.where(np.isneginf(ranges), np.float32(scan.range_min), ranges))
        points = np.rint((rays * metres[..., None] + np.array([0, 0, height], np.float32)) * _STEPS_A_METRE)
    placed = (metres <= scan.range_max) & (points[..., 2] <= _TALLEST * _STEPS_A_METRE)
    placed &= (labels != SKY) & (labels != UNKNOWN) & ((labels != GROUND) | (to_ground <= ranges))
    points[~placed] = np.nan
    cells: Any = np.arange(labels.size).reshape(labels.shape)
    return replace(result, segment_map=cells).paint(points.reshape(-1, 3) / _STEPS_A_METRE)


@lru_cache(maxsize=8)
def _rays(camera: Camera, rows: int, columns: int) -> tuple[F32, F32]:
    """For each cell of the segment map, its ray as far as one metre along the ground, and that ray's bearing."""
    pixels = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))).astype(np.float64)
    rays = Camera(camera.lens.resized(columns, rows), camera.mounting).rays(pixels).astype(np.float32)
    level = np.maximum(np.hypot(rays[..., :1], rays[..., 1:2]), 1e-6)
    return np.asarray(rays / level, np.float32), np.nan_to_num(np.arctan2(rays[..., 1], rays[..., 0]))
