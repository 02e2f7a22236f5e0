"""The pixels that lie along each bearing, worked out once for a camera."""

import math

import numpy as np

from skyground.stream.geometry.calibration import Camera

BEARING_STEP = math.radians(0.5)
RAYS_A_BEARING = 2  # so that a thin pole is not stepped around
_ABOVE_HORIZON = math.radians(8)  # room for the pitch to change, and for a low camera to see a body above its legs
_STEEPEST = math.radians(85)
_WIDEST = math.radians(100)


class Rays:
    """See `kernels.geometry.ranging` for what the arrays hold. `camera` is for the working size."""

    def __init__(self, camera: Camera) -> None:
        lens, size = camera.lens, (camera.lens.width, camera.lens.height)
        rays = camera.rays(np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float64))
        self.height_m = camera.mounting.height_m
        self.corners = camera.rays(np.dstack(np.meshgrid(*(np.arange(side + 1) - 0.5 for side in size))))
        bearing, angle = np.arctan2(rays[..., 1], rays[..., 0]), -np.arcsin(rays[..., 2].clip(-1, 1))

        ground = bearing[angle > 0].clip(-_WIDEST, _WIDEST) / BEARING_STEP
        bins = np.arange(math.ceil(ground.min()), math.floor(ground.max()))
        self.bearings = ((bins + 0.5) * BEARING_STEP).astype(np.float32)
        self.bearings.flags.writeable = False  # every scan shares them
        headings = (bins[:, None] + (np.arange(RAYS_A_BEARING) + 0.5) / RAYS_A_BEARING).ravel() * BEARING_STEP
        self.cosines = np.cos(headings)

        self.pace = 1 / max(lens.fx, lens.fy)
        highest = max(np.nanmin(angle), -_ABOVE_HORIZON)
        self.angles = np.arange(min(np.nanmax(angle), _STEEPEST), highest - self.pace, -self.pace)
        level = np.cos(self.angles)
        ahead, left = np.outer(self.cosines, level), np.outer(np.sin(headings), level)
        up = np.broadcast_to(-np.sin(self.angles), ahead.shape)
        pixels = np.rint(lens.pixels(np.dstack([ahead, left, up]) @ camera.mounting.axes))
        inside = ((pixels >= 0) & (pixels < size)).all(axis=2)
        self.pixels = np.where(inside, pixels @ (1, lens.width), 0).astype(np.uint32)
        # Only a ray's first stretch in the picture counts: it cannot vouch for what lies beyond a gap.
        begun = np.maximum.accumulate(inside, axis=1)
        unbroken = inside & ~np.maximum.accumulate(begun & ~inside, axis=1)
        first = inside.argmax(axis=1)
        self.spans = np.stack([first, first + unbroken.sum(axis=1)], axis=1).astype(np.int32)
