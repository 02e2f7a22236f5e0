"""A scan as points and as a grid, in the level frame. Only ground that was seen clear is ever called so."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skyground.arrays import F32, I64
from skyground.models.classes import GROUND, SKY, UNKNOWN
from skyground.stream.geometry.calibration import Camera
from skyground.stream.geometry.scan import Scan
from skyground.stream.result import Result

CELL = 0.1  # metres
CELLS = 200  # each way: ahead of the camera's foot, and across with the foot in the middle
UNSEEN, FREE, OCCUPIED = -1, 0, 100

_MOST_BLIND = 0.25  # of the middle half of the bearings; a robot would drive round a wall, and on, blind
_TALLEST = 2.0  # metres; higher pixels are likely to belong to something behind the obstacle
_STEPS_A_METRE = 256  # the cloud is rounded, so that a recording compresses it


def bearing_step(scan: Scan) -> float:
    return float(np.ptp(scan.bearings)) / max(len(scan.bearings) - 1, 1)


def obstacles(scan: Scan) -> F32 | None:
    """Nx3: what a costmap, which takes all else for free, must mark. There are none to trust while it is blind ahead.

    That is the blocked bearings, and a wall at `range_min` across the unseen of the middle half. Outside that half,
    a bearing may be unseen only because it leaves the picture.
    """
    quarter = len(scan.ranges) // 4
    middle = np.arange(quarter, len(scan.ranges) - quarter)
    blind = middle[np.isnan(scan.ranges[middle])]
    if len(blind) > _MOST_BLIND * len(middle):
        return None
    ranges = scan.ranges.copy()
    ranges[blind] = scan.range_min
    return _blocked(replace(scan, ranges=ranges))


def _blocked(scan: Scan, offsets: tuple[float, ...] = (0.0,)) -> F32:
    """Nx3: where each blocked bearing ends, at `offsets` from its middle, in steps. Too near is all along its ray."""
    ended, too_near = np.isfinite(scan.ranges), np.isneginf(scan.ranges)
    ray = np.linspace(0, scan.range_min, int(min(scan.range_min / CELL, CELLS)) + 2)[1:]
    metres = np.r_[scan.ranges[ended], np.tile(ray, too_near.sum())][:, None]
    middles = np.r_[scan.bearings[ended], scan.bearings[too_near].repeat(len(ray))]
    bearings = middles[:, None] + np.multiply(offsets, bearing_step(scan))
    points = np.stack([metres * np.cos(bearings), metres * np.sin(bearings), np.zeros_like(bearings)], axis=-1)
    return points.reshape(-1, 3).astype(np.float32)


def cloud(result: Result, scan: Scan, camera: Camera) -> F32:
    """HxWx3: a point for each pixel, or NaN.

    A pixel lies on the ground as far as its bearing is clear. Beyond, it stands upright at the obstacle's range,
    unless it is ground, which may be under a bumper or out of reach.
    """
    rays, bearings = _rays(camera, *result.segment_map.shape)
    labels, height = result.segment_labels[result.segment_map], camera.mounting.height_m
    bins = np.rint((bearings - scan.bearings[0]) / bearing_step(scan)).astype(np.int64)
    ranges = _padded(scan.ranges).take(bins + 1, mode="clip")
    with np.errstate(divide="ignore", invalid="ignore"):
        to_ground = height / np.abs(np.minimum(rays[..., 2], 0))
        metres = np.minimum(to_ground, np.where(np.isneginf(ranges), np.float32(scan.range_min), ranges))
        points = np.rint((rays * metres[..., None] + np.array([0, 0, height], np.float32)) * _STEPS_A_METRE)
    placed = (metres <= scan.range_max) & (points[..., 2] <= _TALLEST * _STEPS_A_METRE)
    placed &= (labels != SKY) & (labels != UNKNOWN) & ((labels != GROUND) | (to_ground <= ranges))
    points[~placed] = np.nan
    cells: Any = np.arange(labels.size).reshape(labels.shape)
    return replace(result, segment_map=cells).paint(points.reshape(-1, 3) / _STEPS_A_METRE)


def occupancy(scan: Scan) -> NDArray[np.int8]:
    """CELLSxCELLS, with columns running ahead and rows running left. A cell is free only if all of it is."""
    near, far, spans = _cells(float(scan.bearings[0]), bearing_step(scan), len(scan.bearings))
    clear = np.minimum.reduceat(np.append(_padded(scan.ranges), np.nan), spans)[::2].reshape(near.shape)
    free = (near >= scan.range_min) & (far <= np.minimum(clear, scan.range_max))
    grid = np.where(free, FREE, UNSEEN).astype(np.int8)
    cells = np.floor(_blocked(scan, (-0.4, 0.0, 0.4))[:, :2] / CELL).astype(np.int64) + np.array([0, CELLS // 2])
    columns, rows = cells[((cells >= 0) & (cells < CELLS)).all(axis=1)].T
    grid[rows, columns] = OCCUPIED
    return grid


def _padded(ranges: F32) -> F32:
    """With an unseen bearing at each end, which stands for all that are out of view."""
    return np.pad(ranges, 1, constant_values=np.nan)


@lru_cache(maxsize=8)
def _rays(camera: Camera, rows: int, columns: int) -> tuple[F32, F32]:
    """For each cell of the segment map, its ray as far as one metre along the ground, and that ray's bearing."""
    pixels = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))).astype(np.float64)
    rays = Camera(camera.lens.resized(columns, rows), camera.mounting).rays(pixels).astype(np.float32)
    level = np.maximum(np.hypot(rays[..., :1], rays[..., 1:2]), 1e-6)
    return np.asarray(rays / level, np.float32), np.nan_to_num(np.arctan2(rays[..., 1], rays[..., 0]))


def _corners() -> NDArray[np.float64]:
    """4xCELLSxCELLSx2 metres."""
    corners = np.dstack(np.meshgrid(np.arange(CELLS + 1), np.arange(CELLS + 1) - CELLS // 2)) * CELL
    return np.stack([corners[:-1, :-1], corners[:-1, 1:], corners[1:, :-1], corners[1:, 1:]])


@lru_cache(maxsize=8)
def _cells(first: float, step: float, count: int) -> tuple[F32, F32, I64]:
    """Each grid cell's least and greatest range, and the start and end of the padded bearings that cross it."""
    ahead, left = np.moveaxis(_corners(), -1, 0)
    metres, bins = np.hypot(ahead, left), np.rint((np.arctan2(left, ahead) - first) / step).clip(-1, count) + 1
    spans = np.dstack([bins.min(axis=0), bins.max(axis=0) + 1]).ravel().astype(np.int64)
    return metres.min(axis=0).astype(np.float32), metres.max(axis=0).astype(np.float32), spans
