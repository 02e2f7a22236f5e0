"""Fuses each frame's scan into a map that keeps what has left the view."""

import cmath
import math

import numpy as np

from skyground.arrays import I32, U8
from skyground.kernels.geometry import occupancy
from skyground.kernels.geometry.cells import UNSEEN
from skyground.stream.geometry.free_space import Sight
from skyground.stream.geometry.local_map import AHEAD, ASIDE, BEHIND, CELL, SHAPE, Ego, LocalMap, cell_centres
from skyground.stream.geometry.rays import BEARING_STEP, RAYS_A_BEARING, Rays

_RANGES = math.ceil(math.hypot(AHEAD, ASIDE) / CELL)  # cells to the map's farthest corner
_SLACK = 100  # cells that the camera moves before the grid is centred on it again
_SIDE = 2 * (_RANGES + _SLACK + 2)
_LATEST_MS = 8_000_000  # the grid's clock then starts again, since a cell has 23 bits for it


class Mapper:
    def __init__(self, rays: Rays) -> None:
        self._rays = rays
        self._pixels = np.ascontiguousarray(rays.pixels[::RAYS_A_BEARING])
        self._steps = (rays.angles[0] - np.arctan2(rays.height_m, (np.arange(_RANGES) + 0.5) * CELL)) / rays.pace + 0.5
        self._widest = float(abs(rays.bearings).max()) + BEARING_STEP
        ahead, left = cell_centres(*np.indices(SHAPE))
        bearings = np.rint((np.arctan2(left, ahead) - rays.bearings[0]) / BEARING_STEP)
        seen = (bearings >= 0) & (bearings < len(rays.bearings))
        places = np.where(seen, bearings, len(rays.bearings)) * _RANGES + np.hypot(ahead, left) // CELL
        self._places = places.astype(np.uint32)
        self._grid = np.full((_SIDE, _SIDE), UNSEEN, np.int32)
        self._place, self._yaw, self._now = 0j, 0.0, 0  # in cells from the grid's centre; radians; milliseconds
        self._last: Ego | None = None

    def advance(self, sight: Sight, segment_map: I32, values: U8, ego: Ego | None, seconds: float) -> LocalMap:
        """`values` say what a cell under each segment is. With no `ego`, the map holds this frame alone."""
        elapsed, behind, rays, scan = round(1000 * seconds), round(BEHIND / CELL), self._rays, sight.scan
        pose = self._move(ego, elapsed)
        memory, lengths = (self._grid, self._now), np.array([scan.ranges, sight.starts, sight.things]) / CELL
        found = occupancy.stretches(
            *memory, pose, rays.bearings, lengths, scan.range_max / CELL, sight.dark, sight.moving
        )
        steps = (self._steps + sight.pitch / rays.pace).clip(0, len(rays.angles) - 1).astype(np.uint32)
        polar = occupancy.sweep(found, self._pixels, steps, segment_map.ravel().view(np.uint32), values, BEARING_STEP)
        occupancy.fuse(*memory, elapsed, pose, polar, self._places, behind, self._widest)
        return LocalMap(occupancy.around(*memory, pose, *SHAPE, behind))

    def forget(self) -> None:
        """For a frame that is not added."""
        self._last = None

    def _move(self, ego: Ego | None, elapsed: int) -> occupancy.Pose:
        last, self._last, self._now = self._last, ego, self._now + elapsed
        if ego and last and ego.visual == last.visual:
            (x, y, yaw), (last_x, last_y, last_yaw) = ego.pose, last.pose
            self._place += complex(x - last_x, y - last_y) * cmath.rect(1 / CELL, self._yaw - last_yaw)
            self._yaw += yaw - last_yaw
        else:  # every cell expires, and obstacles are lost where they were
            self._now += occupancy.LONGEST_MS
        if self._now > _LATEST_MS:
            self._grid, self._now = np.maximum(self._grid - (self._now << 8), self._grid & 255), 0
        if abs(self._place) > _SLACK:
            columns, rows = np.clip([self._place.real, self._place.imag], -_SIDE, _SIDE).astype(int).tolist()
            new, old = (
                tuple(slice(max(way * n, 0), _SIDE + min(way * n, 0)) for n in (rows, columns)) for way in (-1, 1)
            )
            grid, self._grid = self._grid, np.full_like(self._grid, UNSEEN)
            self._grid[new] = grid[old]
            self._place = complex(math.fmod(self._place.real, 1), math.fmod(self._place.imag, 1))
        return self._place.real + _SIDE / 2, self._place.imag + _SIDE / 2, math.cos(self._yaw), math.sin(self._yaw)
