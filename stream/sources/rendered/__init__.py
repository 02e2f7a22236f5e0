"""A drive down a rendered street, with exact labels and flow. It serves the demo, tests and `train-motion`."""

import itertools
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np

from skyground.arrays import F32, F64, I32, U8
from skyground.errors import SettingsError
from skyground.kernels.image.rasterise import rasterise
from skyground.models.classes import GROUND, SKY
from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.sources.rendered.street import LENGTH, Street

NEAR = 0.2  # metres; nothing closer is drawn
BEHIND = 16.0  # metres; the longest thing has left the picture when its near end is this far back
HAZE = 420.0  # metres
CROSSING_DEPTH, CROSSING_SPEED = 7.0, 5.0
WEAVE = 4.0  # metres of travel for each radian of a weave
HEADROOM = 1.6  # metres; what is higher is no obstacle
LEVEL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # takes the street's axes to ahead, left and up


class RenderedDrive(AbstractContextManager["RenderedDrive"]):
    """Iterates like a recorded source. Any frame can also be had by its index, in any order.

    `count=None` never ends. `speed` is in metres a second, and 0 gives a still camera. Without `traffic` every
    car stands still. At frame `car_enters_at` a near car first shows at the right edge, and crosses the picture.
    The camera is mounted as a calibration file says, and its pitch swings by up to `bumps_deg` each way. With
    `turns_deg` it weaves so far to each side of the street's line, and heads where it goes.
    """

    def __init__(
        self,
        width: int = 320,
        height: int = 240,
        *,
        rate: float = 30.0,
        count: int | None = 90,
        seed: int = 0,
        speed: float = 8.0,
        traffic: bool = True,
        car_enters_at: int | None = None,
        height_m: float = 1.6,
        pitch_deg: float = 0.0,
        roll_deg: float = 0.0,
        bumps_deg: float = 0.0,
        turns_deg: float = 0.0,
    ) -> None:
        if min(width, height) < 1 or not 0 < rate < math.inf:
            raise SettingsError(f"a rendered drive needs a positive size and rate, not {width}x{height} at {rate}")
        self.width, self.height, self.rate, self.count = width, height, rate, count
        self._speed, self._turns = speed, math.radians(turns_deg)
        self._mounting, self._bumps = Mounting(height_m=height_m, pitch_deg=pitch_deg, roll_deg=roll_deg), bumps_deg
        self._tilted = any((pitch_deg, roll_deg, bumps_deg, turns_deg))
        focal = max(0.85 * width, height)
        self._lens = np.array([[focal, 0, (width - 1) / 2], [0, focal, 0.55 * height - 0.5], [0, 0, 1]])

        street = Street(seed, traffic, parking=car_enters_at is None)  # a parked car could hide the entry
        if car_enters_at is not None:
            x = self._camera(car_enters_at)[0]
            # Half a frame's travel is in view on entry. It keeps the camera's pace, so that they never meet.
            left = x + CROSSING_DEPTH * width / 2 / focal + CROSSING_SPEED * (car_enters_at - 0.5) / rate
            street.add_crossing_car(left, CROSSING_DEPTH, (-CROSSING_SPEED, 0, speed))
        self._texels = street.texels
        corners, across, down, textures, labels, repeats, velocities, anchors, far = zip(*street.quads, strict=True)
        self._corners, self._velocities = np.array(corners, float), np.array(velocities, float)
        self._sides = np.stack([across, down], axis=2).astype(float)  # Nx3x2
        self._textures, self._repeats = np.array(textures, np.int64), np.array(repeats, float)
        self._labels, self._anchors, self._backdrop = np.array(labels, np.uint8), np.array(anchors), np.array(far)
        self._haze = np.where(self._labels == SKY, 1e9, HAZE)

    def __exit__(self, *exception: object) -> None:
        """There is nothing to close."""

    def __iter__(self) -> Iterator[Frame]:
        return map(self.frame, itertools.islice(itertools.count(), self.count))

    def frame(self, index: int) -> Frame:
        stamp_ns = round(index * 1e9 / self.rate)
        return Frame(bgr=self._draw(index)[0], index=index, stamp_ns=stamp_ns, clock="media", name=f"{index:06d}")

    def labels(self, index: int) -> U8:
        """HxW class ids."""
        return self._labels[self._draw(index)[1]]

    def flow(self, index: int, lag: int = 1) -> F32:
        """HxWx2: add it to a pixel of frame `index` to find where that surface was `lag` frames before."""
        _, seen, nearness = self._draw(index)
        earlier = self._lens @ self._turn(index - lag)
        shift = (self._displacements(index - lag) - self._displacements(index)) @ earlier.T
        pixels = np.dstack(np.meshgrid(np.arange(self.width), np.arange(self.height), [1]))
        turn = earlier @ np.linalg.inv(self._lens @ self._turn(index))
        before = (pixels @ turn.T if self._tilted else pixels) + shift[seen] * nearness[..., None]
        flow: F32 = (before[..., :2] / before[..., 2:] - pixels[..., :2]).astype(np.float32)
        return flow

    @property
    def calibration(self) -> Calibration:
        """Exact, but for the bumps."""
        (fx, _, cx), (_, fy, cy), _ = self._lens.tolist()
        return Calibration(Lens(width=self.width, height=self.height, fx=fx, fy=fy, cx=cx, cy=cy), self._mounting)

    def bump(self, index: int) -> float:
        """Degrees further down than the calibration says: a slow dive, as in braking, and a quick bounce."""
        phase = 2 * math.pi * index / self.rate
        return self._bumps * (0.6 * math.sin(phase / 5) + 0.4 * math.sin(1.3 * phase))

    def pose(self, index: int) -> tuple[float, float, float]:
        """x, y and yaw of the camera's foot."""
        x, y, _ = (LEVEL @ self._camera(index)).tolist()
        return x, y, -math.atan(self._turns * math.cos(self._speed * index / self.rate / WEAVE))

    def ranges(self, index: int, bearings: F32) -> F32:
        """Metres to the nearest obstacle that shows in the picture, around each evenly spaced bearing; else +inf."""
        _, seen, nearness = self._draw(index)
        rows, columns = np.nonzero((self._labels[seen] != GROUND) & ~self._backdrop[seen] & (nearness > 0))
        points = np.array([columns, rows, np.ones(len(rows))]) / nearness[rows, columns]
        ahead, left, up = self._heading(index) @ np.linalg.inv(self._lens @ self._turn(index)) @ points
        bins = np.rint((np.arctan2(left, ahead) - bearings[0]) / (bearings[1] - bearings[0])).astype(int)
        counted = (bins >= 0) & (bins < len(bearings)) & (up + self._mounting.height_m < HEADROOM)
        ranges = np.full(len(bearings), np.inf, np.float32)
        np.minimum.at(ranges, bins[counted], np.hypot(ahead, left)[counted].astype(np.float32))
        return ranges

    def _turn(self, index: int) -> F64:
        """3x3: takes a direction in the street to the camera's optical frame."""
        pitch = self._mounting.pitch_deg + self.bump(index)
        return np.asarray(self._mounting.model_copy(update={"pitch_deg": pitch}).axes.T @ self._heading(index))

    def _heading(self, index: int) -> F64:
        """3x3: takes a direction in the street to ahead, left and up."""
        cos, sin = math.cos(yaw := self.pose(index)[2]), math.sin(yaw)
        return np.asarray(np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ LEVEL)

    def _camera(self, index: int) -> F64:
        travelled = self._speed * index / self.rate
        aside = self._turns * WEAVE * math.sin(travelled / WEAVE) if self._turns else 0.3 * math.sin(travelled / 9)
        return np.array([1.2 + aside, -self._mounting.height_m, travelled])

    def _displacements(self, index: int) -> F64:
        """Nx3: what takes each rectangle from its place in the street to its place before the camera."""
        moved = self._velocities * (index / self.rate) - self._camera(index)
        return np.where(self._backdrop[:, None], 0, moved)

    def _draw(self, index: int) -> tuple[U8, I32, F32]:
        displacements = self._displacements(index)
        laps = np.nan_to_num((self._anchors + displacements[:, 2] + BEHIND) // LENGTH)
        corners = self._corners + displacements - laps[:, None] * (0, 0, LENGTH)

        turn = self._turn(index)
        corners, sides = corners @ turn.T, turn @ self._sides

        # For a level camera every rectangle lies along the axes, so clamping its depth is the same as clipping it.
        outlines = corners[..., None] + sides @ [[0, 1, 0, 1], [0, 0, 1, 1]]  # Nx3x4
        farthest, clipped = outlines[:, 2].max(axis=1), outlines[:, 2].min(axis=1) < NEAR
        outlines[:, 2] = np.maximum(outlines[:, 2], NEAR)
        pixels = (self._lens @ outlines)[:, :2] / outlines[:, 2:]
        boxes = np.hstack([pixels.min(axis=2), pixels.max(axis=2) + 1]).clip(0, (self.width, self.height) * 2)
        boxes[clipped & self._tilted] = 0, 0, self.width, self.height

        project = self._lens @ np.dstack([sides, corners])
        shown = np.flatnonzero((farthest > NEAR) & (np.abs(np.linalg.det(project)) > 1e-6))  # not edge on
        shown = shown[np.argsort(farthest[shown], kind="stable")]
        bgr, seen, nearness = rasterise(
            np.linalg.inv(project[shown]),
            boxes[shown].astype(np.int32),
            self._repeats[shown],
            self._textures[shown],
            self._haze[shown],
            self._texels,
            self.height,
            self.width,
        )
        return bgr, shown.astype(np.int32)[seen], nearness
