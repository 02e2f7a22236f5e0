"""Spots a camera that sends one picture over and over."""

import math
import zlib
from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from skyground.arrays import U8
from skyground.stream.frame import Frame
from skyground.stream.geometry.trajectory import Pose

FROZEN_SECONDS = 5.0  # longer than a camera's key interval, within which a recorder may pass on one picture
_CELL = 32  # pixels
_CODING_NOISE = 6  # grey levels, in the mean of a cell; more is motion
_LEAST_SCENE = 0.25  # the share of cells that must differ from the rest; a caption on black has fewer
_REMEMBERED = 64  # pictures; rate control wanders among a few codings of the same one

# Shifts are in pixels of a picture of this size. They were set on the training clips, frozen and coded at 200 kbit/s.
_SIZE = 256, 160
_POINTS = (16 * np.indices((16, 10)).reshape(2, -1).T + 8).astype(np.float32)
_STILL_SHIFT, _MOVING_SHIFT, _SAME_VIEW_SHIFT = 0.3, 0.4, 3.0
_LAST_SHARE = 0.6  # of its usual shift, that a picture which stops dead had a frame before; braking leaves less
_CLOSE_NS = 45_000_000
_TRAVEL_METRES, _TRAVEL_RADIANS = 0.2, math.radians(2)  # so much must show in the picture
_NOISY_SHARE = 0.25  # of pixels; a drawn clock changes fewer


class FreezeDetector:
    """Keep it across connections.

    A sensor's noise makes every picture differ, unless it is clipped. An encoder hides that noise between key frames,
    so at rest the only evidence is a whole key picture that is exactly an earlier one, with no motion between.
    """

    def __init__(self) -> None:
        self._scene: NDArray[np.int16] | None = None  # as of the last motion
        self._first_seen: dict[int, float] = {}  # by checksum, of the key pictures since then
        self._doubt = 0  # new key pictures that must come before a frozen camera is believed again
        self._standstill = _MotionCheck()

    def is_repeat(self, frame: Frame, now: float, *, is_key: bool, all_are_keys: bool) -> bool:
        scene = cell_means(frame.bgr)
        if self._scene is None or scene.shape != self._scene.shape or np.abs(scene - self._scene).max() > _CODING_NOISE:
            self._scene, self._first_seen, self._doubt = scene, {}, 0
        if is_key or all_are_keys:
            checksum = zlib.crc32(np.ascontiguousarray(frame.bgr).data)
            shows_a_scene = np.mean(scene != np.median(scene)) > _LEAST_SCENE
            if checksum not in self._first_seen:
                self._first_seen[checksum], self._doubt = now, max(self._doubt - 1, 0)
            elif shows_a_scene and all_are_keys:
                self._doubt = 1
            elif shows_a_scene and now - self._first_seen[checksum] >= FROZEN_SECONDS:
                self._doubt = 2  # one may be only another coding of the same picture
            if len(self._first_seen) > _REMEMBERED:
                del self._first_seen[next(iter(self._first_seen))]
        return self._standstill.is_frozen(frame, all_are_keys) or self._doubt > 0


class _MotionCheck:
    """A picture that stands still while the vehicle moves. Odometry tells that; or else, no vehicle stops in a frame.

    It follows points, since coding noise and a drawn clock change grey levels as much as a highway does.
    """

    def __init__(self) -> None:
        self._sample = np.zeros((0, 0), np.uint8)  # of the last frame
        self._anchor = self._rest = np.zeros(_SIZE[::-1], np.uint8)  # as of the last motion; and the last long rest
        self._pose: Pose | None = None  # the anchor's
        self._shifts = deque([0.0] * 11, maxlen=11)
        self._stamp_ns, self._frozen = 0, False

    def is_frozen(self, frame: Frame, shows_noise: bool) -> bool:
        step = max(frame.bgr.shape[1] // 512, 1)
        last, self._sample = self._sample, frame.bgr[::step, ::step, 1].copy()
        alive = shows_noise and (last.shape != self._sample.shape or np.mean(last != self._sample) > _NOISY_SHARE)
        grey = cv2.resize(self._sample, _SIZE, interpolation=cv2.INTER_AREA)
        # With the light taken out, or a change of exposure would pass for motion.
        detail = np.asarray(cv2.addWeighted(grey, 1, cv2.blur(grey, (15, 15)), -1, 128), np.uint8)
        (shift, fast_shift), usual = _shifts(self._anchor, detail), float(np.median(self._shifts))
        gap_ns, self._stamp_ns = frame.stamp_ns - self._stamp_ns, frame.stamp_ns
        if self._frozen:  # an encoder goes on sharpening a picture, the more so the faster that moved
            self._frozen = not alive and shift < _MOVING_SHIFT + usual / 4
        elif frame.pose and self._pose:
            metres, turn = math.dist(frame.pose[:2], self._pose[:2]), frame.pose[2] - self._pose[2]
            travelled = metres > _TRAVEL_METRES or abs(math.remainder(turn, math.tau)) > _TRAVEL_RADIANS
            self._frozen = not alive and travelled and fast_shift < _STILL_SHIFT
        elif not alive and usual > _MOVING_SHIFT and self._stops_dead(fast_shift, usual, gap_ns):
            # A camera that shows what it did at rest has not moved: something has passed before it.
            self._frozen = not _shifts(self._rest, detail)[0] < min(usual, _SAME_VIEW_SHIFT)
            self._anchor = detail
        if not self._frozen:
            self._shifts.append(np.nan_to_num(shift))
            if not (fast_shift < _STILL_SHIFT and bool(frame.pose) == bool(self._pose)):
                self._anchor, self._pose = detail, frame.pose
            if max(self._shifts) < _STILL_SHIFT:
                self._rest = detail
        return self._frozen

    def _stops_dead(self, fast_shift: float, usual: float, gap_ns: int) -> bool:
        """A starved encoder may take one more frame to settle. Only where frames are close is that no braking."""
        last, earlier = (min(self._shifts[back], usual) for back in (-1, -2))  # a jump says nothing of the speed
        settled = gap_ns < _CLOSE_NS and earlier > max(_LAST_SHARE * usual, 5 * fast_shift)
        return settled or last > max(_LAST_SHARE * usual, 2 * fast_shift)


def _shifts(before: U8, after: U8) -> tuple[float, float]:
    """How far two in five points have moved at least, and the fastest 15%. NaN if `before` has none to follow."""
    places, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, _POINTS, _POINTS.copy(), winSize=(15, 15), maxLevel=1, minEigThreshold=2e-3
    )
    lengths = np.hypot(*(places - _POINTS)[found.ravel() > 0].T)
    return tuple(np.quantile(lengths, (0.6, 0.85)).tolist()) if len(lengths) else (math.nan, math.nan)


def cell_means(bgr: U8) -> NDArray[np.int16]:
    """The mean green of each cell."""
    cells = (max(bgr.shape[1] // _CELL, 1), max(bgr.shape[0] // _CELL, 1))
    return cv2.resize(bgr[::4, ::4, 1], cells, interpolation=cv2.INTER_AREA).astype(np.int16)
