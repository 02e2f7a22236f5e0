"""A camera's intrinsics. Rays are in its optical frame: x right, y down, z forward."""

import math
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from numpy.polynomial.polynomial import polyval
from pydantic import Field, StrictFloat, model_validator

from skyground.arrays import F64
from skyground.configs.loading import Section, validate
from skyground.errors import SettingsError
from skyground.stream.result import Transform

DistortionModel = Literal["plumb_bob", "rational_polynomial", "equidistant", "fisheye"]
Side = Annotated[int, Field(ge=16, le=32_768)]

_FISHEYE = ("equidistant", "fisheye")
_SHAPE_TOLERANCE = 0.012  # scalers round a side to an even number, and coders pad 1080 rows to 1088
_OFF_AXIS = np.radians(np.arange(0, 120, 0.02))


class Lens(Section):
    """As OpenCV and ROS have it: the centre of the top left pixel is (0, 0)."""

    width: Side
    height: Side
    fx: StrictFloat = Field(gt=0)
    fy: StrictFloat = Field(gt=0)
    cx: StrictFloat
    cy: StrictFloat
    distortion_model: DistortionModel = "plumb_bob"
    distortion: tuple[StrictFloat, ...] = ()  # k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4 tx ty, or a fisheye's k1 k2 k3 k4
    stored: bool = False  # it describes the frame as the source stores it, not the upright one

    @model_validator(mode="after")
    def _possible(self) -> "Lens":
        size = f"{self.width}x{self.height}"
        if not 0.1 < self.fx / max(self.width, self.height) < 20:
            raise ValueError(f"fx = {self.fx:g} cannot be right for {size}; give it in pixels, not millimetres")
        if not 0.4 < self.fx / self.fy < 2.5:
            raise ValueError(f"fx = {self.fx:g} and fy = {self.fy:g} are too unlike to be one lens's")
        if not (0.25 < self.cx / self.width < 0.75 and 0.1 < self.cy / self.height < 0.9):
            raise ValueError(f"cx, cy = {self.cx:g}, {self.cy:g} is far from the middle of {size}; give them in pixels")
        counts = (4,) if self.fisheye else (4, 5, 8, 12, 14)
        if any(self.distortion) and (len(self.distortion) < 4 or any(self.distortion[counts[-1] :])):
            wanted = " or ".join(map(str, counts))
            raise ValueError(f"{self.distortion_model} distortion has {wanted} numbers, not {len(self.distortion)}")
        if self._profile[1][-1] < 0.6 * min(self.width / self.fx, self.height / self.fy) / 2:
            raise ValueError("the distortion folds the picture over; check its order and distortion_model")
        return self

    @classmethod
    def from_fov(cls, degrees: float, width: int, height: int, model: DistortionModel = "plumb_bob") -> "Lens":
        """An ideal lens that sees `degrees` from the left edge to the right."""
        check_fov(degrees, model)
        half = math.radians(degrees) / 2
        focal = width / 2 / (half if model in _FISHEYE else math.tan(half))
        values = {"fx": focal, "fy": focal, "cx": (width - 1) / 2, "cy": (height - 1) / 2, "distortion_model": model}
        return validate(cls, {"width": width, "height": height, **values}, f"a field of view of {degrees:g} degrees")

    @property
    def fisheye(self) -> bool:
        return self.distortion_model in _FISHEYE

    @property
    def summary(self) -> str:
        distortion = f"{self.distortion_model} distortion" if any(self.distortion) or self.fisheye else "no distortion"
        return f"{self.width}x{self.height}, fx {self.fx:.1f}, {distortion}"

    def check_shape(self, width: int, height: int) -> None:
        def fits(across: int, down: int) -> bool:
            return abs(self.width * down / (self.height * across) - 1) <= _SHAPE_TOLERANCE

        if not fits(width, height):
            cure = "check `rotate`" if fits(height, width) else "calibrate the camera in the mode that it streams in"
            raise SettingsError(
                f"the calibration is for {self.width}x{self.height}, which is not the shape of the "
                f"{width}x{height} upright frame; {cure}"
            )

    def resized(self, width: int, height: int) -> "Lens":
        """For the same view, scaled to this size."""
        x, y = width / self.width, height / self.height
        centre = {"cx": (self.cx + 0.5) * x - 0.5, "cy": (self.cy + 0.5) * y - 0.5}
        return self.model_copy(update={"width": width, "height": height, "fx": self.fx * x, "fy": self.fy * y} | centre)

    def upright(self, transform: Transform) -> "Lens":
        """For the frame that `transform` leads back from."""
        if not self.stored:
            return self
        turn = turn_of(transform)
        size, focal = np.abs(turn) @ (self.width, self.height), np.abs(turn) @ (self.fx, self.fy)
        centre = turn @ (self.cx - (self.width - 1) / 2, self.cy - (self.height - 1) / 2) + (size - 1) / 2
        d = np.array(self._coefficients)
        if not self.fisheye:  # (p2, p1), (s1, s3), (s2, s4) and (ty, -tx) turn as vectors do
            for pair in ([3, 2], [8, 10], [9, 11]):
                d[pair] = turn @ d[pair]
            d[[13, 12]] = turn @ (d[13], -d[12]) * (1, -1)
        distortion = tuple(d[: max(len(self.distortion), 14 * d[8:].any())].tolist())
        values = [*map(int, size), *focal.tolist(), *centre.tolist()]
        turned = dict(zip(("width", "height", "fx", "fy", "cx", "cy"), values, strict=True))
        return self.model_copy(update=turned | {"distortion": distortion, "stored": False})

    def pixels(self, rays: F64) -> F64:
        """...x2 from ...x3. NaN for a ray that the lens does not reach; others may still lie outside the picture."""
        across = np.hypot(rays[..., 0], rays[..., 1])
        angle = np.arctan2(across, rays[..., 2])
        direction = rays[..., :2] / np.maximum(across, 1e-12)[..., None]
        points = direction * np.interp(angle, *self._profile, right=np.nan)[..., None]
        points = self._tilted(points + self._decentring(direction, angle))
        return np.asarray(points * (self.fx, self.fy) + (self.cx, self.cy))

    def rays(self, pixels: F64) -> F64:
        """...x3 unit rays from ...x2. NaN beyond the radius at which the distortion folds back."""
        points = self._tilted((pixels - (self.cx, self.cy)) / (self.fx, self.fy), undo=True)
        shift: F64 | float = 0.0
        for _ in range(6 if self._is_decentred else 1):
            radial = points - shift
            radius = np.hypot(radial[..., 0], radial[..., 1])
            angle = np.interp(radius, *self._profile[::-1], right=np.nan)
            direction = radial / np.maximum(radius, 1e-12)[..., None]
            shift = self._decentring(direction, angle)
        return np.concatenate([direction * np.sin(angle)[..., None], np.cos(angle)[..., None]], axis=-1)

    @property
    def _coefficients(self) -> tuple[float, ...]:
        return (*self.distortion, *[0.0] * 14)[:14]

    @property
    def _is_decentred(self) -> bool:
        return any(self._coefficients[2:4] + self._coefficients[8:12]) and not self.fisheye

    def _decentring(self, direction: F64, angle: F64) -> F64 | float:
        """The tangential and thin-prism terms."""
        if not self._is_decentred:
            return 0.0
        d, square = np.array(self._coefficients), np.tan(angle)[..., None] ** 2
        p = d[[3, 2]]
        return np.asarray(square * (p + 2 * (direction @ p)[..., None] * direction + d[[8, 10]] + square * d[[9, 11]]))

    def _tilted(self, points: F64, undo: bool = False) -> F64:
        """OpenCV's homography for a sensor that is not square to the axis."""
        if not any(angles := self._coefficients[12:]):
            return points
        (sin_x, sin_y), (cos_x, cos_y) = np.sin(angles), np.cos(angles)
        tilt = np.array([[cos_x, 0, 0], [-sin_x * sin_y, cos_y, 0], [sin_y, -cos_y * sin_x, cos_y * cos_x]])
        moved = np.insert(points, 2, 1, axis=-1) @ (np.linalg.inv(tilt) if undo else tilt).T
        return np.asarray(moved[..., :2] / moved[..., 2:])

    @property
    def _profile(self) -> tuple[F64, F64]:
        return _profile(self.fisheye, self._coefficients)


