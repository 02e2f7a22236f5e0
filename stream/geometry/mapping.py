"""Fuses each frame's scan into a map that keeps what has left the view."""

import math

import numpy as np

from skyground.arrays import F64, I32, U8
from skyground.kernels.geometry import occupancy
from skyground.kernels.geometry.occupancy import MOVER, OBSTACLE, UNSEEN
from skyground.stream.geometry.free_space import Sight
from skyground.stream.geometry.local_map import AHEAD, ASIDE, BEHIND, CELL, SHAPE, Ego, LocalMap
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
        left, ahead = (np.indices(SHAPE) + 0.5) * CELL - np.array([ASIDE, BEHIND])[:, None, None]
        bearings = np.rint((np.arctan2(left, ahead) - rays.bearings[0]) / BEARING_STEP)
        places = bearings * _RANGES + np.hypot(ahead, left) // CELL
        places = np.where((bearings >= 0) & (bearings < len(rays.bearings)), places, -1)
        self._hidden = int((places >= 0).any(axis=0).argmax())  # columns behind that no bearing reaches
        self._places = np.ascontiguousarray(places[:, self._hidden :], np.int32)
        self._grid, self._expiries = np.full((_SIDE, _SIDE), UNSEEN, np.uint8), np.zeros((_SIDE, _SIDE), np.float32)
        self._centre: F64 | None = None  # in cells, in the frame of the poses
        self._now = 0.0

    def advance(self, sight: Sight, segment_map: I32, values: U8, ego: Ego | None, seconds: float) -> LocalMap:
        """`values` say what a cell under each segment is. With no `ego`, the map holds this frame alone."""
        pose, behind, rays = self._move(ego, seconds), round(BEHIND / CELL), self._rays
        memory = self._grid, self._expiries, self._now
        ranges, starts, scan = sight.scan.ranges / np.float64(CELL), sight.starts / CELL, sight.scan
        hits = np.where(np.isfinite(ranges) & ~sight.dark, np.where(sight.moving, MOVER, OBSTACLE), UNSEEN)
        ends = np.nan_to_num(ranges, nan=0, posinf=scan.range_max / CELL, neginf=0)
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
        self._centre = None

    def _move(self, ego: Ego | None, seconds: float) -> occupancy.Pose:
        x, y, yaw = ego.pose if ego else (0, 0, 0)
        place, self._now = np.array([x, y]) / CELL, self._now + seconds
        if ego is None or self._centre is None or abs(place - self._centre).max() >= _SIDE:
            self._grid[:], self._centre, self._now = UNSEEN, place.round(), 0.0
        elif abs(place - self._centre).max() > _SLACK or self._now > _LONGEST_SECONDS:
            columns, rows = (place.round() - self._centre).astype(int).tolist()
            new, old = (
                tuple(slice(max(way * n, 0), _SIDE + min(way * n, 0)) for n in (rows, columns)) for way in (-1, 1)
            )
            grid = np.full_like(self._grid, UNSEEN)
            grid[new], self._expiries[new] = self._grid[old], self._expiries[old] - self._now
            self._grid, self._centre, self._now = grid, place.round(), 0.0
        column, row = (place - self._centre + _SIDE / 2).tolist()
        if ego is None:
            self.forget()
        return column, row, math.cos(yaw), math.sin(yaw)
