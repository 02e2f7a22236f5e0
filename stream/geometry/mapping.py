"""Fuses each frame's scan into a map that keeps what has left the view."""

import cmath
import math

import numpy as np

from skyground.arrays import I32, U8
from skyground.kernels.geometry import occupancy
from skyground.kernels.geometry.cells import OBSTACLE, UNSEEN
from skyground.kernels.geometry.occupancy import MOVER
from skyground.stream.geometry.free_space import Sight
from skyground.stream.geometry.local_map import AHEAD, ASIDE, BEHIND, CELL, SHAPE, Ego, LocalMap, cell_centres
from skyground.stream.geometry.rays import BEARING_STEP, RAYS_A_BEARING, Rays

_RANGES = math.ceil(math.hypot(AHEAD, ASIDE) / CELL)  # cells to the map's farthest corner
_SLACK = 40  # cells that the camera moves before the grid is centred on it again
_SIDE = 2 * (_RANGES + _SLACK + 2)
_LONGEST_SECONDS = 600  # between two centrings, which also keep float32 times small
_NEAREST_SHARE = 0.6  # of its estimated range, that a thing whose foot is out of view may really have


class Mapper:
    def __init__(self, rays: Rays, height_m: float) -> None:
        self._rays = rays
        self._pixels = np.ascontiguousarray(rays.pixels[::RAYS_A_BEARING])
        self._angles = np.arctan2(height_m, (np.arange(_RANGES) + 0.5) * CELL)
        ahead, left = cell_centres(*np.indices(SHAPE))
        bearings = np.rint((np.arctan2(left, ahead) - rays.bearings[0]) / BEARING_STEP)
        places = bearings * _RANGES + np.hypot(ahead, left) // CELL
        places = np.where((bearings >= 0) & (bearings < len(rays.bearings)), places, -1)
        self._hidden = int((places >= 0).any(axis=0).argmax())  # columns behind that no bearing reaches
        self._places = np.ascontiguousarray(places[:, self._hidden :], np.int32)
        self._grid, self._expiries = np.full((_SIDE, _SIDE), UNSEEN, np.uint8), np.zeros((_SIDE, _SIDE), np.float32)
        self._place, self._yaw, self._now = 0j, 0.0, 0.0  # in cells from the grid's centre; radians; seconds
        self._last: Ego | None = None

    def advance(self, sight: Sight, segment_map: I32, values: U8, ego: Ego | None, seconds: float) -> LocalMap:
        """`values` say what a cell under each segment is. With no `ego`, the map holds this frame alone."""
        pose, behind, rays = self._move(ego, seconds), round(BEHIND / CELL), self._rays
        memory = self._grid, self._expiries, self._now
        ranges, starts, scan = sight.scan.ranges / np.float64(CELL), sight.starts / CELL, sight.scan
        hits = np.where(np.isfinite(ranges) & ~sight.dark, np.where(sight.moving, MOVER, OBSTACLE), UNSEEN)
        ends = np.where(ranges == np.inf, scan.range_max / CELL, np.fmax(ranges, 0))
        doubts = np.where(np.isposinf(ranges), np.inf, np.maximum(ends, starts))
        if (cut := np.isneginf(ranges)).any():
            # What the picture's edge cuts was usually seen a moment ago. If not, it may be anywhere nearer.
            known = occupancy.remembered(*memory, pose, rays.bearings, np.where(cut, starts + 0.5 / CELL, 0))
            new, placed = cut & (sight.moving | ~known), np.minimum(sight.things / CELL, starts)
            hits[new], ends[new] = MOVER, placed[new]
            doubts[new] = np.where(np.isfinite(sight.things), _NEAREST_SHARE * placed, 0)[new]
        steps = np.rint((rays.angles[0] - self._angles + sight.pitch) / rays.pace).clip(0, len(rays.angles) - 1)
        polar = occupancy.sweep(
            starts, ends, doubts, hits.astype(np.uint8), self._pixels, steps.astype(np.int64),
            segment_map.ravel().view(np.uint32), values, BEARING_STEP,
        )  # fmt: skip
        occupancy.fuse(*memory, seconds, pose, polar, self._places, behind - self._hidden)
        return LocalMap(occupancy.around(*memory, pose, *SHAPE, behind))

    def forget(self) -> None:
        """For a frame that is not added."""
        self._last = None

    def _move(self, ego: Ego | None, seconds: float) -> occupancy.Pose:
        last, self._last, self._now = self._last, ego, self._now + seconds
        if ego and last:
            (x, y, yaw), (last_x, last_y, last_yaw) = ego.pose, last.pose
            self._place += complex(x - last_x, y - last_y) * cmath.rect(1 / CELL, self._yaw - last_yaw)
            self._yaw += yaw - last_yaw
        else:  # every cell expires, and obstacles are lost where they were
            self._expiries[:], self._now = 0, 0.0
        if abs(self._place) > _SLACK or self._now > _LONGEST_SECONDS:
            columns, rows = np.clip([self._place.real, self._place.imag], -_SIDE, _SIDE).astype(int).tolist()
            new, old = (
                tuple(slice(max(way * n, 0), _SIDE + min(way * n, 0)) for n in (rows, columns)) for way in (-1, 1)
            )
            grid = np.full_like(self._grid, UNSEEN)
            grid[new], self._expiries[new] = self._grid[old], self._expiries[old] - self._now
            self._place = complex(math.fmod(self._place.real, 1), math.fmod(self._place.imag, 1))
            self._grid, self._now = grid, 0.0
        return self._place.real + _SIDE / 2, self._place.imag + _SIDE / 2, math.cos(self._yaw), math.sin(self._yaw)
