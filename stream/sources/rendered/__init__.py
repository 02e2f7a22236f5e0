"""A drive down a rendered street, with exact labels and flow. It is for the demo and for tests, never for training."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from skyground.arrays import F32, F64, I32, U8
from skyground.errors import SettingsError
from skyground.kernels.image.rasterise import rasterise
from skyground.models.classes import SKY
from skyground.stream.frame import Frame
from skyground.stream.sources.rendered.street import LENGTH, Street
from skyground.stream.sources.source import Source

NEAR = 0.2  # metres; nothing closer is drawn
BEHIND = 16.0  # metres; the longest thing has left the picture when its near end is this far back
HAZE = 420.0  # metres
CROSSING_DEPTH, CROSSING_SPEED = 7.0, 5.0


class RenderedDrive(Source):
    """A recorded source, whose frames can also be had by their index, in any order.

    `count=None` never ends. `speed` is in metres a second, and 0 gives a still camera. Without `traffic` every
    car stands still. At frame `car_enters_at` a near car first shows at the right edge, and crosses the picture.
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
    ) -> None:
        if min(width, height) < 1 or not 0 < rate < math.inf:
            raise SettingsError(f"a rendered drive needs a positive size and rate, not {width}x{height} at {rate}")
        self.width, self.height, self.rate, self.count = width, height, rate, count
        self._speed = speed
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

    def __enter__(self) -> "RenderedDrive":
        return self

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
        shift = (self._displacements(index - lag) - self._displacements(index)) @ self._lens.T
        pixels = np.dstack(np.meshgrid(np.arange(self.width), np.arange(self.height), [1]))
        before = pixels + shift[seen] * nearness[..., None]
        flow: F32 = (before[..., :2] / before[..., 2:] - pixels[..., :2]).astype(np.float32)
        return flow

    def _camera(self, index: int) -> F64:
        travelled = self._speed * index / self.rate
        return np.array([1.2 + 0.3 * math.sin(travelled / 9), -1.6, travelled])

    def _displacements(self, index: int) -> F64:
        """Nx3: what takes each rectangle from its place in the street to its place before the camera."""
        moved = self._velocities * (index / self.rate) - self._camera(index)
        return np.where(self._backdrop[:, None], 0, moved)

    def _draw(self, index: int) -> tuple[U8, I32, F32]:
        displacements = self._displacements(index)
        laps = np.nan_to_num((self._anchors + displacements[:, 2] + BEHIND) // LENGTH)
        corners = self._corners + displacements - laps[:, None] * (0, 0, LENGTH)

        # Every rectangle lies along the axes, so clamping its depth is the same as clipping it.
        outlines = corners[..., None] + self._sides @ [[0, 1, 0, 1], [0, 0, 1, 1]]  # Nx3x4
        farthest = outlines[:, 2].max(axis=1)
        outlines[:, 2] = np.maximum(outlines[:, 2], NEAR)
        pixels = (self._lens @ outlines)[:, :2] / outlines[:, 2:]
        boxes = np.hstack([pixels.min(axis=2), pixels.max(axis=2) + 1]).clip(0, (self.width, self.height) * 2)

        project = self._lens @ np.dstack([self._sides, corners])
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