@lru_cache(maxsize=64)
def _profile(fisheye: bool, k: tuple[float, ...]) -> tuple[F64, F64]:
    """Angles off the axis, and their radii in focal lengths, for as long as those grow.

    OpenCV's own functions go on past the fold, where they put ground that is out of view back into the picture.
    """
    if fisheye:
        angles = _OFF_AXIS
        radii = angles * polyval(angles**2, (1, *k[:4]))
    else:
        angles = _OFF_AXIS[np.radians(88) > _OFF_AXIS]
        r = np.tan(angles)
        radii = r * polyval(r**2, (1, k[0], k[1], k[4])) / polyval(r**2, (1, *k[5:8]))
    count = 1 + int(np.append(np.diff(radii) > 0, False).argmin())
    return angles[:count], radii[:count]


def check_fov(degrees: float, model: DistortionModel) -> None:
    widest = 230 if model in _FISHEYE else 150
    if not 10 <= degrees <= widest:
        cure = "; give degrees, not radians" if degrees < 10 else "" if model in _FISHEYE else "; is it a fisheye?"
        raise SettingsError(f"the field of view must be from 10 to {widest} degrees, not {degrees:g}{cure}")


def turn_of(transform: Transform) -> F64:
    """2x2: takes a direction in the stored frame to the upright one."""
    return np.asarray(np.sign(np.reshape(transform, (2, 3))[:, :2].T), np.float64)
